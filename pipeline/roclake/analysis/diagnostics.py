"""What captures hold and lack: the context to report with their figures, and diagnostics."""

from collections.abc import Iterable
from typing import Any

import duckdb

from roclake.analysis.traces.hotspots import SAMPLE_NOTE
from roclake.lake.engine import literal
from roclake.lake.file_pruning import prune_to_capture

Row = dict[str, Any]

CONTEXT = f"""
SELECT capture_id, workload, run, host, rank, captured_at, format, synthetic,
    {{
        unit: time_unit,
        origin: if(time_unit = 'cycles', 'each shader engine''s own', 'the capture''s own'),
        hz: if(time_unit = 'cycles', clock_hz, 1e9)
    }} AS clock,
    {{
        verdict: coalesce(verdict, 'unproven'),
        reason: if(waves_traced IS NULL, reason, {literal(SAMPLE_NOTE)})
    }} AS coverage,
    warnings
FROM captures
LEFT JOIN coverage USING (capture_id)
LEFT JOIN trace_summary USING (capture_id)
"""

_TOTALS = f"""
SELECT count(*) AS captures, count(*) FILTER (synthetic) AS synthetic,
    histogram(clock.unit) AS clocks, histogram(coverage.verdict) AS coverage,
    count(*) FILTER (len(warnings) > 0) AS with_warnings
FROM ({CONTEXT})
"""


def context_of(connection: duckdb.DuckDBPyConnection, capture_ids: Iterable[str]) -> list[Row]:
    """One row for each of the captures. Unknown ids are skipped."""
    query = f"{CONTEXT} WHERE capture_id IN (SELECT unnest(?::VARCHAR[])) ORDER BY capture_id"
    return rows_of(connection, query, sorted(capture_ids))


def context_of_lake(connection: duckdb.DuckDBPyConnection) -> Row:
    """The context of the whole lake as counts, for an answer that names no captures."""
    return rows_of(connection, _TOTALS)[0]


def rows_of(connection: duckdb.DuckDBPyConnection, query: str, *parameters: Any) -> list[Row]:
    result = connection.execute(query, parameters)
    names = [column[0] for column in result.description]
    return [dict(zip(names, values, strict=True)) for values in result.fetchall()]


_TIMED = ("dispatches", "api_calls", "memory_copies", "markers")
_VIEWS = (*_TIMED, "agents", "counters", "counter_samples", "pc_samples", "occupancy")
_RESOURCES = ("vgpr_count", "sgpr_count", "lds_bytes", "scratch_bytes")
_SPANS = " UNION ALL ".join(f"SELECT start_ns, end_ns FROM {v} WHERE valid_time" for v in _TIMED)
_KNOWN = ", ".join(
    f"{{known: count({name}), missing: count(*) - count({name})}} AS {name}" for name in _RESOURCES
)

_LISTS = {
    "agents": "SELECT agent, arch, product FROM agents ORDER BY agent",
    "shader_engines": """
        SELECT shader_engine, min(cycle) AS start_cycle, max(cycle) AS end_cycle,
            count(*) FILTER (is_start) AS wave_starts, count(*) FILTER (NOT is_start) AS wave_ends
        FROM occupancy GROUP BY ALL ORDER BY ALL""",
    "counters": """
        SELECT counter_name, count(*) AS rows, count(*) - count(value) AS without_value,
            count(*) - count(dispatch_id) AS without_dispatch
        FROM counters GROUP BY ALL ORDER BY ALL""",
    "counter_samples": """
        SELECT counter_name, count(*) AS rows, min(timestamp_ns) AS first_ns,
            max(timestamp_ns) AS last_ns
        FROM counter_samples GROUP BY ALL ORDER BY ALL""",
}
# Each is None if its view has no rows, since absent is not zero.
_COUNTS = {
    "span": f"SELECT min(start_ns) AS start_ns, max(end_ns) AS end_ns FROM ({_SPANS})",
    "dispatch_resources": f"SELECT {_KNOWN} FROM dispatches",
    "markers": """
        SELECT count(*) FILTER (instant) AS points, count(*) FILTER (NOT valid_time) AS invalid
        FROM markers""",
    "pc_samples": """
        SELECT count(*) - count(instruction) AS unresolved, count(wave_issued) AS with_issued,
            count(stall_reason) AS with_stall_reason
        FROM pc_samples""",
}

NEVER_VERIFIED = (
    "that timing without the profiler is the same",
    "that the workload computed the right result",
    "which runtime libraries were loaded",
    "that the GPU was neither throttled nor shared",
)


def diagnostics(connection: duckdb.DuckDBPyConnection, capture_id: str) -> Row:
    prune_to_capture(connection, capture_id, _VIEWS)

    def own(view: str, order: str = "") -> list[Row]:
        query = f"SELECT * EXCLUDE (capture_id) FROM {view} WHERE capture_id = ? {order}"
        return rows_of(connection, query, capture_id)

    def only(rows: list[Row]) -> Row | None:
        return rows[0] if rows else None

    evidence = own("evidence", "ORDER BY kind")
    return {
        "capture": own("captures")[0],
        "inventory": {row["kind"]: row["rows"] for row in evidence if row["collected"]},
        "not_collected": [row["kind"] for row in evidence if not row["collected"]],
        "notes": {row["kind"]: row["note"] for row in evidence if row["note"]},
        "coverage": only(own("coverage")),
        "trace": only(own("trace_summary")),
        **{
            name: only(rows_of(connection, f"{query} HAVING count(*) > 0"))
            for name, query in _COUNTS.items()
        },
        **{name: rows_of(connection, query) for name, query in _LISTS.items()},
        "never_verified": NEVER_VERIFIED,
    }
