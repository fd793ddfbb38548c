"""The token formats of gfx9 to gfx12, as tables. Bit 0 is a token's first bit in the file."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

HEADER_BYTES = 8


class Kind(IntEnum):
    """What a token means, in any generation. Those up to LEAP never leave the scanner."""

    OTHER = 0
    UNDEFINED = 1
    RESET = 2
    """gfx9: too long a silence for a delta. The next STAMP says when it ended."""
    STAMP = 3
    LEAP = 4
    """From gfx10: a long delta."""
    REALTIME = 5
    LOST = 6
    SAVE_CONTEXT = 7
    WAVE_START = 8
    WAVE_END = 9
    DISPATCH_REGISTER = 10
    REGISTER = 11
    SHADER_DATA = 12
    COUNTERS = 13
    ISSUE = 14
    """This and the rest come from the traced compute unit alone."""
    INSTRUCTION = 15
    NEW_ADDRESS = 16


class Field(NamedTuple):
    low: int
    mask: int

    def of(self, bits: NDArray[np.int64]) -> NDArray[np.int64]:
        return (bits >> self.low) & self.mask


def span(first: int, last: int) -> Field:
    return Field(first, (1 << (last - first + 1)) - 1)


NOTHING = Field(0, 0)


class Layout(NamedTuple):
    """One row of a token table. Where two patterns match, the later row holds."""

    pattern: str
    """The token's low bits with bit 0 last; `.` matches either value."""
    bits: int
    delta: Field
    """Ticks since the token before."""
    kind: Kind = Kind.OTHER
    slot: Field = NOTHING
    extra_ticks: int = 0
    extensible: bool = False
    """Further bytes belong to it for as long as they are odd."""


class Location(NamedTuple):
    """Where a token names a wave."""

    array: Field
    cu: Field
    simd: Field
    slot: Field


class Write(NamedTuple):
    """A token that shows a register being written."""

    register: Field
    value: Field
    queue: Field


class WaveFields(NamedTuple):
    """What occupancy is read from."""

    start: Location
    end: Location
    queue: Field
    """Of a start: the pipe and micro engine that launched it."""
    launch_count: Field
    handler_counts: tuple[int, int]
    """A start with a count in this closed range saves or restores a context."""
    dispatch: Write
    queue_flip: int = 0
    """gfx9 numbers micro engines from 1 in register tokens and from 0 in starts."""


LAYOUT = np.dtype(
    [
        *[(name, "i8") for name in ("delta_mask", "delta_low", "extra_ticks")],
        *[(name, "u1") for name in ("slot_low", "slot_mask", "kind")],
        ("extensible", "?"),
    ],
    align=True,
)


