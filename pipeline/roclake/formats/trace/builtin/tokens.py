"""The token formats of gfx9 to gfx12, as tables. Bit 0 is a token's first bit in the file."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class TokenKind(IntEnum):
    """What a token means, in any generation. The scanner drops those up to LEAP."""

    OTHER = 0
    UNDEFINED = 1
    RESET = 2
    """gfx9: a gap too long for a delta. The next STAMP gives the time."""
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


class BitField(NamedTuple):
    low: int
    mask: int

    def of(self, bits: NDArray[np.int64]) -> NDArray[np.int64]:
        return (bits >> self.low) & self.mask


def span(first: int, last: int) -> BitField:
    return BitField(first, (1 << (last - first + 1)) - 1)


NOTHING = BitField(0, 0)


class TokenLayout(NamedTuple):
    """One row of a token table. Where two patterns match, the later row wins."""

    pattern: str
    """The token's low bits with bit 0 last; `.` matches either value."""
    bits: int
    delta: BitField
    """Ticks since the previous token."""
    kind: TokenKind = TokenKind.OTHER
    slot: BitField = NOTHING
    extra_ticks: int = 0
    extensible: bool = False
    """Following bytes belong to the token while their low bit is set."""


class Location(NamedTuple):
    """The fields of a token that identify a wave."""

    array: BitField
    cu: BitField
    simd: BitField
    slot: BitField


class Write(NamedTuple):
    """The fields of a register-write token."""

    register: BitField
    value: BitField
    queue: BitField


class WaveFields(NamedTuple):
    """The fields that occupancy is read from."""

    start: Location
    end: Location
    queue: BitField
    """Of a start: the pipe and micro engine that launched it."""
    launch_count: BitField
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
class TokenFormat:
    layouts: tuple[TokenLayout, ...]
    waves: WaveFields
    register: Write
    slots: int
    """Wave slots of one SIMD."""
    tick_cycles: int = 1
    realtime: BitField = NOTHING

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
        """Token lengths in nibbles, by first byte. Small, to stay in the CPU cache."""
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

