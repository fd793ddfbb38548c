"""The compiled core of the detector. It works on logarithms, so that a shift is a ratio.

It is an online algorithm: a decision uses no later point, so it is never withdrawn.
"""

import math
from typing import NamedTuple

import numpy as np

from roclake.analysis.changes.limits import BASELINE_RUNS, CONFIRMING_RUNS, MIN_BASELINE_RUNS
from roclake.analysis.groups import Floats
from roclake.support.jit import jit

LONGEST_CANDIDATE = 24
"""A step not confirmed within this many points is left to drift detection."""
MEMORY_RUNS = 120
"""How far back a drift is traced, and earlier outliers are remembered."""
DRIFT_ANCHOR_RUNS, DRIFT_RECENT_RUNS = 12, 10
_LEAST_NOISE = 1e-6


class Threshold(NamedTuple):
    runs: int
    z: float
    """The z-score required. It is high because thousands of series are tested every night."""
    chance: float
    """The highest accepted probability that the new points are the series' usual outliers."""


CONFIRMING = Threshold(CONFIRMING_RUNS, 3.8, 1e-5)
SUSPECT = Threshold(1, 3.2, 0.05)


class Baselines(NamedTuple):
    """For each point, the level and noise estimated from earlier points at the same level."""

    logs: Floats
    level: Floats
    noise: Floats
    residual: Floats
    """A point's distance from its own level. Keeps the noise estimate valid across a change."""


@jit()
def scan(logs: Floats, floor: float) -> list[tuple[int, int, float]]:
    """Each change as its index, the index that confirmed it or -1, and the level before it."""
    size = len(logs)
    baselines = Baselines(logs, np.zeros(size), np.zeros(size), np.zeros(size))
    found = []
    since = size - size  # a literal 0 would make Numba compile each callee twice
    for now in range(MIN_BASELINE_RUNS, size):
        _estimate(baselines, since, now)
        index = _best_step(baselines, since, now, floor, CONFIRMING)
        if index >= 0:
            found.append((index, now, baselines.level[index]))
            since = _restart(baselines, since, index, now)
            continue
        anchor = _drift_anchor(baselines, since, now, floor)
        if anchor >= 0:
            before = _centre(logs[anchor : anchor + DRIFT_ANCHOR_RUNS])
            found.append((_onset(logs, anchor, now, before), now, before))
            since = _restart(baselines, since, now + 1 - DRIFT_RECENT_RUNS, now)
    index = _best_step(baselines, since, size - 1, floor, SUSPECT)
    if index >= 0:
        found.append((index, -1, baselines.level[index]))
    return found


@jit()
def _best_step(
    baselines: Baselines, since: int, now: int, floor: float, threshold: Threshold
) -> int:
    """The start of the most significant step that lasts until now, or -1."""
    logs = baselines.logs
    first = max(since + CONFIRMING_RUNS, MIN_BASELINE_RUNS, now + 1 - LONGEST_CANDIDATE)
    best, best_score = -1, 0.0
    for index in range(first, now + 2 - threshold.runs):
        level, noise = baselines.level[index], baselines.noise[index]
        opening, closing = logs[index] - level, logs[now] - level
        if opening * closing <= 0 or min(abs(opening), abs(closing)) < floor / 2:
            continue
        shift = _shift_without_extreme(logs[index : now + 1], level)
        if abs(shift) < floor or min(opening / shift, closing / shift) < 0.5:
            continue
        baseline = min(index - since, BASELINE_RUNS)
        score = abs(shift) / (noise * math.sqrt(1 / (now + 1 - index) + 1 / baseline))
        needed = _critical(threshold.z, min(index, BASELINE_RUNS))
        if score < needed or score <= best_score:
            continue
        chance = _outlier_chance(baselines, since, index, now, shift)
        if chance < threshold.chance:
            best, best_score = index, score
    return best


@jit()
def _shift_without_extreme(logs: Floats, level: float) -> float:
    """The farthest point is left out, so that one outlier confirms nothing."""
    values = logs.copy()
    if len(values) > 1:
        values = values[:-1] if _median(values) > level else values[1:]
    return _centre(values) - level


@jit()
def _outlier_chance(baselines: Baselines, since: int, index: int, now: int, shift: float) -> float:
    """The probability of the new points, given how often the series had such outliers before.

    Real noise has heavy tails and second modes, which a standard deviation does not describe.
    """
    level, points = baselines.level[index], now + 1 - index
    moved, nearest, farthest = 0, 1.0, 0.0
    for point in range(index, now + 1):
        progress = (baselines.logs[point] - level) / shift
        if progress >= 0.5:
            moved, nearest = moved + 1, min(nearest, progress)
            farthest = max(farthest, progress)
    # A point twice as far out as the others is an outlier, and does not confirm their level.
    if moved < 0.8 * points or (farthest > 2 and moved == CONFIRMING_RUNS):
        return 1.0
    first, outliers = max(0, index - MEMORY_RUNS), 0
    for point in range(first, index):
        residual = baselines.residual[point] if point < since else baselines.logs[point] - level
        outliers += residual / shift >= min(nearest, 0.75)
    ways = 1.0
    for stayed in range(points - moved):
        ways *= (points - stayed) / (stayed + 1)
    return ways * (outliers / (index - first)) ** moved


