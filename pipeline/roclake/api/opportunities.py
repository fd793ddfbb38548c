"""Explaining one capture or run, and listing what the fleet could gain."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import duckdb

from roclake.analysis.diagnostics import rows_of
from roclake.analysis.opportunities import explanation
from roclake.analysis.opportunities.explanation import Explanation as Explanation
from roclake.api.catalog import connect, with_stored_settings
from roclake.settings import Settings
from roclake.storage.locations import is_local
from roclake.storage.scratch import scratch_folder
from roclake.support.display import plural
from roclake.support.errors import AnalysisRefused, LakeError, UsageError

_RANKED = """
FROM opportunities WHERE len($1::TEXT[]) = 0 OR list_contains($1::TEXT[], workload)
ORDER BY synthetic, side, rank
"""


def opportunities(
    catalog: duckdb.DuckDBPyConnection, workloads: Sequence[str] = ()
) -> list[dict[str, Any]]:
    """Rows of the view by rank: measured before synthetic, and GPU before host."""
    for workload in workloads:
        if not rows_of(catalog, "SELECT 1 FROM runs WHERE workload = ? LIMIT 1", workload):
            raise UsageError(workload, "no such workload", "`roclake status` lists them")
    return rows_of(catalog, _RANKED, list(workloads))


def explain(settings: Settings, target: str) -> Explanation:
    """`target` is a file or folder of captures, or else names something in the lake."""
    if os.path.exists(target) or not is_local(target):
        return _explain_source(settings, target)
    try:
        catalog = connect(settings)
    except LakeError as error:
        cause = f"there is no such file, and no lake to look in ({error.cause})"
        raise LakeError(target, cause, "Correct the path, or give --lake") from None
    with catalog:
        return explain_stored(catalog, settings, target)


def explain_stored(
    catalog: duckdb.DuckDBPyConnection, settings: Settings, target: str
) -> Explanation:
    return explanation.explain(catalog, target, with_stored_settings(settings))


def _explain_source(settings: Settings, source: str) -> Explanation:
    """Through a temporary lake."""
    from roclake.api.ingest import ingest

    with scratch_folder(settings) as scratch:
        # A remote cluster could not write to this machine's scratch folder.
        local = {"lake": str(Path(scratch, "lake")), "scheduler": None}
        temporary = settings.model_copy(update=local)
        report = ingest([source], temporary)
        with connect(temporary) as catalog:
            run = _only_run(catalog, source)
            result = explanation.explain(catalog, run, temporary)
    result.warnings[:0] = [f"Left out: {problem.reason}" for problem in report.problems]
    return result


def _only_run(catalog: duckdb.DuckDBPyConnection, source: str) -> str:
    """A name for the captures of `source`, which is all that the catalog holds or one file."""
    own = os.path.realpath(source)
    if rows_of(catalog, "SELECT 1 FROM captures WHERE source = ?", own):
        return own
    runs = rows_of(catalog, "SELECT workload || '/' || run AS name FROM runs")
    if len(runs) > 1:
        remedy = "Name one run's file or folder, or ingest it and run `roclake opportunities`"
        raise UsageError(source, f"it holds {plural(len(runs), 'run')}", remedy)
    if runs:
        return str(runs[0]["name"])
    if refused := rows_of(catalog, "SELECT source, cause, remedy FROM quarantine ORDER BY source"):
        raise AnalysisRefused(*refused[0].values())
    raise AnalysisRefused(source, "it holds no capture", "docs/formats.md lists what roclake reads")
