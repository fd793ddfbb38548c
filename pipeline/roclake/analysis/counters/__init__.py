"""Derived counters: scalar expressions, tensor definitions and built-in metrics."""

from roclake.analysis.counters import per_dispatch
from roclake.analysis.counters.builtin import per_capture
from roclake.analysis.rollups.rollup import Compute, Rollup
from roclake.schema.tables import counters as views
from roclake.schema.tables.table import Table
from roclake.settings import Settings


def _definitions(settings: Settings) -> object:
    """Includes the limits, so that raising one recomputes the captures that it refused."""
    counters = settings.counters
    formulas = sorted((one.name, one.formula) for one in counters.parsed)
    return (formulas, counters.model_dump(exclude={"files", "definitions"})) if formulas else None


def _rollup(view: Table, compute: Compute, *reads: str) -> Rollup:
    return Rollup(view, ("counters",), compute, varies_with=_definitions, reads=reads)


ROLLUPS: tuple[Rollup, ...] = (
    _rollup(views.DERIVED_COUNTERS, per_dispatch.derived_counters, "dispatches"),
    _rollup(views.KERNEL_COUNTERS, per_dispatch.kernel_counters, "dispatches", "derived_counters"),
    Rollup(views.PASS_METRICS, ("counters",), per_capture.pass_metrics, reads=per_capture.READS),
    Rollup(
        views.METRIC_INPUTS,
        ("counters", "profiler_metrics"),
        per_capture.metric_inputs,
        reads=per_capture.READS,
    ),
)
