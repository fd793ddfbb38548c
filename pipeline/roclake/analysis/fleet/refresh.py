"""Updates the fleet tables of a catalog.

Each changed workload is recomputed from its rollups, and its findings are stored. Results that span
workloads are then recomputed from those, so nothing depends on the order of ingestion.
"""

import itertools
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import duckdb
import pyarrow as pa

from roclake.analysis.fleet import hosts, levels, ranks
from roclake.analysis.fleet.causes import attribute
from roclake.analysis.fleet.detection import find_in_series
from roclake.analysis.fleet.explanation import explain
from roclake.analysis.fleet.finding import Finding
from roclake.analysis.fleet.history import (
    CaptureSummary,
    History,
    group_runs,
    read_captures,
    read_histories,
)
from roclake.analysis.fleet.models import assign_models
from roclake.analysis.fleet.operator_series import build_operator_series
from roclake.analysis.fleet.peers import measure_peers
from roclake.analysis.fleet.run_names import separate_runs
from roclake.analysis.fleet.runs import describe_run
from roclake.analysis.fleet.scope import assign_scopes
from roclake.analysis.fleet.series import GPU_TIME, Series, build_series
from roclake.analysis.fleet.series_changes import changes_in
from roclake.analysis.fleet.slow_hosts import find_slow_hosts, host_points
from roclake.analysis.fleet.triage import Triage
from roclake.schema.tables import fleet as views
from roclake.schema.tables.table import TEXT, Column, Role, Table
from roclake.settings import Settings
from roclake.settings.analysis import AnalysisSettings
from roclake.support.garbage_collection import collector_paused

Row = dict[str, Any]
Catalog = duckdb.DuckDBPyConnection

_CAPTURES_AT_ONCE = 5000
_FINDINGS = Table(
    "_fleet_findings",
    Role.CATALOG,
    "What each workload shows by itself.",
    (views.WORKLOAD, Column("finding", TEXT, "A `Finding`, as JSON.")),
)
_BY_WORKLOAD = (
    views.RUNS,
    views.SERIES,
    views.SERIES_POINTS,
    views.HOST_POINTS,
    _FINDINGS,
)
RESULTS = tuple(table.name for table in (*_BY_WORKLOAD, *ranks.TABLES))
"""The tables that `refresh_workloads` fills. It also sets `captures.run`."""
BOOKKEEPING = """
CREATE TABLE IF NOT EXISTS _fleet_findings (workload TEXT, finding TEXT);
CREATE TABLE IF NOT EXISTS _matched_runs (workload TEXT, run TEXT, signature TEXT);
"""


def refresh(
    catalog: Catalog,
    settings: Settings,
    decisions: Sequence[dict[str, Any]],
    workloads: Collection[str] | None,
    detect: Callable[[Mapping[str, int]], None] | None = None,
) -> None:
    """Fill the fleet tables of a catalog that is being built, whose other views are current.

    `decisions` are the triage records, oldest first. `workloads` are those whose captures or
    quarantine changed since the tables were last filled, or None to start afresh. `detect` stands
    in for `refresh_workloads`, and is given the number of captures of each changed workload.
    """
    catalog.execute(BOOKKEEPING)
    sizes = workload_sizes(catalog)
    changed = {w: n for w, n in sizes.items() if workloads is None or w in workloads}
    for table in _BY_WORKLOAD:
        if len(changed) == len(sizes):
            catalog.execute(f"TRUNCATE {table.name}")
        elif workloads:
            delete = f"DELETE FROM {table.name} WHERE workload IN (SELECT unnest(?))"
            catalog.execute(delete, [list(workloads)])
    for table in ranks.TABLES:
        gone = "true" if workloads is None else "workload NOT IN (SELECT workload FROM captures)"
        catalog.execute(f"DELETE FROM {table.name} WHERE {gone}")
    if detect:
        detect(changed)
    else:
        for some in batches(changed):
            refresh_workloads(catalog, some, settings.analysis)
    _refresh_fleet(catalog, decisions, settings.analysis)


def workload_sizes(catalog: Catalog) -> dict[str, int]:
    query = "SELECT workload, count(*) FROM captures GROUP BY ALL ORDER BY ALL"
    return dict(catalog.execute(query).fetchall())


