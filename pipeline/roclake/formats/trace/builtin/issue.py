"""The state machine of the waves on a gfx9 trace's one traced compute unit.

An issue token says that a wave stalled, issued something, or got past an immediate instruction.
Each issue is followed, in order, by an instruction token that gives its class.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from roclake.formats.trace.builtin import tokens as at
from roclake.formats.trace.builtin.compiled import Row, compiled, read
from roclake.formats.trace.builtin.scanner import Tokens
from roclake.formats.trace.builtin.steps import (
    CONTEXT_SAVE,
    GAP,
    IMMEDIATE,
    LAG,
    LONGEST,
    SET_ADDRESS,
    TICK,
    TRAP,
    UNCLASSIFIED,
)
from roclake.formats.trace.builtin.tokens import TokenKind
from roclake.formats.trace.decoder import Array

SIMDS, SLOTS = 4, at.GFX9.slots
STALLED, ISSUED, PASSED = 1, 2, 3
"""The status that an issue token gives each slot."""
NEVER = -1
RECENT_STEPS = 8
"""How many steps back to search for the jump that a new-address token belongs to."""
FEWEST_STEPS_UNANNOUNCED = 16
"""With no start token and fewer steps, a "wave" is more likely a flipped bit."""


class Mode(IntEnum):
    """A slot's tokens belong to the wave's own code only in RUNNING and ASKED_TO_SAVE."""

    VACANT = 0
    RUNNING = 1
    ASKED_TO_SAVE = 2
    SAVED = 3
    RETURNING = 4


SLOT = np.dtype(
    [
        *[(name, "i8") for name in ("begin", "entry", "stalled_since")],
        ("spilled", "i8"),  # Its earlier steps, on disk.
        ("held", "u4"),  # Its steps in memory.
        ("classified", "u4"),  # No step before this one awaits an instruction token.
        ("simd", "u1"),
        ("mode", "u1"),
        ("announced", "?"),
    ],
    align=True,
)
TALLY = np.dtype(
    [
        *[(name, "i8") for name in ("waves", "steps")],  # In the outbox.
        ("phase", "i8"),  # The cycle, of a tick's four, in which SIMD 0 issues.
        ("stray_tokens", "i8"),
        ("unannounced_waves", "i8"),
        ("needs_room", "?"),
    ],
    align=True,
)
FIRST_PHASE = 3


class ComputeUnit(NamedTuple):
    """The traced compute unit. Its slots are numbered consecutively across the four SIMDs."""

    cu: int
    slots: Array
    steps: Array
    """For each slot, the latest steps of its wave."""
    outbox_waves: Array
    outbox_steps: Array
    tally: Row


@compiled
def advance(unit: ComputeUnit, tokens: Tokens, entries: NDArray[np.int64], first: int) -> int:
    """Apply tokens from `first` until they run out or a buffer is full. Returns the next index."""
    for index in range(first, len(tokens.kind)):
        kind, time, bits = tokens.kind[index], tokens.time[index], tokens.bits[index]
        if kind < TokenKind.ISSUE:
            _apply_rare(unit, kind, time, bits, entries[index])
        elif kind == TokenKind.INSTRUCTION:
            _classify(unit, _slot_of(bits), time, read(bits, at.INSTRUCTION_CLASS))
        elif kind == TokenKind.ISSUE:
            first_slot, status = read(bits, at.ISSUE_SIMD) * SLOTS, read(bits, at.ISSUE_SLOTS)
            while status:
                low = trailing_zeros(status) & 30
                _issue(unit, first_slot + low // 2, time, status >> low & 3)
                status &= ~(3 << low)
        else:
            _resume_at(unit, _slot_of(bits), read(bits, at.NEW_ADDRESS_WORDS) * 4)
        if unit.tally.needs_room:
            return index + 1
    return len(tokens.kind)


@compiled
def _apply_rare(unit: ComputeUnit, kind: int, time: int, bits: int, entry: int) -> None:
    if kind == TokenKind.WAVE_START or kind == TokenKind.WAVE_END:
        _start_or_end(unit, kind, time, bits, entry)
    elif kind == TokenKind.LOST:
        _lose_track(unit)
    elif kind == TokenKind.SAVE_CONTEXT:
        for slot in unit.slots:
            if slot.mode == Mode.RUNNING:
                slot.mode = Mode.ASKED_TO_SAVE


@compiled
def _slot_of(bits: int) -> int:
    return read(bits, at.INSTRUCTION_SIMD) * SLOTS + read(bits, at.INSTRUCTION_SLOT)


@compiled
def _start_or_end(unit: ComputeUnit, kind: int, time: int, bits: int, entry: int) -> None:
    if read(bits, at.GFX9_WAVE.cu) != unit.cu or read(bits, at.GFX9_WAVE.array):
        return
    number = read(bits, at.GFX9_WAVE.simd) * SLOTS + read(bits, at.GFX9_WAVE.slot)
    slot = unit.slots[number]
    if kind == TokenKind.WAVE_END:
        if slot.mode != Mode.SAVED:  # A saved wave leaves its slot and resumes later.
            close(unit, number, time)
    elif read(bits, at.GFX9_COUNT) < at.GFX9_HANDLER_COUNT:
        close(unit, number, NEVER)
        _open(slot, time, entry, True)
    elif slot.mode == Mode.ASKED_TO_SAVE:
        _add_step(unit, number, CONTEXT_SAVE, time).duration = TICK
        slot.mode = Mode.SAVED
    elif slot.mode == Mode.SAVED:
        slot.mode = Mode.RETURNING


@compiled
def _open(slot: Row, time: int, entry: int, announced: bool) -> None:
    slot.mode, slot.begin, slot.entry, slot.announced = Mode.RUNNING, time, entry, announced
    slot.stalled_since = NEVER


@compiled
def close(unit: ComputeUnit, number: int, end: int) -> None:
    """Move a slot's wave, if it did anything, to the outbox. `end` may be NEVER."""
    slot, steps, tally = unit.slots[number], unit.steps[number], unit.tally
    if not slot.announced and slot.spilled + slot.held < FEWEST_STEPS_UNANNOUNCED:
        tally.stray_tokens += slot.held
    elif slot.held:
        wave, last = unit.outbox_waves[tally.waves], steps[slot.held - 1]
        wave.simd, wave.slot, wave.entry = slot.simd, number % SLOTS, slot.entry
        wave.begin, wave.end = slot.begin, last.time + last.duration if end == NEVER else end
        wave.steps, wave.ended = slot.spilled + slot.held, end != NEVER
        outbox = unit.outbox_steps[tally.steps : tally.steps + slot.held]
        for index in range(len(outbox)):
            outbox[index] = steps[index]
        tally.waves += 1
        tally.steps += slot.held
        tally.unannounced_waves += not slot.announced
        no_room = tally.steps + len(steps) > len(unit.outbox_steps)
        tally.needs_room = no_room or slot.spilled > 0
    slot.mode, slot.held, slot.spilled, slot.classified = Mode.VACANT, 0, 0, 0


