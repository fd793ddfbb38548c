"""The costliest instructions and source lines of one trace, over a connection to the catalog."""

import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Any, Literal

import duckdb

from roclake.support.errors import AnalysisRefused

Row = dict[str, Any]
Measure = Literal["cycles", "stall", "exposed"]

SAMPLE_NOTE = (
    "A trace covers only some compute units and can lose records, so its counts are a lower "
    "bound and never the kernel's totals."
)
PC_SAMPLING_NOTE = "PC samples are statistical: they give shares, not counts or cycles."

_TRACE = """
SELECT capture_id, workload, synthetic, warnings, details['decoder'] AS decoder,
    details['decoder_version'] AS decoder_version, trace_summary.* EXCLUDE (capture_id)
FROM trace_summary
JOIN captures USING (capture_id)
WHERE capture_id = $capture
"""

_INSTRUCTIONS = """
SELECT
    code_object_id, address, instruction, kernel_name, source, hitcount, waves_traced,
    latency + idle AS cycles, stall, idle, exposed_cycles AS exposed,
    samples_issued + samples_stalled::HUGEINT AS samples, samples_stalled, stall_reasons
FROM instruction_stats
LEFT JOIN hidden_latency USING (capture_id, code_object_id, address)
WHERE capture_id = $capture AND (hitcount > 0 OR samples > 0)
ORDER BY kernel_name, code_object_id, address
"""

_PLACE = ("code_object_id", "address", "instruction", "kernel_name", "source")
_FILE_AND_LINE = re.compile(r"(.+):([0-9]{1,9})")


@dataclass(frozen=True)
class Hotspots:
    trace: Row
    """Its row of `trace_summary`, with the capture's workload and warnings."""
    instructions: list[Row]
    source_lines: list[Row]
    notes: list[str]
    """Caveats that must be shown with the figures."""

    @property
    def is_pc_sampling(self) -> bool:
        return "samples" in self.instructions[0]


def hotspots(
    connection: duckdb.DuckDBPyConnection, capture_id: str, *, top: int = 15, by: Measure = "cycles"
) -> Hotspots:
    """Rank by `cycles` (latency plus idle), `stall`, or `exposed` (cycles that were not hidden).

    Costs are per traced wave. A PC-sampling folder is ranked by its samples, or its stalled ones.
    """
    trace, executed = load_trace(connection, capture_id)
    sampled = executed[0]["samples"] is not None and not trace["waves_traced"]
    if by == "exposed" and executed[0]["exposed"] is None:
        remedy = "See its note in `evidence`, or rank by cycles"
        raise AnalysisRefused(capture_id, "it has no hidden-latency analysis", remedy)
    weight: str = by
    if sampled:
        weight = "samples_stalled" if by == "stall" else "samples"
    total = sum(row[weight] for row in executed)
    figures = _sample_figures if sampled else per_wave
    instructions = [
        {name: row[name] for name in _PLACE}
        | {"share": row[weight] / total if total else 0.0}
        | figures(row)
        for row in executed
    ]
    lines = _costliest(by_source_line(instructions), top)
    add_source_text(connection, capture_id, lines)
    notes = [PC_SAMPLING_NOTE if sampled else SAMPLE_NOTE]
    return Hotspots(trace, _costliest(instructions, top), lines, notes)


def load_trace(connection: duckdb.DuckDBPyConnection, capture_id: str) -> tuple[Row, list[Row]]:
    """A trace's summary, and its executed instructions, in the order of the listing."""
    traces, executed = (_rows(connection, sql, capture_id) for sql in (_TRACE, _INSTRUCTIONS))
    if not traces:
        remedy = "Choose one from `roclake sql 'FROM traces'`"
        raise AnalysisRefused(capture_id, "this capture holds no thread trace", remedy)
    if not executed and traces[0]["instructions_traced"]:
        cause = "none of its instructions has a known address"
        raise AnalysisRefused(capture_id, cause, "Ingest it with its code objects or its code.json")
    if not executed:
        cause = (
            "it has no instructions: no wave ran on the traced compute unit, or none was decoded"
        )
        raise AnalysisRefused(capture_id, cause, "See the notes in `evidence` for this capture")
    return traces[0], executed


def per_wave(row: Row) -> Row:
    measures = {
        "hits_per_wave": "hitcount",
        "cycles_per_wave": "cycles",
        "stall_cycles_per_wave": "stall",
        "idle_cycles_per_wave": "idle",
        "exposed_cycles_per_wave": "exposed",
    }
    return {
        name: None if row[total] is None else row[total] / max(row["waves_traced"], 1)
        for name, total in measures.items()
    }


def by_source_line(instructions: list[Row]) -> list[Row]:
    """Sum the figures of the instructions of each source line."""
    groups = defaultdict(list)
    for row in instructions:
        if row["source"]:
            groups[row["source"]].append(row)
    return [
        {"source": source, "instructions": len(rows)}
        | {
            name: None if rows[0][name] is None else sum(row[name] or 0 for row in rows)
            for name in rows[0]
            if name == "share" or name.startswith("samples") or name.endswith("_per_wave")
        }
        for source, rows in groups.items()
    ]


def add_source_text(
    connection: duckdb.DuckDBPyConnection, capture_id: str, lines: list[Row]
) -> None:
    """Add each line's text from the source snapshots. An inlined line uses its first frame."""
    places = [_FILE_AND_LINE.fullmatch(line["source"].split(" -> ")[0]) for line in lines]
    query = "SELECT path, text FROM source_files WHERE capture_id = ? AND path IN (FROM unnest(?))"
    paths = [place[1] for place in places if place]
    found = connection.sql(query, params=[capture_id, paths]).fetchall() if paths else []
    files = {path: text.split("\n") for path, text in found if text}
    for line, place in zip(lines, places, strict=True):
        texts = files.get(place[1], []) if place else []
        number = int(place[2]) if place else 0
        line["text"] = (texts[number - 1].strip() or None) if 0 < number <= len(texts) else None


def _sample_figures(row: Row) -> Row:
    reasons = dict(row["stall_reasons"] or {})
    return {
        "samples": row["samples"],
        "samples_stalled": row["samples_stalled"],
        "stall_reason": max(reasons, key=reasons.__getitem__, default=None),
    }


def _costliest(rows: list[Row], top: int) -> list[Row]:
    return sorted(rows, key=lambda row: -row["share"])[:top]


def _rows(connection: duckdb.DuckDBPyConnection, query: str, capture_id: str) -> list[Row]:
    result = connection.sql(query, params={"capture": capture_id})
    names = [column[0] for column in result.description]
    return [dict(zip(names, values, strict=True)) for values in result.fetchall()]
