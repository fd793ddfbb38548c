"""The compiled core of the detector. It works on logarithms, so that a shift is a ratio.

It is an online algorithm: a decision uses no later point, so it is never withdrawn.
A step is confirmed by its z-score, or else by its odds under the series' own noise.
"""

import math
from typing import NamedTuple

import numpy as np

from roclake.analysis.changes.limits import (
    BASELINE_RUNS,
    BRIEF_RUNS,
    CONFIRMING_RUNS,
    MEMORY_RUNS,
    MIN_BASELINE_RUNS,
    SAMPLING_MARGIN,
)
from roclake.analysis.changes.odds import log_odds
from roclake.analysis.changes.robust import centre, critical, looks_normal, median_in_place, spread
from roclake.analysis.groups import Floats, Ints
from roclake.support.jit import jit

LONGEST_CANDIDATE = 24
"""A step not confirmed within this many points is left to drift detection."""
DRIFT_ANCHOR_RUNS, DRIFT_RECENT_RUNS = 12, 10
_ODDS_BASELINE_RUNS = 12
"""Fewer points do not show the shape of the noise."""
_LOG_ODDS = math.log(60)
"""The odds that confirm a step from a level that is no older than a full baseline."""
_FINE_FLOOR = math.log1p(0.02)
_CORE_Z = 3.5
"""The z-score that such a step needs against the noise without its outliers."""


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
    median: Floats
    """As `level`, but within the commonest mode of a skewed series."""
    brief: Ints
    """1 for the points of a level that soon ended, and 2 if that had happened before."""
    error: Floats
    """A point's standard error, from the calls and ranks of its run."""


@jit()
def scan(logs: Floats, floor: float, settled: int, error: Floats) -> list[tuple[int, int, float]]:
    """Each change as its index, the index that confirmed it or -1, and the level before it.

    The last two arguments are the fields of `Evidence`.
    """
    size = len(logs)
    level, median = np.zeros(size), np.zeros(size)
    noise, residual = np.zeros(size), np.zeros(size)
    baselines = Baselines(logs, level, noise, residual, median, np.zeros(size, np.int64), error)
    found = []
    since = size - size  # a literal 0 would make Numba compile each callee twice
    for now in range(MIN_BASELINE_RUNS, size):
        _estimate(baselines, since, now)
        if now >= settled:
            continue
        index = _best_step(baselines, since, now, floor, CONFIRMING)
        old_level = level
        if index < 0:
            index, old_level = _likeliest_step(baselines, since, now, floor), median
        if index >= 0:
            found.append((index, now, old_level[index]))
            since = _restart(baselines, since, index, now)
            continue
        anchor = _drift_anchor(baselines, since, now, floor)
        if anchor >= 0:
            before = centre(logs[anchor : anchor + DRIFT_ANCHOR_RUNS])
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
        points, baseline = now + 1 - index, min(index - since, BASELINE_RUNS)
        # A step is confirmed only if it passes the floor by more than its own error.
        if threshold.runs > 1 and abs(shift) < floor + noise / math.sqrt(points):
            continue
        score = abs(shift) / (noise * math.sqrt(1 / points + 1 / baseline))
        if score <= best_score or score < _needed_score(baselines, index, threshold.z):
            continue
        chance = _outlier_chance(baselines, since, index, now, shift)
        if chance < threshold.chance:
            best, best_score = index, score
    return best


@jit()
def _needed_score(baselines: Baselines, index: int, z: float) -> float:
    """A short baseline leaves the noise uncertain, unless its calls and ranks explain it all.

    Tight calls prove nothing if the runs differ by more than those predict.
    """
    needed, noise = critical(z, min(index, BASELINE_RUNS)), baselines.noise[index]
    if index < BASELINE_RUNS:
        error = median_in_place(baselines.error[:index].copy())
        if noise <= SAMPLING_MARGIN * error:
            return min(needed, critical(z, BASELINE_RUNS) * max(1.0, error / noise))
    return needed


@jit()
def _likeliest_step(baselines: Baselines, since: int, now: int, floor: float) -> int:
    """The start of the step that lasts until now and has the best odds, if they suffice, or -1."""
    logs = baselines.logs
    first = max(since + CONFIRMING_RUNS, _ODDS_BASELINE_RUNS, now + 1 - LONGEST_CANDIDATE)
    best, best_margin = -1, 0.0
    for index in range(first, now + 2 - CONFIRMING_RUNS):
        opening, closing = (
            logs[index] - baselines.median[index],
            logs[now] - baselines.median[index],
        )
        if opening * closing <= 0 or min(abs(opening), abs(closing)) < floor / 3:
            continue
        # An improvement is not urgent, and a lucky streak would make its end a regression.
        if opening < 0 and now + 1 - index < 2 * BRIEF_RUNS:
            continue
        # The longer a level has held, the less likely it is to end in any one run.
        needed = _LOG_ODDS + math.log(max(1, (index - since) / BASELINE_RUNS))
        margin = _step_odds(baselines, since, index, now, floor) - needed
        if margin > best_margin:
            best, best_margin = index, margin
    return best


