"""One name for a GPU model, whichever profiler recorded it.

Profilers spell a model differently, and some record only its architecture, or nothing.
"""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable

from roclake.settings.caps import GIB

_INSTINCT = re.compile(
    r"(?:AMD )?(?:Instinct )?(MI[0-9]{2,3}[A-Z]?)(?:_[A-Z][0-9])?", re.IGNORECASE
)
# rocprof-compute names only the family of some GPUs.
_GENERIC = ("", "unknown", "amd radeon graphics", "mi200", "mi300", "mi350")
AMD = "AMD"
_OTHER_VENDORS = ("NVIDIA", "Intel", "Meta", "Other")
# Architecture, CUs and GiB of one visible device. These cannot tell MI210 from MI250, nor MI350X
# from MI355X, so those keep their architecture as their name.
_SIZES = {
    "MI100": ("gfx908", 120, 32),
    "MI250X": ("gfx90a", 110, 64),
    "MI300A": ("gfx942", 228, 128),
    "MI300X": ("gfx942", 304, 192),
    "MI308X": ("gfx942", 80, 192),
    "MI325X": ("gfx942", 304, 256),
}
_DAY_US = 24 * 3600 * 10**6
_RECENT_DAYS = 7


def model_name(
    product: str | None,
    arch: str | None,
    vendor: str | None = None,
    cu_count: int | None = None,
    memory_bytes: int | None = None,
) -> str | None:
    """The normalized model name. For another vendor's GPU it starts with the vendor."""
    name = (product or "").strip()
    if vendor in _OTHER_VENDORS:
        return with_vendor(name or arch or "GPU", vendor)
    if name.lower() in _GENERIC:
        return _by_size(arch, cu_count, memory_bytes) or arch
    return normalize_model(name)


def vendor_of(model: str | None) -> str:
    """Only PyTorch traces come from other vendors, so a capture with no model is AMD's."""
    return next((vendor for vendor in _OTHER_VENDORS if (model or "").startswith(vendor)), AMD)


def with_vendor(model: str, vendor: str) -> str:
    return model if vendor in (AMD, vendor_of(model)) else f"{vendor} {model}"


def _by_size(arch: str | None, cu_count: int | None, memory_bytes: int | None) -> str | None:
    for model, (own_arch, own_cus, gib) in _SIZES.items():
        # The driver keeps some of the memory for itself.
        if (arch, cu_count) == (own_arch, own_cus) and 0.9 < (memory_bytes or 0) / gib / GIB <= 1:
            return f"AMD Instinct {model}"
    return None


def normalize_model(name: str) -> str:
    """Normalize a model's spelling. Series ids depend on the result, so it must not change."""
    instinct = _INSTINCT.fullmatch(name)
    return f"AMD Instinct {instinct[1].upper()}" if instinct else name


class Sightings:
    """The models that captures recorded, by day, to infer the model of those that did not."""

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
        """The only model seen in the last week with sightings up to that time, or else on the first
        day.

        Later sightings do not count, so a new GPU never changes the model of older captures.
        """
        end = max(bisect_right(self._days, time_us // _DAY_US), 1)
        days = self._days[max(end - _RECENT_DAYS, 0) : end]
        models = {m for day in days if day > days[-1] - _RECENT_DAYS for m in self._by_day[day]}
        return models.pop() if len(models) == 1 else None
