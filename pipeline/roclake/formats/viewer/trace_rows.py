"""Instructions, sources and all that is timed in cycles, as rows of the lake's views."""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from roclake.formats.kernel_names import canonical_name
from roclake.formats.reader import Capture, Rows
from roclake.formats.trace import decoder
from roclake.formats.trace.decoded.code_json import (
    MAX_STALL_REASONS,
    STALL_REASON_NAMES,
    CodeListing,
)
from roclake.formats.trace.decoded.sidecars import MAX_ENGINES
from roclake.formats.trace.decoded.wave_files import WaveFile, read_waves
from roclake.formats.trace.rows import UNKNOWN_CU, TraceRows
from roclake.formats.viewer import cells, records
from roclake.formats.viewer.layout import LATEST_TIME, UNKNOWN_KERNEL
from roclake.formats.viewer.model import Model
from roclake.schema.tables.table import TEXT
from roclake.settings.caps import MIB

_COUNTER_SCOPE = re.compile(r"SE ([0-9]{1,4}) · CU ([0-9]{1,3}) · bank ([0-9])")


def listing_of(model: Model) -> CodeListing:
    """A row that starts with `;` is not an instruction but the heading of a function."""
    rows = pa.concat_tables(model.instructions()).combine_chunks()
    code_object, address = (cells.unsigned(rows[k]).fill_null(0) for k in ("codeObject", "address"))
    is_heading = pc.starts_with(rows["text"], ";")
    headings = rows.filter(is_heading).select(["text", "source"]).to_pylist()
    symbols = [heading["text"][1:].strip() for heading in headings]
    names = [
        canonical_name(h["source"] or s) or None for h, s in zip(headings, symbols, strict=True)
    ]
    above = np.cumsum(is_heading.to_numpy(), dtype=np.int64)
    owners = np.append(np.uint64(0), code_object.filter(is_heading).to_numpy())
    kernels = pa.array([None, *names], TEXT).dictionary_encode()
    own_heading = np.where(owners[above] == code_object.to_numpy(), above, 0)
    columns = {
        "code_object_id": code_object,
        "address": address,
        "instruction": rows["text"],
        "kernel_name": kernels.take(own_heading),
        "source": cells.null_if(rows["source"]),
        "line_number": rows["index"],
        "hits": cells.signed(rows["hits"]).fill_null(0),
        "samples_issued": cells.signed(rows["pcIssued"]),
        "samples_stalled": cells.signed(rows["pcStalled"]),
        "stall_reasons": _stall_reasons(model, rows["stallReasons"].combine_chunks()),
    }
    is_placed = (code_object.to_numpy() | address.to_numpy()) > 0
    listed = pa.table(columns).filter(is_placed & ~is_heading.to_numpy())
    demangled = {symbol: name for symbol, name in zip(symbols, names, strict=True) if name}
    return CodeListing(listed, demangled, None)


def _stall_reasons(model: Model, lists: pa.ListArray) -> pa.Array:
    lengths = lists.value_lengths().fill_null(0).to_numpy()
    if lengths.max(initial=0) > MAX_STALL_REASONS:
        raise model.malformed(f"an instruction has over {MAX_STALL_REASONS} stall reasons")
    counts = cells.signed(lists.flatten().field("value")).fill_null(0).to_numpy()
    starts = np.concatenate(([0], np.cumsum(lengths)))
    reasons = np.arange(len(counts)) - np.repeat(starts[:-1], lengths)
    offsets = np.concatenate(([0], np.cumsum(counts > 0)))[starts].astype(np.int32)
    names = pa.array(STALL_REASON_NAMES).take(reasons[counts > 0])
    return pa.MapArray.from_arrays(offsets, names, counts[counts > 0], mask=lists.is_null())


def source_rows(model: Model) -> Iterator[Rows]:
    limit = model.container.settings.traces.max_snapshot_mib * MIB
    for path in dict.fromkeys([*model.snapshots, *model.inline_sources]):
        text = None
        if path in model.inline_sources:
            text = model.inline_sources[path].load()
            if not isinstance(text, str):
                raise model.malformed(f"the source {path!r:.80} is not text")
            size = len(text.encode(errors="replace"))
        elif (size := model.container.members[model.snapshots[path]].size) <= limit:
            data = model.container.extract(model.snapshots[path]).path.read_bytes()
            text = None if b"\0" in data else data.decode(errors="replace")
        sizes = pa.array([None if text is None else size], pa.int64())
        yield (
            "source_files",
            pa.table({"path": [path], "text": pa.array([text], TEXT), "bytes": sizes}),
        )


