"""The time axis of a page, and times and names as text."""

import html
from dataclasses import dataclass
from decimal import Decimal
from itertools import count

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from roclake.analysis.groups import Floats, Ints
from roclake.support.display import printable

LEFT, WIDTH = 186, 900
"""The plot's position, in SVG units."""
_MAX_TICKS = 8
_UNITS = ("ns", "µs", "ms", "s")
_SIZES = np.array([1, 10**3, 10**6, 10**9])


@dataclass(frozen=True)
class Axis:
    start: int
    end: int
    unit: str

    def x(self, times: Ints) -> Floats:
        """Times outside the page are clipped to its edges."""
        offsets = np.clip(times, self.start, self.end) - self.start
        return LEFT + offsets * (WIDTH / (self.end - self.start))

    def ticks(self) -> Ints:
        steps = (digit * 10**power for power in count() for digit in (1, 2, 5))
        step = next(step for step in steps if step * _MAX_TICKS >= self.end - self.start)
        return np.arange(-(-self.start // step) * step, self.end + 1, step)

    def text(self, time: int) -> str:
        """Exact, and in one unit along the whole axis."""
        if self.unit != "ns":
            return f"{time:,}"
        scale = _scales(np.array([max(abs(self.start), self.end)]))[0]
        return f"{Decimal(time) / int(_SIZES[scale]):,f} {_UNITS[scale]}"

    def range_text(self) -> str:
        """A value for `--range` that covers this axis, rounded outwards."""
        grain = 10 ** max(0, len(str(self.end - self.start)) - 2)
        rounded = Axis(self.start // grain * grain, -(-self.end // grain) * grain, self.unit)
        edges = (rounded.text(rounded.start), rounded.text(rounded.end))
        return ":".join(edges).replace(" ", "").replace(",", "").replace("µ", "u")

    def texts(self, times: Ints) -> pa.Array:
        """Formats each time in its own unit."""
        if self.unit != "ns":
            return join(times, f" {self.unit}")
        scales = _scales(times)
        return join(times / _SIZES[scales], " ", pa.array(_UNITS).take(scales))


def join(*parts: str | pa.Array | Ints | Floats) -> pa.Array:
    """Concatenate the parts element-wise."""
    texts = (pa.scalar(part) if isinstance(part, str) else pa.array(part) for part in parts)
    wide = pa.large_string()
    return pc.binary_join_element_wise(*(text.cast(wide) for text in texts), pa.scalar("", wide))


def escaped(text: str) -> str:
    return html.escape(printable(text))


def _scales(times: Ints) -> Ints:
    return np.searchsorted(_SIZES[1:], times, side="right")
