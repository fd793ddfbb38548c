"""The loops over JSON's structure. They run as plain Python or compiled; see `compiling`.

So they take only bytes, integers and arrays, and allocate nothing. Where they return a position,
a negative one is the complement (`~`) of the offset of a syntax error.
"""

# ruff: noqa: SIM109  (compiled, `in` is a loop over the tuple)

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Tokens = NDArray[np.int32]
"""Start and end of values in the text. Both are 0 for a value that is absent or `null`."""

QUOTE, BACKSLASH, COMMA, COLON, SPACE = b'"\\,: '
OPEN_ARRAY, CLOSE_ARRAY, OPEN_OBJECT, CLOSE_OBJECT = b"[]{}"
TO_CLOSER = CLOSE_ARRAY - OPEN_ARRAY  # the same for braces
NULL = b"null"
IS_MARK = bytes(byte in b'",[]{}' for byte in range(256))
IS_IN_WORD = bytes(bytes([byte]).isalnum() or byte in b"+-." for byte in range(256))
MAX_DEPTH = 200
MAX_PIECE_CHILDREN = 32_768

# Indices into the state that `outline` keeps between chunks, and per open container.
DEPTH, IN_STRING, SKIP, CUTS = range(4)
OPENED_AT, OPENER, LAST_CUT, LAST_COMMA, CHILDREN = range(5)
# A node of the tree of wanted paths. A step is a key, or else an index.
FIRST_CHILD, END_CHILD, KEY_START, KEY_SIZE, INDEX, SLOT = range(6)
# Indices into the state that `shred` keeps per open container.
NODE, START, SEEN = range(3)


def outline(
    data: bytes, base: int, piece_bytes: int, deepest: int, state: Ints, stack: Ints, cuts: Ints
) -> int:
    """Cut large containers into pieces: runs of small children, or one large child alone.

    Each row of `cuts` gets a container's start, the end of one piece and its number of children.
    Returns the bytes taken, which are fewer than all if the root closed or `cuts` filled up.
    """
    depth, in_string = int(state[DEPTH]), state[IN_STRING] != 0
    i, end = within(data, int(state[SKIP]), len(data))
    state[CUTS] = 0
    while i < end:
        if in_string:
            i = closing_quote(data, i, end)
            if i >= end:
                break
            in_string = False
            i += 1
        i = next_mark(data, i, end)
        if i == end:
            break
        byte = data[i]
        i += 1
        if byte == QUOTE:
            in_string = True
        elif byte == OPEN_OBJECT or byte == OPEN_ARRAY:
            if depth == MAX_DEPTH:
                return ~(i - 1)
            at = base + i - 1
            stack[depth, OPENED_AT] = stack[depth, LAST_CUT] = stack[depth, LAST_COMMA] = at
            stack[depth, OPENER], stack[depth, CHILDREN] = byte, 0
            depth += 1
        else:
            closes, top, at = byte != COMMA, depth - 1, base + i - 1
            if depth == 0 or (closes and byte != stack[top, OPENER] + TO_CLOSER):
                return ~(i - 1)
            large = at - stack[top, OPENED_AT] >= piece_bytes
            if depth <= deepest and large:
                end_child(at, closes, piece_bytes, state, stack, top, cuts)
            else:
                stack[top, CHILDREN] += 1
            stack[top, LAST_COMMA] = at
            depth -= closes
            if depth == 0 or (large and state[CUTS] + 2 > len(cuts)):
                break
    state[DEPTH], state[IN_STRING], state[SKIP] = depth, in_string, max(i - end, 0)
    return min(i, end)


def end_child(
    at: int, closes: bool, piece_bytes: int, state: Ints, stack: Ints, top: int, cuts: Ints
) -> None:
    if at - stack[top, LAST_COMMA] >= piece_bytes and stack[top, CHILDREN]:
        cut(stack[top, LAST_COMMA], state, stack, top, cuts)
    stack[top, CHILDREN] += 1
    full = at - stack[top, LAST_CUT] >= piece_bytes or stack[top, CHILDREN] >= MAX_PIECE_CHILDREN
    if full or closes:
        cut(at, state, stack, top, cuts)


def cut(at: int, state: Ints, stack: Ints, top: int, cuts: Ints) -> None:
    row = state[CUTS]
    cuts[row, 0], cuts[row, 1], cuts[row, 2] = stack[top, OPENED_AT], at, stack[top, CHILDREN]
    stack[top, LAST_CUT], stack[top, CHILDREN] = at, 0
    state[CUTS] = row + 1


