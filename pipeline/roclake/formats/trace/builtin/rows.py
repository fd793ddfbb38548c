"""Turns a wave's steps into the instructions and states that rocprofv3 would report."""

import numpy as np
from numpy.typing import NDArray

from roclake.formats.trace.builtin.compiled import Row, compiled
from roclake.formats.trace.builtin.program import NOWHERE
from roclake.formats.trace.builtin.steps import (
    CATEGORY,
    IMMEDIATE,
    KINDS,
    LONGEST,
    MESSAGE,
    NO_INSTRUCTION,
    REPLAYED,
    TICK,
)
from roclake.formats.trace.builtin.stitching import Lines, is_entry_and_exit
from roclake.formats.trace.decoder import INSTRUCTION, STATE, STATES, WAVE, Array, WaveBatch

IDLE, EXECUTING, WAITING, STALLED = map(STATES.index, ("idle", "executing", "waiting", "stalled"))

_CURSOR = np.dtype([(name, "i8") for name in ("instructions", "states", "state", "since")])


def rows_of(cu: int, traced: Array, steps: Array, lines: Lines, program: Array) -> WaveBatch:
    waves = np.empty(len(traced), WAVE)
    waves["cu"] = cu
    for name in ("begin", "end", "simd", "slot"):
        waves[name] = traced[name]
    instructions = np.empty(len(steps), INSTRUCTION)
    # A step changes the state up to three times. Memory that is never written costs nothing.
    states = np.empty(3 * len(steps) + len(waves), STATE)
    cursor = np.zeros(1, _CURSOR)[0]
    latest = np.empty(KINDS, np.int64)
    _fill(traced, steps, lines, program, waves, instructions, states, cursor, latest)
    waves = waves[waves["instructions"] > 0]  # Steps such as replays are not instructions.
    return WaveBatch(waves, instructions[: cursor["instructions"]], states[: cursor["states"]])


@compiled
def _fill(
    traced: Array,
    steps: Array,
    lines: Lines,
    program: Array,
    waves: Array,
    instructions: Array,
    states: Array,
    cursor: Row,
    latest: NDArray[np.int64],
) -> None:
    first = 0
    for number in range(len(traced)):
        wave, own = traced[number], slice(first, first + traced[number].steps)
        instructions_before, states_before = cursor.instructions, cursor.states
        latest[:] = -1
        _fill_wave(wave, steps[own], lines[own], program, instructions, states, cursor, latest)
        if cursor.instructions == instructions_before:
            cursor.states = states_before
        waves[number].instructions = cursor.instructions - instructions_before
        waves[number].states = cursor.states - states_before
        first += wave.steps


@compiled
def _fill_wave(
    wave: Row,
    steps: Array,
    lines: Lines,
    program: Array,
    instructions: Array,
    states: Array,
    cursor: Row,
    latest: NDArray[np.int64],
) -> None:
    """`latest` has the wave's last row of each kind, for a replay to lengthen."""
    cursor.state, cursor.since = IDLE, wave.begin
    index = 0
    while index < len(steps):
        step = steps[index]
        issued = step.time + step.stall
        if step.blocked:
            _enter(states, cursor, STALLED, issued - step.blocked)
        if CATEGORY[step.kind] == NO_INSTRUCTION:
            _enter(states, cursor, EXECUTING, issued)
            if REPLAYED[step.kind] != NO_INSTRUCTION and latest[REPLAYED[step.kind]] >= 0:
                _lengthen(instructions[latest[REPLAYED[step.kind]]], step.time + step.duration)
            index += 1
            continue

        latest[step.kind] = cursor.instructions
        row = instructions[cursor.instructions]
        cursor.instructions += 1
        _describe(row, step, program, lines[index])
        if step.kind == IMMEDIATE:
            _wait(states, cursor, row, EXECUTING)
        elif step.kind != MESSAGE:
            _enter(states, cursor, EXECUTING, issued)
        elif is_entry_and_exit(steps, index) and lines[index] == lines[index + 1]:
            index += 1
            _join_barrier(row, issued, steps[index])
            _wait(states, cursor, row, EXECUTING)
        elif wave.ended and index == len(steps) - 1:
            _end_program(states, cursor, row, steps[max(index - 1, 0)], step)
        else:
            _enter(states, cursor, EXECUTING, issued)
        index += 1
    _enter(states, cursor, NO_INSTRUCTION, wave.end)


@compiled
def _describe(row: Row, step: Row, program: Array, line: int) -> None:
    row.time, row.stall, row.duration = step.time, step.stall, step.duration
    row.category = CATEGORY[step.kind]
    if line == NOWHERE:
        row.code_object_id = row.address = 0
    else:
        row.code_object_id, row.address = program[line].code_object_id, program[line].address


@compiled
def _lengthen(row: Row, end: int) -> None:
    """The time until a replay went through counts as the original's stall."""
    duration = min(max(end - row.time, row.duration), LONGEST)
    row.stall += duration - row.duration
    row.duration = duration


@compiled
def _join_barrier(row: Row, reached: int, passed: Row) -> None:
    row.category, row.time = CATEGORY[IMMEDIATE], reached
    row.stall = row.duration = min(max(passed.time + passed.duration - reached, TICK), LONGEST)


@compiled
def _end_program(states: Array, cursor: Row, row: Row, before: Row, step: Row) -> None:
    """`s_endpgm` issues only once the wave's memory accesses are done, and is charged for that."""
    end = step.time + step.stall + TICK
    if not step.blocked:
        row.time = min(before.time + before.duration, step.time)
    row.duration = min(end - row.time, LONGEST)
    if step.blocked:
        _enter(states, cursor, IDLE, end)
    else:
        _wait(states, cursor, row, IDLE)


@compiled
def _wait(states: Array, cursor: Row, row: Row, then: int) -> None:
    _enter(states, cursor, WAITING, row.time)
    _enter(states, cursor, then, row.time + row.duration)


@compiled
def _enter(states: Array, cursor: Row, state: int, time: int) -> None:
    """End the current state at `time`, unless the new state is the same."""
    if state != cursor.state and time > cursor.since:
        stretch = states[cursor.states]
        stretch.state, stretch.duration = cursor.state, min(time - cursor.since, LONGEST)
        cursor.states += 1
        cursor.since = time
    cursor.state = state
