"""Ranks what changed with a regression by what other workloads and hosts did at that time."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import duckdb

from roclake.analysis.changes.limits import MIN_BASELINE_RUNS
from roclake.analysis.fleet.differences import Difference, differences, read_setups
from roclake.analysis.fleet.finding import Finding
from roclake.settings.analysis import AnalysisSettings
from roclake.support.display import plural

_MAX_CONTROLS = 32
_WEEK_US = 7 * 24 * 3600 * 10**6
_SAME_NIGHT_US = 12 * 3600 * 10**6
_RUNS = """
SELECT workload, synthetic, list(epoch_us(captured_at) ORDER BY captured_at, run),
    list(capture_ids[1] ORDER BY captured_at, run)
FROM runs WHERE epoch(captured_at) > 0 GROUP BY ALL ORDER BY ALL
"""
_VISITS = """
SELECT workload, synthetic, host, list(epoch_us(captured_at) ORDER BY captured_at, capture_id),
    list(capture_id ORDER BY captured_at, capture_id)
FROM host_points WHERE workload IN (SELECT unnest(?::VARCHAR[])) GROUP BY ALL ORDER BY ALL
"""


class Clues(NamedTuple):
    ranked: list[Difference]
    likely_cause: str | None = None


class _Control(NamedTuple):
    """Another workload across a change's start."""

    before_capture_id: str
    after_capture_id: str
    slowed: bool


@dataclass(frozen=True)
class _Timeline:
    name: str
    times: Sequence[int]
    capture_ids: Sequence[str]

    def nearest(self, time: int) -> int:
        after = bisect_left(self.times, time)
        places = range(max(after - 1, 0), min(after + 1, len(self.times)))
        return min(places, key=lambda place: abs(self.times[place] - time))


