"""Finds the line of code behind each step. The trace has an address only where a wave jumps."""

import numpy as np
from numpy.typing import NDArray

from roclake.formats.trace.builtin.compiled import Row, compiled
from roclake.formats.trace.builtin.markers import Markers
from roclake.formats.trace.builtin.program import NOWHERE, Program
from roclake.formats.trace.builtin.steps import CATEGORY, GAP, IMMEDIATE, MESSAGE, NO_INSTRUCTION
from roclake.formats.trace.decoder import CATEGORIES, Array, Disassembly

Lines = NDArray[np.int32]

CONFIRMING_STEPS = 8
"""Steps that must match the code before a line's token is assumed to be missing."""

_TALLY = np.dtype([("mismatches", "i8"), ("irregular", "i8")])
_TAKEN = CATEGORIES.index("branch_taken")
_NONE = CATEGORIES.index("none")
_HAS_LINE = ~np.isin(CATEGORY, (NO_INSTRUCTION, CATEGORIES.index("context_switch")))


class Stitcher:
    def __init__(self, disassembly: Disassembly, markers: Markers) -> None:
        self.program = Program(disassembly)
        self._markers = markers
        self._tally = np.zeros(1, _TALLY)[0]

    @property
    def mismatches(self) -> int:
        """How often a wave's steps contradicted its code. Its later steps get no line."""
        return int(self._tally["mismatches"])

    @property
    def irregular(self) -> int:
        """Lines whose tokens were missing or out of order, where the steps after them fit."""
        return int(self._tally["irregular"])

    def lines_of(self, waves: Array, steps: Array) -> Lines:
        """For each step its line in `program`, or NOWHERE."""
        entries = self._lines_at(waves["entry"], waves["begin"])
        resumes = np.empty(len(steps), np.int32)
        jumps = np.flatnonzero(steps["resumes_at"] != 0)
        resumes[jumps] = self._lines_at(steps["resumes_at"][jumps], steps["time"][jumps])
        found = np.full(len(steps), NOWHERE, np.int32)
        _walk_all(self.program.lines, waves, steps, entries, resumes, found, self._tally)
        return found

    def _lines_at(self, addresses: NDArray[np.int64], times: NDArray[np.int64]) -> Lines:
        lines = np.full(len(addresses), NOWHERE, np.int32)
        known = np.flatnonzero((addresses != 0) & (addresses != GAP))
        if not len(known):
            return lines
        ids, offsets = self._markers.locate(addresses[known], times[known])
        for code_object_id in np.unique(ids).tolist():
            inside = ids == code_object_id
            distinct, which = np.unique(offsets[inside], return_inverse=True)
            found = [self.program.line_at(code_object_id, offset) for offset in distinct.tolist()]
            lines[known[inside]] = np.array(found, np.int32)[which]
        return lines


@compiled
def _walk_all(
    program: Array,
    waves: Array,
    steps: Array,
    entries: Lines,
    resumes: Lines,
    found: Lines,
    tally: Row,
) -> None:
    first = 0
    for index in range(len(waves)):
        own = slice(first, first + waves[index].steps)
        _walk(program, steps[own], entries[index], resumes[own], found[own], tally)
        first += waves[index].steps


@compiled
def _walk(
    program: Array, steps: Array, line: int, resumes: Lines, found: Lines, tally: Row
) -> None:
    """Follow one wave from `line`. `resumes` has the line of each step's `resumes_at`."""
    index = 0
    while index < len(steps):
        first, category = index, CATEGORY[steps[index].kind]
        if line == NOWHERE or not _HAS_LINE[steps[index].kind]:
            pass
        elif _fits(program, line, category) or category == _NONE:
            found[index] = line
            tally.irregular += category == _NONE
            if program[line].is_barrier and is_entry_and_exit(steps, index):
                index += 1
                found[index] = line
            line = _after(program[line], category)
        elif _is_overtaken(program, line, steps, index):
            tally.irregular += 1
            second = program[line].following
            found[index], found[index + 1] = second, line
            line = _after(program[second], category)
            index += 1
        elif _runs_from(program, program[line].following, steps, index):
            tally.irregular += 1
            line = program[line].following
            continue
        else:
            line = NOWHERE
            tally.mismatches += 1
        if steps[index].resumes_at:
            line = resumes[index]
        elif steps[first].resumes_at:
            line = resumes[first]
        index += 1


@compiled
def is_entry_and_exit(steps: Array, index: int) -> bool:
    """A barrier sends a message when the wave reaches it, and is passed like an immediate."""
    return (
        steps[index].kind == MESSAGE
        and index + 1 < len(steps)
        and steps[index + 1].kind == IMMEDIATE
    )


@compiled
def _fits(program: Array, line: int, category: int) -> bool:
    return line != NOWHERE and category >= 0 and (program[line].categories >> category) & 1 == 1


@compiled
def _after(line: Row, category: int) -> int:
    return line.target if category == _TAKEN or line.is_call else line.following


@compiled
def _is_overtaken(program: Array, line: int, steps: Array, index: int) -> bool:
    """Whether the tokens of this line and the next came in the opposite order."""
    second = program[line].following
    return (
        index + 1 < len(steps)
        and _fits(program, line, CATEGORY[steps[index + 1].kind])
        and _fits(program, second, CATEGORY[steps[index].kind])
        and _runs_from(program, program[second].following, steps, index + 2)
    )


@compiled
def _runs_from(program: Array, line: int, steps: Array, index: int) -> bool:
    """Whether the next few steps fit the code from `line` on."""
    stop = min(index + CONFIRMING_STEPS, len(steps))
    while index < stop:
        category = CATEGORY[steps[index].kind]
        if not _fits(program, line, category):
            return False
        if steps[index].resumes_at:
            break
        index += 2 if program[line].is_barrier and is_entry_and_exit(steps, index) else 1
        line = _after(program[line], category)
    return True