def shred(
    data: bytes, spans: Ints, tree: Ints, keys: bytes, stack: Ints, tokens: Tokens, offsets: Tokens
) -> int:
    """Find the wanted values of each element in `spans`, the insides of arrays.

    Fills `tokens[slot, row]`, and `offsets` with each span's first row. Returns the rows.
    """
    row = 0
    for span in range(len(spans)):
        end = int(spans[span, 1])
        i = skip_space(data, int(spans[span, 0]), end)
        while i < end:
            if row == tokens.shape[1]:
                return ~i
            i = shred_element(data, i, end, tree, keys, stack, tokens, row)
            if i < 0:
                return i
            row += 1
            i = skip_space(data, i, end)
            if i < end:
                if data[i] != COMMA:
                    return ~i
                i = skip_space(data, i + 1, end)
                if i == end:
                    return ~i
        offsets[span + 1] = row
    return row


def shred_element(
    data: bytes, i: int, end: int, tree: Ints, keys: bytes, stack: Ints, tokens: Tokens, row: int
) -> int:
    """Walk one value. `node` follows the path in `tree`, and is -1 off it."""
    depth = node = opener = 0
    while i < end and depth < MAX_DEPTH:
        start = i
        just_opened = data[i] == OPEN_OBJECT or data[i] == OPEN_ARRAY
        if just_opened:
            stack[depth, NODE], stack[depth, START], stack[depth, SEEN] = node, start, 0
            depth += 1
            i += 1
        else:
            i = scalar_end(data, i, end)
            if i == start or i > end:
                return ~start
            if node >= 0 and not (
                i - start == len(NULL) and holds(data, start, NULL, 0, i - start)
            ):
                keep(tree, node, tokens, row, start, i)

        while depth:
            i = skip_space(data, i, end)
            if i == end:
                return ~i
            opener = data[stack[depth - 1, START]]
            if data[i] != opener + TO_CLOSER:
                break
            i, depth, just_opened = i + 1, depth - 1, False
            keep(tree, stack[depth, NODE], tokens, row, stack[depth, START], i)
        if depth == 0:
            return i
        if not just_opened:
            if data[i] != COMMA:
                return ~i
            i = skip_space(data, i + 1, end)

        parent = stack[depth - 1, NODE]
        if opener == OPEN_ARRAY:
            node = child_at(tree, parent, stack[depth - 1, SEEN])
            stack[depth - 1, SEEN] += 1
            continue
        if i == end or data[i] != QUOTE:
            return ~i
        key_end = closing_quote(data, i + 1, end)
        colon = skip_space(data, key_end + 1, end)
        if colon >= end or data[colon] != COLON:
            return ~min(colon, end)
        node = child_named(tree, parent, keys, data, i + 1, key_end - i - 1)
        i = skip_space(data, colon + 1, end)
    return ~i


def keep(tree: Ints, node: int, tokens: Tokens, row: int, start: int, end: int) -> None:
    if node >= 0 and tree[node, SLOT] >= 0:
        slot = tree[node, SLOT]
        tokens[slot, row, 0], tokens[slot, row, 1] = start, end


def child_at(tree: Ints, parent: int, index: int) -> int:
    if parent >= 0:
        for child in range(tree[parent, FIRST_CHILD], tree[parent, END_CHILD]):
            if tree[child, INDEX] == index:
                return child
    return -1


def child_named(tree: Ints, parent: int, keys: bytes, data: bytes, start: int, size: int) -> int:
    if parent >= 0:
        for child in range(tree[parent, FIRST_CHILD], tree[parent, END_CHILD]):
            key = tree[child, KEY_START]
            if tree[child, KEY_SIZE] == size and holds(data, start, keys, key, size):
                return child
    return -1


def holds(data: bytes, start: int, other: bytes, other_start: int, size: int) -> bool:
    i, end = within(data, start, start + size)
    at = max(other_start, 0)
    while i < end and data[i] == other[at]:
        i, at = i + 1, at + 1
    return i == end


def within(data: bytes, i: int, end: int) -> tuple[int, int]:
    """The same range, in a form that lets the compiler drop the bounds check on every byte."""
    return max(i, 0), min(end, len(data))


def skip_space(data: bytes, i: int, end: int) -> int:
    i, end = within(data, i, end)
    while i < end and 0 < data[i] <= SPACE:
        i += 1
    return i


def next_mark(data: bytes, i: int, end: int) -> int:
    """The next quote, comma or bracket."""
    i, end = within(data, i, end)
    while i < end and not IS_MARK[data[i]]:
        i += 1
    return i


def closing_quote(data: bytes, i: int, end: int) -> int:
    """Find the end of a string. If it is unclosed: `end`, or `end + 1` after a backslash."""
    i, end = within(data, i, end)
    while i < end:
        byte = data[i]
        if byte > BACKSLASH:  # most letters need only this comparison
            i += 1
        elif byte == QUOTE:
            break
        else:
            i += 2 if byte == BACKSLASH else 1
    return i


def scalar_end(data: bytes, i: int, end: int) -> int:
    """Numbers and words are only delimited here; those that are wanted get checked later."""
    i, end = within(data, i, end)
    if data[i] == QUOTE:
        return closing_quote(data, i + 1, end) + 1
    while i < end and IS_IN_WORD[data[i]]:
        i += 1
    return i
