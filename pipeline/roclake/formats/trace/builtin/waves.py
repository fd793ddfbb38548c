"""Runs the wave state machine, and yields complete waves.

Forty waves may all last the whole trace, so a long wave is spilled to a temporary file.
"""

import tempfile
from collections.abc import Iterator
from typing import IO

import numpy as np
from numpy.typing import NDArray

from roclake.formats.trace.builtin import issue
from roclake.formats.trace.builtin.scanner import Tokens
from roclake.formats.trace.builtin.steps import STEP, TRACED_WAVE
from roclake.formats.trace.decoder import Array, DecodeLimits

HELD_STEPS = 16 * 1024
"""Steps of one wave in memory."""
OPEN_STEPS = 64
"""The last steps of a wave, which later tokens may still amend."""
BATCH_STEPS = 64 * 1024

Batch = tuple[Array, Array]
"""Waves, and their steps back to back. Both are overwritten by the next batch."""


class TracedWaves:
    def __init__(self, cu: int, origin: str, limits: DecodeLimits) -> None:
        self._origin, self._limits = origin, limits
        self._spills: dict[int, IO[bytes]] = {}
        slots, capacity = issue.SIMDS * issue.SLOTS, BATCH_STEPS + HELD_STEPS
        self._unit = issue.ComputeUnit(
            cu=cu,
            slots=np.zeros(slots, issue.SLOT),
            steps=np.empty((slots, HELD_STEPS), STEP),
            outbox_waves=np.empty(capacity, TRACED_WAVE),
            outbox_steps=np.empty(capacity, STEP),
            tally=np.zeros(1, issue.TALLY)[0],
        )
        self._unit.slots["simd"] = np.arange(slots) // issue.SLOTS
        self._unit.tally["phase"] = issue.FIRST_PHASE

    @property
    def stray_tokens(self) -> int:
        """Tokens that fit no wave."""
        return int(self._unit.tally["stray_tokens"])

    @property
    def unannounced(self) -> int:
        """Waves whose start is not in the trace."""
        return int(self._unit.tally["unannounced_waves"])

    def take(self, tokens: Tokens, entries: NDArray[np.int64]) -> Iterator[Batch]:
        position = 0
        while position < len(tokens.kind):
            position = issue.advance(self._unit, tokens, entries, position)
            yield from self._make_room()

    def finish(self) -> Iterator[Batch]:
        """The remaining waves, including unfinished ones. Yields at least one batch."""
        for number in np.flatnonzero(self._unit.slots["held"]).tolist():
            issue.close(self._unit, number, issue.NEVER)
            yield from self._make_room()
        yield from self._empty_outbox()

    def close(self) -> None:
        for spill in self._spills.values():
            spill.close()

    def _make_room(self) -> Iterator[Batch]:
        tally = self._unit.tally
        if not tally["needs_room"]:
            return
        tally["needs_room"] = False
        full = np.flatnonzero(self._unit.slots["held"] == HELD_STEPS).tolist()
        for number in full:
            self._spill(number)
        if not full and tally["waves"]:
            yield from self._empty_outbox()

    def _spill(self, number: int) -> None:
        slot, steps = self._unit.slots[number], self._unit.steps[number]
        settled = HELD_STEPS - OPEN_STEPS
        if number not in self._spills:
            self._spills[number] = tempfile.TemporaryFile()  # noqa: SIM115
        self._spills[number].write(steps[:settled].view(np.uint8).data)
        steps[:OPEN_STEPS] = steps[settled:]
        slot["held"], slot["classified"] = OPEN_STEPS, max(int(slot["classified"]) - settled, 0)
        slot["spilled"] += settled
        # The cap counts instructions, which are known at the wave's end; a barrier is two steps.
        if slot["spilled"] > 2 * self._limits.caps.max_records:
            self._limits.require_tokens(self._origin, int(slot["spilled"]))

    def _empty_outbox(self) -> Iterator[Batch]:
        tally = self._unit.tally
        waves = self._unit.outbox_waves[: tally["waves"]]
        steps = self._unit.outbox_steps[: tally["steps"]]
        tally["waves"] = tally["steps"] = 0
        if waves["steps"].sum() == len(steps):
            yield waves, steps
            return
        # The machine stops as soon as a spilled wave ends, so that one is the last.
        others = waves["steps"][:-1].sum()
        if others:
            yield waves[:-1], steps[:others]
        yield waves[-1:], self._rejoin(waves[-1], steps[others:])

    def _rejoin(self, wave: np.void, tail: Array) -> Array:
        with self._spills.pop(int(wave["simd"]) * issue.SLOTS + int(wave["slot"])) as spill:
            spill.write(tail.view(np.uint8).data)
            spill.seek(0)
            return np.fromfile(spill, STEP)
