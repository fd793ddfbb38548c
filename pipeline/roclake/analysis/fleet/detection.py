"""Turns the changes in a history's series into findings, one for each cause."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from statistics import median

import numpy as np

from roclake.analysis.changes import Change
from roclake.analysis.fleet.finding import NEARBY_RUNS, Finding, placement, times_and_hosts
from roclake.analysis.fleet.history import History, digest
from roclake.analysis.fleet.mix import Mix
from roclake.analysis.fleet.series import GPU_TIME, OPERATOR_KINDS, Series
from roclake.analysis.fleet.series_changes import SeriesChanges
from roclake.analysis.fleet.small_slowdowns import find_small_slowdowns, first_ratio
from roclake.settings.analysis import AnalysisSettings
from roclake.support.display import plural

_ONSET_RUNS = 5
_BROADER_KINDS = ("class", "gpu_time", "slowest_rank", "step")
"""From narrow to broad."""


@dataclass
class Shift:
    """A change of one series, placed among the history's runs."""

    series: Series
    change: Change
    lost_ns: float
    """The time lost by one rank in one run."""
    other_shapes: set[str] = field(default_factory=set)
    """Ids of the series of the kernel's shapes that moved with it and get no finding."""
    small_slowdowns: int = 0
    """The kernels whose small slowdowns add up to this one."""

    @property
    def start(self) -> int:
        return int(self.series.run[self.change.index])

    @property
    def proven(self) -> float:
        index = self.change.confirmed_index
        return np.inf if index is None else int(self.series.run[index])

    def began_with(self, other: "Shift") -> bool:
        """A start is uncertain up to its confirmation, and a drift's for as long as it lasts."""
        early, late = sorted((self, other), key=lambda shift: shift.start)
        change = early.change
        last = change.end - 1 if change.drift else (change.confirmed_index or 0) - NEARBY_RUNS
        return late.start <= int(early.series.run[max(last, change.index)]) + NEARBY_RUNS


def find_in_series(
    history: History,
    changes: Sequence[SeriesChanges],
    settings: AnalysisSettings,
    known_ids: Collection[str] = (),
) -> list[Finding]:
    """`known_ids` are the regressions from before an upgrade, which are not merged into others."""
    shifts = [
        _shift(one.series, change)
        for one in changes
        for change in one.changes
        if _matters(history, one.series, change, settings)
    ]
    merged, shifts = _merge_small_slowdowns(history, changes, shifts, settings, known_ids)
    kept = _one_per_kernel([s for s in shifts if s.series.subject.kind in ("kernel", "shape")])
    kept += [shift for shift in shifts if shift.series.subject.kind == "replacement"]
    kept += merged
    for kind in _BROADER_KINDS:
        kept += [s for s in shifts if s.series.subject.kind == kind and not _explained(s, kept)]
    kept += [shift for shift in shifts if shift.series.subject.kind in OPERATOR_KINDS]
    mixes: dict[tuple[int, int], Mix] = {}
    return [_finding(history, shift, mixes) for shift in kept]


def _merge_small_slowdowns(
    history: History,
    changes: Sequence[SeriesChanges],
    shifts: list[Shift],
    settings: AnalysisSettings,
    known_ids: Collection[str],
) -> tuple[list[Shift], list[Shift]]:
    """The shifts of GPU time that each stand for many small ones, and the shifts that remain."""
    total = next((one for one in changes if one.series.subject == GPU_TIME), None)
    if total is None:
        return [], shifts
    series, floor = [one.series for one in changes], settings.min_change_percent / 100
    merged = []
    for small in find_small_slowdowns(history, series, total.series, total.finer(floor / 4), floor):
        whole = _shift(total.series, small.change)
        whole.small_slowdowns = small.kernels
        merged.append(whole)
        shifts = [
            shift
            for shift in shifts
            if not _began_within(shift, whole)
            or shift.proven < whole.proven
            or shift.series.subject.kind == "memory"
            or not 1 < first_ratio(shift.series, shift.change) <= small.largest_ratio
            or _regression_id(history, shift) in known_ids
        ]
        own_id = _regression_id(history, whole)
        shifts = [shift for shift in shifts if _regression_id(history, shift) != own_id]
    return merged, shifts


