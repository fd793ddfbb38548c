"""Compares two traces of a kernel per instruction and per wave, even if its code has moved."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import zip_longest

import duckdb

from roclake.analysis.traces.hotspots import (
    SAMPLE_NOTE,
    Measure,
    Row,
    add_source_text,
    by_source_line,
    load_trace,
    per_wave,
)
from roclake.support.errors import AnalysisRefused

Pair = tuple[Row | None, Row | None]

_BRANCH_OFFSET = re.compile(r"^(s_c?branch\w*|s_call\w* .*,) \S+$")
_REGISTER = re.compile(r"\b([sva])(?:[0-9]+|\[[0-9]+:[0-9]+\])")
# Strictest first: the same text, the same text apart from registers, the same mnemonic.
_MATCH_KEYS: tuple[Callable[[str], str], ...] = (
    lambda text: _BRANCH_OFFSET.sub(r"\1", text),
    lambda text: _REGISTER.sub(r"\1", _BRANCH_OFFSET.sub(r"\1", text)),
    lambda text: text.partition(" ")[0],
)
# An exact match is quadratic. Past this length, use difflib's autojunk heuristic.
_LONGEST_EXACT_MATCH = 2000
_MEASURES = {
    "cycles": "cycles_per_wave",
    "stall": "stall_cycles_per_wave",
    "exposed": "exposed_cycles_per_wave",
}


@dataclass(frozen=True)
class TraceComparison:
    trace: Row
    other: Row
    """Each as `Hotspots.trace`, with its `instructions_per_wave` and `cycles_per_wave`."""
    instructions: list[Row]
    source_lines: list[Row]
    notes: list[str]
    """Caveats that must be shown with the figures."""


def compare_traces(
    connection: duckdb.DuckDBPyConnection,
    capture_id: str,
    other_id: str,
    *,
    top: int = 15,
    by: Measure = "cycles",
) -> TraceComparison:
    """The instructions and lines whose cycles per wave changed most since `other_id`."""
    trace, rows = _load(connection, capture_id, by)
    other, other_rows = _load(connection, other_id, by)
    instructions = [_compared(*pair) for pair in align(rows, other_rows)]
    lines = _most_changed(by_source_line(instructions), top)
    add_source_text(connection, capture_id, lines)
    notes = [SAMPLE_NOTE, *_caveats(trace, other)]
    return TraceComparison(trace, other, _most_changed(instructions, top), lines, notes)


def align(rows: Sequence[Row], others: Sequence[Row], level: int = 0) -> Iterator[Pair]:
    """Pair the instructions of two listings by their order and text, never by address."""
    if not rows or not others or level == len(_MATCH_KEYS):
        yield from zip_longest(rows, ())
        yield from zip_longest((), others)
        return
    ours, theirs = ([_MATCH_KEYS[level](r["instruction"]) for r in s] for s in (rows, others))
    if ours == theirs:
        yield from zip(rows, others, strict=True)
        return
    is_long = max(len(ours), len(theirs)) > _LONGEST_EXACT_MATCH
    matcher = SequenceMatcher(None, ours, theirs, autojunk=is_long)
    for kind, start, stop, other_start, other_stop in matcher.get_opcodes():
        sides = rows[start:stop], others[other_start:other_stop]
        yield from zip(*sides, strict=True) if kind == "equal" else align(*sides, level + 1)


def _load(
    connection: duckdb.DuckDBPyConnection, capture_id: str, by: Measure
) -> tuple[Row, list[Row]]:
    trace, executed = load_trace(connection, capture_id)
    if not trace["waves_traced"]:
        cause = "it holds PC samples, and only thread traces can be compared per wave"
        raise AnalysisRefused(capture_id, cause, "Look at each capture's hotspots alone")
    rows = [row | per_wave(row) for row in executed]
    if rows[0][_MEASURES[by]] is None:
        remedy = "See its note in `evidence`, or compare by cycles"
        raise AnalysisRefused(capture_id, "it has no hidden-latency analysis", remedy)
    rows = [row | {"cycles_per_wave": row[_MEASURES[by]]} for row in rows]
    totals = {
        "instructions_per_wave": sum(row["hits_per_wave"] for row in rows),
        "cycles_per_wave": sum(row["cycles_per_wave"] for row in rows),
    }
    return trace | totals, rows


def _compared(row: Row | None, other: Row | None) -> Row:
    ours, theirs = row or {}, other or {}
    cycles, other_cycles = ours.get("cycles_per_wave", 0.0), theirs.get("cycles_per_wave", 0.0)
    return {
        "instruction": (ours or theirs)["instruction"],
        "source": (ours or theirs)["source"],
        "address": ours.get("address"),
        "other_address": theirs.get("address"),
        "hits_per_wave": ours.get("hits_per_wave", 0.0),
        "other_hits_per_wave": theirs.get("hits_per_wave", 0.0),
        "cycles_per_wave": cycles,
        "other_cycles_per_wave": other_cycles,
        "change_per_wave": cycles - other_cycles,
    }


def _most_changed(rows: list[Row], top: int) -> list[Row]:
    return sorted(rows, key=lambda r: (-abs(r["change_per_wave"]), -r["cycles_per_wave"]))[:top]


def _caveats(trace: Row, other: Row) -> Iterator[str]:
    ours, theirs = trace["instructions_per_wave"], other["instructions_per_wave"]
    if abs(ours - theirs) > 0.01 * theirs:
        yield (
            f"Instructions per wave differ by {ours / theirs - 1:+.1%}. Lost records look the same "
            "as less work, so this says nothing of speed: compare the dispatches' durations."
        )
    if trace["waves_traced"] != other["waves_traced"]:
        yield (
            f"The traces hold {trace['waves_traced']} and {other['waves_traced']} waves. That is "
            "what was recorded, and no measure of speed."
        )
    if trace["kernel_name"] != other["kernel_name"]:
        yield "The two traces name different kernels."
    if any(trace[key] != other[key] for key in ("decoder", "decoder_version")):
        yield "They were decoded differently, which can change the cost of barriers and s_endpgm."
