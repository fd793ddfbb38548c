"""Derived counters: scalar expressions, tensor definitions, and their views across the lake."""

from pipeline.analysis.counters import per_dispatch
from pipeline.analysis.rollup import Rollup
from pipeline.model.settings import Settings
from pipeline.model.tables import counters as views


def _definitions(settings: Settings) -> object:
    """The limits are among them, so that raising one takes up the captures that it refused."""
    counters = settings.counters
    formulas = sorted((one.name, one.formula) for one in counters.parsed)
    return (formulas, counters.model_dump(exclude={"files", "definitions"})) if formulas else None


ROLLUPS: tuple[Rollup, ...] = tuple(
    Rollup(view, ("counters",), compute, varies_with=_definitions)
    for view, compute in (
        (views.DERIVED_COUNTERS, per_dispatch.derived_counters),
        (views.KERNEL_COUNTERS, per_dispatch.kernel_counters),
    )
)