def _began_within(part: Shift, whole: Shift) -> bool:
    """A small slowdown's start is blurred, but a drift of the whole does not cover later ones."""
    if part.start < whole.start:
        return part.began_with(whole)
    return part.start <= whole.proven + 1


def _regression_id(history: History, shift: Shift) -> str:
    anchor, name = history.runs[shift.start].anchor, shift.series.subject.name
    return digest(anchor, name, shift.change.ratio > 1, history.context.mode, length=10)


def _matters(history: History, series: Series, change: Change, settings: AnalysisSettings) -> bool:
    ended = series.run[-1] < len(history.runs) - _ONSET_RUNS
    if change.is_recovery or (change.state == "suspect" and ended):
        return False
    if series.swaps and not any(abs(series.run[change.index] - run) <= 1 for run in series.swaps):
        return False
    near = slice(max(0, change.index - 1), (change.confirmed_index or change.index) + 1)
    return bool(series.share[near].max() * 100 >= settings.min_share_percent)


def _shift(series: Series, change: Change) -> Shift:
    calls = float(np.median(series.calls[change.index : change.end]))
    return Shift(series, change, (change.after - change.before) * calls)


def _one_per_kernel(shifts: Sequence[Shift]) -> list[Shift]:
    """Deduplicate a kernel's and its shapes' changes: keep the first one to be confirmed."""

    def precedence(shift: Shift) -> tuple[float, bool, float]:
        return shift.proven, shift.series.subject.kind != "kernel", -abs(shift.lost_ns)

    kept: dict[tuple[str, bool], list[Shift]] = defaultdict(list)
    for shift in sorted(shifts, key=precedence):
        candidates = kept[shift.series.subject.name, shift.change.ratio > 1]
        primary = next(
            (r for r in candidates if r.series is not shift.series and r.began_with(shift)), None
        )
        if primary is None:
            candidates.append(shift)
        elif shift.series.subject.kind == "shape":
            primary.other_shapes.add(shift.series.series_id)
            if primary.series.subject.kind == "shape":
                primary.lost_ns += shift.lost_ns
    return [shift for candidates in kept.values() for shift in candidates]


def _explained(broad: Shift, narrower: Sequence[Shift]) -> bool:
    """Whether more specific findings that are at least as certain explain half of its time."""
    causes = [
        shift
        for shift in narrower
        if shift.began_with(broad) and (shift.proven < np.inf or broad.proven == np.inf)
    ]
    # The slowest rank also moves with the hosts that a run lands on, so its size is no guide.
    enough = 0.2 if broad.series.subject.kind == "slowest_rank" else 0.5
    return sum(shift.lost_ns for shift in causes) / broad.lost_ns >= enough


