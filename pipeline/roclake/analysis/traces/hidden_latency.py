"""Hidden latency: an instruction's cycles during which its SIMD did useful work anyway.

This is the ROCprof Compute Viewer's estimate; docs/thread-traces.md gives the rules.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from roclake.analysis.rollups.rollup import CaptureTables
from roclake.analysis.traces.instructions import PLACE, Numbers, SortedListing, filled
from roclake.settings.caps import how_to_raise
from roclake.support.errors import AnalysisRefused


class Pipe(IntEnum):
    OTHER = 0
    SCALAR = 1
    MEMORY = 2
    VECTOR = 3
    MATRIX = 4


_PIPES = {
    **dict.fromkeys(("smem", "salu"), Pipe.SCALAR),
    **dict.fromkeys(("vmem", "flat", "lds"), Pipe.MEMORY),
    "valu": Pipe.VECTOR,
    "matrix": Pipe.MATRIX,
}
_MATRIX_TEXT = "^v_(mfma|smfma|wmma|swmma)"
_WAVE_COLUMNS = ("shader_engine", "cu", "simd", "begin_cycle", "instructions")
_TOKEN_TYPES = {"start_cycle": np.int64, "stall_cycles": np.int32, "duration_cycles": np.int32}
_UNKNOWN = -1
_PIECE_TOKENS = 256 * 1024

_OTHER_SIMD = """
SELECT cycle, duration_cycles
FROM other_simd_instructions
WHERE duration_cycles > 0 AND shader_engine = $engine AND (
    cu = $cu
    OR (cu IS NULL OR $cu IS NULL)
    AND (SELECT count(DISTINCT cu) FROM waves WHERE shader_engine = $engine) <= 1
)
"""


@dataclass(frozen=True)
class Busy:
    """Sorted, disjoint intervals of time."""

    starts: Numbers
    ends: Numbers

    @classmethod
    def queued(cls, starts: Numbers, lengths: Numbers) -> "Busy":
        """A pipe does one thing at a time, so overlapping work queues and extends the interval."""
        order = np.argsort(starts, kind="stable")
        starts, lengths = starts[order], lengths[order].astype(np.int64)
        done = np.cumsum(lengths)
        ends = done + np.maximum.accumulate(starts - (done - lengths))
        return cls._joined(ends - lengths, ends)

    def __or__(self, other: "Busy") -> "Busy":
        starts = np.sort(np.concatenate((self.starts, other.starts)), kind="stable")
        return self._joined(starts, np.sort(np.concatenate((self.ends, other.ends)), kind="stable"))

    def overlaps(self, edges: Numbers) -> Numbers:
        """Busy cycles between each row of `edges` and the next."""
        if not len(self.starts):
            return np.zeros((len(edges) - 1, edges.shape[1]))
        times, elapsed = np.empty((2, 2 * len(self.starts)))
        times[::2], times[1::2] = self.starts, self.ends
        elapsed[1::2] = np.cumsum(self.ends - self.starts)
        elapsed[::2] = elapsed[1::2] - (self.ends - self.starts)
        # Every slope is 0 or 1 and every time below 2^53, so floats are exact here.
        return np.diff(np.interp(edges, times, elapsed), axis=0)

    @classmethod
    def _joined(cls, starts: Numbers, ends: Numbers) -> "Busy":
        gaps = np.flatnonzero(starts[1:] > ends[:-1])
        starts, ends = np.append(starts[:1], starts[gaps + 1]), np.append(ends[gaps], ends[-1:])
        return cls(starts[ends > starts], ends[ends > starts])


def hidden_latency(events: CaptureTables) -> pa.Table:
    count, limit = events.counts["wave_instructions"], events.settings.caps.max_hidden_tokens
    if count > limit:
        raise AnalysisRefused(
            "hidden_latency",
            f"the hidden-latency analysis is over {limit} tokens: the trace has {count}",
            f"Raise {how_to_raise('max_hidden_tokens')} and run `roclake publish`",
        )
    stats = events.columns("instruction_stats", [*PLACE, "hitcount", "idle", "stall", "latency"])
    if not stats["hitcount"].to_numpy().any():
        cause = "no traced instruction has a known address"
        raise AnalysisRefused("hidden_latency", cause, "Ingest the trace with its code objects")
    table = events.columns("waves", _WAVE_COLUMNS)
    waves = {name: filled(table[name], _UNKNOWN) for name in _WAVE_COLUMNS}
    tokens = _tokens(events, count)
    totals = np.zeros((3, len(stats) + 1))
    for members in _by_simd(waves):
        other = _other_simd(events, waves["shader_engine"][members[0]], waves["cu"][members[0]])
        for lines, hidden in _hidden_in_simd(_of_waves(tokens, waves, members), other):
            for total, cycles in zip(totals, hidden, strict=True):
                total += np.bincount(lines, cycles, len(total))
    return _as_table(stats, totals[:, :-1].astype(np.int64))


def _tokens(events: CaptureTables, count: int) -> dict[str, Numbers]:
    """Every token, in compact types, ordered by wave."""
    listing = events.shared(SortedListing)
    matrix_lines = pc.match_substring_regex(listing.rows["instruction"], _MATRIX_TEXT)
    is_matrix = np.append(matrix_lines.to_numpy(), False)
    types = _TOKEN_TYPES | {"line": np.int32, "pipe": np.int8}
    tokens: dict[str, Numbers] = {name: np.empty(count, kind) for name, kind in types.items()}
    done = 0
    for batch in events.batches("wave_instructions", [*_TOKEN_TYPES, *PLACE, "category"]):
        lines, category = listing.lines_of(batch), batch["category"]
        pipes = np.array(
            [_PIPES.get(n, Pipe.OTHER) for n in (*category.dictionary.to_pylist(), "")]
        )
        columns = {name: batch[name].to_numpy() for name in _TOKEN_TYPES} | {
            "line": lines,
            "pipe": np.where(is_matrix[lines], Pipe.MATRIX, pipes[filled(category.indices, -1)]),
        }
        for name, column in columns.items():
            tokens[name][done : done + len(batch)] = column
        done += len(batch)
    np.maximum(tokens["duration_cycles"], tokens["stall_cycles"], out=tokens["duration_cycles"])
    return tokens


def _by_simd(waves: dict[str, Numbers]) -> list[Numbers]:
    """Group waves by SIMD. A wave with an unknown CU is alone, unless all in its engine are so."""
    busy = np.flatnonzero(waves["instructions"])
    engine, cu, simd = (waves[name][busy] for name in ("shader_engine", "cu", "simd"))
    alone = (cu == _UNKNOWN) & np.isin(engine, engine[cu != _UNKNOWN])
    keys = np.array([np.where(alone, busy, _UNKNOWN), simd, cu, engine])
    order = np.lexsort(keys)
    return np.split(busy[order], np.flatnonzero(np.diff(keys[:, order]).any(axis=0)) + 1)


def _of_waves(
    tokens: dict[str, Numbers], waves: dict[str, Numbers], members: Numbers
) -> dict[str, Numbers]:
    """Some waves' tokens, each with the cycle at which the gap before it began."""
    counts = waves["instructions"][members]
    firsts = np.cumsum(counts) - counts
    stored_at = np.cumsum(waves["instructions"])[members] - counts
    index = np.arange(counts.sum()) + np.repeat(stored_at - firsts, counts)
    own = {name: column[index] for name, column in tokens.items()}
    own["idle_from"] = np.roll(own["start_cycle"] + own["duration_cycles"], 1)
    own["idle_from"][firsts] = waves["begin_cycle"][members]
    return own


