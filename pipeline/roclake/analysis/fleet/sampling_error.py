"""How precisely one run measures a value, judged by the spread of its calls and ranks."""

import numpy as np

from roclake.analysis.fleet.history import Readings
from roclake.analysis.groups import Floats, Ints

_MEDIAN_VARIANCE = np.pi / 2
"""The variance of a median over that of a mean, for normal noise."""


def sampling_error(readings: Readings, first: Ints, count: Ints) -> Floats:
    """The relative standard error of each point, whose `count` readings start at `first`.

    It is only a lower bound on the noise between runs, since a run's calls share its conditions.
    """
    value = readings.value.clip(1)
    logs = np.log(value)
    distance = logs - np.repeat(np.add.reduceat(logs, first) / count, count)
    variance = np.add.reduceat(distance**2, first) / (count - 1).clip(1)
    if readings.spread is not None:
        of_calls = np.nan_to_num(readings.spread / value) ** 2 / readings.calls.clip(1)
        variance = np.maximum(variance, np.add.reduceat(of_calls, first) / count)
    error: Floats = np.sqrt(_MEDIAN_VARIANCE * variance / count)
    return error
