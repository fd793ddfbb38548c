"""Finds where a series of timings changed level, by a step or a slow drift."""

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from roclake.analysis.changes.limits import (
    BASELINE_RUNS,
    BRIEF_RUNS,
    CONFIRMING_RUNS,
    MEMORY_RUNS,
    MIN_BASELINE_RUNS,
    MIN_CHANGE,
)
from roclake.analysis.groups import Floats

State = Literal["suspect", "confirmed", "recovered"]

_SETTLED_RUNS = 8
_STEP_EVIDENCE = 6
"""Two changes stay separate if two levels fit better than one line by this many variances."""


@dataclass(frozen=True)
class Change:
    """A move to a new level. Positions count from 0 in the values that were given."""

    index: int
    """The first value at the new level."""
    ratio: float
    """The new level over the old. Under 1 is an improvement."""
    state: State
    """A slowdown or a brief dip is `recovered` once the series has been back at the old level."""
    before: float
    after: float
    end: int
    """One past the last value at the new level."""
    confirmed_index: int | None = None
    recovered_index: int | None = None
    drift: bool = False
    """Whether the change was gradual."""
    is_recovery: bool = False
    """Whether this improvement only undoes earlier slowdowns."""


class Evidence(NamedTuple):
    """What the runs behind a series tell about its values. Positions count in those values."""

    settled: int
    """Values from here on may make a suspect, but confirm nothing yet."""
    error: Floats | None = None
    """Each value's standard error, as a fraction."""


@dataclass
class _Shift:
    """A change under construction, with its levels as logarithms."""

    index: int
    confirmed: int | None
    before: float
    end: int = 0
    after: float = 0.0
    drift: bool = False
    recovered: int | None = None
    is_recovery: bool = False


def find_changes(values: Iterable[float | None], min_change: float = MIN_CHANGE) -> list[Change]:
    """The changes in a series of positive values, oldest first, where higher is worse.

    Changes under the fraction `min_change` are ignored. None, NaN and zero are missing points.
    Later values never withdraw or move a confirmed change, but they refine its ratio.
    """
    series = np.asarray(values if isinstance(values, np.ndarray) else list(values), np.float64)
    if series.ndim != 1 or (series < 0).any():
        raise ValueError("find_changes takes one series of values that are not negative")
    if not min_change > 0:
        raise ValueError("min_change must be above 0")
    return find_changes_with(series, min_change, Evidence(len(series)))


def find_changes_with(series: Floats, min_change: float, evidence: Evidence) -> list[Change]:
    """As `find_changes`, for values that are known to be valid."""
    positions = np.flatnonzero(np.isfinite(series) & (series > 0))
    logs, floor = np.log(series[positions]), math.log1p(min_change)
    if len(logs) <= MIN_BASELINE_RUNS or logs.max() - logs.min() < floor:
        return []

    from roclake.analysis.changes.scan import scan  # numba is slow to import

    error = np.zeros(len(logs)) if evidence.error is None else evidence.error[positions]
    scanned = scan(logs, floor, int(positions.searchsorted(evidence.settled)), error)
    found = [_Shift(index, None if at < 0 else at, before) for index, at, before in scanned]
    shifts = _join_drifts(logs, _without_ends_of_dips(logs, found, floor), floor)
    for shift, following in zip(shifts, [*shifts[1:], None], strict=False):
        shift.end = shift.recovered or (following.index if following else len(logs))
        _measure(logs, shift)
    for place, shift in enumerate(shifts):
        if shift.confirmed is not None and _is_slower(logs, shift):
            _find_recovery(logs, shift, shifts[place + 1 :], floor)
    return [_change(shift, positions.tolist()) for shift in shifts]


def _last_evidence(logs: Floats, shift: _Shift) -> int:
    return len(logs) - 1 if shift.confirmed is None else shift.confirmed


def _is_slower(logs: Floats, shift: _Shift) -> bool:
    return bool(logs[_last_evidence(logs, shift)] > shift.before)


def _without_ends_of_dips(logs: Floats, shifts: list[_Shift], floor: float) -> list[_Shift]:
    """A return from a few fast runs is no slowdown, unless those had ended a recent one."""
    kept = shifts[:1]
    for earlier, dip, shift in zip([None, *shifts], shifts, shifts[1:], strict=False):
        is_dip = shift.index - dip.index <= BRIEF_RUNS and not _is_slower(logs, dip)
        had_recovered = (
            earlier is not None
            and dip.index - earlier.index <= MEMORY_RUNS
            and shift.before < earlier.before + floor / 2 < dip.before
        )
        returns = is_dip and shift.before < np.median(_evidence(logs, shift)) < dip.before + floor
        if not returns or had_recovered:
            kept.append(shift)
        elif shift.confirmed is not None:
            dip.recovered = shift.index
    return kept


