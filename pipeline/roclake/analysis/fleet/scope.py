"""Decides whether a change is due to one host or the whole fleet, and groups related changes."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

from roclake.analysis.fleet.finding import Finding
from roclake.analysis.fleet.history import digest
from roclake.analysis.fleet.hosts import HostOrGpu, HostRecord

K = TypeVar("K", bound=Hashable)

_SAME_NIGHT_US = 18 * 3600 * 10**6


def assign_scopes(
    findings: Sequence[Finding],
    across_workloads: Iterable[Finding],
    records: Mapping[HostOrGpu, HostRecord],
    last_seen: Mapping[tuple[str, bool], int],
) -> list[Finding]:
    """Set each finding's scope, and keep one finding per cause. `last_seen` is by host."""
    own = [f for f in findings if f.against_peers and not _outdated(f, records)]
    slow = _one_per_host([*own, *across_workloads])
    by_workload = _by(slow, lambda finding: (finding.workload, finding.synthetic))
    changes = [
        finding
        for finding in findings
        if not finding.against_peers
        and not _due_to_hosts(finding, by_workload.get((finding.workload, finding.synthetic), []))
    ]
    _pool_evidence(changes, last_seen)
    by_series = _by(changes, lambda finding: finding.series_id)
    for finding in changes:
        for series_id in finding.former_series:
            by_series.setdefault(series_id, []).append(finding)
    # Among peers that have just slowed too, one run can seem to single out a host.
    slow = [f for f in slow if not _part_of_fleet_change(f, by_series.get(f.series_id, []))]
    for finding in slow:
        if finding.state == "suspect" and finding.runs == 1:
            finding.scope, finding.host, finding.gpu = "unknown", None, None
    return [*changes, *slow]


def group_ids(findings: Sequence[Finding]) -> dict[str, str]:
    """The group id of each regression. It comes from the first confirmed member, so is stable."""
    ordered = sorted(findings, key=lambda f: (f.confirmed_at or math.inf, f.regression_id))
    leader = {finding.regression_id: place for place, finding in enumerate(ordered)}
    parent = list(range(len(ordered)))

    def root(place: int) -> int:
        while parent[place] != place:
            place = parent[place]
        return place

    for together in _began_together(ordered):
        roots = {root(leader[finding.regression_id]) for finding in together}
        first = min(roots)
        for place in roots:
            parent[place] = first
    return {
        regression_id: digest("group", ordered[root(place)].regression_id, length=10)
        for regression_id, place in leader.items()
    }


def _began_together(findings: Sequence[Finding]) -> Iterator[list[Finding]]:
    on_hosts = [finding for finding in findings if finding.host]
    others = [finding for finding in findings if not finding.host]
    for same in _by(on_hosts, lambda f: (f.host, f.synthetic)).values():
        yield from _clusters(same, Finding.overlaps)
    for same in _by(others, lambda f: (f.workload, f.synthetic, f.against_peers)).values():
        yield from _clusters(same, _in_adjacent_runs)
    kernels = [finding for finding in others if finding.kernel_name]
    for same in _by(kernels, lambda f: (f.kernel_name, f.slower, f.synthetic)).values():
        yield from _clusters(same, _in_one_night)


def _in_adjacent_runs(first: Finding, later: Finding) -> bool:
    next_runs = [time for time, _ in first.runs_after[:2]]
    return later.run == first.run or later.started_at in next_runs


def _in_one_night(first: Finding, later: Finding) -> bool:
    return abs(later.started_at - first.started_at) < _SAME_NIGHT_US


def _clusters(
    findings: Iterable[Finding], belongs: Callable[[Finding, Finding], bool]
) -> list[list[Finding]]:
    clusters: list[list[Finding]] = []
    for finding in sorted(findings, key=lambda f: (f.started_at, f.regression_id)):
        if clusters and belongs(clusters[-1][0], finding):
            clusters[-1].append(finding)
        else:
            clusters.append([finding])
    return clusters


