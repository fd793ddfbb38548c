"""Derived counters: scalar expressions, tensor definitions, and their views across the lake."""

from roclake.analysis.counters import per_dispatch
from roclake.analysis.rollups.rollup import Rollup
from roclake.schema.tables import counters as views
from roclake.settings import Settings


def _definitions(settings: Settings) -> object:
    """Includes the limits, so that raising one recomputes the captures that it refused."""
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