def _finding(history: History, shift: Shift, mixes: dict[tuple[int, int], Mix]) -> Finding:
    series, change, subject = shift.series, shift.change, shift.series.subject
    before = [history.runs[run] for run in series.run[: change.index][-_ONSET_RUNS:]]
    after = [history.runs[run] for run in series.run[change.index : change.end]]
    in_last_run = history.run_of == series.run[change.index - 1]
    earlier, later = _comparable_captures(history, series, change)

    def time_of(index: int | None) -> int | None:
        return None if index is None else int(history.times[series.run[index]])

    finding = Finding(
        **placement(history, shift.start),
        regression_id=_regression_id(history, shift),
        series_id=series.series_id,
        kind=subject.kind,
        name=subject.name,
        kernel_name=subject.kernel_name,
        shape=subject.shape,
        waits=subject.waits,
        state=change.state,
        scope="fleet" if _hosts_agree(history, series, change) else "unknown",
        change="drift" if change.drift else "speed",
        ratio=change.ratio,
        before_ns=change.before,
        after_ns=change.after,
        lost_ns=shift.lost_ns * (1 if subject.kind == "slowest_rank" else after[0].ranks),
        lost_share=shift.lost_ns / float(np.median(history.total[in_last_run])),
        hosts=sorted({host for run in after for host in run.hosts}),
        runs=len(after),
        confirmed_at=time_of(change.confirmed_index),
        recovered_at=time_of(change.recovered_index),
        before_capture_id=earlier,
        after_capture_id=later,
        runs_before=times_and_hosts(before),
        runs_after=times_and_hosts(after[:_ONSET_RUNS]),
        small_slowdowns=shift.small_slowdowns,
        also_in=sorted(shift.other_shapes),
    )
    if subject.kind == "shape" and shift.other_shapes:
        finding.also_at = _more_shapes(len(shift.other_shapes), history.context.basis)
    if history.context.basis == "batch":
        return finding  # a server's mix of kernels follows its requests, and explains nothing
    # The mix of a drift is compared from end to end.
    last = int(series.run[change.end - 1])
    window = (shift.start, last if change.drift else min(last, shift.start + NEARBY_RUNS))
    if window not in mixes:
        mixes[window] = Mix(history, *window)
    _name_the_change(finding, shift, mixes[window])
    return finding


def _more_shapes(count: int, basis: str) -> str:
    if basis == "batch":
        return f"{plural(count, 'more kind')} of step"
    return plural(count, "more shape")


def _name_the_change(finding: Finding, shift: Shift, mix: Mix) -> None:
    if finding.kind == "kernel" and finding.shape is None and not shift.other_shapes:
        finding.shapes = mix.changed_shape(finding.kernel_name)
        finding.change = "shape" if finding.shapes else finding.change
    elif finding.kind == "replacement":
        finding.change = "kernels"
        finding.vanished_kernels, finding.new_kernels = mix.swapped(shift.series.subject.members)
        if finding.new_kernels:
            finding.name = finding.kernel_name = finding.new_kernels[0]
    elif finding.kind in _BROADER_KINDS:
        finding.vanished_kernels, finding.new_kernels = mix.swapped()
        finding.change = mix.main_cause(shift.lost_ns) or finding.change


def _comparable_captures(history: History, series: Series, change: Change) -> tuple[str, str]:
    """A capture from each side of the change, of the same rank and host where there is one."""
    run_of = history.run_of[series.readings.capture]
    last = change.end - 1 if change.drift else change.index
    sides = [
        [history.captures[capture] for capture in series.readings.capture[run_of == run]]
        for run in (series.run[change.index - 1], series.run[last])
    ]
    # Readings are in order of value, so the middle one is typical of its run.
    later = sides[1][-1 if series.subject.kind == "slowest_rank" else len(sides[1]) // 2]
    earlier = max(sides[0], key=lambda c: (c.rank == later.rank, c.host == later.host))
    return earlier.capture_id, later.capture_id


def _hosts_agree(history: History, series: Series, change: Change) -> bool:
    """Whether at least two hosts, and most of those that ran it, show the new level."""
    run_of = history.run_of[series.readings.capture]
    shown = (run_of >= series.run[change.index]) & (run_of <= series.run[change.end - 1])
    if change.drift:
        shown &= run_of >= series.run[(change.index + change.end) // 2]
    by_host = defaultdict(list)
    for capture, value in zip(
        series.readings.capture[shown].tolist(), series.readings.value[shown].tolist(), strict=True
    ):
        by_host[history.captures[capture].host].append(value)
    by_host.pop(None, None)
    rise = change.after - change.before
    moved = sum((median(values) - change.before) / rise >= 0.5 for values in by_host.values())
    return moved >= 2 and moved > 0.6 * len(by_host)
