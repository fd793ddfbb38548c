"""GPU time by framework operator, with FLOPs, bytes and roofline time."""

from roclake.analysis.operators import coverage, summaries
from roclake.analysis.peaks import peak_settings
from roclake.analysis.rollups.rollup import Rollup
from roclake.schema.tables import operators as views
from roclake.settings import Settings


def _work_and_steps(settings: Settings) -> object:
    return settings.analysis.communication_kernels, settings.analysis.step_markers


def _with_warmup(settings: Settings) -> object:
    return _work_and_steps(settings), settings.analysis.warmup_steps


def _with_peaks(settings: Settings) -> object:
    return _work_and_steps(settings), peak_settings(settings)


_WORK = ("dispatches", "memory_copies", "memsets")
_LINKS = ("api_calls", "markers")

ROLLUPS: tuple[Rollup, ...] = (
    Rollup(
        views.OPERATOR_TIME,
        _WORK,
        summaries.operator_time,
        varies_with=_with_peaks,
        reads=(*_LINKS, "operators", "agents"),
    ),
    Rollup(
        views.OPERATOR_KERNELS,
        ("operators",),
        summaries.operator_kernels,
        varies_with=_with_warmup,
        reads=(*_WORK, *_LINKS),
    ),
    Rollup(
        views.OPERATOR_CHILDREN,
        ("operators",),
        summaries.operator_children,
        varies_with=_with_warmup,
        reads=(*_WORK, *_LINKS),
    ),
    Rollup(
        views.OPERATOR_COVERAGE,
        _WORK,
        coverage.operator_coverage,
        varies_with=_with_peaks,
        reads=("operator_time", "operators", "api_calls"),
    ),
)
