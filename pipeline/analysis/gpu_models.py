"""One name for a GPU model, whichever profiler recorded it.

Profilers spell a model differently, and some record only its architecture, or nothing.
"""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable

_INSTINCT = re.compile(
    r"(?:AMD )?(?:Instinct )?(MI[0-9]{2,3}[A-Z]?)(?:_[A-Z][0-9])?", re.IGNORECASE
)
# rocprof-compute names only the family of some GPUs.
_GENERIC = ("", "unknown", "amd radeon graphics", "mi200", "mi300", "mi350")
_DAY_US = 24 * 3600 * 10**6
_WITNESS_DAYS = 7


def model_name(product: str | None, arch: str | None) -> str | None:
    name = (product or "").strip()
    return arch if name.lower() in _GENERIC else spelt_one_way(name)


def spelt_one_way(name: str) -> str:
    """Series are keyed by the result, so it must stay stable."""
    instinct = _INSTINCT.fullmatch(name)
    return f"AMD Instinct {instinct[1].upper()}" if instinct else name


class Sightings:
    """The models that some captures name, as evidence for those that name none."""

    def __init__(self, models_at: Iterable[tuple[str, int]]) -> None:
        self._by_day: dict[int, set[str]] = defaultdict(set)
        for model, time_us in models_at:
            self._by_day[time_us // _DAY_US].add(model)
        self._days = sorted(self._by_day)

    def days_between(self, first_us: int, last_us: int) -> int:
        """Days with sightings after the day of one time, up to that of the other."""
        first, last = (bisect_right(self._days, us // _DAY_US) for us in (first_us, last_us))
        return last - first

    def model_at(self, time_us: int) -> str | None:
        """The one model of the last week with sightings by then, or else of the first day with any.

        Later sightings do not count, so a new GPU never takes over the past.
        """
        end = max(bisect_right(self._days, time_us // _DAY_US), 1)
        days = self._days[max(end - _WITNESS_DAYS, 0) : end]
        models = {m for day in days if day > days[-1] - _WITNESS_DAYS for m in self._by_day[day]}
        return models.pop() if len(models) == 1 else None
