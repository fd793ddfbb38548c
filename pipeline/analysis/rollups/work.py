"""A capture's kernels and copies as arrays, read once and shared by the rollups."""

import re
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from pipeline.analysis.events import Events
from pipeline.analysis.groups import Array, Flags, Ints, sum_by
from pipeline.analysis.rollups.columns import Names, flags, ints, names
from pipeline.model.settings.analysis import AnalysisSettings


class KernelClass(IntEnum):
    """In the order in which one hides the next."""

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
    """Dispatches that enter no statistic."""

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
    """The dispatches with sound times, in order of start."""

    rows: Array | slice
    """Where they are in `dispatches`."""
    name: Names
    agent: Ints
    start: Ints
    end: Ints
    classes: Array
    """The class of each distinct name."""
    left_out: LeftOut


@dataclass(frozen=True)
class Copies:
    """The memory copies with valid times, in order of start."""

    rows: Array | slice
    source: Ints
    target: Ints
    start: Ints
    end: Ints


def read_kernels(events: Events) -> Kernels:
    wanted = ["kernel_name", "agent", "start_ns", "end_ns", "valid_time", "overrun"]
    table = events.columns("dispatches", wanted)
    name, agent = names(table["kernel_name"]), ints(table["agent"])
    start, end = ints(table["start_ns"]), ints(table["end_ns"])
    valid, overrun = flags(table["valid_time"]), flags(table["overrun"])
    sound = valid & ~overrun
    rows, bad = by_start(start, sound), np.flatnonzero(~sound)
    return Kernels(
        rows,
        name.take(rows),
        agent[rows],
        start[rows],
        end[rows],
        np.array([classify(text, events.settings.analysis) for text in name.texts], np.int8),
        LeftOut(name.codes[bad], agent[bad], valid[bad], end[bad] - start[bad]),
    )


def read_copies(events: Events) -> Copies:
    if not events.has("memory_copies"):
        nothing = np.empty(0, np.int64)
        return Copies(slice(None), nothing, nothing, nothing, nothing)
    wanted = ["src_agent", "dst_agent", "start_ns", "end_ns"]
    table = events.columns("memory_copies", [*wanted, "valid_time"])
    rows = by_start(ints(table["start_ns"]), flags(table["valid_time"]))
    return Copies(rows, *(ints(table[column])[rows] for column in wanted))


def by_start(start: Ints, keep: Flags) -> Array | slice:
    """The kept rows in order of start: a slice, which copies nothing, if they already are."""
    if not keep.all():
        rows = np.flatnonzero(keep)
        return rows[np.argsort(start[rows], kind="stable")]
    return slice(None) if (start[1:] >= start[:-1]).all() else np.argsort(start, kind="stable")
