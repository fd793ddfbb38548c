"""The context to report with a capture's figures: its clock, coverage and warnings."""

from collections.abc import Iterable
from typing import Any

import duckdb

from roclake.analysis.traces.hotspots import SAMPLE_NOTE
from roclake.lake.engine import literal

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