@dataclass(frozen=True)
class Generation:
    layouts: tuple[Layout, ...]
    waves: WaveFields
    register: Write
    slots: int
    """Wave slots of one SIMD."""
    tick_cycles: int = 1
    realtime: Field = NOTHING

    @cached_property
    def table(self) -> NDArray[np.void]:
        """The layouts, for compiled code."""
        rows = [
            (
                *(row.delta.mask, row.delta.low, row.extra_ticks),
                *(*row.slot, row.kind, row.extensible),
            )
            for row in self.layouts
        ]
        return np.array(rows, LAYOUT)

    @cached_property
    def lookup(self) -> NDArray[np.uint8]:
        """The row of `table` for each value of a token's low bits."""
        patterns = [layout.pattern.replace(" ", "") for layout in self.layouts]
        values = np.arange(1 << max(map(len, patterns)))
        rows = np.zeros(len(values), np.uint8)
        for row, pattern in enumerate(patterns):
            fixed = int(pattern.replace("0", "1").replace(".", "0"), 2)
            rows[values & fixed == int(pattern.replace(".", "0"), 2)] = row
        return rows

    @cached_property
    def lengths(self) -> NDArray[np.uint8]:
        """In nibbles, by a token's first byte. It is kept small, since each token waits on it."""
        return np.array([layout.bits // 4 for layout in self.layouts], np.uint8)[self.lookup[:256]]


GFX9_TRACED_CU = span(20, 24)
"""In the file's header."""
GFX9_WAVE = Location(array=span(5, 5), cu=span(6, 9), simd=span(14, 15), slot=span(10, 13))
GFX9_COUNT = span(22, 28)
GFX9_HANDLER_COUNT = 65
GFX9_STAMP = span(16, 63)
ISSUE_SIMD = span(5, 6)
ISSUE_SLOTS = span(8, 27)
INSTRUCTION_SLOT = span(5, 8)
INSTRUCTION_SIMD = span(9, 10)
INSTRUCTION_CLASS = span(11, 15)
NEW_ADDRESS_WORDS = span(16, 61)
SHADER_DATA_VALUE = span(16, 47)
COUNTER_BANK = span(10, 11)
COUNTER_VALUES = (span(12, 24), span(25, 37), span(38, 50), span(51, 63))

_SHORT, _LONG = span(4, 4), span(4, 11)

GFX9 = Generation(
    layouts=(
        Layout(".", 16, _SHORT),  # Slot allocation and three kinds of event.
        Layout("0000", 16, _LONG),
        Layout("001. .... .... 0000", 16, _LONG, Kind.RESET),
        Layout("010. .... .... 0000", 16, _LONG, Kind.LOST),
        Layout("110. .... .... 0000", 16, _LONG, Kind.SAVE_CONTEXT),
        Layout("0001", 64, NOTHING, Kind.UNDEFINED),
        Layout("0000 0000 0000 0001", 64, NOTHING, Kind.STAMP),
        Layout("0010", 64, _SHORT, Kind.REGISTER),
        Layout("0011", 32, _SHORT, Kind.WAVE_START, GFX9_WAVE.slot),
        Layout("0100", 16, _SHORT, slot=GFX9_WAVE.slot),
        Layout("0101", 48, _SHORT, Kind.DISPATCH_REGISTER),
        Layout("0110", 16, _SHORT, Kind.WAVE_END, GFX9_WAVE.slot),
        Layout("1010", 16, _SHORT, Kind.INSTRUCTION, INSTRUCTION_SLOT),
        Layout("1011", 64, _SHORT, Kind.NEW_ADDRESS, INSTRUCTION_SLOT),
        Layout("1100", 48, _SHORT, Kind.SHADER_DATA, GFX9_WAVE.slot),
        Layout("1101", 32, _SHORT, Kind.ISSUE),
        Layout("1110", 64, _SHORT, Kind.COUNTERS),
        Layout("1111", 48, _SHORT, Kind.DISPATCH_REGISTER),
    ),
    waves=WaveFields(
        start=GFX9_WAVE,
        end=GFX9_WAVE,
        queue=span(16, 18),
        launch_count=GFX9_COUNT,
        handler_counts=(GFX9_HANDLER_COUNT, 127),
        dispatch=Write(register=span(9, 15), value=span(16, 47), queue=span(5, 7)),
        queue_flip=0b100,
    ),
    register=Write(register=span(16, 31), value=span(32, 63), queue=span(5, 7)),
    slots=10,
    tick_cycles=4,
)

_WRITE = Write(register=span(16, 31), value=span(32, 63), queue=span(7, 9))
_RDNA_WAVES = WaveFields(
    start=Location(array=span(7, 7), cu=span(10, 12), simd=span(8, 9), slot=span(13, 17)),
    end=Location(array=span(8, 8), cu=span(11, 13), simd=span(9, 10), slot=span(15, 19)),
    queue=span(21, 23),
    launch_count=span(25, 31),
    handler_counts=(66, 89),
    dispatch=_WRITE,
)
_GFX12_WAVES = _RDNA_WAVES._replace(
    start=_RDNA_WAVES.start._replace(cu=span(10, 13), slot=span(15, 19)),
    end=_RDNA_WAVES.end._replace(cu=span(11, 14)),
    queue=span(20, 22),
)

_RDNA = (
    Layout(".", 4, NOTHING, Kind.UNDEFINED),
    Layout("0000", 4, NOTHING),  # Padding.
    Layout("1000", 8, span(4, 7), extra_ticks=4),  # Time alone.
    Layout("010", 20, span(4, 6)),  # An instruction.
    Layout("011", 12, span(3, 5)),  # A vector instruction.
    Layout("1101", 12, span(4, 6)),  # An immediate instruction.
    Layout("111.", 8, span(4, 5)),  # A unit executes.
    Layout(". 0100", 24, span(5, 7)),  # Several waves are ready, or pass an immediate.
    Layout("0 0101", 20, span(5, 7)),  # Slot allocation.
    Layout("0 0110", 52, span(5, 7)),  # Shader data, long and short.
    Layout("1 0110", 28, span(5, 7)),
    Layout("001 0001", 64, NOTHING),  # A header.
    Layout("010 0001", 64, span(8, 10)),  # A new address.
    Layout("011 0001", 64, span(7, 8)),  # Utilization counters.
    Layout("101 0001", 24, span(7, 15)),  # Status.
    Layout("111 0001", 64, span(7, 9)),  # A dispatch begins.
    Layout("0110 0001", 24, span(8, 10)),  # Events, short and long.
    Layout("1110 0001", 32, span(8, 10)),
    Layout("0 1100", 32, span(5, 6), Kind.WAVE_START, _RDNA_WAVES.start.slot),
    Layout("1 1100", 48, span(5, 6), Kind.WAVE_START, _RDNA_WAVES.start.slot),
    Layout("1 0101", 20, span(5, 7), Kind.WAVE_END, _RDNA_WAVES.end.slot),
    Layout("0... .... .... 1001", 64, span(4, 6), Kind.REGISTER),
    Layout("1... .... .... 1001", 64, span(4, 6), Kind.DISPATCH_REGISTER),
)

GFX10 = Generation(
    layouts=(
        *_RDNA,
        Layout("1 .... .... .101 0001", 24, span(7, 15), Kind.LOST),
        Layout("000 0001", 64, NOTHING),
        Layout("01.. .... .000 0001", 64, span(16, 63), Kind.LEAP),
        Layout("10.. .... .000 0001", 64, NOTHING, Kind.REALTIME),
    ),
    waves=_RDNA_WAVES,
    register=_WRITE,
    slots=20,
    realtime=span(16, 63),
)

GFX11 = Generation(
    layouts=(
        *_RDNA,
        Layout("011 0001", 48, span(7, 8)),
        Layout("000 0001", 48, NOTHING),
        Layout("00 .000 0001", 48, span(12, 47)),
        Layout("0000 0000 0001", 48, span(12, 47), Kind.LEAP),
        Layout("01 .000 0001", 48, span(12, 47), Kind.LOST),
        Layout("10 .000 0001", 48, NOTHING, Kind.REALTIME),
    ),
    waves=_RDNA_WAVES,
    register=_WRITE,
    slots=16,
    realtime=span(12, 47),
)

GFX12 = Generation(
    layouts=(
        *_RDNA,
        Layout("010", 20, span(3, 5)),
        Layout("0 0101", 24, span(5, 7)),
        Layout("000 0110", 56, span(7, 9)),
        Layout("100 0110", 32, span(7, 9)),
        Layout("110 0110", 24, span(7, 9)),  # Active lanes of one wave, and of three.
        Layout("01 0110", 48, span(6, 8)),
        Layout("010 0001", 72, span(8, 10)),
        Layout("011 0001", 48, span(7, 8)),
        Layout("0 1100", 32, span(5, 6), Kind.WAVE_START, _GFX12_WAVES.start.slot),
        Layout("1 1100", 40, span(5, 6), Kind.WAVE_START, _GFX12_WAVES.start.slot, extensible=True),
        Layout("000 0001", 64, NOTHING),
        Layout("0 0000 0001", 64, span(12, 63)),
        Layout("0000 0000 0001", 64, span(12, 63), Kind.LEAP),
        Layout("1 0000 0001", 64, span(12, 63), Kind.LOST),
        Layout("0 1000 0001", 64, NOTHING, Kind.REALTIME),
    ),
    waves=_GFX12_WAVES,
    register=_WRITE,
    slots=16,
    realtime=span(12, 63),
)

RDNA_VERSION = span(7, 12)
"""In the file's header."""
RDNA_GENERATIONS = {1: GFX10, 2: GFX10, 3: GFX11, 4: GFX12}
