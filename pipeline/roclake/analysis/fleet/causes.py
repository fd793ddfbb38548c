"""Reports each cause once: as its operator or collective, with the kernels behind it.

Such a finding replaces those of its kernels and takes over an id of theirs, so that decisions and
sent alerts still apply.
"""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field

import duckdb

from roclake.analysis.fleet.cost_shifts import CostShift, Sides
from roclake.analysis.fleet.finding import NEARBY_RUNS, Finding
from roclake.analysis.fleet.history import History, digest
from roclake.analysis.fleet.operator_work import (
    OperatorWork,
    Part,
    operator_of,
    parts_of,
    read_operator_work,
)
from roclake.analysis.fleet.series import NO_SYMBOL, Series
from roclake.settings.analysis import AnalysisSettings
from roclake.support.display import plural

KERNEL_KINDS = ("kernel", "shape", "replacement")
_CAUSE_KINDS = ("operator", "collective")
_BROAD_KINDS = ("class", "gpu_time", "slowest_rank", "step")
_WINDOW_RUNS = 3
_MOST_NAMES = 2


@dataclass
class _Cause:
    """The finding of an operator or a collective, and the findings that it replaces."""

    finding: Finding
    lost_by_kernel: dict[str, float]
    weight: float
    """Its growth in the first run, which later runs do not change. It breaks ties."""
    others: list[Finding] = field(default_factory=list)
    """Other shapes and operators that moved with it."""
    replaced: list[Finding] = field(default_factory=list)
    explains_kernels: bool = False
    """Whether a kernel's finding was replaced by it, alone or with other causes."""

    def part_in(self, finding: Finding) -> float:
        """The fraction of its change that is in the kernels of `finding`."""
        lost = sum(self.lost_by_kernel.get(kernel, 0) for kernel in _kernels(finding))
        return min(lost / self.finding.lost_ns, 1)


def attribute(
    catalog: duckdb.DuckDBPyConnection,
    history: History,
    series: Sequence[Series],
    findings: Sequence[Finding],
    settings: AnalysisSettings,
    known_ids: Collection[str],
) -> list[Finding]:
    """`findings` are the changes of `series`. `known_ids` were reported before an upgrade."""
    for finding in findings:
        if finding.kind == "memory":
            finding.unit, finding.change, finding.lost_ns, finding.lost_share = (
                "bytes",
                "size",
                0,
                0,
            )
    if not findings or not (history.operators.labels or history.collectives.labels):
        return list(findings)
    attribution = _Attribution(catalog, history, series, findings, known_ids)
    return attribution.run(settings.min_change_percent / 100)