def _by(findings: Iterable[Finding], key: Callable[[Finding], K]) -> dict[K, list[Finding]]:
    grouped = defaultdict(list)
    for finding in findings:
        grouped[key(finding)].append(finding)
    return grouped


def _outdated(finding: Finding, records: Mapping[HostOrGpu, HostRecord]) -> bool:
    """One slow run is forgotten once the host has done well in another workload since."""
    record = records.get(HostOrGpu(finding.host or "", finding.gpu, finding.synthetic))
    if finding.runs > 1 or record is None or record.current:
        return False
    return record.visits[-1].time > finding.started_at


def _one_per_host(findings: Sequence[Finding]) -> list[Finding]:
    """Deduplicate: prefer confirmed to suspect, then a host to its GPUs, then kernels to totals."""

    def precedence(finding: Finding) -> tuple[bool, bool, bool]:
        return finding.state == "suspect", finding.gpu is not None, finding.kind == "gpu_time"

    kept = []
    for same in _by(findings, lambda f: (f.host, f.workload, f.synthetic)).values():
        primaries: list[Finding] = []
        for finding in sorted(same, key=precedence):
            if not any(_covers(primary, finding) for primary in primaries):
                primaries.append(finding)
        kept += primaries
    return kept


def _covers(primary: Finding, finding: Finding) -> bool:
    covers = primary.name == finding.name or "gpu_time" in (primary.kind, finding.kind)
    here = primary.gpu in (None, finding.gpu) or finding.gpu is None
    return covers and here and primary.overlaps(finding)


def _due_to_hosts(finding: Finding, slow: Sequence[Finding]) -> bool:
    """Whether a series moved because its runs came to a slow host, or left one."""
    if finding.change not in ("speed", "drift") or (finding.scope == "fleet" and not finding.waits):
        return False
    if finding.state != "suspect":
        slow = [episode for episode in slow if episode.state != "suspect"]
    if finding.kernel_name and not finding.waits:
        slow = [episode for episode in slow if episode.kernel_name in (None, finding.kernel_name)]

    def share_hit(runs: Sequence[tuple[int, list[str]]]) -> float:
        return sum(
            any(episode.host in hosts and episode.lasts_at(time) for episode in slow)
            for time, hosts in runs
        ) / max(len(runs), 1)

    rise = share_hit(finding.runs_after) - share_hit(finding.runs_before)
    return (rise if finding.slower else -rise) >= 0.4


def _part_of_fleet_change(episode: Finding, changes: Sequence[Finding]) -> bool:
    return episode.state == "suspect" and any(
        change.slower and change.scope == "fleet" and _in_one_night(change, episode)
        for change in changes
    )


def _pool_evidence(changes: Sequence[Finding], last_seen: Mapping[tuple[str, bool], int]) -> None:
    """Use other workloads to set the scope for a workload that always runs on one host."""
    placed = [finding for finding in changes if finding.hosts]
    for same in _by(placed, lambda f: (f.slower, f.synthetic)).values():
        for night in _clusters(same, _in_one_night):
            hosts = {host for finding in night for host in finding.hosts}
            if len(hosts) > 1:
                _blame_shared_kernels(night)
            elif night[0].slower and len({finding.workload for finding in night}) > 1:
                _blame_host(night, hosts.pop(), last_seen)


def _blame_shared_kernels(night: Sequence[Finding]) -> None:
    for kernel, alike in _by(night, lambda finding: finding.kernel_name).items():
        if kernel and len({tuple(finding.hosts) for finding in alike}) > 1:
            for finding in alike:
                finding.scope = "fleet"


def _blame_host(
    night: Sequence[Finding], host: str, last_seen: Mapping[tuple[str, bool], int]
) -> None:
    """Several workloads slowed on one host, while other hosts ran on and none did."""
    first = night[0]
    others_ran = any(
        other != host and synthetic == first.synthetic and time >= first.started_at
        for (other, synthetic), time in last_seen.items()
    )
    if others_ran and all(finding.change in ("speed", "drift") for finding in night):
        for finding in night:
            finding.scope, finding.host = "host", host
