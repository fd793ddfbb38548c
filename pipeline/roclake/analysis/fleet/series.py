"""Turns a history into series, each with one point per run."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from roclake.analysis.fleet.history import History, Readings, digest
from roclake.analysis.fleet.sampling_error import sampling_error
from roclake.analysis.groups import Array, Floats, Ints

MIN_SHAPE_RUNS = 3
"""Inference workloads keep producing new shapes, so only a recurring one gets a series."""
_STEADY_RUNS = 3
"""Runs for which a kernel must be there, and then not, to have vanished; and the reverse."""
NO_SYMBOL = "(no symbol)"
TOTALS = ("replacement", "class", "gpu_time", "slowest_rank")
OPERATOR_KINDS = ("operator", "collective", "memory")
"""Built in operator_series.py. causes.py sets their findings against the others."""


class Subject(NamedTuple):
    kind: str
    name: str
    kernel_name: str | None = None
    shape: str | None = None
    waits: bool = True
    """Whether it includes time spent waiting for other ranks."""
    members: tuple[str | None, ...] = ()
    """The kernels of a replacement."""
    case: str | None = None
    """What the calls of an operator or a collective share, as JSON. `shape` is its display."""
    input_dims: str | None = None
    input_types: str | None = None
    unit: str = "ns"

    @property
    def key(self) -> tuple[object, ...]:
        """A kernel's series stays the same one when a second shape turns up."""
        if self.members:
            return self.kind, self.members
        return self.kind, self.name, self.shape if self.kind == "shape" else self.case


GPU_TIME = Subject("gpu_time", "GPU time")
SLOWEST_RANK = Subject("slowest_rank", "compute time of the slowest rank")


@dataclass(frozen=True)
class Series:
    series_id: str
    subject: Subject
    run: Ints
    """Each point's index in the history's runs."""
    value: Floats
    slowest: Floats
    slowest_capture: Ints
    calls: Floats
    """How many times a rank spends `value` in the run."""
    share: Floats
    error: Floats
    """The standard error of `value`, as a fraction, from its calls and ranks. 0 if unknown."""
    readings: Readings = field(repr=False)
    """The captures' own values."""
    swaps: Sequence[int] = ()
    """For a replacement, the runs in which its kernels changed."""


def series_id(history: History, subject: Subject) -> str:
    return digest(history.context.key, subject.key, length=16)


def build_series(history: History, min_runs: int = MIN_SHAPE_RUNS) -> list[Series]:
    """A shape or a server's kind of step needs `min_runs` runs to get a series."""
    if history.context.basis == "batch":
        return _by_batch(history, min_runs)
    shapes = defaultdict(list)
    for name, shape in history.shapes.labels:
        shapes[name].append(shape)
    subjects = [
        Subject(
            "kernel",
            name or NO_SYMBOL,
            name,
            shapes[name][0] if len(shapes[name]) == 1 else None,
            waits=kind == "communication",
        )
        for name, kind in history.kernels.labels
    ]
    kernels = collapse(history, subjects, history.kernels)
    steps = [Subject("step", name or "") for name, _ in history.steps.labels]
    return [
        *kernels,
        *_shapes(history, {subject.kernel_name: subject for subject in subjects}, shapes, min_runs),
        *_replacements(history, kernels),
        *_totals(history),
        *collapse(history, steps, history.steps),
    ]


def total_of(history: History, subject: Subject, kernels: Sequence[int]) -> list[Series]:
    """The series of some kernels' summed time, if any whole capture ran them."""
    chosen = history.kernels.take(np.isin(history.kernels.column, kernels))
    sums = np.bincount(chosen.capture, chosen.total, len(history.captures))
    return per_capture(history, subject, sums)


def _shapes(
    history: History,
    kernels: Mapping[str | None, Subject],
    shapes: Mapping[str | None, Sequence[str | None]],
    min_runs: int,
) -> list[Series]:
    subjects = {
        column: kernels[name]._replace(kind="shape", shape=shape)
        for column, (name, shape) in enumerate(history.shapes.labels)
        if len(shapes[name]) > 1 and shape
    }
    return _recurring(history, subjects, history.shapes, min_runs)


def _by_batch(history: History, min_runs: int) -> list[Series]:
    """A server's totals depend on its requests, so only steps of the same kind are compared."""
    classes = dict(history.kernels.labels)
    kernels = {
        column: Subject("shape", name or NO_SYMBOL, name, kind, classes[name] == "communication")
        for column, (name, kind) in enumerate(history.shapes.labels)
    }
    steps = {
        column: Subject("step", kind or "") for column, (kind, _) in enumerate(history.steps.labels)
    }
    return [
        *_recurring(history, kernels, history.shapes, min_runs),
        *_recurring(history, steps, history.steps, min_runs),
    ]