def batches(sizes: Mapping[str, int], captures: int | None = None) -> Iterator[list[str]]:
    """A few workloads at a time, which bounds the memory and shares each scan of the rollups."""
    most = captures or _CAPTURES_AT_ONCE
    ends = zip(sizes, itertools.accumulate(sizes.values()), strict=True)
    for _, batch in itertools.groupby(ends, lambda pair: pair[1] // most):
        yield [workload for workload, _ in batch]


@collector_paused()
def refresh_workloads(catalog: Catalog, workloads: list[str], settings: AnalysisSettings) -> None:
    """Find what each workload shows by itself. No row of another workload is read."""
    notes = separate_runs(catalog, workloads)
    captures = assign_models(read_captures(catalog, workloads, settings))
    rows: dict[str, list[Row]] = defaultdict(list)
    points = []
    query = "SELECT regression_id FROM _judged_regressions WHERE state != 'suspect'"
    known_ids = {regression_id for (regression_id,) in catalog.execute(query).fetchall()}
    baselines: dict[tuple[str, str], Row] = {}
    # This comes first, since it fills `collective_summary`, on which some series are built.
    runs = _describe_runs(catalog, captures, notes, settings)
    for history in read_histories(catalog, (c for c in captures if c.measurable and c.in_baseline)):
        series = build_series(history) + build_operator_series(history)
        if series:
            points.append(levels.points(history, series))
        for total in (one for one in series if one.subject == GPU_TIME):
            for run, baseline in levels.against_baseline(history, total).items():
                baselines.setdefault((history.context.workload, run), baseline)
        _examine(catalog, history, series, settings, known_ids, rows)
    rows["runs"] = [row | baselines.get((row["workload"], row["run"]), {}) for row in runs]
    if points:
        _append(catalog, views.SERIES_POINTS, pa.concat_tables(points))
    for table in _BY_WORKLOAD:
        _insert(catalog, table, rows[table.name])


def _examine(
    catalog: Catalog,
    history: History,
    series: Sequence[Series],
    settings: AnalysisSettings,
    known_ids: Collection[str],
    rows: dict[str, list[Row]],
) -> None:
    changes = changes_in(history, series, settings)
    rows["series"] += (levels.series_row(history, c.series, c.changes, settings) for c in changes)
    findings = find_in_series(history, changes, settings, known_ids)
    findings = attribute(catalog, history, series, findings, settings, known_ids)
    if peers := measure_peers(history):
        rows["host_points"] += host_points(history, peers, series)
        findings += find_slow_hosts(history, peers, series, settings)
    rows[_FINDINGS.name] += ({"workload": f.workload, "finding": f.to_json()} for f in findings)


def _describe_runs(
    catalog: Catalog,
    captures: Sequence[CaptureSummary],
    notes: Mapping[tuple[str, str], str],
    settings: AnalysisSettings,
) -> list[Row]:
    """The rows of `runs`, after bringing the comparisons of their ranks up to date."""
    query = "SELECT workload, run, count(*) FROM quarantine GROUP BY ALL"
    refused = {row[:2]: row[2] for row in catalog.execute(query).fetchall()}
    runs = {
        (workload, run.name): run
        for workload, own in itertools.groupby(captures, lambda capture: capture.workload)
        for run in group_runs(own)
    }
    rows = {
        key: describe_run(run, refused.get(key, 0), notes.get(key)) for key, run in runs.items()
    }
    incomplete = {key for key, row in rows.items() if not row["complete"]}
    compared = ranks.compare_changed_runs(catalog, runs, incomplete, settings)
    for table in ranks.TABLES:
        _insert(catalog, table, compared[table.name])
    query = "SELECT workload, run, arg_min(rank, (wait_ns, rank)) FROM stragglers WHERE straggler"
    late = {row[:2]: row[2] for row in catalog.execute(f"{query} GROUP BY ALL").fetchall()}
    return [row | {"straggler_rank": late.get(key)} for key, row in rows.items()]


def _refresh_fleet(catalog: Catalog, decisions: Sequence[Row], settings: AnalysisSettings) -> None:
    records = hosts.read_records(catalog, settings)
    scores = list(hosts.host_scores(catalog, records))
    stored = catalog.execute("SELECT finding FROM _fleet_findings ORDER BY ALL").fetchall()
    findings = assign_scopes(
        [Finding.from_json(text) for (text,) in stored],
        hosts.findings_across_workloads(catalog, records),
        records,
        {(s["host"], s["synthetic"]): s["last_at"] or 0 for s in scores if s["gpu"] is None},
    )
    triage = Triage(catalog, decisions, findings)
    for table, rows in (
        (views.HOST_SCORES, scores),
        (views.REGRESSIONS, explain(catalog, findings, triage, settings)),
        (views.TRIAGE_HISTORY, list(triage.history())),
    ):
        catalog.execute(f"TRUNCATE {table.name}")
        _insert(catalog, table, rows)


def _insert(catalog: Catalog, table: Table, rows: Iterable[Row]) -> None:
    if rows := list(rows):
        _append(catalog, table, pa.Table.from_pylist(rows, table.schema))


def _append(catalog: Catalog, table: Table, rows: pa.Table) -> None:
    catalog.from_arrow(rows).insert_into(table.name)