class Suspects:
    def __init__(
        self,
        catalog: duckdb.DuckDBPyConnection,
        findings: Sequence[Finding],
        settings: AnalysisSettings,
    ) -> None:
        self._catalog, self._findings = catalog, findings
        ids = {id for f in findings for id in (f.before_capture_id, f.after_capture_id)}
        self._setups = read_setups(catalog, ids, settings)
        self._slow_hosts = defaultdict(list)
        self._starts = defaultdict(list)
        for finding in sorted(findings, key=lambda finding: finding.started_at):
            if finding.against_peers:
                self._slow_hosts[finding.workload, finding.synthetic].append(finding)
            elif finding.slower and finding.change != "shift":
                self._starts[finding.workload, finding.synthetic].append(finding.started_at)
        self._peers = {f.regression_id: self._healthy_peers(f) for f in findings if f.against_peers}
        self._controls = {
            f.regression_id: self._other_workloads(f)
            for f in findings
            if f.slower
            and not f.against_peers
            and sum(d.what != "host" for d in self._changed(f)) > 1
        }
        others = {id for peers in self._peers.values() for id in peers}
        others |= {id for some in self._controls.values() for one in some for id in one[:2]}
        if others - ids:
            self._setups |= read_setups(catalog, others - ids, settings)

    def clues(self, finding: Finding) -> Clues:
        if finding.against_peers:
            return self._host_clues(finding)
        changed = self._changed(finding)
        votes = {one: self._votes(one, finding) for one in changed}

        def score(one: Difference) -> int:
            """Each control counts for it if it slowed just when it had it, and else against."""
            return sum(n if had == slowed else -n for (had, slowed), n in votes[one].items())

        ranked = sorted(changed, key=lambda one: -score(one))
        if len(ranked) < 2 or score(ranked[0]) <= max(score(ranked[1]), 0):
            return Clues(ranked)
        first = votes[ranked[0]]
        reasons = [
            f"{plural(count, 'other workload')} {outcome}"
            for count, outcome in (
                (first[False, False], "without that change stayed level"),
                (first[True, True], "with it slowed too"),
            )
            if count
        ]
        return Clues(ranked, f"{ranked[0].what}: {', and '.join(reasons)}.")

    def _changed(self, finding: Finding) -> list[Difference]:
        ids = finding.before_capture_id, finding.after_capture_id
        return differences(*(self._setups[id] for id in ids))

    def _votes(self, change: Difference, finding: Finding) -> Counter[tuple[bool, bool]]:
        """The controls, by whether they had that change and whether they slowed."""
        votes: Counter[tuple[bool, bool]] = Counter()
        for control in self._controls.get(finding.regression_id, ()):
            before, after = (self._setups[id].get(change.what) for id in control[:2])
            if before != after == change.after:
                votes[True, control.slowed] += 1
            elif change.what != "host" and (control.slowed or _lacks(change, before, after)):
                votes[False, control.slowed] += 1
        return votes

    def _host_clues(self, finding: Finding) -> Clues:
        """What changed on the host, then how else it differs from a peer, unless a peer has it."""
        own = self._setups[finding.after_capture_id]
        peers = [self._setups[id] for id in self._peers[finding.regression_id]]
        changed = self._changed(finding)
        if peers:
            known = {one.what for one in changed}
            changed += [one for one in differences(peers[0], own) if one.what not in known]
        ranked = [
            one
            for one in changed
            if one.what != "host" and all(peer.get(one.what) != one.after for peer in peers)
        ]
        if len(ranked) != 1 or not peers:
            return Clues(ranked)
        without = plural(len(peers), "healthy peer")
        return Clues(ranked, f"{ranked[0].what}: {without} without it stayed level.")

    def _healthy_peers(self, finding: Finding) -> list[str]:
        """Its peer, and each other healthy host's first capture of the workload from that night."""
        key = finding.workload, finding.synthetic
        slow = {
            host
            for other in self._slow_hosts[key]
            if other.overlaps(finding)
            for host in other.hosts
        }
        peer = finding.peer_capture_id
        ids: list[str] = []
        for host in self._hosts[key]:
            first = bisect_left(host.times, finding.started_at - _SAME_NIGHT_US)
            end = bisect_left(host.times, finding.started_at + _WEEK_US)
            if peer in host.capture_ids:
                is_healthy = host.name not in slow or finding.gpu is not None
                ids = [peer, *ids] if peer and is_healthy else ids
            elif host.name not in slow and first < end:
                ids.append(host.capture_ids[first])
        return ids[:_MAX_CONTROLS]

    def _other_workloads(self, finding: Finding) -> list[_Control]:
        """Those with a baseline, and a run near each side of the start. The nearest come first."""
        found = sorted(self._across(finding)) if finding.runs_before else []
        return [control for _, control in found[:_MAX_CONTROLS]]

    def _across(self, finding: Finding) -> Iterator[tuple[int, _Control]]:
        last_good, first_bad = finding.runs_before[-1][0], finding.started_at
        for runs in self._workloads[finding.synthetic]:
            before, after = runs.nearest(last_good), runs.nearest(first_bad)
            since, until = runs.times[before], runs.times[after]
            distance = abs(since - last_good) + abs(until - first_bad)
            is_judged = after >= MIN_BASELINE_RUNS and distance < _WEEK_US
            if runs.name != finding.workload and before < after and is_judged:
                starts = self._starts[runs.name, finding.synthetic]
                slowed = bisect_right(starts, since) < bisect_right(starts, until)
                yield distance, _Control(runs.capture_ids[before], runs.capture_ids[after], slowed)

    @cached_property
    def _workloads(self) -> Mapping[bool, list[_Timeline]]:
        found = defaultdict(list)
        for workload, synthetic, *runs in self._catalog.execute(_RUNS).fetchall():
            found[synthetic].append(_Timeline(workload, *runs))
        return found

    @cached_property
    def _hosts(self) -> Mapping[tuple[str, bool], list[_Timeline]]:
        workloads = list({finding.workload for finding in self._findings if finding.against_peers})
        found = defaultdict(list)
        for workload, synthetic, *host in self._catalog.execute(_VISITS, [workloads]).fetchall():
            found[workload, synthetic].append(_Timeline(*host))
        return found


def _lacks(change: Difference, before: str | None, after: str | None) -> bool:
    """Whether a control went without the change. One that has no such fact says nothing."""
    return before == after != change.after and (before is not None or change.before is None)
