"""Summaries of one capture's kernels, copies and calls."""

from pipeline.analysis.rollup import Rollup
from pipeline.analysis.rollups import coverage, gpu_time, kernels, latency, markers
from pipeline.model.settings import Settings
from pipeline.model.tables import rollups as views


def _classes(settings: Settings) -> object:
    return settings.analysis.communication_kernels, settings.analysis.copy_kernels


def _steps(settings: Settings) -> object:
    return settings.analysis.step_markers, settings.analysis.warmup_steps


ROLLUPS: tuple[Rollup, ...] = (
    Rollup(views.KERNEL_SUMMARY, ("dispatches",), kernels.kernel_summary, varies_with=_classes),
    Rollup(views.KERNEL_SHAPES, ("dispatches",), kernels.kernel_shapes),
    Rollup(views.COLLECTIVES, ("dispatches",), kernels.collectives, varies_with=_classes),
    Rollup(views.GPU_TIME, ("dispatches",), gpu_time.gpu_time, version=2, varies_with=_classes),
    Rollup(views.IDLE_GAPS, ("dispatches",), gpu_time.idle_gaps),
    Rollup(views.LAUNCH_LATENCY, ("api_calls",), latency.launch_latency),
    Rollup(views.MARKER_RANGES, ("markers",), markers.marker_ranges),
    Rollup(views.MARKER_TIME, ("markers",), markers.marker_time, varies_with=_steps),
    Rollup(views.COVERAGE, (), coverage.coverage),
)
