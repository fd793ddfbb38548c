"""Formats numbers and text for the terminal, reports and messages."""

import re

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def duration(ns: float | None) -> str:
    """Three significant digits in a fitting unit; a dash for what was not collected."""
    if ns is None:
        return "–"
    for unit, size in (("h", 3600e9), ("min", 60e9), ("s", 1e9), ("ms", 1e6), ("µs", 1e3)):
        if abs(ns) >= size * 0.9995:
            return f"{_three_digits(ns / size)} {unit}"
    return f"{ns:.0f} ns"


def size(count: float) -> str:
    for unit, power in (("TiB", 4), ("GiB", 3), ("MiB", 2), ("KiB", 1)):
        if count >= 1024**power:
            return f"{_three_digits(count / 1024**power)} {unit}"
    return f"{count:.0f} B"


def amount(value: float, unit: str | None) -> str:
    """A level of a series, whose unit is `ns` or `bytes`."""
    return size(value) if unit == "bytes" else duration(value)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def workload_name(workload: str, synthetic: bool | None) -> str:
    return f"{workload} (synthetic)" if synthetic else workload


def printable(text: str) -> str:
    """Escape the control characters in text from a capture."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def spreadsheet_safe(text: str) -> str:
    """A CSV cell that a spreadsheet shows as text, even if it starts like a formula."""
    return f"'{text}" if text.startswith(_FORMULA_STARTS) else text


def _three_digits(value: float) -> str:
    return f"{value:.{2 if abs(value) < 9.995 else 1 if abs(value) < 99.95 else 0}f}"
