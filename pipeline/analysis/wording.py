"""Times, ratios and kernel names as people read them."""

import re

_UNITS = (("s", 1e9), ("ms", 1e6), ("µs", 1e3))
_INNERMOST = {"(": re.compile(r"\([^()]*\)"), "<": re.compile(r"<[^<>]*>")}


def duration(ns: float | None, signed: bool = False) -> str:
    if ns is None:
        return "-"
    unit, size = next((pair for pair in _UNITS if abs(ns) >= pair[1] * 0.9995), ("ns", 1))
    value = ns / size
    digits = 0 if unit == "ns" or abs(value) >= 99.95 else 1 if abs(value) >= 9.995 else 2
    return f"{value:{'+' if signed else ''},.{digits}f} {unit}"


def percent(ratio: float | None) -> str:
    """A ratio of new over old, as a signed change."""
    return "-" if ratio is None else f"{ratio - 1:+,.1%}"


def slower_or_faster(ratio: float) -> str:
    return f"{abs(ratio - 1):,.1%} {'slower' if ratio > 1 else 'faster'}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def short_name(name: str | None, width: int = 60) -> str:
    """A C++ name less its return type and arguments, then its template arguments if need be."""
    if name is None:
        return "(no symbol)"
    short = " ".join(name.split())
    if len(short) > width:
        short = _drop_brackets(short.removeprefix("void "), "(", "").strip() or short
    if len(short) > width:
        short = _drop_brackets(short, "<", "\0").replace("\0", "<…>")
    return short if len(short) <= width else f"{short[: width - 16]}…{short[-15:]}"


def _drop_brackets(text: str, opening: str, stand_in: str) -> str:
    dropped = 1
    while dropped:
        text, dropped = _INNERMOST[opening].subn(stand_in, text)
    return text
