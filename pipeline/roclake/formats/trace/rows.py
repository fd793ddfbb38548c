"""Turns the records of one trace, from a decoder or a decoded folder, into rows of the views."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from roclake.formats.reader import Capture, Rows
from roclake.formats.trace import decoder
from roclake.formats.trace.decoder import (
    Array,
    RealtimeFrequency,
    Record,
    Remark,
    Samples,
    WaveBatch,
)
from roclake.settings import Settings
from roclake.support.errors import CaptureRefused
from roclake.support.hashing import mix

UNKNOWN_CU = 255

# Within these, no sum of cycles over the waves of a batch can overflow.
_LATEST_CYCLE = 2**53
_LONGEST_WAVE_CYCLES = 2**40
_MESSAGE = decoder.CATEGORIES.index("message")
_COUNTERS_PER_BANK = 4
_CATEGORIES = pa.array(decoder.CATEGORIES, pa.string())
_STATES = pa.array(decoder.STATES, pa.string())

KernelAt = Callable[[int, int], str | None]


class TraceRows:
    """Numbers the waves, and accumulates the capture's identity and warnings."""

    def __init__(
        self, capture: Capture, origin: str, settings: Settings, kernel_at: KernelAt
    ) -> None:
        self.counter_names: Sequence[str] = ()
        self.placed_instructions = 0
        self.unplaced_instructions = 0
        self._capture, self._origin, self._settings = capture, origin, settings
        self._kernel_at = kernel_at
        self._counts: Counter[str] = Counter()
        self._occupancy_digest = 0
        self._other_digest = hashlib.sha256()
        self._clock_pairs: list[tuple[int, Array]] = []
        self._realtime_hz: int | None = None
        capture.facts.time_unit = "cycles"

    @property
    def has_occupancy(self) -> bool:
        return self._counts["occupancy"] > 0

    def convert(self, engine: int, record: Record) -> Iterator[Rows]:
        match record:
            case WaveBatch():
                yield from self._waves(engine, record)
            case Samples(rows):
                yield from self._samples(engine, rows)
            case RealtimeFrequency(hertz):
                self._realtime_hz = hertz if 0 < hertz < 2**63 else None
            case Remark(text, None):
                self.warn(text)
            case Remark(text, str(view)):
                self._capture.notes[view] = text

    def occupancy(self, engine: int, rows: Array, kernels: pa.Array) -> Rows:
        self._require_times(rows["time"])
        self._counts["occupancy"] += len(rows)
        self._counts["starts"] += int(np.count_nonzero(rows["start"]))
        self._occupancy_digest += _unordered_digest(engine, rows)
        columns = _located(engine, rows) | {"is_start": rows["start"], "kernel_name": kernels}
        return "occupancy", pa.table(columns)

    def identify_by(self, content: bytes) -> None:
        """Add to the fallback identity, which is used if the trace has no occupancy."""
        self._other_digest.update(content)

    def warn(self, text: str) -> None:
        if text not in self._capture.warnings:
            self._capture.warnings.append(text)

    def finish(self) -> Iterator[Rows]:
        yield from self._clocks()
        counts = self._counts
        # Every decoder finds the same occupancy, with or without a disassembly.
        by_occupancy = f"{counts['occupancy']}:{self._occupancy_digest % 2**64}".encode()
        digest = hashlib.sha256(by_occupancy) if self.has_occupancy else self._other_digest
        self._capture.facts.identity = digest.hexdigest()
        if unpaired := abs(counts["occupancy"] - 2 * counts["starts"]):
            self.warn(f"{unpaired} wave starts or ends have no partner, so the trace is cut off.")
        if counts["unfinished"]:
            self.warn(
                f"{counts['unfinished']} of {counts['waves']} traced waves do not end in s_endpgm, "
                "so their counts are a lower bound."
            )
        if self.unplaced_instructions:
            total = self.placed_instructions + self.unplaced_instructions
            self.warn(
                f"{self.unplaced_instructions} of {total} traced instructions have no known "
                "address, and instruction_stats leaves them out."
            )

    def _waves(self, engine: int, batch: WaveBatch) -> Iterator[Rows]:
        waves = batch.waves
        self._require_times(waves["begin"], waves["end"])
        if np.any(waves["end"] < waves["begin"]):
            raise self._impossible("a wave ends before it begins")
        ids = self._counts["waves"] + np.arange(len(waves))
        self._counts["waves"] += len(waves)
        if not self.has_occupancy:
            self.identify_by(waves["begin"].tobytes() + waves["end"].tobytes())
        columns = {
            "wave_id": ids,
            **_slots(engine, waves),
            "begin_cycle": waves["begin"],
            "end_cycle": waves["end"],
            "duration_cycles": waves["end"] - waves["begin"],
            "instructions": waves["instructions"],
        }
        yield "waves", pa.table(columns)
        yield "wave_instructions", self._instructions(ids, waves, batch.instructions)
        yield "wave_states", _states(ids, waves, batch.states)

    def _instructions(self, ids: NDArray[Any], waves: Array, issued: Array) -> pa.Table:
        counts = waves["instructions"]
        start, stall, duration, code_object, address = (
            np.ascontiguousarray(issued[name])
            for name in ("time", "stall", "duration", "code_object_id", "address")
        )
        since_begin = start - np.repeat(waves["begin"], counts)
        self._require_times(since_begin, limit=_LONGEST_WAVE_CYCLES)
        if np.any(stall < 0):
            raise self._impossible("an instruction has a negative stall")
        unplaced = (code_object == 0) & (address == 0)
        unplaced_count = int(np.count_nonzero(unplaced))
        self.unplaced_instructions += unplaced_count
        self.placed_instructions += len(issued) - unplaced_count
        ends = np.cumsum(counts)
        last_categories = issued["category"][ends[counts > 0] - 1]
        self._counts["unfinished"] += int(np.count_nonzero(last_categories != _MESSAGE))
        columns = {
            "wave_id": np.repeat(ids, counts),
            "position": np.arange(len(issued)) - np.repeat(ends - counts, counts),
            "start_cycle": start,
            "category": _named(issued["category"], _CATEGORIES),
            "stall_cycles": stall,
            "duration_cycles": duration,
            "idle_cycles": _null_where(unplaced, _idle(since_begin, duration, unplaced, counts)),
            "code_object_id": _null_where(unplaced, code_object),
            "address": _null_where(unplaced, address),
        }
        return pa.table(columns)

    def _samples(self, engine: int, rows: Array) -> Iterator[Rows]:
        self._require_times(rows["time"])
        if rows.dtype == decoder.OCCUPANCY:
            yield self.occupancy(engine, rows, self._kernels(rows))
        elif rows.dtype == decoder.COUNTER_SAMPLE:
            yield "trace_counters", self._counters(engine, rows)
        elif rows.dtype == decoder.CLOCK_PAIR:
            self._counts["clock pairs"] += len(rows)
            if self._counts["clock pairs"] <= self._settings.traces.max_clock_pairs:
                self._clock_pairs.append((engine, rows))
        elif rows.dtype == decoder.OTHER_SIMD:
            category = _named(rows["category"], _CATEGORIES)
            columns = {"duration_cycles": rows["duration"], "category": category}
            yield "other_simd_instructions", pa.table(_located(engine, rows) | columns)
        else:
            columns = {"value": rows["value"], "flags": rows["flags"]}
            yield "shader_data", pa.table(_located(engine, rows) | columns)

    def _kernels(self, rows: Array) -> pa.Array:
        ids, id_index = np.unique(rows["code_object_id"], return_inverse=True)
        addresses, address_index = np.unique(rows["address"], return_inverse=True)
        places, index = np.unique(id_index * len(addresses) + address_index, return_inverse=True)
        names = [
            self._kernel_at(
                int(ids[place // len(addresses)]), int(addresses[place % len(addresses)])
            )
            for place in places
        ]
        return kernel_column(names, index)

    def _counters(self, engine: int, rows: Array) -> pa.Table:
        each = np.repeat(rows, _COUNTERS_PER_BANK)
        bank = each["bank"].astype(np.int32)
        number = bank * _COUNTERS_PER_BANK + np.arange(len(each)) % _COUNTERS_PER_BANK
        names = self.counter_names or [f"counter_{n}" for n in range(number.max(initial=0) + 1)]
        columns = {
            "counter_name": _named(number, pa.array(names, pa.string())),
            "bank": bank,
            "value": rows["values"].reshape(-1),
        }
        # Drop the padding of a bank that is not full.
        return pa.table(_located(engine, each) | columns).filter(number < len(names))

    def _clocks(self) -> Iterator[Rows]:
        count, limit = self._counts["clock pairs"], self._settings.traces.max_clock_pairs
        if count > limit:
            note = f"{count} clock pairs are over traces.max_clock_pairs ({limit}) and are left out"
            self._capture.notes["trace_clocks"] = note
            self.warn(f"{note}.")
            return
        for engine, pairs in self._clock_pairs:
            hertz = pa.repeat(pa.scalar(self._realtime_hz, pa.int64()), len(pairs))
            columns = {"realtime_ticks": pairs["realtime"], "realtime_hz": hertz}
            yield "trace_clocks", pa.table(_located(engine, pairs) | columns)

    def _require_times(self, *columns: NDArray[Any], limit: int = _LATEST_CYCLE) -> None:
        for times in columns:
            if times.max(initial=0) > limit or times.min(initial=0) < -limit:
                raise self._impossible("a time is out of range")

    def _impossible(self, cause: str) -> CaptureRefused:
        return CaptureRefused(self._origin, cause, "Copy the trace again, or record a new one")


def _idle(
    since_begin: NDArray[Any], duration: NDArray[Any], unplaced: NDArray[Any], counts: NDArray[Any]
) -> NDArray[Any]:
    """The gap since the latest end of any earlier placed instruction, or since the wave began."""
    # Offset each wave above the previous one, so that one running maximum covers the whole batch.
    counts = counts[counts > 0]
    floors = np.arange(len(counts)) * (2 * _LONGEST_WAVE_CYCLES)
    starts = np.repeat(floors, counts)
    starts += since_begin
    latest = np.empty_like(starts)
    np.add(starts[:-1], duration[:-1], out=latest[1:])
    latest[1:][unplaced[:-1]] = 0
    latest[np.cumsum(counts) - counts] = floors
    starts -= np.maximum.accumulate(latest, out=latest)
    return np.maximum(starts, 0, out=starts)


def _states(ids: NDArray[Any], waves: Array, states: Array) -> pa.Table:
    counts = waves["states"]
    duration = states["duration"].astype(np.int64)
    elapsed = np.concatenate(([0], np.cumsum(duration)))
    origin = waves["begin"] - elapsed[np.cumsum(counts) - counts]
    columns = {
        "wave_id": np.repeat(ids, counts),
        "start_cycle": elapsed[:-1] + np.repeat(origin, counts),
        "duration_cycles": duration,
        "state": _named(states["state"], _STATES),
    }
    return pa.table(columns)


def kernel_column(names: Sequence[str | None], index: NDArray[np.intp]) -> pa.Array:
    """`names[index]`, dictionary-encoded, since a template's name can take kilobytes."""
    codes = {name: code for code, name in enumerate(dict.fromkeys(filter(None, names)))}
    by_position = np.array([codes.get(name or "", -1) for name in names], np.int32)
    return _named(by_position[index], pa.array(list(codes), pa.string()))


def _named(codes: NDArray[Any], names: pa.Array) -> pa.Array:
    """NULL for a code that has no name."""
    codes = codes.astype(np.int32)
    indices = _null_where(codes.view(np.uint32) >= len(names), codes)
    return pa.DictionaryArray.from_arrays(indices, names, safe=False)


def _null_where(unknown: NDArray[np.bool_], values: NDArray[Any]) -> pa.Array:
    """Avoids Arrow's slow paths for masks and for strided arrays."""
    return pa.array(np.ascontiguousarray(values), mask=unknown if unknown.any() else None)


def _slots(engine: int, rows: Array) -> dict[str, Any]:
    fields = rows.dtype.names or ()
    columns = {"shader_engine": np.full(len(rows), engine)}
    if "cu" in fields:
        columns["cu"] = _null_where(rows["cu"] == UNKNOWN_CU, rows["cu"])
    return columns | {name: rows[name] for name in ("simd", "slot") if name in fields}


def _located(engine: int, rows: Array) -> dict[str, Any]:
    return _slots(engine, rows) | {"cycle": rows["time"]}


def _unordered_digest(engine: int, rows: Array) -> int:
    """A sum of row hashes, so neither the order of the rows nor their batches matter."""
    place = np.full(len(rows), engine, np.uint64)
    for name in ("cu", "simd", "slot", "start"):
        place = place << np.uint64(8) | rows[name].astype(np.uint64)
    return int(mix(mix(place) ^ rows["time"].astype(np.uint64)).sum())
