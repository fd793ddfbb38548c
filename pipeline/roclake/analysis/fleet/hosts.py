"""Scores each host and GPU over all workloads, since a scheduler seldom repeats a placement."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any, NamedTuple

import duckdb

from roclake.analysis.changes.limits import CONFIRMING_RUNS
from roclake.analysis.fleet.episodes import Episode, find_episodes
from roclake.analysis.fleet.finding import Finding
from roclake.analysis.fleet.history import digest
from roclake.analysis.fleet.series import GPU_TIME
from roclake.settings.analysis import AnalysisSettings

_RECENT_RUNS = 5
_UNKNOWN_NOISE = 0.05
"""The default for a workload with too few runs to measure its noise."""

_VISITS = """
SELECT host, {gpu}, synthetic, workload, run, series_id, min(epoch_us(captured_at)) AS time,
    median(ratio), coalesce(max(noise), $noise), median(compute_ns)::DOUBLE, count(*),
    min(capture_id), arg_min(peer_capture_id, capture_id),
    median(coalesce(total_ns, compute_ns))::DOUBLE
FROM host_points LEFT JOIN (
    SELECT capture_id, sum(total_ns) AS total_ns FROM gpu_time GROUP BY ALL
) USING (capture_id)
WHERE {wanted} GROUP BY ALL ORDER BY time, workload, run, series_id
"""
_PLACES = """
SELECT host, gpu, synthetic, max(epoch_us(captured_at))
FROM (
    SELECT capture_id, NULL::BIGINT AS gpu FROM captures
    UNION ALL SELECT capture_id, gpu FROM gpu_time WHERE gpu IS NOT NULL
) JOIN captures USING (capture_id)
WHERE host IS NOT NULL GROUP BY ALL ORDER BY host, gpu NULLS FIRST, synthetic
"""


class HostOrGpu(NamedTuple):
    host: str
    gpu: int | None
    synthetic: bool


class Visit(NamedTuple):
    """One run on a host or a GPU."""

    workload: str
    run: str
    series_id: str
    time: int
    ratio: float
    noise: float
    compute_ns: float
    ranks: int
    capture_id: str
    peer_capture_id: str
    total_ns: float


@dataclass(frozen=True)
class HostRecord:
    visits: Sequence[Visit]
    episodes: Sequence[Episode]

    @property
    def current(self) -> Episode | None:
        return next((episode for episode in self.episodes if not episode.recovered), None)


def read_records(
    catalog: duckdb.DuckDBPyConnection, settings: AnalysisSettings
) -> dict[HostOrGpu, HostRecord]:
    visits = defaultdict(list)
    for gpu, wanted in (("NULL::BIGINT", "peers = 'hosts'"), ("gpu", "gpu IS NOT NULL")):
        query = _VISITS.format(gpu=gpu, wanted=wanted)
        for row in catalog.execute(query, {"noise": _UNKNOWN_NOISE}).fetchall():
            visits[row[:3]].append(Visit(*row[3:]))
    floor = math.log1p(settings.min_change_percent / 100)
    return {
        HostOrGpu(*place): HostRecord(
            own, find_episodes([math.log(v.ratio) for v in own], [v.noise for v in own], floor)
        )
        for place, own in visits.items()
    }


def host_scores(
    catalog: duckdb.DuckDBPyConnection, records: dict[HostOrGpu, HostRecord]
) -> Iterator[dict[str, Any]]:
    for *place, last_at in catalog.execute(_PLACES).fetchall():
        record = records.get(HostOrGpu(*place), HostRecord([], []))
        visits, slow = record.visits, record.current
        verdict = "normal" if len(visits) >= CONFIRMING_RUNS else "unknown"
        if slow:
            verdict = "suspect" if slow.confirmed is None else "slow"
        since = record.episodes[-1] if record.episodes else Episode(0, 0)
        recent = visits[since.first if slow else since.end :][-_RECENT_RUNS:]
        yield {
            **HostOrGpu(*place)._asdict(),
            "verdict": verdict,
            "ratio": median(visit.ratio for visit in recent) if recent else None,
            "runs": len(visits),
            "workloads": len({visit.workload for visit in visits}),
            "slow_since": visits[slow.first].time if slow else None,
            "last_at": last_at,
        }


def findings_across_workloads(
    catalog: duckdb.DuckDBPyConnection, records: dict[HostOrGpu, HostRecord]
) -> Iterator[Finding]:
    """A finding for each workload that a confirmed episode touched."""
    query = (
        "SELECT series_id, gpu_model, world_size, mode "
        "FROM series SEMI JOIN host_points USING (series_id)"
    )
    contexts = {row[0]: row[1:] for row in catalog.execute(query).fetchall()}
    for place, record in records.items():
        for episode in record.episodes:
            if episode.confirmed is None:
                continue
            by_series = defaultdict(list)
            for visit in record.visits[episode.first : episode.end]:
                by_series[visit.series_id].append(visit)
            for series_id, visits in by_series.items():
                if series_id in contexts and median(visit.ratio for visit in visits) > 1:
                    yield _finding(place, record, episode, visits, contexts[series_id])


def _finding(
    place: HostOrGpu,
    record: HostRecord,
    episode: Episode,
    visits: Sequence[Visit],
    context: tuple[str | None, int, str],
) -> Finding:
    first, ratio = visits[0], median(visit.ratio for visit in visits)
    after_ns = median(visit.compute_ns for visit in visits)
    lost_ns = after_ns * (1 - 1 / ratio)
    return Finding(
        regression_id=digest(first.capture_id, GPU_TIME.name, place.gpu, length=10),
        series_id=first.series_id,
        workload=first.workload,
        synthetic=place.synthetic,
        gpu_model=context[0],
        world_size=context[1],
        mode=context[2],
        kind=GPU_TIME.kind,
        name=GPU_TIME.name,
        kernel_name=None,
        shape=None,
        against_peers=True,
        state=episode.state,
        scope="host",
        host=place.host,
        gpu=place.gpu,
        ratio=ratio,
        before_ns=after_ns / ratio,
        after_ns=after_ns,
        lost_ns=lost_ns * median(visit.ranks for visit in visits),
        lost_share=lost_ns / (median(visit.total_ns for visit in visits) - lost_ns),
        hosts=[place.host],
        run=first.run,
        started_at=first.time,
        runs=len(visits),
        confirmed_at=max(first.time, record.visits[episode.confirmed or 0].time),
        recovered_at=record.visits[episode.end].time if episode.recovered else None,
        before_capture_id=first.peer_capture_id,
        after_capture_id=first.capture_id,
        peer_capture_id=first.peer_capture_id,
    )