class ThreadTrace:
    """The viewer aligns the shader engines' clocks, except in wave files. The lake does not."""

    def __init__(self, model: Model, capture: Capture, listing: CodeListing) -> None:
        self._model, self._listing, container = model, listing, model.container
        self._rows = TraceRows(capture, container.origin, container.settings, listing.kernel_at)
        if any(abs(offset) > LATEST_TIME for offset in model.head.offsets.values()):
            raise model.malformed("one of `seTimeOffsets` is out of range")

    def __iter__(self) -> Iterator[Rows]:
        yield from self._occupancy()
        yield from self._waves()
        yield from self._clocks()
        yield from self._other_simd()
        yield from self._counters()
        self._rows.identify_by(self._model.container.digest.encode())
        yield from self._rows.finish()

    def _occupancy(self) -> Iterator[Rows]:
        for engine, intervals in self._by_engine(self._model.lists["intervals"]):
            rows = np.zeros(2 * len(intervals), decoder.OCCUPANCY)
            rows["time"][0::2] = self._cycles(engine, intervals["start"])
            rows["time"][1::2] = self._cycles(engine, intervals["end"])
            rows["start"][0::2] = True
            for name in ("cu", "simd", "slot"):
                rows[name] = np.repeat(self._bounded(intervals, name), 2)
            coded = intervals["kernel"].combine_chunks().dictionary_encode()
            names = pa.array(map(self._kernel, coded.dictionary.to_pylist()), TEXT)
            kernels = names.dictionary_encode().take(np.repeat(coded.indices.to_numpy(), 2))
            order = np.argsort(rows["time"], kind="stable")
            yield self._rows.occupancy(engine, rows[order], kernels.take(order))

    def _kernel(self, recorded: str) -> str | None:
        return None if recorded in ("", UNKNOWN_KERNEL) else self._listing.kernel_named(recorded)

    def _waves(self) -> Iterator[Rows]:
        waves, container = self._model.lists["waves"], self._model.container
        engines = self._bounded(waves, "se", MAX_ENGINES)
        simds, slots = self._bounded(waves, "simd"), self._bounded(waves, "slot")
        listed = zip(engines.tolist(), simds, slots, waves["id"].to_pylist(), strict=True)
        yield from self._rows.convert(0, decoder.WaveBatch.none())
        for engine, some in groupby(listed, lambda wave: wave[0]):
            files = (self._wave_file(simd, slot, path) for _, simd, slot, path in some)
            for batch in read_waves(files, self._listing, container.settings.caps):
                yield from self._rows.convert(engine, batch)
        if self._listing.total_hits != self._rows.placed_instructions:
            self._rows.warn(
                f"Its instructions count {self._listing.total_hits} hits and its waves hold "
                f"{self._rows.placed_instructions}; instruction_stats follows the waves."
            )

    def _wave_file(self, simd: int, slot: int, path: str) -> WaveFile:
        container = self._model.container
        size = container.members[path].size
        container.settings.caps.require_file_size(f"{container.origin}/{path}", size)
        return WaveFile(simd, slot, container.extract(path))

    def _clocks(self) -> Iterator[Rows]:
        realtime = self._model.optional("realtime")
        if realtime is None:
            return
        hertz = str((node := realtime.get("frequencyHz")) and node.load())
        if re.fullmatch("[0-9]{1,18}", hertz):
            yield from self._rows.convert(0, decoder.RealtimeFrequency(int(hertz)))
        for engine, anchors in self._by_engine(realtime["anchors"].table(records.ANCHOR)):
            pairs = np.zeros(len(anchors), decoder.CLOCK_PAIR)
            pairs["time"] = anchors["shaderClock"].to_numpy() - self._offset(engine)
            pairs["realtime"] = anchors["realtimeClock"].to_numpy()
            yield from self._rows.convert(engine, decoder.Samples(pairs))

    def _other_simd(self) -> Iterator[Rows]:
        for engine, listed in self._by_engine(self._model.lists["otherSimd"]):
            rows = np.zeros(len(listed), decoder.OTHER_SIMD)
            rows["time"] = self._cycles(engine, listed["start"])
            rows["duration"] = self._bounded(listed, "duration", 2**31)
            rows["cu"], rows["category"] = (self._bounded(listed, k) for k in ("wgp", "category"))
            yield from self._rows.convert(engine, decoder.Samples(rows))

    def _counters(self) -> Iterator[Rows]:
        for series, points in self._model.series():
            if scope := _COUNTER_SCOPE.fullmatch(series.scope):
                engine, cu, bank = map(int, scope.groups())
                same = {
                    "shader_engine": engine,
                    "cu": cu,
                    "bank": bank,
                    "counter_name": series.name,
                }
                columns = {name: pa.repeat(value, len(points)) for name, value in same.items()}
                columns["cycle"] = self._cycles(engine, points["time"])
                columns["value"] = self._bounded(points, "value", LATEST_TIME)
                yield "trace_counters", pa.table(columns)
            elif series.unit != "waves":  # those only summarize `wave_states`
                self._rows.warn("Series that name no compute unit are in the raw copy only.")

    def _by_engine(self, rows: pa.Table) -> Iterator[tuple[int, pa.Table]]:
        engines = self._bounded(rows, "se", MAX_ENGINES)
        order = np.argsort(engines, kind="stable")
        groups = np.unique(engines[order], return_index=True, return_counts=True)
        for engine, first, count in zip(*groups, strict=True):
            yield int(engine), rows.take(order[first : first + count])

    def _offset(self, engine: int) -> int:
        return self._model.head.offsets.get(str(engine), 0)

    def _cycles(self, engine: int, times: pa.ChunkedArray) -> Any:
        return self._model.times(times).to_numpy() - self._offset(engine)

    def _bounded(self, rows: pa.Table, name: str, limit: int = 256) -> Any:
        values = rows[name].fill_null(UNKNOWN_CU).to_numpy()
        if values.max(initial=0) >= limit or values.min(initial=0) < 0:
            raise self._model.malformed(f"a value of `{name}` is not from 0 to {limit - 1}")
        return values.astype(np.int64)
