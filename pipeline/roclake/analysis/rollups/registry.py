"""Every rollup, in the order of computing."""

from roclake.analysis import counters, traces
from roclake.analysis.rollups import (
    collectives,
    coverage,
    gpu_time,
    kernels,
    latency,
    markers,
    steps,
)
from roclake.analysis.rollups.rollup import Rollup
from roclake.schema.tables import rollups as views
from roclake.schema.tables.collectives import COLLECTIVE_CALLS
from roclake.schema.tables.steps import STEP_KERNELS, STEP_KINDS, STEPS
from roclake.settings import Settings


def _classes(settings: Settings) -> object:
    return settings.analysis.communication_kernels, settings.analysis.copy_kernels


def _steps(settings: Settings) -> object:
    return settings.analysis.step_markers, settings.analysis.warmup_steps


def _both(settings: Settings) -> object:
    return _classes(settings), _steps(settings)


_KERNELS, _MARKERS = ("dispatches",), ("markers",)

ROLLUPS: tuple[Rollup, ...] = (
    Rollup(views.KERNEL_SUMMARY, _KERNELS, kernels.kernel_summary, 2, _classes),
    Rollup(views.KERNEL_SHAPES, _KERNELS, kernels.kernel_shapes, 2),
    Rollup(views.COLLECTIVES, _KERNELS, collectives.collectives, 2, _classes),
    Rollup(COLLECTIVE_CALLS, _KERNELS, collectives.collective_calls, 1, _classes),
    Rollup(views.GPU_TIME, _KERNELS, gpu_time.gpu_time, 3, _classes),
    Rollup(views.IDLE_GAPS, _KERNELS, gpu_time.idle_gaps, 2),
    Rollup(views.LAUNCH_LATENCY, ("api_calls",), latency.launch_latency, 2),
    Rollup(views.MARKER_RANGES, _MARKERS, markers.marker_ranges, 2, _steps),
    Rollup(views.MARKER_TIME, _MARKERS, markers.marker_time, 2, _steps),
    Rollup(STEPS, _MARKERS, steps.steps, 1, _steps),
    Rollup(STEP_KINDS, _MARKERS, steps.step_kinds, 1, _both),
    Rollup(STEP_KERNELS, _MARKERS, steps.step_kernels, 1, _steps),
    Rollup(views.COVERAGE, (), coverage.coverage, 2),
    *traces.ROLLUPS,
    *counters.ROLLUPS,
)
