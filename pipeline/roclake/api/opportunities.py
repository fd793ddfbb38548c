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
            runs = rows_of(catalog, "SELECT workload, run FROM runs ORDER BY ALL")
            if not runs and report.problems:
                cause = f"it could not be read ({report.problems[0].reason})"
                raise AnalysisRefused(source, cause, "`roclake validate` lists every problem")
            if not runs:
                remedy = "docs/formats.md lists what roclake reads"
                raise AnalysisRefused(source, "it holds no capture", remedy)
            if len(runs) > 1:
                remedy = (
                    "Name one run's file or folder, or ingest it and run `roclake opportunities`"
                )
                raise UsageError(source, f"it holds {plural(len(runs), 'run')}", remedy)
            result = explanation.explain(catalog, "{workload}/{run}".format(**runs[0]), temporary)
    result.warnings[:0] = [f"Left out: {problem.reason}" for problem in report.problems]
    return result
