"""Lists every rollup in dependency order, and computes them for a capture."""

import hashlib
import logging
from collections.abc import Iterable, Mapping
from pathlib import Path

import pyarrow as pa

from roclake.analysis import counters, operators, traces
from roclake.analysis.opportunities.window_parts import window_parts
from roclake.analysis.rollups import (
    collectives,
    coverage,
    gpu_time,
    kernels,
    latency,
    markers,
    memory,
    steps,
)
from roclake.analysis.rollups.rollup import CaptureTables, Rollup
from roclake.lake.parquet import TableFile, columns_of, full_batch
from roclake.schema.facts import Facts
from roclake.schema.manifest import RollupState
from roclake.schema.tables import rollups as views
from roclake.schema.tables.collectives import COLLECTIVE_CALLS
from roclake.schema.tables.opportunities import WINDOW_PARTS
from roclake.schema.tables.steps import STEP_KERNELS, STEP_KINDS, STEPS
from roclake.settings import Settings
from roclake.support.errors import AnalysisRefused


def _classes(settings: Settings) -> object:
    return settings.analysis.communication_kernels, settings.analysis.copy_kernels


def _steps(settings: Settings) -> object:
    return settings.analysis.step_markers, settings.analysis.warmup_steps


def _both(settings: Settings) -> object:
    return _classes(settings), _steps(settings)


_KERNELS, _MARKERS = ("dispatches",), ("markers",)

_WORK = ("dispatches", "memory_copies", "memsets", "api_calls")

ROLLUPS: tuple[Rollup, ...] = (
    Rollup(views.KERNEL_SUMMARY, _KERNELS, kernels.kernel_summary, 3, _classes, ("operators",)),
    Rollup(views.KERNEL_SHAPES, _KERNELS, kernels.kernel_shapes, 2),
    Rollup(views.COLLECTIVES, _KERNELS, collectives.collectives, 2, _classes),
    Rollup(
        COLLECTIVE_CALLS,
        _KERNELS,
        collectives.collective_calls,
        1,
        _classes,
        reads=(*_WORK, "markers", "api_args"),
    ),
    Rollup(views.GPU_TIME, _KERNELS, gpu_time.gpu_time, 3, _classes, reads=(*_WORK, "agents")),
    Rollup(views.IDLE_GAPS, _KERNELS, gpu_time.idle_gaps, 2, reads=(*_WORK, "agents")),
    Rollup(views.LAUNCH_LATENCY, ("api_calls",), latency.launch_latency, 2, reads=_WORK),
    Rollup(views.MARKER_RANGES, _MARKERS, markers.marker_ranges, 2, _steps, reads=_WORK),
    Rollup(views.MARKER_TIME, _MARKERS, markers.marker_time, 2, _steps, reads=_WORK),
    Rollup(STEPS, _MARKERS, steps.steps, 2, _steps, reads=(*_WORK, "memory_events")),
    Rollup(STEP_KINDS, _MARKERS, steps.step_kinds, 2, _both, reads=_WORK),
    Rollup(STEP_KERNELS, _MARKERS, steps.step_kernels, 2, _steps, reads=_WORK),
    Rollup(views.MEMORY_PEAKS, ("memory_events",), memory.memory_peaks),
    Rollup(
        views.COVERAGE,
        (),
        coverage.coverage,
        2,
        reads=(*_WORK, "graph_launches", "profiler_stats", "counters"),
    ),
    *operators.ROLLUPS,
    Rollup(
        WINDOW_PARTS,
        _KERNELS,
        window_parts,
        1,
        _both,
        reads=(
            *_WORK,
            "markers",
            "operators",
            "kernel_summary",
            "collective_calls",
            "coverage",
            "operator_time",
        ),
    ),
    *traces.ROLLUPS,
    *counters.ROLLUPS,
)


log = logging.getLogger(__name__)


def stamp_of(rollup: Rollup, settings: Settings) -> str:
    shaping = rollup.varies_with(settings)
    if shaping is None:
        return str(rollup.version)
    return f"{rollup.version}-{hashlib.sha256(repr(shaping).encode()).hexdigest()[:12]}"


def applies(rollup: Rollup, counts: Mapping[str, int]) -> bool:
    return not rollup.needs or any(counts.get(view) for view in rollup.needs)


def compute_rollups(
    files: dict[str, TableFile],
    facts: Facts,
    settings: Settings,
    folder: Path,
    rollups: Iterable[Rollup] = ROLLUPS,
) -> dict[str, RollupState]:
    """Add each rollup's file to `files`. A rollup that fails becomes a warning."""
    events = CaptureTables(files, facts, settings, folder)
    try:
        return {
            rollup.table.name: _compute(rollup, events)
            for rollup in rollups
            if applies(rollup, events.counts)
        }
    finally:
        events.close()


def _compute(rollup: Rollup, events: CaptureTables) -> RollupState:
    view, stamp = rollup.table.name, stamp_of(rollup, events.settings)
    file = TableFile(rollup.table, events.scratch / f"{view}.rollup")
    events.files.pop(view, None)
    events.warnings = []
    try:
        result = rollup.compute(events)
        for rows in [result] if isinstance(result, pa.Table | pa.RecordBatch) else result:
            if rows.num_rows:
                file.append(full_batch(columns_of(rows, file.table), rows.num_rows, file.table))
        file.finish()
    except AnalysisRefused as refusal:
        reason = f"{refusal.cause}. {refusal.remedy}."
        return RollupState(stamp=stamp, refusal=reason, warnings=(f"No {view}: {reason}",))
    except (OSError, MemoryError):
        raise
    except Exception as error:
        log.debug("the rollup %s failed", view, exc_info=True)
        reason = f"the analysis failed ({type(error).__name__}: {error}). Please report this."
        return RollupState(stamp=stamp, refusal=reason, warnings=(f"No {view}: {reason}",))
    finally:
        file.close()
    events.files[view] = file
    return RollupState(stamp=stamp, warnings=tuple(events.warnings))
