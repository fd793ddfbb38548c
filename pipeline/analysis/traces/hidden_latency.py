"""Hidden latency: an instruction's cycles during which its SIMD did useful work anyway.

This is the ROCprof Compute Viewer's estimate; docs/thread-traces.md gives the rules.
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pipeline.analysis.events import Events
from pipeline.model.caps import how_to_raise
from pipeline.model.errors import AnalysisRefused

Numbers = NDArray[Any]


class Pipe(IntEnum):
    OTHER = 0
    SCALAR = 1
    MEMORY = 2
    VECTOR = 3
    MATRIX = 4


# The waves of one SIMD are made neighbours, so that its tokens are one slice. A wave whose compute
# unit is unknown stands alone, unless that holds for all the waves of its shader engine.
_WAVES = """
SELECT
    wave_id, shader_engine, cu, begin_cycle, instructions,
    dense_rank() OVER (ORDER BY shader_engine, cu, simd, alone) AS simd_number,
    (sum(instructions) OVER (ORDER BY shader_engine, cu, simd, wave_id) - instructions)::BIGINT
        AS first_token
FROM (
    SELECT *, CASE WHEN cu IS NULL AND count(cu) OVER engine > 0 THEN wave_id END AS alone
    FROM waves
    WINDOW engine AS (PARTITION BY shader_engine)
)
WHERE instructions > 0
ORDER BY first_token
"""

_LINES = """
SELECT
    row_number() OVER (ORDER BY code_object_id, address) AS line,
    regexp_matches(instruction, '^v_(mfma|smfma|wmma|swmma)') AS is_matrix,
    code_object_id, address, idle, stall, latency
FROM instruction_stats
WHERE hitcount > 0
ORDER BY line
"""

_TOKENS = f"""
SELECT
    wave_id, position, start_cycle, stall_cycles,
    greatest(duration_cycles, stall_cycles) AS duration_cycles,
    coalesce(line, 0)::INT AS line,
    CASE
        WHEN is_matrix OR category = 'matrix' THEN {Pipe.MATRIX}
        WHEN category = 'valu' THEN {Pipe.VECTOR}
        WHEN category IN ('vmem', 'flat', 'lds') THEN {Pipe.MEMORY}
        WHEN category IN ('smem', 'salu') THEN {Pipe.SCALAR}
        ELSE {Pipe.OTHER}
    END::TINYINT AS pipe
