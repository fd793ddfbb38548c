"""Compiled statistics of a few values."""

import math

import numpy as np

from roclake.analysis.groups import Floats
from roclake.support.jit import jit

_LEAST_NOISE = 1e-6


@jit()
def critical(z: float, points: int) -> float:
    """Student's t for the tail of `z`, since noise is only estimated (Wallace's approximation)."""
    freedom = points - 1.0
    scaled = z * (8 * freedom + 3) / (8 * freedom + 1)
    return math.sqrt(freedom * (math.exp(scaled * scaled / freedom) - 1))


@jit()
def centre(logs: Floats) -> float:
    """The winsorized mean: values are clipped to two robust deviations from the median."""
    values = logs.copy()
    median = median_in_place(values)
    distances = np.empty(len(values))
    for place in range(len(values)):
        distances[place] = abs(values[place] - median)
    reach, total = 2 * 1.4826 * median_in_place(distances), 0.0
    for value in values:
        total += min(max(value - median, -reach), reach)
    return median + total / len(values)


@jit()
def spread(distances: Floats) -> float:
    """A robust standard deviation: distances are clipped at 2.5 deviations."""
    median_in_place(distances)
    spread = distances[(3 * len(distances) - 1) // 4] / 1.15
    for _ in range(3):
        total = 0.0
        for distance in distances:
            total += min(distance, 2.5 * spread) ** 2
        spread = math.sqrt(total / (0.978 * (len(distances) - 1)))
    return max(spread, _LEAST_NOISE)


@jit()
def looks_normal(values: Floats) -> bool:
    """Whether the values pass the Jarque-Bera test of skewness and kurtosis, at the 5% level."""
    mean = values.mean()
    second = third = fourth = 0.0
    for value in values:
        second += (value - mean) ** 2 / len(values)
        third += (value - mean) ** 3 / len(values)
        fourth += (value - mean) ** 4 / len(values)
    return len(values) / 6 * (third**2 / second**3 + (fourth / second**2 - 3) ** 2 / 4) < 5.99


@jit()
def median_in_place(values: Floats) -> float:
    """Sorts in place. At these sizes insertion sort is fastest, to run and to compile."""
    for filled in range(1, len(values)):
        value, place = values[filled], filled
        while place and values[place - 1] > value:
            values[place] = values[place - 1]
            place -= 1
        values[place] = value
    return (values[(len(values) - 1) // 2] + values[len(values) // 2]) / 2
