"""Separates noise that is shared by a whole run from what moved one kernel.

A spell is one or more runs in which many kernels were slow together. One that ends soon is noise,
and is taken out of every series. One that lasts is left in. Until it is known which, its runs
confirm nothing, so later runs never alter the evidence for a confirmed change.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from roclake.analysis.changes.limits import (
    BRIEF_RUNS,
    CONFIRMING_RUNS,
    MEMORY_RUNS,
    MIN_BASELINE_RUNS,
)
from roclake.analysis.fleet.history import History
from roclake.analysis.fleet.peers import nan_median
from roclake.analysis.fleet.series import TOTALS, Series
from roclake.analysis.groups import Flags, Floats

MANY_KERNELS = 5
_SHARE_OF_KERNELS = 0.25
_LEVEL_RUNS = 2 * BRIEF_RUNS - 1
"""Few enough that their median has followed any spell that is more than brief."""
_SERIES_AT_ONCE = 256


class Cleaned(NamedTuple):
    values: Floats
    """A series' values without the spells that did not last. NaN where nothing is left."""
    settled: int
    """How many of them precede a spell that is still undecided."""


class _Spell(NamedTuple):
    first: int
    excess: Floats
    """For each of its runs, the logarithm of a typical slow kernel's ratio."""
    most_kernels: bool


def kernel_rows(history: History, series: Sequence[Series]) -> Flags:
    """Which series each measure one kernel's own work. A server has them only by kind of step."""
    kind = "shape" if history.context.basis == "batch" else "kernel"
    return np.array([one.subject.kind == kind and not one.subject.waits for one in series], bool)


def log_matrix(history: History, series: Sequence[Series]) -> Floats:
    """The logarithms of the values, by series and run. NaN where a run lacks one."""
    logs = np.full((len(series), len(history.runs)), np.nan)
    for row, one in zip(logs, series, strict=True):
        row[one.run] = np.log(one.value.clip(1))
    return logs


def level_before(logs: Floats, run: int) -> Floats:
    return nan_median(logs[:, max(0, run - _LEVEL_RUNS) : run], 1)


def without_spells(history: History, series: Sequence[Series], min_change: float) -> list[Cleaned]:
    kernels, runs = kernel_rows(history, series), len(history.runs)
    if kernels.sum() < MANY_KERNELS or runs <= MIN_BASELINE_RUNS:
        return [Cleaned(one.value, len(one.value)) for one in series]
    logs, floor = log_matrix(history, series), math.log1p(min_change)
    totals = np.array([one.subject.kind in (*TOTALS, "step") for one in series])
    removed, settled = np.zeros_like(logs), runs
    for spell in _passing_spells(logs[kernels], floor):
        end = spell.first + len(spell.excess)
        removed[:, spell.first : end] = _part_of_spell(logs, spell, floor)
        if end == runs:
            # Meanwhile the totals are suspects, and so are the kernels unless most of them moved.
            settled = spell.first
            removed[totals | (not spell.most_kernels), settled:] = 0
    return [
        Cleaned(one.value / np.exp(row[one.run]), int(np.searchsorted(one.run, settled)))
        for one, row in zip(series, removed, strict=True)
    ]


def _passing_spells(logs: Floats, floor: float) -> Iterator[_Spell]:
    """The spells that ended soon, and the one that is still undecided, oldest first."""
    blocks = np.split(logs, range(_SERIES_AT_ONCE, len(logs), _SERIES_AT_ONCE))
    slow = np.concatenate([_unusually_slow(block, floor) for block in blocks])
    count, present = slow.sum(0), np.isfinite(logs).sum(0)
    shared = count >= np.maximum(MANY_KERNELS, _SHARE_OF_KERNELS * present)
    earlier: list[int] = []
    end = MIN_BASELINE_RUNS
    for first in np.flatnonzero(shared).tolist():
        if first < end:
            continue
        moved = logs[slow[:, first]]
        distance = moved[:, first : first + BRIEF_RUNS + 1] - level_before(moved, first)[:, None]
        excess = nan_median(distance, 0)
        length = int(np.cumprod(excess >= excess[0] / 2).sum())
        # Where whole runs keep having slow spells, three slow runs prove little.
        recurring = sum(first - run <= MEMORY_RUNS for run in earlier) >= 2
        if length <= (BRIEF_RUNS if recurring else CONFIRMING_RUNS - 1):
            yield _Spell(first, excess[:length], 2 * count[first] > present[first])
        if length <= BRIEF_RUNS:
            earlier.append(first)
        end = first + length


def _unusually_slow(logs: Floats, floor: float) -> Flags:
    """Whether each value is above the runs before it by three robust deviations."""
    padded = np.pad(logs[:, :-1], ((0, 0), (_LEVEL_RUNS, 0)), constant_values=np.nan)
    windows = np.lib.stride_tricks.sliding_window_view(padded, _LEVEL_RUNS, axis=1)
    level = nan_median(windows, 2)
    noise = 1.4826 * nan_median(np.abs(windows - level[:, :, None]), 2)
    slow: Flags = logs - level > np.maximum(floor / 2, 3 * noise)
    return slow


def _part_of_spell(logs: Floats, spell: _Spell, floor: float) -> Floats:
    """What to subtract from each series in each run of a spell. NaN leaves the point out.

    Kernels differ in how much a spell slows them, so up to twice the typical excess is put down
    to it. A series that stays slow afterwards keeps its points, since its change began there.
    """
    end = spell.first + len(spell.excess)
    level = level_before(logs, spell.first)[:, None]
    distance = logs[:, spell.first : end] - level
    removed = np.where(distance > 2 * spell.excess, spell.excess, np.nan)
    if end < logs.shape[1]:
        lasting = logs[:, end, None] - level
        for part in (0, spell.excess):
            stays = (lasting >= floor) & (np.abs(distance - part - lasting) < lasting / 3)
            removed = np.where(stays, part, removed)
    return np.where(distance > floor / 2, removed, 0)
