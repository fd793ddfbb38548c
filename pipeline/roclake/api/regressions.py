"""Listing and triaging regressions, checking new captures, and comparing runs."""

import math
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import duckdb

from roclake.analysis import check as checking
from roclake.analysis import compare as comparing
from roclake.analysis.check import Check
from roclake.analysis.compare import Comparison
from roclake.analysis.compare_by import GROUPINGS as GROUPINGS
from roclake.analysis.compare_by import By
from roclake.analysis.compare_by import GroupChange as GroupChange
from roclake.analysis.fleet.triage import Action, Decision
from roclake.api.catalog import connect, with_stored_settings
from roclake.lake.layout import open_lake
from roclake.lake.records import Records
from roclake.lake.stored_settings import StoredSettings, only_stored_settings
from roclake.settings import Settings
from roclake.settings.analysis import ROLLUP_KEYS, AnalysisSettings
from roclake.settings.counters import CounterSettings
from roclake.storage.scratch import scratch_folder
from roclake.support.errors import AnalysisRefused, UsageError
from roclake.support.ids import expand_id

if TYPE_CHECKING:
    from roclake.api.ingest import Sources

Row = dict[str, Any]

_CHOSEN = "len($workloads::TEXT[]) = 0 OR list_contains($workloads::TEXT[], workload)"
_LISTED = f"""
WITH listed AS (FROM regressions WHERE {_CHOSEN})
SELECT listed.* FROM listed JOIN (
    SELECT group_id, bool_or(open) AS any_open, bool_or(open AND state = 'confirmed') AS urgent,
        sum(lost_ns) FILTER (open) AS open_ns
    FROM listed GROUP BY ALL
) USING (group_id)
ORDER BY NOT any_open, NOT urgent, open_ns DESC, group_id, lost_ns DESC, regression_id
"""
_TO_DECIDE = """
SELECT found.*, capture_ids,
    regression_id IN (SELECT regression_id FROM triage_history WHERE standing AND NOT on_group)
        AS decided_alone,
    (
        SELECT list(slowest_capture_id ORDER BY point.captured_at, point.run)
            [:least(found.runs - 1, 30)]
        FROM series_points AS point JOIN runs AS later USING (workload, run)
        WHERE point.series_id = found.series_id AND point.captured_at > found.started_at
            AND (len(later.hosts) = 0 OR list_has_any(later.hosts, found.hosts))
    ) AS later_capture_ids
FROM regressions AS found JOIN runs USING (workload, run)
WHERE $id IN (regression_id, group_id) ORDER BY lost_ns DESC
"""


def regressions(settings: Settings, workloads: Sequence[str] = ()) -> list[Row]:
    """Rows of the view, group by group: open and confirmed ones first, by GPU time lost."""
    with connect(settings) as catalog:
        known = "SELECT 1 FROM captures WHERE workload = ? LIMIT 1"
        for workload in workloads:
            if not catalog.execute(known, [workload]).fetchall():
                raise UsageError(workload, "no such workload", "`roclake status` lists them")
        return _rows(catalog, _LISTED, {"workloads": list(workloads)})


def baselines(settings: Settings, workloads: Sequence[str] = ()) -> list[Row]:
    """For each workload, the runs in its longest current series and how many detection needs."""
    query = (
        "WITH current_series AS (FROM series "
        "QUALIFY epoch(max(last_at) OVER (PARTITION BY workload)) - epoch(last_at) < 24 * 3600) "
        "SELECT workload, coalesce(max(runs), 0) AS runs, max(runs_needed) AS runs_needed "
        "FROM (SELECT DISTINCT workload FROM captures) LEFT JOIN current_series USING (workload) "
        f"WHERE {_CHOSEN} GROUP BY ALL ORDER BY ALL"
    )
    with connect(settings) as catalog:
        return _rows(catalog, query, {"workloads": list(workloads)})


def compare(settings: Settings, a: str, b: str, by: By | None = None) -> Comparison:
    with connect(settings) as catalog:
        return comparing.compare(catalog, a, b, with_stored_settings(settings).analysis, by)


