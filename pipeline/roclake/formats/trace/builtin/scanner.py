"""Splits a trace into tokens and gives each its time."""

from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from roclake.formats.trace.builtin.compiled import Row, compiled, read
from roclake.formats.trace.builtin.tokens import GFX9_STAMP, TokenFormat, TokenKind
from roclake.formats.trace.decoder import HEADER_BYTES

CHUNK_BYTES = 256 * 1024
LOOKAHEAD_BYTES = 4096
"""Read past each chunk, to cover its last tokens and the stamp that follows a reset."""
LAST_CYCLE = 2**48
"""Over a day. Time is clamped to this, so that damaged deltas cannot overflow it."""

# Noise detection: an invalid token raises the suspicion score, and a valid one lowers it by 1.
# The stream resynchronizes a few tokens after a flipped bit; in noise, at least 1 in 16 is invalid.
SUSPICION_PER_FAULT = 64
SUSPICION_OF_NOISE = 8 * SUSPICION_PER_FAULT

_PROGRESS = np.dtype(
    [
        ("nibble", "i8"),  # The next token, from the start of the window.
        ("time", "i8"),
        ("origin", "i8"),  # The hardware's time at cycle 0.
        ("clocked", "?"),  # The hardware has been seen to set the time.
        ("tokens", "i8"),
        ("faults", "i8"),
        ("suspicion", "i8"),
    ],
    align=True,
)


class Tokens(NamedTuple):
    """Parallel columns."""

    kind: NDArray[np.uint8]
    time: NDArray[np.int64]
    bits: NDArray[np.int64]

    def of_kind(self, kind: TokenKind) -> "Tokens":
        return self.at(np.flatnonzero(self.kind == np.uint8(kind)))

    def at(self, chosen: NDArray[np.intp]) -> "Tokens":
        return Tokens(self.kind[chosen], self.time[chosen], self.bits[chosen])


class _Tables(NamedTuple):
    lookup: NDArray[np.uint8]
    lengths: NDArray[np.uint8]
    layouts: NDArray[np.void]


class Scanner:
    """Reads the tokens after the header. Each chunk is overwritten by the next."""

    def __init__(self, file: BinaryIO, generation: TokenFormat) -> None:
        self._file, self._generation = file, generation
        self._progress = np.zeros(1, _PROGRESS)[0]
        self.offset = HEADER_BYTES
        """The byte reached."""

    @property
    def clocked(self) -> bool:
        return bool(self._progress["clocked"])

    @property
    def tokens(self) -> int:
        return int(self._progress["tokens"])

    @property
    def faults(self) -> int:
        """The number of invalid tokens, which are skipped."""
        return int(self._progress["faults"])

    @property
    def found_noise(self) -> bool:
        """Whether the scan stopped at `offset` because too many tokens were invalid."""
        return bool(self._progress["suspicion"] > SUSPICION_OF_NOISE)

    def __iter__(self) -> Iterator[Tokens]:
        generation, progress = self._generation, self._progress
        # Every token that is kept has at least two bytes.
        capacity = (CHUNK_BYTES + LOOKAHEAD_BYTES) // 2 + 1
        found = Tokens(*(np.empty(capacity, dtype) for dtype in ("u1", "i8", "i8")))
        tables = _Tables(generation.lookup, generation.lengths, generation.table)
        last = False
        while not last and not self.found_noise:
            self._file.seek(self.offset)
            window = self._file.read(CHUNK_BYTES + LOOKAHEAD_BYTES)
            last = len(window) < CHUNK_BYTES + LOOKAHEAD_BYTES
            words = np.frombuffer(window + bytes(24 - len(window) % 8), "<u8")
            end = 2 * len(window)
            stop = end if last else 2 * CHUNK_BYTES
            count = _scan(
                words, stop, end, tables, generation.tick_cycles, generation.slots, progress, found
            )
            whole_bytes, progress["nibble"] = divmod(int(progress["nibble"]), 2)
            self.offset += whole_bytes
            yield Tokens(found.kind[:count], found.time[:count], found.bits[:count])


@compiled
def _scan(
    words: NDArray[np.uint64],
    stop: int,
    end: int,
    tables: _Tables,
    tick_cycles: int,
    slots: int,
    progress: Row,
    found: Tokens,
) -> int:
    """Collect the tokens that start before nibble `stop` and end by `end`. Returns their count."""
    nibble, time, suspicion = progress.nibble, progress.time, progress.suspicion
    count = seen = 0
    while nibble < stop and suspicion <= SUSPICION_OF_NOISE:
        bits, row, length = _token_at(words, nibble, tables)
        layout = tables.layouts[row]
        if nibble + length > end:
            break
        nibble += length
        while layout.extensible and nibble + 2 <= end and _peek(words, nibble) & 1:
            nibble += 2
        seen += 1
        if (
            layout.kind == TokenKind.UNDEFINED
            or (bits >> layout.slot_low) & layout.slot_mask >= slots
        ):
            progress.faults += 1
            suspicion += SUSPICION_PER_FAULT
            continue
        suspicion = max(suspicion - 1, 0)
        ticks = ((bits >> layout.delta_low) & layout.delta_mask) + layout.extra_ticks
        before, time = time, min(time + ticks * tick_cycles, LAST_CYCLE)
        # Writing every token and keeping some is faster than a branch that cannot be predicted.
        found.kind[count], found.time[count], found.bits[count] = layout.kind, time, bits
        count += layout.kind > TokenKind.LEAP
        if layout.kind == TokenKind.LEAP:
            progress.clocked = True
        elif layout.kind == TokenKind.RESET:
            stamp = _next_stamp(words, nibble, end, tables)
            time = _time_after_reset(progress, before, time, stamp)
    progress.nibble, progress.time, progress.suspicion = nibble, time, suspicion
    progress.tokens += seen
    return count


@compiled
def _token_at(words: NDArray[np.uint64], nibble: int, tables: _Tables) -> tuple[int, int, int]:
    """A token's bits, its row among the layouts, and its length."""
    bits = _peek(words, nibble)
    low = np.uint32(bits & (len(tables.lookup) - 1))
    return bits, tables.lookup[low], tables.lengths[bits & 0xFF]


@compiled
def _peek(words: NDArray[np.uint64], nibble: int) -> int:
    """The 64 bits that start at a nibble."""
    index, shift = np.uint64(nibble >> 4), np.uint64((nibble & 15) * 4)
    one = np.uint64(1)
    # Two shifts, since shifting by 64 bits is undefined.
    high = (words[index + one] << one) << (np.uint64(63) - shift)
    return np.int64((words[index] >> shift) | high)  # type: ignore[return-value]


@compiled
def _next_stamp(
    words: NDArray[np.uint64],
    nibble: int,
    end: int,
    tables: _Tables,
) -> int:
    """The hardware time in the stamp after a reset, or -1. Other tokens may come in between."""
    end = min(end, nibble + LOOKAHEAD_BYTES)
    while nibble < end:
        bits, row, length = _token_at(words, nibble, tables)
        layout = tables.layouts[row]
        nibble += length
        if layout.kind == TokenKind.STAMP and nibble <= end:
            return read(bits, GFX9_STAMP)
        if layout.kind == TokenKind.RESET:
            break
    return -1


@compiled
def _time_after_reset(progress: Row, before: int, by_delta: int, stamp: int) -> int:
    if stamp < 0:
        return by_delta
    if not progress.clocked:
        progress.clocked, progress.origin = True, stamp - by_delta + 4
    time = (stamp - progress.origin) & ~3
    if time < before - 4:
        progress.faults += 1
        return by_delta
    return min(max(time, before), LAST_CYCLE)
