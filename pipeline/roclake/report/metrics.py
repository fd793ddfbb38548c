"""Lake health and open regressions, in Prometheus's text format."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from roclake.lake.catalog_schema import ORIGINALS
from roclake.report.freshness import Freshness
from roclake.report.rows import Catalog, Row, rows
from roclake.support.atomic_files import write_atomically
from roclake.support.kernel_display import short_name

_MAX_REGRESSIONS = 200
"""Each is a time series of its own, so only the costliest are listed. The counts cover all."""

_WORKLOADS = f"""
SELECT workload, coalesce(synthetic, false) AS synthetic, count(*) AS captures,
    count(*) FILTER (verdict = 'gap') AS gaps, coalesce(any_value(bytes), 0) AS source_bytes
FROM captures LEFT JOIN coverage USING (capture_id)
LEFT JOIN (SELECT workload, synthetic, sum(source_bytes) AS bytes FROM ({ORIGINALS}) GROUP BY ALL)
    USING (workload, synthetic)
GROUP BY ALL ORDER BY ALL
"""
_LATEST_RUNS = """
SELECT workload, synthetic, gpu_time_ns / 1e9 AS seconds, ratio FROM runs
QUALIFY row_number() OVER (PARTITION BY workload, synthetic ORDER BY captured_at DESC, run) = 1
ORDER BY ALL
"""
_OPEN_COUNTS = """
SELECT workload, synthetic, state, count(regression_id) AS open,
    coalesce(sum(lost_ns), 0) / 1e9 AS seconds
FROM (SELECT DISTINCT workload, synthetic FROM series WHERE runs > runs_needed)
CROSS JOIN (VALUES ('suspect'), ('confirmed')) AS states(state)
LEFT JOIN (FROM regressions WHERE open) USING (workload, synthetic, state)
GROUP BY ALL ORDER BY ALL
"""
_OPEN = f"""
SELECT regression_id, workload, synthetic, name, state, scope, host, ratio, lost_ns / 1e9 AS seconds
FROM regressions WHERE open ORDER BY lost_ns DESC, regression_id LIMIT {_MAX_REGRESSIONS}
"""
_HOSTS = """
SELECT host, synthetic, ratio, CASE WHEN verdict <> 'unknown' THEN verdict = 'slow' END AS slow
FROM host_scores WHERE gpu IS NULL ORDER BY ALL
"""
_WORKLOAD = ("workload", "synthetic")
_REGRESSION = ("regression_id", *_WORKLOAD, "name", "state", "scope", "host")


class _Snapshot(Collector):
    def __init__(self, families: Iterable[GaugeMetricFamily]) -> None:
        self._families = list(families)

    def collect(self) -> list[GaugeMetricFamily]:
        return self._families


def write_metrics(
    catalog: Catalog, path: Path, workloads: Sequence[Freshness], now: datetime
) -> None:
    families = (*_health(catalog, now), *_arrivals(workloads), *_speed(catalog))
    path.parent.mkdir(parents=True, exist_ok=True)
    # node_exporter runs as another user. The folder decides who can reach the file.
    write_atomically(path, generate_latest(_Snapshot(families)), mode=0o644)


def _health(catalog: Catalog, now: datetime) -> Iterator[GaugeMetricFamily]:
    yield GaugeMetricFamily(
        "roclake_refresh_timestamp_seconds", "When this file was written.", now.timestamp()
    )
    [refused] = rows(catalog, "SELECT count(*) AS sources FROM quarantine")
    yield _gauge("quarantined_sources", "Sources that were refused.", [refused], "sources")
    totals = rows(catalog, _WORKLOADS)
    yield _gauge("captures", "Captures in the lake.", totals, "captures", _WORKLOAD)
    yield _gauge("gap_captures", "Captures that miss kernels.", totals, "gaps", _WORKLOAD)
    yield _gauge("source_bytes", "Size of the original files.", totals, "source_bytes", _WORKLOAD)


def _arrivals(workloads: Sequence[Freshness]) -> Iterator[GaugeMetricFamily]:
    judged = {"on_time": 0, "overdue": 1}
    found = [
        vars(one) | {"last": one.last_at.timestamp(), "overdue": judged.get(one.status)}
        for one in workloads
    ]
    labels = (*_WORKLOAD, "owner")
    yield _gauge(
        "last_capture_timestamp_seconds", "The workload's newest capture.", found, "last", labels
    )
    yield _gauge(
        "workload_overdue", "1 if a regular workload stopped arriving.", found, "overdue", labels
    )


def _speed(catalog: Catalog) -> Iterator[GaugeMetricFamily]:
    runs, hosts = rows(catalog, _LATEST_RUNS), rows(catalog, _HOSTS)
    yield _gauge("run_gpu_seconds", "GPU time of the newest run.", runs, "seconds", _WORKLOAD)
    yield _gauge("run_ratio", "That over the median of earlier runs.", runs, "ratio", _WORKLOAD)
    by_host = ("host", "synthetic")
    yield _gauge("host_ratio", "A host's compute time over its peers'.", hosts, "ratio", by_host)
    yield _gauge("host_slow", "1 if a host is slower than its peers.", hosts, "slow", by_host)
    counts, by_state = rows(catalog, _OPEN_COUNTS), (*_WORKLOAD, "state")
    yield _gauge("open_regressions", "Regressions that are open.", counts, "open", by_state)
    yield _gauge("lost_gpu_seconds", "GPU time that they cost a run.", counts, "seconds", by_state)
    worst = [row | {"name": short_name(row["name"], 100)} for row in rows(catalog, _OPEN)]
    yield _gauge("regression_ratio", "New time over old.", worst, "ratio", _REGRESSION)
    yield _gauge(
        "regression_lost_gpu_seconds", "GPU time lost per run.", worst, "seconds", _REGRESSION
    )


def _gauge(
    name: str, meaning: str, found: Iterable[Row], value: str, labels: Sequence[str] = ()
) -> GaugeMetricFamily:
    """A null value gets no sample, so that it is never read as 0."""
    family = GaugeMetricFamily(f"roclake_{name}", meaning, labels=labels)
    for row in found:
        if row[value] is not None:
            family.add_metric([_label(row[label]) for label in labels], float(row[value]))
    return family


def _label(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value or "")