def _other_simd(events: CaptureTables, engine: int, cu: int) -> tuple[Numbers, Numbers]:
    if not events.has("other_simd_instructions"):
        return np.empty(0, np.int64), np.empty(0, np.int64)
    place = {"engine": int(engine), "cu": None if cu == _UNKNOWN else int(cu)}
    starts, lengths = events.sql(_OTHER_SIMD, place).columns
    return starts.to_numpy(), lengths.to_numpy()


def _hidden_in_simd(
    tokens: dict[str, Numbers], other_simd: tuple[Numbers, Numbers]
) -> Iterator[tuple[Numbers, Numbers]]:
    """In batches, the tokens' lines and their hidden idle, stall and issue cycles."""
    members = {pipe: np.flatnonzero(tokens["pipe"] == pipe) for pipe in Pipe}
    issued = tokens["start_cycle"] + tokens["stall_cycles"]
    length = (tokens["duration_cycles"] - tokens["stall_cycles"]).astype(np.int64)

    def work(pipe: Pipe) -> tuple[Numbers, Numbers]:
        return issued[members[pipe]], length[members[pipe]]

    def busy(*spans: tuple[Numbers, Numbers]) -> Busy:
        return Busy.queued(*map(np.concatenate, zip(*spans, strict=True)))

    matrix_starts, matrix_lengths = work(Pipe.MATRIX)
    matrix, scalar = busy((matrix_starts, matrix_lengths)), busy(work(Pipe.SCALAR))
    vector = busy(work(Pipe.VECTOR), (matrix_starts, 3 * matrix_lengths // 4))
    memory = busy(work(Pipe.MEMORY), other_simd)
    math = vector | matrix
    all_but_scalar = math | memory
    # What may hide a pipe's instruction, and whether that can hide its issue cycles too.
    candidates = {
        Pipe.MATRIX: ((vector, False), (matrix, False)),
        Pipe.VECTOR: ((vector, False), (matrix, True)),
        Pipe.MEMORY: ((math, True), (memory, False)),
        Pipe.SCALAR: ((all_but_scalar, True), (scalar, False)),
        Pipe.OTHER: ((all_but_scalar | scalar, True),),
    }
    for pipe, every in members.items():
        for first in range(0, len(every), _PIECE_TOKENS):
            index = every[first : first + _PIECE_TOKENS]
            start, issue = tokens["start_cycle"][index], issued[index]
            idle_from = np.minimum(tokens["idle_from"][index], start)
            edges = np.array([idle_from, start, issue, issue + length[index]], np.float64)
            yield tokens["line"][index], _best(edges, candidates[pipe])


def _best(edges: Numbers, candidates: tuple[tuple[Busy, bool], ...]) -> Numbers:
    """Per token, the overlaps of the candidate that hides most, and of the later one on a tie."""
    best = np.zeros((3, edges.shape[1]))
    for busy, hides_issue in candidates:
        if len(busy.starts):
            hidden = np.zeros_like(best)
            windows = 3 if hides_issue else 2
            hidden[:windows] = busy.overlaps(edges[: windows + 1])
            best = np.where(best.sum(axis=0) > hidden.sum(axis=0), best, hidden)
    return best


def _as_table(stats: pa.Table, hidden: Numbers) -> pa.Table:
    idle, stall, latency = (stats[name].to_numpy() for name in ("idle", "stall", "latency"))
    whole = np.array([idle, stall, np.maximum(latency - stall, 0)])
    columns = {
        "code_object_id": stats["code_object_id"],
        "address": stats["address"],
        "hidden_idle_cycles": hidden[0],
        "hidden_stall_cycles": hidden[1],
        "hidden_issue_cycles": hidden[2],
        "exposed_cycles": latency + idle - np.minimum(hidden, whole).sum(axis=0),
    }
    return pa.table(columns).filter(stats["hitcount"].to_numpy() > 0)
