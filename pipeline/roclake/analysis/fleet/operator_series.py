"""Series that do not depend on kernel names: operators, collectives and peak GPU memory."""

import json
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from roclake.analysis.fleet.history import History, Readings
from roclake.analysis.fleet.series import MIN_SHAPE_RUNS, Series, Subject, collapse, per_capture
from roclake.analysis.groups import Flags
from roclake.support.operator_display import collective_size, shapes

PEAK_MEMORY = Subject("memory", "peak GPU memory", waits=False, unit="bytes")


def build_operator_series(history: History, min_runs: int = MIN_SHAPE_RUNS) -> list[Series]:
    """An operator's shape or a collective's size needs `min_runs` runs to get a series."""
    series = _recurring(history, history.operators, _operator, min_runs)
    if history.context.mode != "counters":
        series += _recurring(history, history.collectives, _collective, min_runs)
    if history.context.basis != "batch":  # a server's peak follows its requests
        series += _peak_memory(history)
    return series


def _operator(name: str, case: str) -> Subject:
    dims, types, step_kind = json.loads(case)
    shape = (shapes(dims, types) or dims) + (f" in {step_kind}" if step_kind else "")
    return Subject(
        "operator", name, shape=shape, waits=False, case=case, input_dims=dims, input_types=types
    )


def _collective(name: str, case: str) -> Subject:
    message_bytes, group_size, captured_ranks = json.loads(case)
    shape = collective_size(message_bytes, group_size)
    # The shortest duration among only some of the ranks includes waiting for the others.
    waits = captured_ranks < (group_size or 2)
    return Subject("collective", name, shape=shape, waits=waits, case=case)


def _recurring(
    history: History, readings: Readings, subject: Callable[[str, str], Subject], min_runs: int
) -> list[Series]:
    if not len(readings.value):
        return []
    readings = readings.take(~history.partial[readings.capture])
    wanted = _recurs(history, readings, min_runs)
    subjects = {
        column: subject(name or "", case or "")
        for column, (name, case) in enumerate(readings.labels)
        if wanted[column]
    }
    return collapse(history, subjects, readings.take(wanted[readings.column]))


def _recurs(history: History, readings: Readings, min_runs: int) -> Flags:
    """Whether each column occurs in consecutive runs, of those that have any such readings.

    Shapes that vary from run to run repeat by chance. A server's kinds of step may skip runs.
    """
    run = np.unique(history.run_of[readings.capture], return_inverse=True)[1]
    stride = 2 * len(history.runs)
    seen = np.unique(readings.column * stride + run)
    first, last = seen[: max(len(seen) - min_runs + 1, 0)], seen[min_runs - 1 :]
    if history.context.basis == "batch":
        recurs = first // stride == last // stride
    else:
        recurs = (first // stride == last // stride) & (last - first == min_runs - 1)
    return np.bincount(first[recurs] // stride, minlength=len(readings.labels)) > 0


def _peak_memory(history: History) -> list[Series]:
    """The fullest rank's, since that one runs out first. So a run needs all its ranks."""
    if not len(history.memory.value):
        return []
    peaks = np.bincount(history.memory.capture, history.memory.value, len(history.captures))
    ranks = np.bincount(history.run_of, peaks > 0)
    whole = ranks >= min(history.context.world_size, ranks.max())
    return [
        replace(
            series, value=series.slowest, share=np.ones(len(series.run)), error=0 * series.error
        )
        for series in per_capture(history, PEAK_MEMORY, peaks * whole[history.run_of])
    ]