@jit()
def _step_odds(baselines: Baselines, since: int, index: int, now: int, floor: float) -> float:
    """The logarithm of the odds of a step at `index`, or 0 if it is too small to count."""
    logs, level, points = baselines.logs, baselines.median[index], now + 1 - index
    direction = np.sign(logs[index] - level)
    new = (logs[index : now + 1] - level) * direction
    typical = median_in_place(new.copy())
    # The step must also show between the runs on either side of its start.
    just_before = median_in_place(logs[index - 2 * BRIEF_RUNS : index].copy())
    just_after = median_in_place(logs[index : min(now + 1, index + 2 * BRIEF_RUNS)].copy())
    if min(typical, (just_after - just_before) * direction) < 0.75 * floor:
        return 0.0
    if median_in_place(new[-CONFIRMING_RUNS:].copy()) < typical / 2:
        return 0.0
    past = _past_noise(baselines, since, index, level, direction, 1)
    core = past[-2 * BASELINE_RUNS :].copy()
    noise = 1.4826 * median_in_place(np.abs(core - median_in_place(core)))
    error = noise * math.sqrt(1 / points + 1 / min(index - since, BASELINE_RUNS))
    if typical < critical(_CORE_Z, len(core)) * error:
        return 0.0
    # A fine floor, under the noise, filters out no chance streak. If that noise is normal, the
    # z-score is the better test, since a density estimate takes its clusters for modes.
    if floor < min(_FINE_FLOOR, core.std()) and looks_normal(core):
        return 0.0
    odds, shift = log_odds(past, new, typical, floor)
    # Most chance streaks are short and barely pass the floor, so those wait for more runs.
    return odds if shift >= floor * (1 + 6 / points**2) else 0.0


@jit()
def _past_noise(
    baselines: Baselines, since: int, index: int, level: float, direction: float, brief: int
) -> Floats:
    """The distances of the points before `index` from their level, positive in `direction`.

    Slow levels that are at least as `brief` count as noise: the series keeps visiting them.
    """
    first = max(0, index - MEMORY_RUNS)
    past = np.empty(index - first)
    for point in range(first, index):
        distance = baselines.logs[point] - level
        if point < since:
            visited = direction > 0 and baselines.brief[point] >= brief
            residual = baselines.residual[point]
            distance = max(distance, residual) if visited else residual
        past[point - first] = distance * direction
    return past


@jit()
def _shift_without_extreme(logs: Floats, level: float) -> float:
    """The farthest point is left out, so that one outlier confirms nothing."""
    values = logs.copy()
    if len(values) > 1:
        values = values[:-1] if median_in_place(values) > level else values[1:]
    return centre(values) - level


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
    past, outliers = _past_noise(baselines, since, index, level, np.sign(shift), 2), 0
    for distance in past:
        outliers += distance / abs(shift) >= min(nearest, 0.75)
    ways = 1.0
    for stayed in range(points - moved):
        ways *= (points - stayed) / (stayed + 1)
    return ways * (outliers / len(past)) ** moved


@jit()
def _drift_anchor(baselines: Baselines, since: int, now: int, floor: float) -> int:
    """The start of the old level that the recent points have drifted away from, or -1."""
    logs, anchor = baselines.logs, max(since, now - MEMORY_RUNS)
    anchor_end, recent = anchor + DRIFT_ANCHOR_RUNS, now + 1 - DRIFT_RECENT_RUNS
    if recent < anchor_end or abs(logs[now] - baselines.level[anchor_end]) < floor / 2:
        return -1
    before = centre(logs[anchor:anchor_end])
    shift = centre(logs[recent : now + 1]) - before
    if abs(shift) < floor:
        return -1
    # A trend inflates the spread about a level, but hardly that of successive differences.
    jumps = np.empty(now - anchor)
    for point in range(anchor, now):
        jumps[point - anchor] = abs(logs[point + 1] - logs[point]) / math.sqrt(2)
    error = spread(jumps) * math.sqrt(1 / DRIFT_ANCHOR_RUNS + 1 / DRIFT_RECENT_RUNS)
    if abs(shift) < critical(CONFIRMING.z, len(jumps)) * error:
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
    reach = 2 * abs(centre(logs[now + 1 - DRIFT_RECENT_RUNS : now + 1]) - before)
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
    values = baselines.logs[max(first, since) : point].copy()
    baselines.median[point] = median_in_place(values)
    level = centre(values)
    distances = np.empty(point - first)
    for earlier in range(first, point):
        residual = (
            baselines.residual[earlier] if earlier < since else baselines.logs[earlier] - level
        )
        distances[earlier - first] = abs(residual)
    baselines.level[point], baselines.noise[point] = level, spread(distances)


@jit()
def _restart(baselines: Baselines, since: int, end: int, now: int) -> int:
    """Close the level that lasted until `end`, and re-estimate later points from there."""
    for point in range(since, end):
        seen_from = min(end, point + BASELINE_RUNS // 2)
        baselines.residual[point] = baselines.logs[point] - baselines.level[seen_from]
    if since and end - since < 2 * BRIEF_RUNS:
        again = 0
        for point in range(max(0, since - 2 * BASELINE_RUNS), since):
            again |= baselines.brief[point] > 0
        for point in range(since, end):
            baselines.brief[point] = 1 + again
    for point in range(end + CONFIRMING_RUNS, now + 1):
        _estimate(baselines, end, point)
    return end