FROM wave_instructions
LEFT JOIN ({_LINES}) USING (code_object_id, address)
"""

_OTHER_SIMD = """
SELECT cycle, duration_cycles
FROM other_simd_instructions
WHERE duration_cycles > 0 AND shader_engine = $engine AND (
    cu = $cu
    OR (cu IS NULL OR $cu IS NULL)
    AND (SELECT count(DISTINCT cu) FROM waves WHERE shader_engine = $engine) <= 1
)
"""

_TOKEN_TYPES = {
    "start_cycle": np.int64,
    "stall_cycles": np.int32,
    "duration_cycles": np.int32,
    "line": np.int32,
    "pipe": np.int8,
}


@dataclass(frozen=True)
class Busy:
    """Disjoint stretches of time, in order."""

    starts: Numbers
    ends: Numbers

    @classmethod
    def queued(cls, starts: Numbers, lengths: Numbers) -> "Busy":
        """A pipe does one thing at a time, so work that finds it busy lengthens the run."""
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


def hidden_latency(events: Events) -> pa.Table:
    count, limit = events.counts["wave_instructions"], events.settings.caps.max_hidden_tokens
    if count > limit:
        raise AnalysisRefused(
            "hidden_latency",
            f"the hidden-latency analysis is over {limit} tokens: the trace has {count}",
            f"Raise {how_to_raise('max_hidden_tokens')} and run `roclake publish`",
        )
    lines, waves = events.sql(_LINES), events.sql(_WAVES)
    if not len(lines):
        cause = "no traced instruction has a known address"
        raise AnalysisRefused("hidden_latency", cause, "Ingest the trace with its code objects")
    tokens = _tokens(events, waves, count)
    totals = np.zeros((3, len(lines) + 1))
    _, first_waves = np.unique(waves["simd_number"].to_numpy(), return_index=True)
    bounds = np.append(waves["first_token"].to_numpy()[first_waves], count)
    for wave, first, after in zip(first_waves, bounds, bounds[1:], strict=False):
        own = {name: column[first:after] for name, column in tokens.items()}
        for pipe_lines, hidden in _hidden_in_simd(own, _other_simd(events, waves.slice(wave, 1))):
            for total, cycles in zip(totals, hidden, strict=False):
                total += np.bincount(pipe_lines, cycles, len(total))
    return _as_table(lines, totals[:, 1:].astype(np.int64))


def _tokens(events: Events, waves: pa.Table, count: int) -> dict[str, Numbers]:
    ids, firsts = waves["wave_id"].to_numpy(), waves["first_token"].to_numpy()
    first_of_wave = np.zeros(ids.max() + 1, np.int64)
    first_of_wave[ids] = firsts
    tokens: dict[str, Numbers] = {name: np.empty(count, t) for name, t in _TOKEN_TYPES.items()}
    for batch in events.stream(_TOKENS):
        places = first_of_wave[batch["wave_id"].to_numpy()] + batch["position"].to_numpy()
        for name, column in tokens.items():
            column[places] = batch[name].to_numpy()
    tokens["idle_from"] = np.roll(tokens["start_cycle"] + tokens["duration_cycles"], 1)
    tokens["idle_from"][firsts] = waves["begin_cycle"].to_numpy()
    return tokens


def _other_simd(events: Events, wave: pa.Table) -> tuple[Numbers, Numbers]:
    if not events.has("other_simd_instructions"):
        return np.empty(0, np.int64), np.empty(0, np.int64)
    place = {"engine": wave["shader_engine"][0].as_py(), "cu": wave["cu"][0].as_py()}
    starts, lengths = events.sql(_OTHER_SIMD, place).columns
    return starts.to_numpy(), lengths.to_numpy()


def _hidden_in_simd(
    tokens: dict[str, Numbers], other_simd: tuple[Numbers, Numbers]
) -> list[tuple[Numbers, Numbers]]:
    """For each pipe, its tokens' lines and their hidden idle, stall and issue cycles."""
    members = {pipe: np.flatnonzero(tokens["pipe"] == pipe) for pipe in Pipe}
    issued = tokens["start_cycle"] + tokens["stall_cycles"]
    length = (tokens["duration_cycles"] - tokens["stall_cycles"]).astype(np.int64)
    work = {pipe: (issued[index], length[index]) for pipe, index in members.items()}

    def busy(*spans: tuple[Numbers, Numbers]) -> Busy:
        return Busy.queued(*map(np.concatenate, zip(*spans, strict=True)))

    matrix, scalar = busy(work[Pipe.MATRIX]), busy(work[Pipe.SCALAR])
    vector = busy(work[Pipe.VECTOR], (work[Pipe.MATRIX][0], 3 * work[Pipe.MATRIX][1] // 4))
    memory = busy(work[Pipe.MEMORY], other_simd)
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
    found = []
    for pipe, index in members.items():
        start, (issue, cycles) = tokens["start_cycle"][index], work[pipe]
        idle_from = np.minimum(tokens["idle_from"][index], start)
        edges = np.array([idle_from, start, issue, issue + cycles], np.float64)
        found.append((tokens["line"][index], _best(edges, candidates[pipe])))
    return found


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


def _as_table(lines: pa.Table, hidden: Numbers) -> pa.Table:
    idle, stall, latency = (lines[name].to_numpy() for name in ("idle", "stall", "latency"))
    whole = np.array([idle, stall, np.maximum(latency - stall, 0)])
    columns = {
        "code_object_id": lines["code_object_id"],
        "address": lines["address"],
        "hidden_idle_cycles": hidden[0],
        "hidden_stall_cycles": hidden[1],
        "hidden_issue_cycles": hidden[2],
        "exposed_cycles": latency + idle - np.minimum(hidden, whole).sum(axis=0),
    }
    return pa.table(columns)
