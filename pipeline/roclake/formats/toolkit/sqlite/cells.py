"""Compiled loops over SQLite's table pages (https://www.sqlite.org/fileformat2.html, 1.6 and 2.1).

The bytes are untrusted. Every offset is checked against its page before use, and PADDING bytes
after the last page cover the few that a varint or a word may read past a checked offset. Anything
out of the ordinary returns UNUSUAL, and is left to SQLite.
"""

import numpy as np
from numpy.typing import NDArray

from roclake.support.jit import jit

PADDING = 32
UNUSUAL = -1
SKIP, INTEGER, REAL, TEXT = range(4)
INTERIOR_PAGE, LEAF_PAGE = 5, 13

Bytes = NDArray[np.uint8]
Words = NDArray[np.uint64]
"""The same memory as the bytes: element n is the eight bytes from n on."""
Ints = NDArray[np.int64]

_FLOAT_TYPE, _ZERO_TYPE, _ONE_TYPE, _FIRST_STRING_TYPE = 7, 8, 9, 12
_NUMBER_BYTES = np.array([0, 1, 2, 3, 4, 6, 8, 8, 0, 0, 0, 0])
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_LENGTH_BITS = 20

# Nothing here allocates, and without reference counts the helpers inline to a few instructions.
_compiled = jit(nogil=True, _nrt=False)
_at = np.uint64  # an unsigned index skips Numba's check for negative indices


@_compiled
def _big_endian(words: Words, start: int, size: int) -> int:
    """A signed integer of 1 to 8 bytes. LLVM makes one byte swap of these shifts."""
    word = words[_at(start)]
    pairs, quads = _at(0x00FF00FF00FF00FF), _at(0x0000FFFF0000FFFF)
    word = (word & pairs) << _at(8) | (word >> _at(8)) & pairs
    word = (word & quads) << _at(16) | (word >> _at(16)) & quads
    return np.int64(word << _at(32) | word >> _at(32)) >> (64 - 8 * size)  # type: ignore[return-value]


@_compiled
def _two_bytes(data: Bytes, start: int) -> int:
    return int(np.int64(data[_at(start)]) << 8 | np.int64(data[_at(start + 1)]))


@_compiled
def _varint(data: Bytes, start: int) -> tuple[int, int]:
    """Its value, and the offset after it."""
    value = int(np.int64(data[_at(start)]))
    if value < 0x80:
        return value, start + 1
    value &= 0x7F
    for place in range(start + 1, start + 8):
        byte = int(np.int64(data[_at(place)]))
        value = value << 7 | byte & 0x7F
        if byte < 0x80:
            return value, place + 1
    return value << 8 | int(np.int64(data[_at(start + 8)])), start + 9


@_compiled
def read_interior(data: Bytes, words: Words, usable: int, children: Ints, keys: Ints) -> int:
    """Fill in one page's children, and the highest row id of all but the last; return how many."""
    cells = _two_bytes(data, 3)
    first_cell = 12 + 2 * cells
    if data[0] != INTERIOR_PAGE or first_cell > usable or cells >= len(children):
        return UNUSUAL
    for cell in range(cells):
        start = _two_bytes(data, 12 + 2 * cell)
        if start < first_cell or start + 5 > usable:
            return UNUSUAL
        children[cell] = _big_endian(words, start, 4)
        keys[cell], _ = _varint(data, start + 4)
    children[cells] = _big_endian(words, 8, 4)
    return cells + 1


@_compiled
def _local_bytes(payload: int, usable: int) -> int:
    """How much of a record is in its leaf. The rest is on overflow pages."""
    if payload <= usable - 35:
        return payload
    least = (usable - 12) * 32 // 255 - 23
    local = least + (payload - least) % (usable - 4)
    return local if local <= usable - 35 else least


@_compiled
def read_leaves(
    data: Bytes,
    words: Words,
    page_bytes: int,
    usable: int,
    floors: Ints,
    ceilings: Ints,
    wanted: Ints,
    kinds: Ints,
    rowids: Ints,
    values: Ints,
    valid: Bytes,
) -> int:
    """Decode the rows of consecutive leaves in `data`, and return how many there were.

    Leaf n may hold row ids above `floors[n]` and up to `ceilings[n]`. If `wanted` is not empty,
    only those ids are decoded. `kinds` covers the leading columns; each that is not SKIP fills the
    next row of `values` and `valid`.
    """
    row = next_wanted = 0
    for leaf in range(len(floors)):
        page = leaf * page_bytes
        cells = _two_bytes(data, page + 3)
        if data[page] != LEAF_PAGE or not 0 < cells <= (usable - 8) // 6:
            return UNUSUAL
        previous = floors[leaf]
        for cell in range(cells):
            start = _two_bytes(data, page + 8 + 2 * cell)
            if start < 8 + 2 * cells or start + 4 > usable:
                return UNUSUAL
            payload, start = _varint(data, page + start)
            rowid, start = _varint(data, start)
            if not (previous < rowid <= ceilings[leaf] and 0 < payload < 2**31):
                return UNUSUAL
            previous = rowid
            if len(wanted):
                while next_wanted < len(wanted) and wanted[_at(next_wanted)] < rowid:
                    next_wanted += 1
                if next_wanted == len(wanted) or wanted[_at(next_wanted)] != rowid:
                    continue
            end = start + _local_bytes(payload, usable)
            if end > page + usable or row >= len(rowids):
                return UNUSUAL
            if not _read_record(data, words, start, end, kinds, values, valid, row):
                return UNUSUAL
            rowids[_at(row)] = rowid
            row += 1
    return row


