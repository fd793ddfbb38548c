"""The work of each GPU as arrays, with the step that launched it."""

from collections.abc import Iterator
from dataclasses import dataclass, fields

import numpy as np

from roclake.analysis.groups import Array, Ints, factorize
from roclake.analysis.rollups.attribution import innermost
from roclake.analysis.rollups.calls import read_calls
from roclake.analysis.rollups.columns import MISSING, read_ints
from roclake.analysis.rollups.intervals import newly_covered
from roclake.analysis.rollups.markers import mark
from roclake.analysis.rollups.rollup import CaptureTables
from roclake.analysis.rollups.steps import read_steps
from roclake.analysis.rollups.work import KernelClass, read_copies, read_kernels, read_memsets


@dataclass(frozen=True)
class Work:
    """Kernels, copies and memsets in order of start."""

    start: Ints
    end: Ints
    kernel_class: Array
    kernel: Array
    """The code of a kernel's name; MISSING for a copy or memset."""
    row: Array
    """Its row in `dispatches`, `memory_copies` and `memsets`, laid end to end."""
    step: Array
    """MISSING outside steps. A capture without steps is one step."""

    def take(self, rows: Array | slice) -> "Work":
        return Work(*(getattr(self, field.name)[rows] for field in fields(self)))


WORK_VIEWS = ("dispatches", "memory_copies", "memsets")


def work_column(events: CaptureTables, column: str) -> Ints:
    """A column of all work, to be indexed by `Work.row`."""
    return np.concatenate([read_ints(events, view, column) for view in WORK_VIEWS])


def launch_times(events: CaptureTables, rows: Array) -> Ints:
    """When each launch call began, or MISSING."""
    if not events.has("api_calls"):
        return np.full(len(rows), MISSING)
    calls = events.shared(read_calls)
    call = np.concatenate([calls.of_dispatch, calls.of_copy, calls.of_memset])[rows]
    return np.append(np.where(calls.valid, calls.start, MISSING), MISSING)[call]


def step_ranges(events: CaptureTables) -> tuple[Ints, Ints]:
    """The start and end of each step on the CPU."""
    if not events.has("markers"):
        return np.empty(0, np.int64), np.empty(0, np.int64)
    ranges, rows = events.shared(mark).ranges, events.shared(read_steps).ranges
    return ranges.start[rows], ranges.end[rows]


def work_by_gpu(events: CaptureTables) -> Iterator[Work]:
    kernels = events.shared(read_kernels)
    agents = factorize(kernels.agent)[1].tolist()
    counts = [events.counts.get(view, 0) for view in WORK_VIEWS]
    rows = np.arange(counts[0], dtype=np.int32)[kernels.rows]
    if len(events.shared(step_ranges)[0]) and events.shared(mark).linked:
        step = events.shared(read_steps).of_kernel.astype(np.int32)
    else:
        step = _steps_of(events, rows, kernels.start)
    classes = kernels.classes[kernels.name.codes]
    launched = Work(kernels.start, kernels.end, classes, kernels.name.codes, rows, step)
    others = (
        (events.shared(read_copies), KernelClass.COPY, counts[0], counts[1]),
        (events.shared(read_memsets), KernelClass.COMPUTE, counts[0] + counts[1], counts[2]),
    )
    for agent in agents:
        parts = [launched if len(agents) == 1 else launched.take(kernels.agent == agent)]
        for moves, kernel_class, first, count in others:
            mine = (moves.source == agent) | (moves.target == agent)
            if len(agents) == 1:  # some formats name no device on a copy
                mine |= (moves.source == MISSING) & (moves.target == MISSING)
            if mine.any():
                own = np.arange(first, first + count, dtype=np.int32)[moves.rows][mine]
                start, end = moves.start[mine], moves.end[mine]
                kind = np.full(len(own), kernel_class, np.int8)
                nameless = np.full(len(own), MISSING, np.int32)
                parts.append(Work(start, end, kind, nameless, own, _steps_of(events, own, start)))
        yield _merged(parts)


def overlap(start: Ints, end: Ints, cover_start: Ints, cover_end: Ints) -> Ints:
    """How much of each interval lies in the union of others, which come in order of start."""
    if not len(cover_start):
        return np.zeros(len(start), np.int64)
    added, reach = newly_covered(cover_start, cover_end), np.maximum.accumulate(cover_end)
    total = np.cumsum(added)

    def covered_before(time: Ints) -> Ints:
        last = np.searchsorted(cover_start, time, side="right") - 1
        return np.where(last < 0, 0, total[last] - (reach[last] - time).clip(0))

    return covered_before(end) - covered_before(start)


def _steps_of(events: CaptureTables, rows: Array, start: Ints) -> Array:
    """Work without a launch call belongs to the step in which it starts."""
    opened, closed = events.shared(step_ranges)
    if not len(opened):
        return np.zeros(len(rows), np.int32)
    launched = launch_times(events, rows)
    time = np.where(launched == MISSING, start, launched)
    return innermost(opened, closed, time).astype(np.int32)


def _merged(parts: list[Work]) -> Work:
    if len(parts) == 1:
        return parts[0]
    order = np.argsort(np.concatenate([part.start for part in parts]), kind="stable")
    columns = (np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(Work))
    return Work(*(column[order] for column in columns))
