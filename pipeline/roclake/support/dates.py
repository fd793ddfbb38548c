"""Parses dates in arguments and in paths. A date with no time zone is in UTC."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta

_YEAR_FIRST = re.compile(r"(\d{4})[-/._](\d{1,2})[-/._](\d{1,2})(.*)")
_YEAR_LAST = re.compile(r"(\d{1,2})([-/.])(\d{1,2})\2(\d{4})(.*)")
_AGO = re.compile(r"(\d{1,4}) ?(h|d|w|hours?|days?|weeks?)(?: ago)?")
_WORDED = ("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
_IN_PATH = re.compile(
    r"(?<![0-9A-Fa-f])(20\d\d)([-_./]?)(\d\d)\2(\d\d)"
    r"(?:[-_T ]?([01]\d|2[0-3])[-_:.]?([0-5]\d)(?:[-_:.]?([0-5]\d))?)?(?!\d)"
)
UNDATED = datetime(1970, 1, 1, tzinfo=UTC)
"""Stands for an implausible date. It sorts first, so such a capture is never the latest."""
_EARLIEST = datetime(2000, 1, 1, tzinfo=UTC)
_CLOCK_SKEW = timedelta(days=2)


def is_plausible(captured_at: datetime, seen_at: datetime) -> bool:
    """Whether a capture that existed at `seen_at` can have this date."""
    return _EARLIEST <= captured_at < seen_at + _CLOCK_SKEW


def parse_instant(text: str) -> datetime:
    """Read a date or a time, or raise ValueError with the cause. Nothing ambiguous is guessed."""
    typed = " ".join(text.split())
    if (relative := _relative(typed.lower())) is not None:
        return relative
    with suppress(ValueError, OverflowError):
        return _in_utc(datetime.fromisoformat(re.sub(r" ?(UTC|GMT|z)$", "Z", _as_iso(typed))))
    for layout in _WORDED:
        with suppress(ValueError):
            words = re.sub(r"[-, ]+", " ", typed)
            return datetime.strptime(words, layout).replace(tzinfo=UTC)
    if (match := _YEAR_LAST.fullmatch(typed)) and max(int(match[1]), int(match[3])) <= 12:
        raise ValueError(f"{text!r} could have the day or the month first; write it as YYYY-MM-DD")
    raise ValueError(f"{text!r} is not a date such as 2026-03-14 or 2026-03-14T02:00:00Z")


def date_in_path(path: str) -> datetime | None:
    """The last date in a path, as in `2026/03/14/` or `run_20260314_0200`."""
    for match in reversed(list(_IN_PATH.finditer(path))):
        year, month, day, hour, minute, second = (int(n or 0) for n in match.group(1, *range(3, 8)))
        with suppress(ValueError):
            found = datetime(year, month, day, hour, minute, second, tzinfo=UTC)
            # A job number can look like a date, but no capture comes from the future.
            if is_plausible(found, datetime.now(UTC)):
                return found
    return None


def format_instant(instant: datetime) -> str:
    return instant.astimezone(UTC).isoformat().replace("+00:00", "Z")


def _relative(typed: str) -> datetime | None:
    now = datetime.now(UTC)
    if typed in ("today", "yesterday"):
        midnight = now.replace(hour=0, minute=0, second=0, microsecond=0)
        return midnight - timedelta(days=typed == "yesterday")
    if match := _AGO.fullmatch(typed):
        return now - timedelta(hours=int(match[1]) * {"h": 1, "d": 24, "w": 168}[match[2][0]])
    return None


def _as_iso(typed: str) -> str:
    if match := _YEAR_FIRST.fullmatch(typed):
        return f"{match[1]}-{match[2]:0>2}-{match[3]:0>2}{match[4]}"
    if match := _YEAR_LAST.fullmatch(typed):
        day, month = int(match[1]), int(match[3])
        # Only day-first countries write dots; elsewhere a number over 12 must be the day.
        if month > 12:
            day, month = month, day
        if day > 12 or day == month or match[2] == ".":
            return f"{match[4]}-{month:02}-{day:02}{match[5]}"
    return typed


def _in_utc(instant: datetime) -> datetime:
    return instant.astimezone(UTC) if instant.tzinfo else instant.replace(tzinfo=UTC)