@jit(inline="always")
def _read_record(
    data: Bytes,
    words: Words,
    start: int,
    end: int,
    kinds: Ints,
    values: Ints,
    valid: Bytes,
    row: int,
) -> bool:
    header_bytes, header = _varint(data, start)
    if not 0 < header_bytes <= end - start:
        return False
    body = header_end = start + header_bytes
    slot = 0
    for column in range(len(kinds)):
        if header >= header_end:  # a column added later, whose default only SQLite knows
            return False
        serial, header = _varint(data, header)
        if not 0 <= serial < 2**32 or _ONE_TYPE < serial < _FIRST_STRING_TYPE:
            return False
        is_string = serial >= _FIRST_STRING_TYPE
        size = (serial - _FIRST_STRING_TYPE) >> 1 if is_string else _NUMBER_BYTES[_at(serial)]
        kind = kinds[column]
        if kind != SKIP:
            if body + size > end:
                return False
            value, known = 0, True
            if serial == 0 or (is_string and size == 0 and kind != TEXT):
                known = False
            elif is_string != (kind == TEXT) or (serial == _FLOAT_TYPE and kind != REAL):
                return False
            elif is_string:
                value = body << _LENGTH_BITS | size
            else:
                value = _big_endian(words, body, size) if size else serial - _ZERO_TYPE
                if kind == REAL and serial != _FLOAT_TYPE:
                    value = np.float64(value).view(np.int64)  # type: ignore[assignment]
                elif kind == REAL:
                    known = not np.isnan(np.int64(value).view(np.float64))
            values[_at(slot), _at(row)] = value
            valid[_at(slot), _at(row)] = known
            slot += 1
        body += size
    return header <= header_end


@_compiled
def _last_word(words: Words, start: int, size: int) -> np.uint64:
    """The bytes of a text that follow its whole words."""
    return words[_at(start + (size & ~7))] & ((_at(1) << _at(8 * (size & 7))) - _at(1))


@_compiled
def _same_text(words: Words, one: int, other: int, size: int) -> bool:
    for step in range(0, size - 7, 8):
        if words[_at(one + step)] != words[_at(other + step)]:
            return False
    return bool(_last_word(words, one, size) == _last_word(words, other, size))


@_compiled
def encode_texts(
    data: Bytes,
    words: Words,
    spans: Ints,
    valid: Bytes,
    buckets: NDArray[np.int32],
    starts: Ints,
    codes: NDArray[np.int32],
    offsets: NDArray[np.int32],
    texts: Bytes,
) -> int:
    """Dictionary-encode a TEXT column of `read_leaves`, and return the number of distinct texts.

    `buckets` is zeroed, a power of two long, and longer than `spans`.
    """
    offsets[0] = 0
    distinct = 0
    mask = _at(len(buckets) - 1)
    for row in range(len(spans)):
        codes[row] = 0
        if not valid[row]:
            continue
        start, size = spans[row] >> _LENGTH_BITS, spans[row] & (2**_LENGTH_BITS - 1)
        digest = (_last_word(words, start, size) + _at(size)) * _MULTIPLIER
        for step in range(0, size - 7, 8):
            digest = (digest ^ digest >> _at(32) ^ words[_at(start + step)]) * _MULTIPLIER
        bucket = (digest ^ digest >> _at(32)) * _MULTIPLIER >> _at(32) & mask
        while True:
            code = int(np.int64(buckets[bucket]))
            if not code:
                break
            same_size = offsets[_at(code)] - offsets[_at(code - 1)] == size
            if same_size and _same_text(words, starts[_at(code - 1)], start, size):
                break
            bucket = (bucket + _at(1)) & mask
        if not code:
            filled = offsets[distinct]
            if filled + size > len(texts):  # cells that overlap
                return UNUSUAL
            for step in range(size):
                texts[_at(filled + step)] = data[_at(start + step)]
            starts[distinct] = start
            distinct += 1
            offsets[distinct] = filled + size
            buckets[bucket] = distinct
            code = distinct
        codes[row] = code - 1
    return distinct
