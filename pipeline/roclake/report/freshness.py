"""Which workloads arrive regularly, and which of those have stopped."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise
from statistics import median_low
from typing import Literal

from roclake.report.rows import Catalog, rows
from roclake.settings.report import ReportSettings

Status = Literal["on_time", "overdue", "retired", "irregular"]

_MIN_GAPS = 3
_MAX_INTERVAL_DAYS = 14
_ARRIVALS = """
SELECT workload, coalesce(synthetic, false) AS synthetic,
    max(captured_at) AS last_at, max(ingested_at) AS ingested_at,
    arg_max(labels['owner'], (captured_at, capture_id)) AS owner,
    list_sort(list(DISTINCT epoch_ms(captured_at) // 86400000))[-15:] AS days
FROM captures WHERE epoch(captured_at) > 0 GROUP BY ALL ORDER BY ALL
"""


@dataclass(frozen=True)
class Freshness:
    workload: str
    synthetic: bool
    owner: str | None
    last_at: datetime
    every_days: int | None
    """The usual interval between captures, if it is regular."""
    status: Status


def freshness(catalog: Catalog, settings: ReportSettings, now: datetime) -> list[Freshness]:
    found = []
    for row in rows(catalog, _ARRIVALS):
        every_days, status = _interval_and_status(
            row["days"], now - row["last_at"], now - row["ingested_at"], settings
        )
        found.append(
            Freshness(
                row["workload"], row["synthetic"], row["owner"], row["last_at"], every_days, status
            )
        )
    return found


def _interval_and_status(
    days: list[int], since_captured: timedelta, since_ingested: timedelta, settings: ReportSettings
) -> tuple[int | None, Status]:
    gaps = sorted(later - earlier for earlier, later in pairwise(days))
    if len(gaps) < _MIN_GAPS:
        return None, "irregular"
    # Ignore the longest gap as an outage. Two long gaps are a pattern, such as weekends.
    usual, longest = median_low(gaps), gaps[-2]
    if usual > _MAX_INTERVAL_DAYS or longest > 4 * usual:
        return None, "irregular"
    allowed = timedelta(days=longest)
    late = since_captured - allowed - timedelta(hours=settings.late_hours)
    if late > timedelta(days=settings.retire_days):
        return usual, "retired"
    # Captures may be dated up to a day before they arrive, so allow that after a recent ingest.
    in_grace = since_ingested < allowed * 0.75 and late < timedelta(days=1)
    return usual, "overdue" if late > timedelta() and not in_grace else "on_time"