def _evidence(logs: Floats, shift: _Shift) -> Floats:
    return logs[shift.index : _last_evidence(logs, shift) + 1]


def _join_drifts(logs: Floats, shifts: list[_Shift], floor: float) -> list[_Shift]:
    """Merge the repeated detections of one continuing drift."""
    joined = shifts[:1]
    for earlier, shift in itertools.pairwise(shifts):
        separate = earlier.recovered or shift.recovered or _is_abrupt(logs, shift, floor)
        if not separate and _continues(logs, earlier, shift):
            joined[-1].drift |= shift.confirmed is not None
        else:
            joined.append(shift)
    return joined


def _is_abrupt(logs: Floats, shift: _Shift, floor: float) -> bool:
    """A drift is detected as it passes the floor, and leaves no wide gap between its points."""
    old, new = logs[max(0, shift.index - CONFIRMING_RUNS) : shift.index], _evidence(logs, shift)
    gap = max(new.min() - old.max(), old.min() - new.max())
    return bool(abs(np.median(new) - shift.before) >= 3 * floor or gap >= 2 * floor)


def _continues(logs: Floats, earlier: _Shift, shift: _Shift) -> bool:
    """Whether one line fits both changes about as well as two levels do."""
    if _is_slower(logs, earlier) != _is_slower(logs, shift):
        return False
    if shift.index - _last_evidence(logs, earlier) > BASELINE_RUNS:
        return False
    stretch = logs[earlier.index : _last_evidence(logs, shift) + 1]
    size, split = len(stretch), shift.index - earlier.index
    centred, time = stretch - stretch.mean(), np.arange(size) - (size - 1) / 2
    by_line = (centred @ time) ** 2 / (time @ time)
    by_levels = centred[:split].sum() ** 2 * (1 / split + 1 / (size - split))
    variance = (centred @ centred - by_levels) / (size - 2)
    return bool(by_levels - by_line < _STEP_EVIDENCE * variance)


def _measure(logs: Floats, shift: _Shift) -> None:
    level = logs[shift.index : shift.end]
    if len(level) >= _SETTLED_RUNS:
        third = len(level[: 2 * BASELINE_RUNS]) // 3
        early, late = np.median(level[:third]), np.median(level[2 * third : 3 * third])
        shift.drift |= bool(abs(early - shift.before) < 0.5 * abs(late - shift.before))
    recent = max(CONFIRMING_RUNS, min(_SETTLED_RUNS, len(level) // 4))
    shift.after = float(np.median(level[-recent:] if shift.drift else level[:BASELINE_RUNS]))
    # Later points that return to the old level must not reverse the direction of the change.
    last = _last_evidence(logs, shift)
    at_first = float(np.median(logs[max(shift.index, last + 1 - CONFIRMING_RUNS) : last + 1]))
    first_move = at_first - shift.before
    if (shift.after - shift.before) * np.sign(first_move) < 0.5 * abs(first_move):
        shift.after = at_first


def _find_recovery(logs: Floats, shift: _Shift, later: list[_Shift], floor: float) -> None:
    rise = shift.after - shift.before
    back = shift.before + min(floor, rise / 2)
    lasting = (s for s in later if s.confirmed is not None and s.recovered is None)
    undoing = next((s for s in lasting if s.after < back), None)
    if undoing:
        shift.recovered = undoing.index
        undoing.is_recovery |= undoing.after > shift.before - floor
    # A return can be just too small or too slow to count as a change of its own.
    first = _last_evidence(logs, shift) + 1
    rest = logs[first : undoing.index if undoing else None]
    if len(rest) >= _SETTLED_RUNS:
        windows = np.lib.stride_tricks.sliding_window_view(rest, _SETTLED_RUNS)
        settled = (np.median(windows, axis=1) < shift.before + min(floor, rise) / 3) & (
            windows[:, 0] < back
        )
        if settled.any():
            shift.recovered = first + int(settled.argmax())
            shift.end = min(shift.end, shift.recovered)


def _change(shift: _Shift, positions: list[int]) -> Change:
    state: State = "confirmed" if shift.recovered is None else "recovered"
    return Change(
        index=positions[shift.index],
        ratio=math.exp(shift.after - shift.before),
        state="suspect" if shift.confirmed is None else state,
        before=math.exp(shift.before),
        after=math.exp(shift.after),
        end=positions[shift.end - 1] + 1,
        confirmed_index=None if shift.confirmed is None else positions[shift.confirmed],
        recovered_index=None if shift.recovered is None else positions[shift.recovered],
        drift=shift.drift,
        is_recovery=shift.is_recovery,
    )