def _recurring(
    history: History, subjects: Mapping[int, Subject], readings: Readings, min_runs: int
) -> list[Series]:
    """The series of each subject that occurs in at least `min_runs` runs."""
    if not subjects:
        return []
    seen = np.unique(readings.column * len(history.runs) + history.run_of[readings.capture])
    wanted = np.zeros(len(readings.labels), bool)
    wanted[list(subjects)] = True
    wanted &= np.bincount(seen // len(history.runs), minlength=len(wanted)) >= min_runs
    return collapse(history, subjects, readings.take(wanted[readings.column]))


def _replacements(history: History, kernels: Sequence[Series]) -> Iterator[Series]:
    """Where some kernels vanish as others appear, the summed time of both sets."""
    vanished, appeared = defaultdict(list), defaultdict(list)
    for column, series in enumerate(kernels):
        if len(series.run) == len(history.runs):
            continue
        for stay in np.split(series.run, np.flatnonzero(np.diff(series.run) > _STEADY_RUNS) + 1):
            first, end = int(stay[0]), int(stay[-1]) + 1
            if len(stay) >= _STEADY_RUNS:
                vanished[end].append(column)
            if len(stay) >= min(_STEADY_RUNS, len(history.runs) - first):
                appeared[first].append(column)
    swaps = defaultdict(list)
    for run in sorted(vanished.keys() & appeared.keys()):
        swaps[tuple(sorted(vanished[run] + appeared[run]))].append(run)
    for columns, runs in swaps.items():
        successor = kernels[
            max(appeared[runs[-1]], key=lambda column: kernels[column].share[0])
        ].subject
        subject = successor._replace(
            kind="replacement",
            shape=None,
            members=tuple(kernels[column].subject.kernel_name for column in columns),
        )
        yield from (replace(found, swaps=runs) for found in total_of(history, subject, columns))


def _totals(history: History) -> Iterator[Series]:
    classes = defaultdict(list)
    for column, (_, kind) in enumerate(history.kernels.labels):
        classes[kind].append(column)
    if len(classes) > 1:
        for kind in sorted(classes, key=str):
            yield from total_of(history, Subject("class", f"{kind} kernels"), classes[kind])
    yield from per_capture(history, GPU_TIME, history.total)
    if len(history.captures) > len(history.runs):
        size = history.context.world_size
        whole = np.array([run.ranks >= max(size, 2) for run in history.runs])[history.run_of]
        compute = history.compute * whole
        for series in per_capture(history, SLOWEST_RANK, compute):
            yield replace(series, value=series.slowest)


def per_capture(history: History, subject: Subject, values: Array) -> list[Series]:
    captures = np.flatnonzero((values > 0) & ~history.partial)
    value, ones = values[captures].astype(np.float64), np.ones(len(captures))
    column = np.zeros(len(captures), np.int64)
    return collapse(history, [subject], Readings((), column, captures, value, ones, value))


def collapse(
    history: History, subjects: Sequence[Subject] | Mapping[int, Subject], readings: Readings
) -> list[Series]:
    """One series for each column, with the median of each run's captures."""
    if not len(readings.value):
        return []
    point = readings.column * len(history.runs) + history.run_of[readings.capture]
    order = _order(point, readings.value)
    readings, point = readings.take(order), point[order]
    first = np.flatnonzero(np.diff(point, prepend=-1))
    count = np.diff(first, append=len(point))
    last = first + count - 1
    column, run = np.divmod(point[first], len(history.runs))
    low, high = readings.value[(first + last) // 2], readings.value[(first + last + 1) // 2]
    whole_ns = np.add.reduceat(history.total[readings.capture], first)
    points: dict[str, Any] = {
        "run": run,
        "value": (low + high) / 2,
        "slowest": readings.value[last],
        "slowest_capture": readings.capture[last],
        "calls": np.add.reduceat(readings.calls, first) / count,
        "share": np.add.reduceat(readings.total, first) / whole_ns,
        "error": sampling_error(readings, first, count),
    }
    bounds = np.flatnonzero(np.diff(column, prepend=-1, append=-1)).tolist()
    series = []
    for start, end in itertools.pairwise(bounds):
        subject = subjects[int(column[start])]
        own = readings.take(slice(first[start], last[end - 1] + 1))
        mine = {name: array[start:end] for name, array in points.items()}
        series.append(Series(series_id(history, subject), subject, readings=own, **mine))
    return series


def _order(point: Ints, value: Floats) -> Array:
    """By point and then value. One packed key sorts several times faster than two."""
    if point.max() >= 1 << 31:
        return np.lexsort((value, point))
    return np.argsort(point << 32 | value.astype(np.float32).view(np.uint32), kind="stable")
