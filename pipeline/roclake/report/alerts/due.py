"""Decides what is worth a message."""

import hashlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from roclake.report.freshness import Freshness, freshness
from roclake.report.rows import Catalog, Row, rows
from roclake.settings.report import ReportSettings

Kind = Literal["confirmed", "suspect", "overdue", "refused", "recovered", "improved"]

_GOOD_NEWS = timedelta(days=7)
"""An improvement older than this is history, as in a lake that was just filled."""
_CHANGES = """
FROM regressions
LEFT JOIN (
    SELECT series_id, run, list(run) OVER (
        PARTITION BY series_id ORDER BY captured_at, run ROWS BETWEEN 2 PRECEDING AND 2 FOLLOWING
    ) AS nearby_runs
    FROM series_points SEMI JOIN regressions USING (series_id)
) USING (series_id, run)
WHERE triage IS NULL AND ratio IS NOT NULL
"""


@dataclass(frozen=True)
class Alert:
    kind: Kind
    about: tuple[str, ...]
    """With the kind, each of these makes it the same alert on another night."""
    owner: str | None
    row: Row

    @property
    def records(self) -> dict[str, str]:
        """What it is about, by the name of the record that says that it was sent."""
        return {_record_name(self.kind, about): about for about in self.about}


def due_alerts(
    catalog: Catalog, sent: Collection[str], settings: ReportSettings, now: datetime
) -> list[Alert]:
    """`sent` holds the record names of the alerts that were delivered."""
    workloads = freshness(catalog, settings, now)
    owners = {(one.workload, one.synthetic): one.owner for one in workloads}
    alerts = [*_silences(workloads), *_refusals(catalog, workloads)]
    for row in rows(catalog, _CHANGES):
        kind = _kind_of(row, sent, settings, now)
        if kind and not _was_told(kind, row, sent):
            about = (row["regression_id"], _beginning(row, row["run"]))
            alerts.append(Alert(kind, about, owners.get((row["workload"], row["synthetic"])), row))
    return [alert for alert in alerts if not any(name in sent for name in alert.records)]


def _was_told(kind: Kind, change: Row, sent: Collection[str]) -> bool:
    """A late capture can move a confirmed change's start by a run or two, and so change its id.

    Two real changes lie further apart than that, since each takes three runs to confirm.
    """
    runs = kind != "suspect" and change["nearby_runs"]
    known_as = [change["regression_id"], *(_beginning(change, run) for run in runs or ())]
    return any(_record_name(kind, about) in sent for about in known_as)


def _beginning(change: Row, run: str) -> str:
    """A slow host is one cause, whichever kernels show it as runs accumulate."""
    if change["scope"] == "host":
        return f"{change['workload']} {change['synthetic']} {change['host']} {change['gpu']} {run}"
    return f"{change['series_id']} {run}"


def _kind_of(
    change: Row, sent: Collection[str], settings: ReportSettings, now: datetime
) -> Kind | None:
    if change["ratio"] < 1:
        is_news = change["state"] == "confirmed" and now - change["confirmed_at"] < _GOOD_NEWS
        return "improved" if is_news else None
    if change["state"] == "recovered":
        return "recovered" if _was_told("confirmed", change, sent) else None
    if change["state"] == "confirmed":
        return "confirmed"
    return "suspect" if change["ratio"] > 1 + settings.suspect_percent / 100 else None


def _silences(workloads: Sequence[Freshness]) -> Iterator[Alert]:
    for one in workloads:
        if one.status == "overdue":
            about = f"{one.workload} {one.synthetic} {one.last_at.isoformat()}"
            yield Alert("overdue", (about,), one.owner, vars(one))


def _refusals(catalog: Catalog, workloads: Sequence[Freshness]) -> Iterator[Alert]:
    """Every refusal is sent: one whose workload cannot be told may well be a regular one's."""
    known = {one.workload: one for one in sorted(workloads, key=lambda one: not one.synthetic)}
    for row in rows(catalog, "FROM quarantine ORDER BY workload, source"):
        one = known.get(row["workload"])
        about = f"{row['source']} {row['run']} {row['cause']}"
        synthetic = bool(one and one.synthetic)
        yield Alert("refused", (about,), one.owner if one else None, row | {"synthetic": synthetic})


def _record_name(kind: Kind, about: str) -> str:
    """The name alone says that it was sent, so one listing answers for every alert."""
    return f"{kind}-{hashlib.sha256(about.encode(errors='replace')).hexdigest()[:24]}.json"
