"""Fills `opportunities` from the latest suitable run of each workload."""

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from statistics import median

import duckdb
import pyarrow as pa

from roclake.analysis.fleet.history import CaptureSummary, group_runs, read_captures
from roclake.analysis.fleet.models import assign_models
from roclake.analysis.fleet.refresh import batches, workload_sizes
from roclake.analysis.opportunities.gain import Row
from roclake.analysis.opportunities.gains import gains_of
from roclake.analysis.opportunities.run_parts import SAME_WORK, read_runs
from roclake.schema.tables.opportunities import OPPORTUNITIES
from roclake.settings import Settings

Catalog = duckdb.DuckDBPyConnection

_CAPTURES_AT_ONCE = 25_000
# Kept for each workload, so that publishing reads only the history of those that changed.
_BOOKKEEPING = """
-- The captures whose times may be compared. Those of the latest run have their `CaptureSummary`.
CREATE TABLE IF NOT EXISTS _comparable_captures (
    workload TEXT, run TEXT, capture_id TEXT, synthetic BOOLEAN, gpu_model TEXT, mode TEXT,
    summary TEXT
);
-- The workload's fastest run of each operator and shape, by its median rank.
CREATE TABLE IF NOT EXISTS _fastest_operators (
    workload TEXT, run TEXT, work UBIGINT, median_ns DOUBLE
);
"""
_COMPARED = ("workload", "run", "capture_id", "synthetic", "gpu_model", "mode")
_ADD_FASTEST = f"""
INSERT INTO _fastest_operators
SELECT workload, arg_min(run, (median_ns, run)), work, min(median_ns) FROM (
    SELECT workload, run, {SAME_WORK} AS work, median(median_ns) AS median_ns
    FROM operator_time o JOIN _comparable_captures USING (capture_id)
    WHERE workload IN (SELECT unnest(?::TEXT[])) AND gpu_model IS NOT NULL
        AND modelled_ns > 0 AND beats_roofline IS NOT TRUE AND step_share > 0
    GROUP BY ALL
) WHERE work IS NOT NULL GROUP BY ALL
"""
_LABELS = """
SELECT workload, synthetic,
    arg_max(hours, (captured_at, hours)) FILTER (hours >= 0 AND isfinite(hours)),
    arg_max(labels['owner'], (captured_at, capture_id))
FROM (SELECT *, try_cast(labels['gpu_hours'] AS DOUBLE) AS hours FROM captures) GROUP BY ALL
"""


def is_suitable(capture: CaptureSummary) -> bool:
    """Counter collection runs kernels one at a time, and slows them."""
    return capture.measurable and capture.mode != "counters" and capture.basis != "superseded"


def update_opportunities(
    catalog: Catalog, settings: Settings, workloads: Collection[str] | None
) -> None:
    """`workloads` are those that changed, or None for all. The fleet tables must be current."""
    catalog.execute(_BOOKKEEPING)
    for table in ("_comparable_captures", "_fastest_operators"):
        if workloads is None:
            catalog.execute(f"TRUNCATE {table}")
        elif workloads:
            delete = f"DELETE FROM {table} WHERE workload IN (SELECT unnest(?))"
            catalog.execute(delete, [list(workloads)])
    sizes = workload_sizes(catalog)
    changed = {w: n for w, n in sizes.items() if workloads is None or w in workloads}
    for some in batches(changed, _CAPTURES_AT_ONCE):
        _add_captures(catalog, assign_models(read_captures(catalog, some, settings.analysis)))
        catalog.execute(_ADD_FASTEST, [some])
    catalog.execute("TRUNCATE opportunities")
    runs = read_runs(catalog, _latest_runs(catalog))
    if rows := [row for run in runs for row in gains_of(run, settings)]:
        ranked = pa.Table.from_pylist(_ranked(_weighted(catalog, rows)), OPPORTUNITIES.schema)
        catalog.from_arrow(ranked).insert_into(OPPORTUNITIES.name)


def _add_captures(catalog: Catalog, captures: Sequence[CaptureSummary]) -> None:
    by_workload = defaultdict(list)
    for capture in captures:
        if is_suitable(capture) and capture.in_baseline:
            by_workload[capture.workload, capture.synthetic].append(capture)
    latest = {c.capture_id for own in by_workload.values() for c in group_runs(own)[-1].captures}
    if kept := [capture for own in by_workload.values() for capture in own]:
        columns = {name: [getattr(capture, name) for capture in kept] for name in _COMPARED}
        columns["summary"] = [json.dumps(c) if c.capture_id in latest else None for c in kept]
        catalog.from_arrow(pa.table(columns)).insert_into("_comparable_captures")


def _latest_runs(catalog: Catalog) -> Iterable[list[CaptureSummary]]:
    query = "SELECT summary FROM _comparable_captures WHERE summary NOTNULL ORDER BY capture_id"
    latest = defaultdict(list)
    for (summary,) in catalog.execute(query).fetchall():
        capture = CaptureSummary(*json.loads(summary))
        latest[capture.workload, capture.synthetic].append(capture)
    return latest.values()


def _weighted(catalog: Catalog, rows: Iterable[Row]) -> list[Row]:
    labels = {(row[0], row[1]): row[2:] for row in catalog.execute(_LABELS).fetchall()}
    known = defaultdict(list)
    for (_, synthetic), (hours, _) in labels.items():
        if hours is not None:
            known[synthetic].append(hours)
    usual = {synthetic: median(hours) for synthetic, hours in known.items()}
    weighted = []
    for row in rows:
        hours, owner = labels[row["workload"], row["synthetic"]]
        hours = usual.get(row["synthetic"]) if hours is None else hours
        score = row["gain_share"] * (1 if hours is None else hours)
        weighted.append(row | {"gpu_hours": hours, "owner": owner, "score": score})
    return weighted


def _ranked(rows: list[Row]) -> list[Row]:
    """A workload's own rows come in order, and the sort keeps that among equal scores."""
    rows.sort(key=lambda row: (row["synthetic"], row["side"], -row["score"], row["workload"]))
    counts: Counter[tuple[bool, str]] = Counter()
    for row in rows:
        counts[row["synthetic"], row["side"]] += 1
        row["rank"] = counts[row["synthetic"], row["side"]]
    return rows
