"""A capture's kernels and copies as arrays, read once and shared by the rollups."""

import re
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from roclake.analysis.groups import Array, Flags, Ints, sum_by
from roclake.analysis.rollups.columns import Names, narrow, read_ints, read_names, read_valid
from roclake.analysis.rollups.rollup import CaptureTables
from roclake.settings.analysis import AnalysisSettings


class KernelClass(IntEnum):
    """In order of precedence: time in which two classes overlap counts for the first."""

    COMPUTE = 0
    COMMUNICATION = 1
    COPY = 2


CLASS_NAMES = [kind.name.lower() for kind in KernelClass]


def classify(name: str | None, settings: AnalysisSettings) -> KernelClass:
    if name and re.search(settings.communication_kernels, name):
        return KernelClass.COMMUNICATION
    if name and re.search(settings.copy_kernels, name):
        return KernelClass.COPY
    return KernelClass.COMPUTE


@dataclass(frozen=True)
class LeftOut:
    """Dispatches with an invalid time or an overrun. They count as calls, but not as time."""

    name: Array
    agent: Ints
    overrun: Flags
    duration_ns: Ints

    def tally(self, groups: Array, count: int) -> dict[str, Ints]:
        return {
            "invalid_calls": sum_by(groups, count, ~self.overrun),
            "overrun_calls": sum_by(groups, count, self.overrun),
            "overrun_ns": sum_by(groups, count, self.duration_ns * self.overrun),
        }


@dataclass(frozen=True)
class Kernels:
    """The dispatches with valid times and no overrun, in order of start."""

    rows: Array | slice
    """Their rows in `dispatches`."""
    name: Names
    agent: Ints
    start: Ints
    end: Ints
    classes: Array
    """The class of each distinct name."""
    left_out: LeftOut
    name_of_row: Array
    """The name of every row of `dispatches`, in its own order."""
    leftovers: Array
    """The rows of `dispatches` that were queued before profiling began."""


@dataclass(frozen=True)
class Transfers:
    """The memory copies or the memsets with valid times, in order of start, without leftovers."""

    rows: Array | slice
    source: Ints
    target: Ints
    start: Ints
    end: Ints


def read_kernels(events: CaptureTables) -> Kernels:
    valid = read_valid(events, "dispatches")
    sound = valid & ~read_valid(events, "dispatches", "overrun")
    leftover = read_valid(events, "dispatches", "leftover")
    start = read_ints(events, "dispatches", "start_ns")
    rows, bad = by_start(start, sound & ~leftover), np.flatnonzero(~sound & ~leftover)

    def split(column: Array) -> tuple[Array, Array]:
        return column[rows], column[bad]

    start, bad_start = split(start)
    end, bad_end = split(read_ints(events, "dispatches", "end_ns"))
    agent, bad_agent = split(narrow(read_ints(events, "dispatches", "agent")))
    name = read_names(events, "dispatches", "kernel_name")
    classes = np.array([classify(text, events.settings.analysis) for text in name.texts], np.int8)
    left_out = LeftOut(name.codes[bad], bad_agent, valid[bad], bad_end - bad_start)
    leftovers = np.flatnonzero(leftover)
    return Kernels(
        rows, name.take(rows), agent, start, end, classes, left_out, name.codes, leftovers
    )


def read_copies(events: CaptureTables) -> Transfers:
    return _read_transfers(events, "memory_copies", "src_agent", "dst_agent")


def read_memsets(events: CaptureTables) -> Transfers:
    return _read_transfers(events, "memsets", "agent", "agent")


def _read_transfers(events: CaptureTables, view: str, *agents: str) -> Transfers:
    columns = (*agents, "start_ns", "end_ns")
    source, target, start, end = (read_ints(events, view, name) for name in columns)
    rows = by_start(start, read_valid(events, view) & ~read_valid(events, view, "leftover"))
    return Transfers(rows, source[rows], target[rows], start[rows], end[rows])


def by_start(start: Ints, keep: Flags) -> Array | slice:
    """The kept rows in order of start: a slice, which copies nothing, if they already are."""
    if keep.all() and (start[1:] >= start[:-1]).all():
        return slice(None)
    rows = np.argsort(start, kind="stable")
    return narrow(rows if keep.all() else rows[keep[rows]])
