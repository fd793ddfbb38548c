"""The odds that new points have a new level, given the shape of a series' own noise.

Timings tend to sit on a floor, with slow outliers or a second mode above it. A standard deviation
then hides a step that moves the floor. So the noise is described by a kernel density estimate, and
a step is that same density, shifted.
"""

import math

import numpy as np

from roclake.analysis.changes.limits import BASELINE_RUNS
from roclake.analysis.changes.robust import median_in_place
from roclake.analysis.groups import Floats
from roclake.support.jit import jit

_OLD_WEIGHT = 0.5
"""Of a point from before the baseline."""
_UNSEEN_POINTS = 10
"""The weight of a wide density that is added to the noise, since a sample understates its tails."""
_STRAY = 0.02
"""The chance that a point after a step lies at the old level, and that it lies at neither."""
_SIZES = 1.4 * 0.89 ** np.arange(16)
"""The sizes of step that are tried, as multiples of the new points' median distance."""


@jit()
def log_odds(past: Floats, new: Floats, typical: float, floor: float) -> tuple[float, float]:
    """The logarithm of the Bayes factor for a step, and the step's expected size.

    Points are distances from the old level, oldest first. `typical` is the median of `new`.
    """
    weight, width = np.ones(len(past)), _bandwidths(past, floor)
    weight[:-BASELINE_RUNS] = _OLD_WEIGHT
    unseen = _UNSEEN_POINTS / weight.sum()
    weight /= weight.sum()
    unmoved = np.empty(len(new))
    for place, point in enumerate(new):
        unmoved[place] = _density(past, width, weight, point) + unseen * _student(point, typical)
    total = mean = 0.0
    for size in _SIZES:
        shift, odds = size * typical, 1.0
        for place, point in enumerate(new):
            moved = (1 - 2 * _STRAY) * _density(past, width, weight, point - shift)
            moved += _STRAY * _student(point - shift, typical / 2)
            odds *= moved / unmoved[place] + _STRAY
        total, mean = total + odds, mean + odds * shift
    return math.log(total / len(_SIZES)) / _inflation(past, typical / 2), mean / total


@jit()
def _inflation(past: Floats, high: float) -> float:
    """How many new points count as one, if the series' high points have tended to come in a row."""
    highs = pairs = 0
    for place in range(1, len(past)):
        highs += past[place - 1] >= high
        pairs += min(past[place - 1], past[place]) >= high
    correlation = pairs / (highs + 2) - highs / len(past)
    return 1 + 2 * max(0.0, correlation)


@jit()
def _bandwidths(past: Floats, floor: float) -> Floats:
    """For each point, a width that reaches its nearest neighbours: modes stay sharp, tails wide."""
    ordered = past.copy()
    median_in_place(ordered)
    neighbours = round(math.sqrt(len(past)))
    width = np.empty(len(past))
    for place, point in enumerate(past):
        reach = np.inf
        for first in range(len(past) - neighbours):
            reach = min(reach, max(point - ordered[first], ordered[first + neighbours] - point))
        width[place] = max(0.7 * reach, floor / 20)
    return width


@jit(fastmath=True, error_model="numpy")
def _density(past: Floats, width: Floats, weight: Floats, point: float) -> float:
    total = 0.0
    for place in range(len(past)):
        total += weight[place] * _student(point - past[place], width[place])
    return total


@jit(fastmath=True, error_model="numpy", inline="always")
def _student(distance: float, scale: float) -> float:
    """The density of Student's t with 3 degrees of freedom, whose tails are heavy."""
    return 0.3676 / (scale * (1 + (distance / scale) ** 2 / 3) ** 2)
