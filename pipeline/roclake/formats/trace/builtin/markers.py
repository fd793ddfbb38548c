"""The profiler's messages in the token stream, which are writes to two user-data registers."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from roclake.formats.trace.builtin.scanner import LAST_CYCLE, Tokens
from roclake.formats.trace.builtin.tokens import TokenFormat, TokenKind
from roclake.formats.trace.decoder import CLOCK_PAIR, Array

MESSAGE_REGISTER, CLOCK_REGISTER = 0xC342, 0xC343
HANDSHAKE = int.from_bytes(b"\0ROC", "little")
CODE_OBJECT, CLOCK, AGENT = 4, 5, 6
"""A message's subject, in its low byte."""
COMMIT, SIZE_LOW, ADDRESS_LOW, ADDRESS_HIGH, SIZE_HIGH, ID_LOW, ID_HIGH = range(7)
"""The parts of a message about a code object."""
REALTIME_KILOHERTZ = 0
ADDRESS_SPACE = 2**48


@dataclass
class Load:
    """Where and when a code object was loaded in GPU memory."""

    code_object_id: int
    address: int
    size: int
    since: int
    until: int = LAST_CYCLE + 1


class Markers:
    def __init__(self, generation: TokenFormat) -> None:
        self._generation = generation
        self._handshake_seen = False
        self._awaited_part: int | None = None
        self._parts: dict[int, int] = defaultdict(int)
        self._clock_words: list[int] | None = None
        self._resident: dict[int, Load] = {}
        self.loads: list[Load] = []
        self.realtime_hertz: int | None = None

    def take(self, tokens: Tokens) -> Array:
        """Process a chunk's messages, and return its clock pairs."""
        pairs: list[tuple[int, int]] = []
        for time, register, value in self._writes(tokens):
            if not self._handshake_seen:
                # Any program can write to these registers, so ignore them until the handshake.
                self._handshake_seen = (register, value) == (MESSAGE_REGISTER, HANDSHAKE)
            elif register == MESSAGE_REGISTER:
                self._take_message(time, value)
            elif (realtime := self._take_clock_word(value)) is not None:
                pairs.append((time, realtime))
        return np.array(pairs, CLOCK_PAIR)

    def locate(
        self, addresses: NDArray[np.int64], times: NDArray[np.int64]
    ) -> tuple[NDArray[np.uint64], NDArray[np.uint64]]:
        """Turn absolute addresses into code object ids and ELF addresses, as of given times."""
        ids, offsets = np.zeros(len(addresses), np.uint64), addresses.astype(np.uint64)
        ordered = np.sort(addresses)
        for load in self.loads:
            end = load.address + load.size
            if ordered.searchsorted(load.address) < ordered.searchsorted(end):
                inside = (addresses >= load.address) & (addresses < end)
                inside &= (times >= load.since) & (times < load.until)
                ids[inside], offsets[inside] = load.code_object_id, addresses[inside] - load.address
        return ids, offsets

    def _writes(self, tokens: Tokens) -> list[tuple[int, int, int]]:
        fields = self._generation.register
        is_write = tokens.kind == np.uint8(TokenKind.REGISTER)
        if self._generation.waves.dispatch == fields:  # gfx10 puts user data in dispatch tokens.
            is_write |= tokens.kind == np.uint8(TokenKind.DISPATCH_REGISTER)
        chosen = np.flatnonzero(is_write)
        bits = tokens.bits[chosen]
        writes = np.column_stack(
            (tokens.time[chosen], fields.register.of(bits), fields.value.of(bits))
        )
        ours = (writes[:, 1] == MESSAGE_REGISTER) | (writes[:, 1] == CLOCK_REGISTER)
        return writes[ours].tolist()

    def _take_message(self, time: int, word: int) -> None:
        part, self._awaited_part = self._awaited_part, None
        subject, topic, data = word & 0xFF, (word >> 8) & 0xF, word >> 12
        if part == COMMIT:
            self._commit(time, word)
        elif part is not None:
            self._parts[part] = word
        elif subject == CODE_OBJECT and data == 0:
            self._awaited_part = topic
        elif subject == AGENT and topic == REALTIME_KILOHERTZ and data:
            self.realtime_hertz = data * 1000

    def _commit(self, time: int, word: int) -> None:
        unloaded, loaded_before_trace = word & 1, word & 2
        code_object_id = word >> 2 or self._joined(ID_LOW, ID_HIGH)
        if unloaded:
            if load := self._resident.pop(code_object_id, None):
                load.until = time
        elif code_object_id and code_object_id not in self._resident:
            address = self._joined(ADDRESS_LOW, ADDRESS_HIGH) % ADDRESS_SPACE
            size = self._joined(SIZE_LOW, SIZE_HIGH) % ADDRESS_SPACE
            if address:
                load = Load(code_object_id, address, size, 0 if loaded_before_trace else time)
                self._resident[code_object_id] = load
                self.loads.append(load)

    def _joined(self, low: int, high: int) -> int:
        return self._parts[high] << 32 | self._parts[low]

    def _take_clock_word(self, word: int) -> int | None:
        """The realtime counter, once all three words of a reading have arrived."""
        if self._clock_words is None:
            self._clock_words = [] if word == CLOCK else None
            return None
        self._clock_words.append(word)
        if len(self._clock_words) < 3:
            return None
        (low_before, high, low), self._clock_words = self._clock_words, None
        carry = low < low_before
        return ((high + carry) << 32 | low) % 2**64
