"""Writes raw thread traces as docs/formats/att-tokens.md lays them out, and decodes them.

The bit positions are spelled out again here, so that a slip in the decoder's tables shows.
"""

from dataclasses import dataclass, field

import numpy as np

from roclake.formats.trace import decoder
from roclake.formats.trace.builtin import BuiltinDecoder
from roclake.formats.trace.decoder import gfxip_of
from roclake.settings.caps import Caps

TRACED_CU = 1
LOAD_ADDRESS = 0x7F12_3450_0000
RESET, EPOCH = 1 << 13, 0x3897_0000_0000
CLASSES = {
    "smem": 0, "salu": 1, "vmem": 2, "flat": 14, "valu": 5, "lds": 6, "set_address": 7,
    "taken": 12, "not_taken": 13, "message": 15, "flat_replay": 24, "matrix": 28, "trap": 29,
}  # fmt: skip


class Gfx9Trace:
    """Tokens may be added in any order. Times are multiples of 4."""

    def __init__(self):
        self._tokens = []

    def token(self, time, bits, size=2):
        self._tokens.append((time, bits, size))
        return self

    def start(self, time, slot=0, *, simd=0, cu=TRACED_CU, pipe=0, count=1):
        return self.token(time, 3 | cu << 6 | slot << 10 | simd << 14 | pipe << 16 | count << 22, 4)

    def end(self, time, slot=0, *, simd=0, cu=TRACED_CU):
        return self.token(time, 6 | cu << 6 | slot << 10 | simd << 14)

    def stall(self, time, slot=0, *, simd=0):
        return self.token(time, 13 | simd << 5 | 1 << 8 + 2 * slot, 4)

    def issue(self, time, slot=0, *, simd=0):
        return self.token(time, 13 | simd << 5 | 2 << 8 + 2 * slot, 4)

    def immediate(self, time, slot=0, *, simd=0):
        return self.token(time, 13 | simd << 5 | 3 << 8 + 2 * slot, 4)

    def instruction(self, time, name, slot=0, *, simd=0):
        return self.token(time, 10 | slot << 5 | simd << 9 | CLASSES[name] << 11)

    def new_address(self, time, address, slot=0, *, simd=0):
        return self.token(time, 11 | slot << 5 | simd << 9 | address // 4 << 16, 8)

    def run(self, time, steps, slot=0, *, simd=0):
        """One step a tick: a class, `immediate`, or a jump to an absolute address."""
        for step in steps:
            if step == "immediate":
                self.immediate(time, slot, simd=simd)
            else:
                name = step if isinstance(step, str) else "set_address"
                self.issue(time, slot, simd=simd).instruction(time, name, slot, simd=simd)
                if name != step:
                    self.new_address(time, step, slot, simd=simd)
            time += 4
        return self

    def wave(self, time, steps, slot=0, *, simd=0):
        """A whole wave, whose first step is a tick after its start."""
        self.start(time, slot, simd=simd).run(time + 4, steps, slot, simd=simd)
        return self.end(time + 4 + 4 * len(steps), slot, simd=simd)

    def lost(self, time):
        return self.token(time, 2 << 13)

    def save_context(self, time):
        return self.token(time, 6 << 13)

    def counters(self, time, cu, bank, values):
        packed = sum(value << 12 + 13 * n for n, value in enumerate(values))
        return self.token(time, 14 | cu << 6 | bank << 10 | packed, 8)

    def shader_data(self, time, value, slot=0, *, simd=0, cu=TRACED_CU):
        return self.token(time, 12 | cu << 6 | slot << 10 | simd << 14 | value << 16, 6)

    def dispatch(self, time, address, *, pipe=0):
        for register, value in ((0xC, address >> 8 & 0xFFFFFFFF), (0xD, address >> 40)):
            self.token(time, 15 | pipe << 5 | 1 << 7 | register << 9 | value << 16, 6)
        return self

    def write(self, time, register, *values):
        for value in values:
            self.token(time, 2 | 1 << 7 | 1 << 15 | register << 16 | value << 32, 8)
        return self

    def greet(self, time=0):
        return self.write(time, 0xC342, 0x434F5200)

    def load(self, time, code_object_id, address=LOAD_ADDRESS, *, before_trace=False):
        words = (0x204, address & 0xFFFFFFFF, 0x304, address >> 32, 0x104, 0x10000, 0x404, 0)
        if code_object_id >> 30:
            words += (0x504, code_object_id & 0xFFFFFFFF, 0x604, code_object_id >> 32)
            code_object_id = 0
        return self.write(time, 0xC342, *words, 0x4, code_object_id << 2 | before_trace << 1)

    def unload(self, time, code_object_id):
        return self.write(time, 0xC342, 0x4, code_object_id << 2 | 1)

    def clock(self, time, realtime):
        earlier = realtime - 100
        return self.write(time, 0xC343, 5, earlier % 2**32, earlier >> 32, realtime % 2**32)

    def packed(self):
        """The tokens alone. Without a long silence in them, they may be spliced and repeated."""
        body, now = [], 0
        for time, bits, size in sorted(self._tokens, key=lambda token: token[0]):
            ticks = (time - now) // 4
            if ticks > 255:
                body += [(RESET | 255 << 4, 2), (1 | EPOCH + time << 16, 8)]
            elif ticks > 1:
                body.append((ticks << 4, 2))
            body.append((bits | (ticks == 1) << 4, size))
            now = time
        return b"".join(bits.to_bytes(size, "little") for bits, size in body)

    def __bytes__(self):
        return gfx9_file(self.packed())


def gfx9_file(tokens):
    header = 0x8011 | 0xF << 16 | TRACED_CU << 20
    # Cycle 0 is the first stamp, if its reset comes one tick into the trace.
    clock = (RESET | 1 << 4).to_bytes(2, "little") + (1 | EPOCH << 16).to_bytes(8, "little")
    padding = bytes(-(len(clock) + len(tokens)) % 32)
    return b"".join((header.to_bytes(8, "little"), clock, tokens, padding))


def launched(entry=0x1000, code_object_id=1):
    """A gfx9 trace as rocprofv3 opens one, up to the dispatch of the kernel at `entry`."""
    trace = Gfx9Trace().greet().load(0, code_object_id, before_trace=True)
    return trace.dispatch(0, LOAD_ADDRESS + entry)


class RdnaTrace:
    """Tokens in the order of the calls, each `delay` cycles after the one before."""

    def __init__(self, gfxip):
        self.gfxip, self._bits, self._length = gfxip, 0, 0
        self.token(0x11 | {10: 2, 11: 3, 12: 4}[gfxip] << 7, 64).leap(0)

    def token(self, bits, length):
        self._bits |= bits << self._length
        self._length += length
        return self

    def _timestamp(self, value, flags):
        if self.gfxip == 10:
            return self.token(1 | flags | value << 16, 64)
        return self.token(1 | flags | value << 12, 48 if self.gfxip == 11 else 64)

    def leap(self, cycles):
        return self._timestamp(cycles, 1 << 14 if self.gfxip == 10 else 0)

    def realtime(self, ticks):
        return self._timestamp(ticks, {10: 2 << 14, 11: 1 << 9, 12: 1 << 7}[self.gfxip])

    def lost(self):
        return self.token(0x51 | 1 << 16, 24) if self.gfxip == 10 else self._timestamp(0, 1 << 8)

    def pause(self, cycles):
        return self.token(8 | cycles - 4 << 4, 8)

    def vector_instruction(self, delay):
        return self.token(3 | delay << 3, 12)

    def start(self, delay, slot, *, array=0, cu=0, simd=0, extended=False):
        slot_at = 15 if self.gfxip == 12 else 13
        bits = (
            0xC | extended << 4 | delay << 5 | array << 7 | simd << 8 | cu << 10 | slot << slot_at
        )
        return self.token(bits, 32 if not extended else 40 if self.gfxip == 12 else 48)

    def end(self, delay, slot, *, array=0, cu=0, simd=0):
        return self.token(0x15 | delay << 5 | array << 8 | simd << 9 | cu << 11 | slot << 15, 20)

    def dispatch(self, address):
        for register, value in ((0xC, address >> 8 & 0xFFFFFFFF), (0xD, address >> 40)):
            self.token(9 | 1 << 15 | register << 16 | value << 32, 64)
        return self

    def __bytes__(self):
        return self._bits.to_bytes(-(-self._length // 256) * 32, "little")


class Listings:
    """A disassembly of four-byte instructions: {(code object id, first address): texts}."""

    def __init__(self, functions=None):
        self._functions = {
            place: decoder.Code(
                np.arange(len(texts), dtype=np.uint64) * 4 + place[1],
                np.full(len(texts), 4),
                texts,
                [None] * len(texts),
                [None] * len(texts),
            )
            for place, texts in (functions or {}).items()
        }

    def code(self, code_object_id, address):
        for (owner, first), code in self._functions.items():
            if owner == code_object_id and first <= address < first + 4 * len(code.text):
                return code
        return None


@dataclass
class Wave:
    simd: int
    slot: int
    begin: int
    end: int
    rows: list
    """(time, category, stall, duration)"""
    places: list
    """(code object id, address)"""
    states: list
    """(state, duration)"""

    @property
    def categories(self):
        return [row[1] for row in self.rows]

    @property
    def addresses(self):
        return [address for _, address in self.places]


@dataclass
class Decoded:
    records: list
    waves: list = field(default_factory=list)

    def samples(self, dtype, *names):
        batches = [r.rows for r in self.records if isinstance(r, decoder.Samples)]
        rows = np.concatenate([np.empty(0, dtype), *(b for b in batches if b.dtype == dtype)])
        return list(zip(*(rows[name].tolist() for name in names), strict=True))

    @property
    def occupancy(self):
        return self.samples(decoder.OCCUPANCY, "time", "cu", "simd", "slot", "start")

    @property
    def remarks(self):
        return [record for record in self.records if isinstance(record, decoder.Remark)]

    @property
    def warnings(self):
        return "; ".join(remark.text for remark in self.remarks if remark.view is None)


def limits(seconds=300, log_bytes=2**20, **caps):
    return decoder.DecodeLimits(Caps(**caps), seconds, log_bytes, memory_bytes=2**33)


def decode_records(path, disassembly=None, **bounds):
    with path.open("rb") as file:
        trace = decoder.RawTrace(path.name, path, 0, gfxip_of(file.read(8)))
    return BuiltinDecoder().decode(trace, disassembly or Listings(), limits(**bounds))


def decode_file(path, disassembly=None, **bounds):
    decoded = Decoded(list(decode_records(path, disassembly, **bounds)))
    for batch in decoded.records:
        if isinstance(batch, decoder.WaveBatch):
            decoded.waves += _waves_of(batch)
    return decoded


def _waves_of(batch):
    assert batch.waves["instructions"].sum() == len(batch.instructions)
    assert batch.waves["states"].sum() == len(batch.states)
    instructions = np.split(batch.instructions, batch.waves["instructions"].cumsum())
    states = np.split(batch.states, batch.waves["states"].cumsum())
    for wave, rows, stretches in zip(batch.waves, instructions, states, strict=False):
        timed = rows[["time", "category", "stall", "duration"]].tolist()
        yield Wave(
            *wave[["simd", "slot", "begin", "end"]].tolist(),
            [(time, decoder.CATEGORIES[category], *rest) for time, category, *rest in timed],
            rows[["code_object_id", "address"]].tolist(),
            [(decoder.STATES[state], duration) for state, duration in stretches.tolist()],
        )