@compiled
def _issue(unit: ComputeUnit, number: int, time: int, status: int) -> None:
    slot, steps = unit.slots[number], unit.steps[number]
    if slot.mode == Mode.VACANT:
        _open(slot, time, 0, False)
    elif slot.mode > Mode.ASKED_TO_SAVE:
        return
    if status == STALLED:
        slot.stalled_since = time
    elif status == ISSUED:
        step = _add_step(unit, number, UNCLASSIFIED, time)
        step.blocked = 0 if slot.stalled_since == NEVER else min(time - slot.stalled_since, LONGEST)
        slot.stalled_since = NEVER
    else:
        # Only its end is traced, so its wait starts when the previous step ends.
        begin = time
        if slot.held and steps[slot.held - 1].kind != UNCLASSIFIED:
            begin = min(time, _end_by(steps[slot.held - 1], time))
        step = _add_step(unit, number, IMMEDIATE, begin)
        step.stall = step.duration = min(time + TICK - begin, LONGEST)


@compiled
def _add_step(unit: ComputeUnit, number: int, kind: int, time: int) -> Row:
    slot = unit.slots[number]
    step = unit.steps[number, slot.held]
    slot.held += 1
    if slot.held == unit.steps.shape[1]:
        unit.tally.needs_room = True
    step.kind, step.time = kind, time
    step.resumes_at = step.stall = step.duration = step.blocked = 0
    return step


@compiled
def _end_by(step: Row, time: int) -> int:
    """Shorten a step that would overlap the next, which issued at `time`. Returns its end."""
    step.duration = min(step.duration, max(time - step.time, TICK))
    step.stall = min(step.stall, step.duration)
    return step.time + step.duration


@compiled
def _classify(unit: ComputeUnit, number: int, time: int, kind: int) -> None:
    """Complete the oldest step that awaits its instruction token."""
    slot, steps = unit.slots[number], unit.steps[number]
    if slot.mode > Mode.ASKED_TO_SAVE:
        if slot.mode == Mode.RETURNING and kind == SET_ADDRESS:
            away = steps[slot.held - 1]
            away.duration = min(time + TICK - away.time, LONGEST)
            slot.mode, slot.classified, slot.stalled_since = Mode.RUNNING, slot.held, NEVER
        return
    index, held = slot.classified, slot.held
    while index < held and steps[index].kind != UNCLASSIFIED:
        index += 1
    if index == held:
        slot.classified = held
        unit.tally.stray_tokens += 1
        return

    step, phase = steps[index], unit.tally.phase
    issued, blocked = step.time, step.blocked
    if held > 1:
        # The phase is not traced. Try the next one whenever this one makes durations overlap.
        phase += issued < steps[held - 2].time + steps[held - 2].duration
    late = ((phase + slot.simd) % TICK + LAG[kind]) & -TICK
    free_since = _end_by(steps[index - 1], issued) if index else slot.begin
    stall = max(min(blocked, issued - free_since), 0)
    step.kind, step.time, step.stall = kind, issued - stall, stall
    step.duration = min(stall + TICK + max(time - issued - late, 0), LONGEST)
    slot.classified, unit.tally.phase = index + 1, phase
    if kind == TRAP:
        # Later steps belong to the trap handler.
        slot.mode, slot.held = Mode.RETURNING, index + 1


@compiled
def _resume_at(unit: ComputeUnit, number: int, address: int) -> None:
    slot, steps = unit.slots[number], unit.steps[number]
    if slot.mode > Mode.ASKED_TO_SAVE or not slot.held:
        return
    for index in range(max(slot.held - RECENT_STEPS, 0), slot.held):
        step = steps[index]
        if (step.kind == SET_ADDRESS and step.resumes_at == 0) or index == slot.held - 1:
            step.resumes_at = address
            return


@compiled
def _lose_track(unit: ComputeUnit) -> None:
    """After a data loss, forget every wave's address and its pending instruction tokens."""
    for number in range(len(unit.slots)):
        slot = unit.slots[number]
        slot.classified, slot.stalled_since = slot.held, NEVER
        if slot.held:
            unit.steps[number, slot.held - 1].resumes_at = GAP
        else:
            slot.entry = 0