@jit()
def _drift_anchor(baselines: Baselines, since: int, now: int, floor: float) -> int:
    """The start of the old level that the recent points have drifted away from, or -1."""
    logs, anchor = baselines.logs, max(since, now - MEMORY_RUNS)
    anchor_end, recent = anchor + DRIFT_ANCHOR_RUNS, now + 1 - DRIFT_RECENT_RUNS
    if recent < anchor_end or abs(logs[now] - baselines.level[anchor_end]) < floor / 2:
        return -1
    before = _centre(logs[anchor:anchor_end])
    shift = _centre(logs[recent : now + 1]) - before
    if abs(shift) < floor:
        return -1
    # A trend inflates the spread about a level, but hardly that of successive differences.
    jumps = np.empty(now - anchor)
    for point in range(anchor, now):
        jumps[point - anchor] = abs(logs[point + 1] - logs[point]) / math.sqrt(2)
    error = _spread(jumps) * math.sqrt(1 / DRIFT_ANCHOR_RUNS + 1 / DRIFT_RECENT_RUNS)
    if abs(shift) < _critical(CONFIRMING.z, len(jumps)) * error:
        return -1
    misplaced = 0
    for point in range(anchor, anchor_end):
        misplaced += (logs[point] - before) / shift >= 0.5
    for point in range(recent, now + 1):
        misplaced += (logs[point] - before) / shift < 0.5
    return anchor if misplaced <= 1 else -1


@jit()
def _onset(logs: Floats, anchor: int, now: int, before: float) -> int:
    """Where a ramp or a step, whichever fits better, leaves the old level."""
    reach = 2 * abs(_centre(logs[now + 1 - DRIFT_RECENT_RUNS : now + 1]) - before)
    best, best_fit = anchor + 1, 0.0
    for index in range(anchor + 1, now + 2 - CONFIRMING_RUNS):
        step = ramp = ramp_weight = 0.0
        for point in range(index, now + 1):
            residual = min(max(logs[point] - before, -reach), reach)
            step += residual
            ramp += residual * (point + 1 - index)
            ramp_weight += (point + 1 - index) ** 2
        fit = max(step * step / (now + 1 - index), ramp * ramp / ramp_weight)
        if fit > best_fit:
            best, best_fit = index, fit
    return best


@jit()
def _estimate(baselines: Baselines, since: int, point: int) -> None:
    first = max(0, point - BASELINE_RUNS)
    level = _centre(baselines.logs[max(first, since) : point])
    distances = np.empty(point - first)
    for earlier in range(first, point):
        residual = (
            baselines.residual[earlier] if earlier < since else baselines.logs[earlier] - level
        )
        distances[earlier - first] = abs(residual)
    baselines.level[point], baselines.noise[point] = level, _spread(distances)


@jit()
def _restart(baselines: Baselines, since: int, end: int, now: int) -> int:
    """Close the level that lasted until `end`, and re-estimate later points from there."""
    for point in range(since, end):
        seen_from = min(end, point + BASELINE_RUNS // 2)
        baselines.residual[point] = baselines.logs[point] - baselines.level[seen_from]
    for point in range(end + CONFIRMING_RUNS, now + 1):
        _estimate(baselines, end, point)
    return end


@jit()
def _critical(z: float, points: int) -> float:
    """Student's t for the tail of `z`, since noise is only estimated (Wallace's approximation)."""
    freedom = points - 1.0
    scaled = z * (8 * freedom + 3) / (8 * freedom + 1)
    return math.sqrt(freedom * (math.exp(scaled * scaled / freedom) - 1))


@jit()
def _centre(logs: Floats) -> float:
    """The winsorized mean: values are clipped to two robust deviations from the median."""
    values = logs.copy()
    median = _median(values)
    distances = np.empty(len(values))
    for place in range(len(values)):
        distances[place] = abs(values[place] - median)
    reach, total = 2 * 1.4826 * _median(distances), 0.0
    for value in values:
        total += min(max(value - median, -reach), reach)
    return median + total / len(values)


@jit()
def _spread(distances: Floats) -> float:
    """A robust standard deviation: distances are clipped at 2.5 deviations."""
    _median(distances)
    spread = distances[(3 * len(distances) - 1) // 4] / 1.15
    for _ in range(3):
        total = 0.0
        for distance in distances:
            total += min(distance, 2.5 * spread) ** 2
        spread = math.sqrt(total / (0.978 * (len(distances) - 1)))
    return max(spread, _LEAST_NOISE)


@jit()
def _median(values: Floats) -> float:
    """Sorts in place. At these sizes insertion sort is fastest, to run and to compile."""
    for filled in range(1, len(values)):
        value, place = values[filled], filled
        while place and values[place - 1] > value:
            values[place] = values[place - 1]
            place -= 1
        values[place] = value
    return (values[(len(values) - 1) // 2] + values[len(values) // 2]) / 2
