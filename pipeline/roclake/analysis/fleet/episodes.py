"""Finds the periods in which a host or a GPU was slower than its peers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, median

from roclake.analysis.changes.limits import CONFIRMING_RUNS

SUSPECT_NOISES = 4
_CONFIRMING_NOISES = 5.5
_MAX_AVERAGED = 4
"""Healthy hosts have small permanent differences, which more runs do not average out."""


@dataclass
class Episode:
    """Positions are in the host's own points."""

    first: int
    end: int
    confirmed: int | None = None
    recovered: bool = False

    @property
    def state(self) -> str:
        if self.confirmed is None:
            return "suspect"
        return "recovered" if self.recovered else "confirmed"


def find_episodes(excess: Sequence[float], noise: Sequence[float], floor: float) -> list[Episode]:
    """`excess` is the logarithm of the host's time over its peers', oldest first."""
    episodes, first = [], 0
    place = 0
    while place < len(excess):
        if excess[place] < max(0.8 * floor, 2 * noise[place]):
            first = place + 1
        elif _is_proven(excess[first : place + 1], noise[first : place + 1], floor):
            episodes.append(_follow(excess, first, place))
            first = episodes[-1].end
            place = first - 1
        place += 1
    if first < len(excess):
        trailing = median(excess[first:])
        if trailing >= max(floor, SUSPECT_NOISES * median(noise[first:])):
            episodes.append(Episode(first, len(excess)))
    return episodes


def _is_proven(excess: Sequence[float], noise: Sequence[float], floor: float) -> bool:
    if len(excess) < CONFIRMING_RUNS:
        return False
    level = fmean(sorted(excess)[:-1])
    error = median(noise) / math.sqrt(min(len(excess), _MAX_AVERAGED))
    return level >= max(floor, _CONFIRMING_NOISES * error)


def _follow(excess: Sequence[float], first: int, confirmed: int) -> Episode:
    back = median(excess[first : confirmed + 1]) / 2
    for place in range(confirmed + 1, len(excess) + 1 - CONFIRMING_RUNS):
        if max(excess[place : place + CONFIRMING_RUNS]) < back:
            return Episode(first, place, confirmed, recovered=True)
    return Episode(first, len(excess), confirmed)
