"""Reads a figure as the dashboard shows it, to compare it with SQL."""

import pytest

_UNITS = {"ns": 1, "µs": 1e3, "ms": 1e6, "s": 1e9, "B": 1, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30}
_PREFIXES = {"k": 1e3, "M": 1e6, "G": 1e9, "T": 1e12, "P": 1e15}


def number(text):
    """In nanoseconds, bytes or units per second."""
    digits, *unit = text.replace(",", "").split()
    if unit and unit[0].endswith("/s"):
        return float(digits) * _PREFIXES.get(unit[0][0], 1)
    return float(digits) * (_UNITS[unit[0]] if unit else 1)


def shown(value):
    """Equal to the value at three significant digits."""
    return pytest.approx(value, rel=0.006)
