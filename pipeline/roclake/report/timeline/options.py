"""What to draw, and the limits that it must stay within."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

from roclake.settings.caps import MIB
from roclake.settings.report import TimelineSettings
from roclake.support.errors import AnalysisRefused, UsageError

KINDS = ("dispatch", "copy", "memset", "marker", "operator", "call", "residency")
"""In the order of their lanes."""
WORK_KINDS = ("dispatch", "copy", "memset")
GPU_KINDS = (*WORK_KINDS, "residency")
HOST_KINDS = ("marker", "operator", "call")
NARROW = "Draw a shorter range, or fewer kinds or lanes"

_DEFAULT_LANES = 12
_UNITS = {
    "ns": {"": 1, "ns": 1, "us": 10**3, "µs": 10**3, "\u03bcs": 10**3, "ms": 10**6, "s": 10**9},
    "cycles": {"": 1, "cycles": 1},
}
_TIME = re.compile(r"(@?)(-?(?:[0-9]{1,20}\.?[0-9]{0,20}|\.[0-9]{1,20}))\s*([^0-9\s]*)")
_THOUSANDS = re.compile(r"(?<=[0-9]),(?=[0-9]{3}(?![0-9]))")
_MAX_OFFSET = 2**62


@dataclass(frozen=True)
class TimelineOptions:
    start: int | str | None = None
    """As the axis reads, such as `1.5ms`. After `@`, on the capture's own clock."""
    end: int | str | None = None
    time_pages: int = 1
    lanes_per_page: int = _DEFAULT_LANES
    """As with `time_pages`, 0 selects the default."""
    kinds: Sequence[str] = ()
    lanes: Sequence[str] = ()
    """Keeps the lanes whose name contains any of these."""
    max_bytes: int | None = None
    """Can only lower the limit on the size."""

    def checked(self, limits: TimelineSettings) -> "TimelineOptions":
        for what, count, setting in (
            ("time pages", self.time_pages, "max_time_pages"),
            ("lanes per page", self.lanes_per_page, "max_lanes_per_page"),
        ):
            if not 0 <= count <= (most := getattr(limits, setting)):
                remedy = f"Choose from 1 to {most}, or raise timeline.{setting} in the settings"
                raise UsageError(what, f"{count} is out of range", remedy)
        for kind in self.kinds:
            if kind not in KINDS:
                raise UsageError(
                    kind, "it is not a kind of record", f"Choose from {', '.join(KINDS)}"
                )
        return replace(
            self,
            time_pages=self.time_pages or 1,
            lanes_per_page=self.lanes_per_page or min(_DEFAULT_LANES, limits.max_lanes_per_page),
            kinds=self.kinds or KINDS,
        )


def offset_of(time: int | str, unit: str, origin: int) -> int:
    """A time as the user gave it, in whole units from the origin."""
    match, units = _TIME.fullmatch(_THOUSANDS.sub("", str(time).strip())), _UNITS[unit]
    if match and match[3] in units:
        offset = round(Fraction(match[2]) * units[match[3]]) - (origin if match[1] else 0)
        if abs(offset) < _MAX_OFFSET:
            return offset
    example = f"2.5us, 10ms or 1s, or @{origin} on its own clock" if unit == "ns" else "1500"
    raise UsageError(
        str(time),
        f"it is not a time of this capture, which counts in {unit}",
        f"Write one such as {example}",
    )


@dataclass(frozen=True)
class TimelineBudget:
    """The limits of one timeline. Each is inclusive."""

    capture_id: str
    limits: TimelineSettings
    inline: bool = False
    max_bytes: int | None = None

    def require(self, count: int, what: str, setting: str, scale: int = 1) -> None:
        if count > (most := getattr(self.limits, setting) * scale):
            to_file = ", write a file" if "inline" in setting else ""
            raise AnalysisRefused(
                self.capture_id,
                f"its timeline needs {count:,} {what}, over the limit of {most:,}",
                f"{NARROW}{to_file}, or raise timeline.{setting} in the settings",
            )

    def require_records(self, count: int) -> None:
        self.require(count, "records", "max_inline_records" if self.inline else "max_records")

    def require_bytes(self, count: int) -> None:
        self.require(count, "bytes or more", "max_inline_mib" if self.inline else "max_mib", MIB)
        if self.max_bytes and count > self.max_bytes:
            cause = f"its timeline needs more than the {self.max_bytes:,} bytes asked for"
            raise AnalysisRefused(self.capture_id, cause, f"{NARROW}, or allow more bytes")