class _Attribution:
    def __init__(
        self,
        catalog: duckdb.DuckDBPyConnection,
        history: History,
        series: Sequence[Series],
        findings: Sequence[Finding],
        known_ids: Collection[str],
    ) -> None:
        self._history, self._findings, self._released = history, findings, known_ids
        self._subjects = {one.series_id: one.subject for one in series}
        self._classes = dict(history.kernels.labels)
        self._numbers = {capture.capture_id: n for n, capture in enumerate(history.captures)}
        self._runs = {run.name: number for number, run in enumerate(history.runs)}
        self._with_operators = sorted(set(history.run_of[history.operators.capture].tolist()))
        self._work: Mapping[str, OperatorWork] = {}
        if self._with_operators:
            ids = {id for f in findings for id in (f.before_capture_id, f.after_capture_id)}
            ids |= {id for f in findings if f.slower for side in self._windows(f) for id in side}
            self._work = read_operator_work(catalog, ids)

    def run(self, floor: float) -> list[Finding]:
        causes = self._merged([self._cause(f) for f in self._findings if f.kind in _CAUSE_KINDS])
        rest = [finding for finding in self._findings if finding.kind not in _CAUSE_KINDS]
        rest = [f for f in rest if f.kind not in KERNEL_KINDS or not self._take_kernel(f, causes)]
        rest = [f for f in rest if f.kind not in _BROAD_KINDS or not self._take_broad(f, causes)]
        causes = [cause for cause in causes if cause.replaced or not self._told_by(cause, rest)]
        for cause in causes:
            rest += self._inherit(cause)
        taken = {finding.regression_id for finding in rest}
        for finding in (cause.finding for cause in causes):
            if finding.regression_id in taken:
                finding.regression_id = digest(finding.regression_id, finding.series_id, length=10)
            taken.add(finding.regression_id)
        return self._mark_shifts([*rest, *(cause.finding for cause in causes)], floor)

    def _cause(self, finding: Finding) -> _Cause:
        subject = self._subjects[finding.series_id]
        captures = finding.before_capture_id, finding.after_capture_id
        if finding.kind == "operator":
            operator = operator_of(subject)
            before, after = (self._work[id].kernels_of(operator) for id in captures)
        else:
            before, after = (self._communication(id) for id in captures)
        growth = {k: after.get(k, 0) - before.get(k, 0) for k in before | after}
        finding.input_dims, finding.input_types = subject.input_dims, subject.input_types
        finding.kernels_before, finding.kernels_after = _longest(before), _longest(after)
        finding.vanished_kernels = [k for k in finding.kernels_before if k not in after]
        finding.new_kernels = [k for k in finding.kernels_after if k not in before]
        if finding.vanished_kernels or finding.new_kernels:
            finding.change = "kernels"
        sign = 1 if finding.slower else -1
        if finding.kind == "collective":
            main = next(iter(finding.kernels_after), None)
            lost = dict.fromkeys(growth, finding.lost_ns)
        else:
            main = max(growth, key=lambda kernel: sign * growth[kernel], default=None)
            if main in finding.vanished_kernels and finding.new_kernels:
                main = finding.new_kernels[0]
            scale = finding.lost_ns / (sum(growth.values()) or 1)
            lost = {kernel: ns * scale for kernel, ns in growth.items()}
        if main and main in self._classes:  # and not a copy or a memset
            # This is the id that the kernel's own finding has, whenever that is confirmed.
            anchor = self._history.runs[self._start(finding)].anchor
            finding.kernel_name = main
            finding.regression_id = digest(anchor, main, finding.slower, finding.mode, length=10)
        calls = finding.lost_ns / (finding.after_ns - finding.before_ns)
        return _Cause(finding, lost, abs(sum(growth.values())) * calls)

    def _communication(self, capture_id: str) -> dict[str, float]:
        number = self._numbers[capture_id]
        own = self._history.kernels.part(number, number + 1)
        totals = zip((own.labels[column] for column in own.column), own.total.tolist(), strict=True)
        return {name or NO_SYMBOL: ns for (name, kind), ns in totals if kind == "communication"}

    def _merged(self, causes: Sequence[_Cause]) -> list[_Cause]:
        """One for the shapes of an operator, and for the operators that share the slow kernel."""
        kept: list[_Cause] = []
        for cause in sorted(causes, key=lambda c: (_confirmed(c.finding), -c.weight)):
            new = cause.finding
            for primary in self._beside(new, kept):
                old = primary.finding
                same_kernel = new.kernel_name and new.kernel_name == old.kernel_name
                if (new.name == old.name or same_kernel) and new.series_id != old.series_id:
                    _add(primary, cause)
                    break
            else:
                kept.append(cause)
        return kept

    def _take_kernel(self, finding: Finding, causes: Sequence[_Cause]) -> bool:
        """Hand a kernel's finding to the causes that account for half of its time, if there are."""
        behind = [
            cause
            for cause in self._beside(finding, causes)
            if cause.part_in(finding) > 0 and self._can_replace(cause.finding, finding)
        ]
        lost = [abs(cause.finding.lost_ns) * cause.part_in(finding) for cause in behind]
        is_surer = finding.state == "suspect" and any(c.finding.confirmed_at for c in behind)
        if not behind or (sum(lost) < abs(finding.lost_ns) / 2 and not is_surer):
            return False
        behind[lost.index(max(lost))].replaced.append(finding)
        for cause in behind:
            cause.explains_kernels = True
        return True

    def _take_broad(self, finding: Finding, causes: Sequence[_Cause]) -> bool:
        """The same for a total, among the causes that no kernel's series showed."""
        behind = [
            cause
            for cause in self._beside(finding, causes)
            if not cause.explains_kernels
            and _stands_out(cause.finding, finding)
            and self._can_replace(cause.finding, finding)
        ]
        if not behind or sum(c.finding.lost_ns for c in behind) / finding.lost_ns < 0.5:
            return False
        behind[0].replaced.append(finding)
        return True

    def _told_by(self, cause: _Cause, rest: Sequence[Finding]) -> bool:
        """Whether it is only a part of a finding that stays."""
        own = cause.finding
        for other in rest:
            if not self._together(own, other) or (other.state == "suspect" and own.confirmed_at):
                continue
            if other.kind in KERNEL_KINDS and cause.part_in(other) >= 0.5:
                other.former_ids.append(own.regression_id)
                other.also_in += (one.series_id for one in (own, *cause.others))
                return True
            is_hidden = other.kind in _BROAD_KINDS and not _stands_out(own, other)
            if is_hidden and not cause.explains_kernels:
                return True
        return False

    def _inherit(self, cause: _Cause) -> list[Finding]:
        """Set its id. Returns the replaced findings that must stay, as the release had each."""
        finding = cause.finding
        first, *later = sorted(
            [*cause.replaced, finding],
            key=lambda f: (
                f is finding or f.regression_id not in self._released,
                _confirmed(f),
                f.regression_id != finding.regression_id,
                f.regression_id,
            ),
        )
        staying = [f for f in later if f is not finding and f.regression_id in self._released]
        gone = [f for f in (first, *later, *cause.others) if f not in staying]
        rest = 1 - sum(cause.part_in(f) for f in staying if f.kind in KERNEL_KINDS)
        finding.lost_ns, finding.lost_share = finding.lost_ns * rest, finding.lost_share * rest
        finding.former_ids = sorted({f.regression_id for f in gone} - {first.regression_id})
        finding.former_series = sorted({f.series_id for f in gone} - {finding.series_id})
        finding.also_in = sorted({*finding.former_series, *(id for f in gone for id in f.also_in)})
        finding.former_names = sorted({first.name, finding.kernel_name or first.name})
        finding.regression_id = first.regression_id
        finding.also_at = _also_at(finding, cause.others)
        return staying

    def _mark_shifts(self, findings: list[Finding], floor: float) -> list[Finding]:
        """Mark the cost shifts, and drop the improvements that are their other half."""
        if not self._with_operators:
            return findings
        sides: dict[tuple[tuple[str, ...], ...], Sides] = {}
        shifts: list[tuple[Finding, CostShift]] = []

        def parts(finding: Finding) -> Callable[[Part], bool]:
            subjects = [self._subjects[id] for id in (finding.series_id, *finding.former_series)]
            return parts_of([one for one in subjects if one.kind == finding.kind], self._classes)

        for finding in findings:
            if finding.slower and finding.kind in (*KERNEL_KINDS, "operator", "class"):
                windows = self._windows(finding)
                if windows not in sides:
                    sides[windows] = Sides(*([self._work[id] for id in ids] for ids in windows))
                if shift := sides[windows].cost_shift(parts(finding), finding.ratio, floor):
                    finding.change, finding.moved = "shift", str(shift)
                    shifts.append((finding, shift))
        return [
            finding
            for finding in findings
            if finding.slower
            or finding.regression_id in self._released
            or not any(
                self._overlap(finding, slower)
                and shift.is_level(floor)
                and any(map(parts(finding), shift.sources))
                for slower, shift in shifts
            )
        ]

    def _windows(self, finding: Finding) -> tuple[tuple[str, ...], ...]:
        """One capture from each of a few runs with operators, on either side of the change."""
        start, shown = self._start(finding), self._run_of(finding.after_capture_id)
        first = max(start, shown + 1 - _WINDOW_RUNS)
        before = [run for run in self._with_operators if run < start][-_WINDOW_RUNS:]
        after = [
            run
            for run in self._with_operators
            if run >= first and finding.lasts_at(self._history.runs[run].captured_us)
        ][:_WINDOW_RUNS]
        rank = self._history.captures[self._numbers[finding.after_capture_id]].rank
        return tuple(
            tuple(
                max(self._history.runs[run].captures, key=lambda c: c.rank == rank).capture_id
                for run in runs
            )
            for runs in (before, after)
        )

    def _beside(self, finding: Finding, causes: Sequence[_Cause]) -> list[_Cause]:
        return [cause for cause in causes if self._together(cause.finding, finding)]

    def _together(self, one: Finding, other: Finding) -> bool:
        return one.slower == other.slower and self._overlap(one, other)

    def _overlap(self, one: Finding, other: Finding) -> bool:
        """Whether they may have begun in the same run."""
        firsts, lasts = zip(self._onset(one), self._onset(other), strict=True)
        return max(firsts) <= min(lasts) + NEARBY_RUNS

    def _onset(self, finding: Finding) -> tuple[int, int]:
        """From the run after its series' previous point, to the last in which it may have begun."""
        confirmed = int(self._history.times.searchsorted(finding.confirmed_at or 0))
        last = max(self._run_of(finding.after_capture_id), confirmed - NEARBY_RUNS)
        return self._run_of(finding.before_capture_id) + 1, last

    def _can_replace(self, cause: Finding, finding: Finding) -> bool:
        """Where few runs have operators, a kernel's series knows the start and the state better."""
        is_late = self._run_of(cause.before_capture_id) < self._start(finding) - 1 - NEARBY_RUNS
        is_late |= self._start(cause) > self._onset(finding)[1] + NEARBY_RUNS
        return finding.state in ("suspect", cause.state) and not is_late

    def _start(self, finding: Finding) -> int:
        return self._runs[finding.run]

    def _run_of(self, capture_id: str) -> int:
        return int(self._history.run_of[self._numbers[capture_id]])


