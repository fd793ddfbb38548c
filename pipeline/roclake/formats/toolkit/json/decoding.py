"""The loops that turn tokens into numbers and text, under the same rules as `scanning`."""

import numpy as np
from numpy.typing import NDArray

from roclake.formats.toolkit.json.scanning import BACKSLASH, QUOTE, Ints, Tokens, within

Bytes = NDArray[np.uint8]

MINUS, POINT, ZERO, NINE, LETTER_U = b"-.09u"
TENTH_OF_LIMIT = (2**63 - 1) // 10
REPLACEMENT = 0xFFFD
ESCAPES, ESCAPED = b'"\\/bfnrt', b'"\\/\b\f\n\r\t'


def parse_integers(data: bytes, tokens: Tokens, decimals: int, values: Ints) -> bool:
    """Parse plain decimals, times 10**decimals and rounded. False if any token is not one."""
    for row in range(len(tokens)):
        i, end = within(data, int(tokens[row, 0]), int(tokens[row, 1]))
        if i == end:
            continue
        if data[i] == QUOTE:
            i, end = i + 1, end - 1
        negative = data[i] == MINUS
        i += negative
        first, value = i, 0
        while i < end and ZERO <= data[i] <= NINE and value < TENTH_OF_LIMIT:
            value = value * 10 + (data[i] - ZERO)
            i += 1
        if i == first or (i < end and (data[i] != POINT or decimals == 0)):
            return False
        for later in range(i + 1, end):
            if not ZERO <= data[later] <= NINE:
                return False
        for _ in range(decimals):
            i += 1
            if value >= TENTH_OF_LIMIT:
                return False
            value = value * 10 + (data[i] - ZERO if i < end else 0)
        if i + 1 < end and data[i + 1] >= ZERO + 5:
            value += 1
        values[row] = -value if negative else value
    return True


def gather_text(data: bytes, tokens: Tokens, out: Bytes, offsets: Tokens) -> None:
    """Concatenate the tokens into `out`. Strings are unescaped; other values are copied."""
    size = 0
    for row in range(len(tokens)):
        i, end = within(data, int(tokens[row, 0]), int(tokens[row, 1]))
        quoted = i < end and data[i] == QUOTE
        if quoted:
            i, end = i + 1, end - 1
        while i < end:
            if quoted and data[i] == BACKSLASH:
                code, i = unescape(data, i, end)
                size = put_utf8(out, size, code)
            else:
                out[size] = data[i]
                size += 1
                i += 1
        offsets[row + 1] = size


def unescape(data: bytes, i: int, end: int) -> tuple[int, int]:
    """The character at a backslash, and where it ends. An invalid escape keeps its backslash."""
    for escape in range(len(ESCAPES)):
        if data[i + 1] == ESCAPES[escape]:
            return int(ESCAPED[escape]), i + 2
    code = code_unit(data, i, end)
    if code < 0:
        return BACKSLASH, i + 1
    if not 0xD800 <= code < 0xE000:
        return code, i + 6
    low = code_unit(data, i + 6, end)
    if code < 0xDC00 <= low < 0xE000:
        return 0x10000 + ((code - 0xD800) << 10) + low - 0xDC00, i + 12
    return REPLACEMENT, i + 6


def code_unit(data: bytes, i: int, end: int) -> int:
    if i + 6 > end or data[i] != BACKSLASH or data[i + 1] != LETTER_U:
        return -1
    code = 0
    for at in range(i + 2, i + 6):
        letter = (data[at] | 32) - 97
        if ZERO <= data[at] <= NINE:
            code = code * 16 + data[at] - ZERO
        elif 0 <= letter < 6:
            code = code * 16 + letter + 10
        else:
            return -1
    return code


def put_utf8(out: Bytes, size: int, code: int) -> int:
    if code < 0x80:
        out[size] = code
        return size + 1
    more = 1 if code < 0x800 else 2 if code < 0x10000 else 3
    out[size] = (0xFF80 >> more) & 0xFF | code >> 6 * more
    for later in range(1, more + 1):
        out[size + later] = 0x80 | (code >> 6 * (more - later)) & 0x3F
    return size + more + 1