GFX9 = TokenFormat(
    layouts=(
        TokenLayout(".", 16, _SHORT),  # Slot allocation and three kinds of event.
        TokenLayout("0000", 16, _LONG),
        TokenLayout("001. .... .... 0000", 16, _LONG, TokenKind.RESET),
        TokenLayout("010. .... .... 0000", 16, _LONG, TokenKind.LOST),
        TokenLayout("110. .... .... 0000", 16, _LONG, TokenKind.SAVE_CONTEXT),
        TokenLayout("0001", 64, NOTHING, TokenKind.UNDEFINED),
        TokenLayout("0000 0000 0000 0001", 64, NOTHING, TokenKind.STAMP),
        TokenLayout("0010", 64, _SHORT, TokenKind.REGISTER),
        TokenLayout("0011", 32, _SHORT, TokenKind.WAVE_START, GFX9_WAVE.slot),
        TokenLayout("0100", 16, _SHORT, slot=GFX9_WAVE.slot),
        TokenLayout("0101", 48, _SHORT, TokenKind.DISPATCH_REGISTER),
        TokenLayout("0110", 16, _SHORT, TokenKind.WAVE_END, GFX9_WAVE.slot),
        TokenLayout("1010", 16, _SHORT, TokenKind.INSTRUCTION, INSTRUCTION_SLOT),
        TokenLayout("1011", 64, _SHORT, TokenKind.NEW_ADDRESS, INSTRUCTION_SLOT),
        TokenLayout("1100", 48, _SHORT, TokenKind.SHADER_DATA, GFX9_WAVE.slot),
        TokenLayout("1101", 32, _SHORT, TokenKind.ISSUE),
        TokenLayout("1110", 64, _SHORT, TokenKind.COUNTERS),
        TokenLayout("1111", 48, _SHORT, TokenKind.DISPATCH_REGISTER),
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
    TokenLayout(".", 4, NOTHING, TokenKind.UNDEFINED),
    TokenLayout("0000", 4, NOTHING),  # Padding.
    TokenLayout("1000", 8, span(4, 7), extra_ticks=4),  # Time alone.
    TokenLayout("010", 20, span(4, 6)),  # An instruction.
    TokenLayout("011", 12, span(3, 5)),  # A vector instruction.
    TokenLayout("1101", 12, span(4, 6)),  # An immediate instruction.
    TokenLayout("111.", 8, span(4, 5)),  # A unit executes.
    TokenLayout(". 0100", 24, span(5, 7)),  # Several waves are ready, or pass an immediate.
    TokenLayout("0 0101", 20, span(5, 7)),  # Slot allocation.
    TokenLayout("0 0110", 52, span(5, 7)),  # Shader data, long and short.
    TokenLayout("1 0110", 28, span(5, 7)),
    TokenLayout("001 0001", 64, NOTHING),  # A header.
    TokenLayout("010 0001", 64, span(8, 10)),  # A new address.
    TokenLayout("011 0001", 64, span(7, 8)),  # Utilization counters.
    TokenLayout("101 0001", 24, span(7, 15)),  # Status.
    TokenLayout("111 0001", 64, span(7, 9)),  # A dispatch begins.
    TokenLayout("0110 0001", 24, span(8, 10)),  # Events, short and long.
    TokenLayout("1110 0001", 32, span(8, 10)),
    TokenLayout("0 1100", 32, span(5, 6), TokenKind.WAVE_START, _RDNA_WAVES.start.slot),
    TokenLayout("1 1100", 48, span(5, 6), TokenKind.WAVE_START, _RDNA_WAVES.start.slot),
    TokenLayout("1 0101", 20, span(5, 7), TokenKind.WAVE_END, _RDNA_WAVES.end.slot),
    TokenLayout("0... .... .... 1001", 64, span(4, 6), TokenKind.REGISTER),
    TokenLayout("1... .... .... 1001", 64, span(4, 6), TokenKind.DISPATCH_REGISTER),
)

GFX10 = TokenFormat(
    layouts=(
        *_RDNA,
        TokenLayout("1 .... .... .101 0001", 24, span(7, 15), TokenKind.LOST),
        TokenLayout("000 0001", 64, NOTHING),
        TokenLayout("01.. .... .000 0001", 64, span(16, 63), TokenKind.LEAP),
        TokenLayout("10.. .... .000 0001", 64, NOTHING, TokenKind.REALTIME),
    ),
    waves=_RDNA_WAVES,
    register=_WRITE,
    slots=20,
    realtime=span(16, 63),
)

GFX11 = TokenFormat(
    layouts=(
        *_RDNA,
        TokenLayout("011 0001", 48, span(7, 8)),
        TokenLayout("000 0001", 48, NOTHING),
        TokenLayout("00 .000 0001", 48, span(12, 47)),
        TokenLayout("0000 0000 0001", 48, span(12, 47), TokenKind.LEAP),
        TokenLayout("01 .000 0001", 48, span(12, 47), TokenKind.LOST),
        TokenLayout("10 .000 0001", 48, NOTHING, TokenKind.REALTIME),
    ),
    waves=_RDNA_WAVES,
    register=_WRITE,
    slots=16,
    realtime=span(12, 47),
)

GFX12 = TokenFormat(
    layouts=(
        *_RDNA,
        TokenLayout("010", 20, span(3, 5)),
        TokenLayout("0 0101", 24, span(5, 7)),
        TokenLayout("000 0110", 56, span(7, 9)),
        TokenLayout("100 0110", 32, span(7, 9)),
        TokenLayout("110 0110", 24, span(7, 9)),  # Active lanes of one wave, and of three.
        TokenLayout("01 0110", 48, span(6, 8)),
        TokenLayout("010 0001", 72, span(8, 10)),
        TokenLayout("011 0001", 48, span(7, 8)),
        TokenLayout("0 1100", 32, span(5, 6), TokenKind.WAVE_START, _GFX12_WAVES.start.slot),
        TokenLayout(
            "1 1100", 40, span(5, 6), TokenKind.WAVE_START, _GFX12_WAVES.start.slot, extensible=True
        ),
        TokenLayout("000 0001", 64, NOTHING),
        TokenLayout("0 0000 0001", 64, span(12, 63)),
        TokenLayout("0000 0000 0001", 64, span(12, 63), TokenKind.LEAP),
        TokenLayout("1 0000 0001", 64, span(12, 63), TokenKind.LOST),
        TokenLayout("0 1000 0001", 64, NOTHING, TokenKind.REALTIME),
    ),
    waves=_GFX12_WAVES,
    register=_WRITE,
    slots=16,
    realtime=span(12, 63),
)

RDNA_VERSION = span(7, 12)
"""In the file's header."""
RDNA_GENERATIONS = {1: GFX10, 2: GFX10, 3: GFX11, 4: GFX12}
