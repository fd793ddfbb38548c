"""Within one history: which hosts and GPUs run a kernel slower than their peers do."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from roclake.analysis.changes.limits import CONFIRMING_RUNS
from roclake.analysis.fleet.episodes import SUSPECT_NOISES, Episode, find_episodes
from roclake.analysis.fleet.finding import Finding, placement
from roclake.analysis.fleet.history import History, digest
from roclake.analysis.fleet.peers import Peers, median_by, noise_of
from roclake.analysis.fleet.series import GPU_TIME, NO_SYMBOL, Series, Subject, series_id
from roclake.analysis.groups import Array, Flags, Floats, first_rows
from roclake.settings.analysis import AnalysisSettings


@dataclass(frozen=True)
class Visits:
    """One row for each place and run, by place and then time. A place is a host or a GPU."""

    place: Array
    run: Array
    capture: Array
    """One of its captures."""
    ranks: Array
    excess: Floats
    is_gpu: bool


def host_points(
    history: History, peers: Peers, series: Sequence[Series]
) -> Iterator[dict[str, Any]]:
    """Rows of `host_points`."""
    excess = peers.overall_excess()
    rows = np.flatnonzero(~np.isnan(excess))
    noise = noise_of(excess[rows, None], _gpu_numbers(history, peers)[rows], peers.host.max() + 1)[
        0
    ]
    total_id = series_id(history, GPU_TIME)
    if history.context.basis == "batch" and series:
        # A server has no series of its total, so its longest kind of step stands in for it.
        total_id = max(series, key=lambda s: (s.subject.kind == "step", s.share.sum())).series_id
    for row, ratio in zip(rows.tolist(), np.exp(excess[rows]).tolist(), strict=True):
        capture = history.captures[row]
        yield {
            "host": capture.host,
            "gpu": capture.gpu,
            "synthetic": capture.synthetic,
            "workload": capture.workload,
            "run": capture.run,
            "capture_id": capture.capture_id,
            "captured_at": int(history.times[history.run_of[row]]),
            "series_id": total_id,
            "peers": "hosts" if peers.other_hosts[row] else "gpus",
            "peer_capture_id": history.captures[peers.peer[row]].capture_id,
            "compute_ns": capture.compute_ns,
            "ratio": ratio,
            "noise": None if np.isnan(noise) else float(noise),
        }


def find_slow_hosts(
    history: History, peers: Peers, series: Sequence[Series], settings: AnalysisSettings
) -> list[Finding]:
    known = {one.subject.key: one.subject for one in series}
    hosts = _visits(history, peers, peers.host, peers.other_hosts, is_gpu=False)
    has_gpu = np.array([capture.gpu is not None for capture in history.captures])
    gpus = _visits(history, peers, _gpu_numbers(history, peers), has_gpu, is_gpu=True)
    findings = []
    for visits in (hosts, gpus):
        for rows, column, episode in _episodes(visits, peers, settings):
            name, shape = history.shapes.labels[peers.columns[column]]
            keys = [("shape", name or NO_SYMBOL, shape), ("kernel", name or NO_SYMBOL, None)]
            # A server's kind of step has no series until it recurs.
            if subject := next((known[key] for key in keys if key in known), None):
                findings.append(_finding(history, peers, visits, rows, column, episode, subject))
    floor = settings.min_share_percent / 100
    findings = [f for f in findings if f.lost_share * f.ratio / (f.ratio - 1) >= floor]
    return _one_per_kernel(findings)


def _gpu_numbers(history: History, peers: Peers) -> Array:
    """A number for each host and GPU."""
    gpu = np.array([0 if capture.gpu is None else capture.gpu + 1 for capture in history.captures])
    return peers.host * (gpu.max() + 1) + gpu


def _visits(history: History, peers: Peers, place: Array, wanted: Flags, is_gpu: bool) -> Visits:
    rows = np.flatnonzero(wanted & (peers.host >= 0))
    keys, visit_of = np.unique(
        place[rows] * len(history.runs) + history.run_of[rows], return_inverse=True
    )
    return Visits(
        *np.divmod(keys, len(history.runs)),
        capture=rows[first_rows(visit_of, len(keys))],
        ranks=np.bincount(visit_of),
        excess=median_by(visit_of, len(keys), peers.excess[rows]),
        is_gpu=is_gpu,
    )


def _episodes(
    visits: Visits, peers: Peers, settings: AnalysisSettings
) -> Iterator[tuple[Array, int, Episode]]:
    """Each episode with its column, and the visits of its place that have peers in that column."""
    if not len(visits.place):
        return
    floor = math.log1p(settings.min_change_percent / 100)
    noise = noise_of(visits.excess, visits.place, peers.host.max() + 1)
    firsts = np.flatnonzero(np.diff(visits.place, prepend=-1))
    ends = np.append(firsts[1:], len(visits.place))
    # Nearly every host and GPU is healthy. Rule those out with array operations first.
    high = visits.excess >= np.maximum(floor, 2.5 * noise)
    possible = np.add.reduceat(high.astype(np.int32), firsts) >= CONFIRMING_RUNS - 1
    possible |= visits.excess[ends - 1] >= np.maximum(floor, SUSPECT_NOISES * noise)
    for place, column in np.argwhere(possible).tolist():
        rows = np.arange(firsts[place], ends[place])
        rows = rows[~np.isnan(visits.excess[rows, column])]
        excess = visits.excess[rows, column].tolist()
        for episode in find_episodes(excess, [float(noise[column])] * len(rows), floor):
            yield rows, column, episode


def _finding(
    history: History,
    peers: Peers,
    visits: Visits,
    rows: Array,
    column: int,
    episode: Episode,
    subject: Subject,
) -> Finding:
    slow = rows[episode.first : episode.end]
    captures, start = visits.capture[slow], int(visits.run[slow[0]])
    first = history.captures[captures[0]]
    ratio = math.exp(np.median(visits.excess[slow, column]))
    after_ns = float(np.median(peers.median_ns[captures, column]))
    lost_ns = float(np.median(peers.total_ns[captures, column])) * (1 - 1 / ratio)
    sound = visits.capture[rows[episode.first - 1]] if episode.first else peers.peer[captures[0]]
    gpu = first.gpu if visits.is_gpu else None

    def time_of(place: int | None) -> int | None:
        return None if place is None else int(history.times[visits.run[rows[place]]])

    return Finding(
        **placement(history, start),
        regression_id=digest(
            history.runs[start].anchor, subject.name, first.host, gpu, first.mode, length=10
        ),
        series_id=series_id(history, subject),
        kind=subject.kind,
        name=subject.name,
        kernel_name=subject.kernel_name,
        shape=subject.shape,
        against_peers=True,
        state=episode.state,
        scope="host",
        host=first.host,
        gpu=gpu,
        ratio=ratio,
        before_ns=after_ns / ratio,
        after_ns=after_ns,
        lost_ns=lost_ns * float(np.median(visits.ranks[slow])),
        lost_share=lost_ns / float(np.median(history.total[captures] - peers.lost_ns(captures))),
        hosts=[first.host or ""],
        runs=len(slow),
        confirmed_at=time_of(episode.confirmed),
        recovered_at=time_of(episode.end if episode.recovered else None),
        before_capture_id=history.captures[sound].capture_id,
        after_capture_id=first.capture_id,
        peer_capture_id=history.captures[peers.peer[captures[0]]].capture_id,
    )


def _one_per_kernel(findings: Sequence[Finding]) -> list[Finding]:
    """Deduplicate the findings for a kernel's shapes on one host or GPU, and sum their time."""
    kept: dict[tuple[str, str | None, int | None], list[Finding]] = {}
    for finding in sorted(findings, key=lambda f: (f.confirmed_at or math.inf, -f.lost_ns)):
        candidates = kept.setdefault((finding.name, finding.host, finding.gpu), [])
        if primary := next(
            (candidate for candidate in candidates if candidate.overlaps(finding)), None
        ):
            primary.lost_ns += finding.lost_ns
            primary.lost_share += finding.lost_share
        else:
            candidates.append(finding)
    return [finding for candidates in kept.values() for finding in candidates]
