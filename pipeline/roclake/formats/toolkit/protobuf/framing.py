"""Finds where fields end, which the library cannot do for a message that is not all in memory."""

from collections.abc import Callable
from functools import cache
from typing import Any

HEADER_BYTES = 20
"""A tag and a varint take no more."""
DELIMITED = 2
INCOMPLETE, INVALID = -1, -2


def field_at(data: Any, at: int) -> tuple[int, int, int]:
    """A field's tag, and where its value starts and ends. The end may lie beyond `data`.

    The end is INCOMPLETE if `data` stops before the length is known, or else INVALID.
    """
    tag = value = 0
    for is_tag in (True, False):
        value = shift = 0
        while True:
            if at >= len(data):
                return tag, at, INCOMPLETE
            if shift > 63:
                return tag, at, INVALID
            byte = int(data[at])
            at += 1
            # No tag or length is this large, and a larger one could overflow.
            value |= (byte & 0x7F) << min(shift, 49)
            shift += 7
            if byte < 0x80:
                break
        if is_tag:
            tag = value
            if tag < 8 or tag >= 2**32 or tag & 7 not in (0, 1, DELIMITED, 5):
                return tag, at, INVALID
            if tag & 1:
                return tag, at, at + (8 if tag & 7 == 1 else 4)
    return tag, at, at + (value if tag & 7 == DELIMITED else 0)


def _whole_fields(data: Any) -> int:
    at = 0
    while True:
        end = field_at(data, at)[2]
        if end < 0 or end > len(data):
            return at
        at = end


@cache
def whole_fields() -> Callable[[Any], int]:
    """A compiled function for the length of the whole fields at the start of some bytes."""
    from numba.extending import register_jitable

    from roclake.support.jit import jit

    register_jitable(boundscheck=True)(field_at)
    return jit(nogil=True, boundscheck=True)(_whole_fields)