def check(
    settings: Settings, sources: "Sources", workload: str, max_slowdown_percent: float | None = None
) -> Check:
    """The new captures go into a temporary lake, so the real one is only read."""
    from roclake.api.ingest import ingest

    settings = _settings_for_check(settings)
    if max_slowdown_percent is None:
        max_slowdown_percent = settings.analysis.min_change_percent
    if not 0 <= max_slowdown_percent < math.inf:
        raise UsageError("--max-slowdown", "it is not a percentage", "Give a number, such as 5")
    with connect(settings) as lake, scratch_folder(settings) as scratch:
        labels = settings.labels | {"workload": workload}
        # A remote cluster could not write to this machine's scratch folder.
        local = {"lake": str(Path(scratch, "lake")), "labels": labels, "scheduler": None}
        temporary = settings.model_copy(update=local)
        report = ingest(sources, temporary)
        if report.problems:
            cause = f"a capture could not be read ({report.problems[0].reason})"
            raise AnalysisRefused(workload, cause, "A check needs all of its captures")
        with connect(temporary) as trial:
            allowed = max_slowdown_percent / 100
            return checking.check(lake, trial, workload, settings.analysis, allowed)


def _settings_for_check(settings: Settings) -> Settings:
    """The new captures' rollups must be computed as the baseline's were, whatever is given."""
    store, analysis = open_lake(settings), with_stored_settings(settings).analysis.model_dump()
    if StoredSettings(store).exist:
        analysis |= only_stored_settings(store, settings).analysis.model_dump(include=ROLLUP_KEYS)
    # Every key is now explicit, so the temporary lake stores it. A check reads no derived counter.
    sections = {"analysis": AnalysisSettings(**analysis), "counters": CounterSettings()}
    return settings.model_copy(update=sections)


def triage(settings: Settings, id: str, action: Action, note: str | None = None) -> list[Row]:
    """Record a decision on a regression or a whole group, and return its updated rows.

    A decision on a group leaves alone the members that have a decision of their own.
    """
    from roclake.api.ingest import publish

    with connect(settings) as catalog:
        id = _find_id(catalog, id)
        chosen = _rows(catalog, _TO_DECIDE, {"id": id})
    is_group = chosen[0]["regression_id"] != id
    members = [row for row in chosen if not (is_group and row["decided_alone"])]
    if action == "reopened" and not any(row["triage"] for row in members):
        members = chosen  # there is no decision on the group to undo, so theirs are meant
    records = Records(open_lake(settings), "triage")
    for row in members:
        decision = Decision(
            action=action,
            regression_id=row["regression_id"],
            capture_ids=row["capture_ids"],
            name=row["name"],
            host=row["host"],
            slower=row["ratio"] > 1,
            note=note,
            decided_at=datetime.now(UTC),
            group_id=id if is_group else None,
            later_capture_ids=row["later_capture_ids"] or [],
            series_id=row["series_id"],
            ratio=row["ratio"],
        )
        records.append(decision.model_dump(mode="json"))
    publish(settings, rederive_minutes=0, create_warehouse=False)
    query = "FROM regressions WHERE list_contains($ids, regression_id) ORDER BY lost_ns DESC"
    with connect(settings) as catalog:
        return _rows(catalog, query, {"ids": [row["regression_id"] for row in chosen]})


def _find_id(catalog: duckdb.DuckDBPyConnection, prefix: str) -> str:
    """The id of the one regression or group whose id starts with `prefix`."""
    pairs = catalog.execute("SELECT regression_id, group_id FROM regressions").fetchall()
    known = {id for pair in pairs for id in pair if id}
    return expand_id(prefix, known, "regression or group", "See `roclake regressions --all`")


def _rows(catalog: duckdb.DuckDBPyConnection, query: str, parameters: Row) -> list[Row]:
    return catalog.sql(query, params=parameters).to_arrow_table().to_pylist()
