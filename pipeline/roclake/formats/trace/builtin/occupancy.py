"""Wave starts and ends on every compute unit, each with its kernel's entry address."""

import numpy as np
from numpy.typing import NDArray

from roclake.formats.trace.builtin.compiled import Row, compiled, read
from roclake.formats.trace.builtin.scanner import Tokens
from roclake.formats.trace.builtin.tokens import Location, TokenKind, WaveFields
from roclake.formats.trace.decoder import OCCUPANCY, Array

PROGRAM_LOW, PROGRAM_HIGH = 0xC, 0xD
"""The dispatch registers that hold bits 8-39 and 40-47 of a kernel's address."""
ARRAY_BIT = 7
"""The bit of a compute unit's number that holds the shader array."""

_SLOT = np.dtype([("entry", "i8"), ("taken", "?"), ("ever_taken", "?")], align=True)
_TALLY = np.dtype([(name, "i8") for name in ("rows", "starts", "early", "unpaired")])


class Occupancy:
    """Keeps starts and ends alternating in each slot, even if tokens were lost."""

    def __init__(self, fields: WaveFields) -> None:
        self._fields = fields
        self._programs = np.zeros(8, np.int64)
        self._slots = np.zeros((2, 16, 4, 32), _SLOT)
        self._tally = np.zeros(1, _TALLY)[0]

    @property
    def starts(self) -> int:
        return int(self._tally["starts"])

    @property
    def running(self) -> int:
        return int(self._slots["taken"].sum())

    @property
    def early(self) -> int:
        """Waves whose end is the first token of their slot."""
        return int(self._tally["early"])

    @property
    def unpaired(self) -> int:
        """Starts with no matching end, and ends with no matching start."""
        return int(self._tally["unpaired"])

    def take(self, tokens: Tokens) -> tuple[Array, NDArray[np.int64]]:
        """Occupancy rows with absolute addresses, and the entry address of each start token."""
        rows = np.empty(2 * len(tokens.kind), OCCUPANCY)
        entries = np.empty(len(tokens.kind), np.int64)
        self._tally["rows"] = 0
        _follow(tokens, self._fields, self._programs, self._slots, self._tally, rows, entries)
        return rows[: self._tally["rows"]], entries


@compiled
def _follow(
    tokens: Tokens,
    fields: WaveFields,
    programs: NDArray[np.int64],
    slots: Array,
    tally: Row,
    rows: Array,
    entries: NDArray[np.int64],
) -> None:
    for index in range(len(tokens.kind)):
        kind = tokens.kind[index]
        if kind < TokenKind.WAVE_START or kind > TokenKind.DISPATCH_REGISTER:
            continue
        bits, time = tokens.bits[index], tokens.time[index]
        if kind == TokenKind.DISPATCH_REGISTER:
            _note_program(programs, fields, bits)
        elif kind == TokenKind.WAVE_END:
            _end(slots, _locate(bits, fields.end), time, tally, rows)
        else:
            place = _locate(bits, fields.start)
            entries[index] = programs[read(bits, fields.queue)]
            first, last = fields.handler_counts
            if not first <= read(bits, fields.launch_count) <= last:
                _start(slots, place, time, entries[index], tally, rows)
            elif not slots[place].taken:  # A saved wave is being restored.
                _start(slots, place, time, slots[place].entry, tally, rows)


Place = tuple[int, int, int, int]


@compiled
def _locate(bits: int, at: Location) -> Place:
    return read(bits, at.array), read(bits, at.cu), read(bits, at.simd), read(bits, at.slot)


@compiled
def _note_program(programs: NDArray[np.int64], fields: WaveFields, bits: int) -> None:
    register, value = read(bits, fields.dispatch.register), read(bits, fields.dispatch.value)
    queue = read(bits, fields.dispatch.queue) ^ fields.queue_flip
    if register == PROGRAM_LOW:
        programs[queue] = programs[queue] >> 40 << 40 | value << 8
    elif register == PROGRAM_HIGH:
        programs[queue] = (value & 0xFF) << 40 | programs[queue] % (1 << 40)


@compiled
def _start(slots: Array, place: Place, time: int, entry: int, tally: Row, rows: Array) -> None:
    wave_slot = slots[place]
    if wave_slot.taken:
        tally.unpaired += 1
        _add(rows, tally, place, time, wave_slot.entry, False)
    wave_slot.entry, wave_slot.taken, wave_slot.ever_taken = entry, True, True
    tally.starts += 1
    _add(rows, tally, place, time, entry, True)


@compiled
def _end(slots: Array, place: Place, time: int, tally: Row, rows: Array) -> None:
    wave_slot = slots[place]
    if not wave_slot.ever_taken:
        tally.early += 1
        _start(slots, place, 0, 0, tally, rows)
    if wave_slot.taken:
        wave_slot.taken = False
        _add(rows, tally, place, time, wave_slot.entry, False)
    else:
        tally.unpaired += 1


@compiled
def _add(rows: Array, tally: Row, place: Place, time: int, entry: int, start: bool) -> None:
    array, cu, simd, slot = place
    row = rows[tally.rows]
    row.time, row.code_object_id, row.address, row.start = time, 0, entry, start
    row.cu, row.simd, row.slot = array << ARRAY_BIT | cu, simd, slot
    tally.rows += 1