def _add(primary: _Cause, other: _Cause) -> None:
    finding, added = primary.finding, other.finding
    finding.lost_ns += added.lost_ns
    finding.lost_share += added.lost_share
    for column in ("kernels_before", "kernels_after", "vanished_kernels", "new_kernels"):
        setattr(
            finding, column, [*dict.fromkeys(getattr(finding, column) + getattr(added, column))]
        )
    for kernel, ns in other.lost_by_kernel.items():
        primary.lost_by_kernel[kernel] = primary.lost_by_kernel.get(kernel, 0) + ns
    primary.others.append(added)


def _also_at(finding: Finding, others: Sequence[Finding]) -> str | None:
    cases = sum(other.name == finding.name for other in others)
    noun = "more shape" if finding.kind == "operator" else "more size"
    names = sorted({other.name for other in others} - {finding.name})
    if len(names) > _MOST_NAMES:
        names = [plural(len(names), f"more {finding.kind}")]
    return " and ".join([*([plural(cases, noun)] if cases else []), *names]) or None


def _stands_out(cause: Finding, broad: Finding) -> bool:
    """Whether it did more than move with the total."""
    return (cause.ratio - 1) / (broad.ratio - 1) >= 2 or cause.lost_ns / broad.lost_ns >= 0.5


def _kernels(finding: Finding) -> set[str]:
    if finding.kind == "replacement":
        return {*finding.vanished_kernels, *finding.new_kernels}
    return {finding.name}


def _confirmed(finding: Finding) -> float:
    return finding.confirmed_at or math.inf


def _longest(times: Mapping[str, float]) -> list[str]:
    return sorted(times, key=lambda kernel: -times[kernel])
