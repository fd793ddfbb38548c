"""Decides what is worth a message."""

import hashlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from pipeline.model.settings.report import ReportSettings
from pipeline.report.freshness import Freshness, freshness
from pipeline.report.rows import Catalog, Row, rows

Kind = Literal["confirmed", "suspect", "overdue", "refused", "recovered", "improved"]

_GOOD_NEWS = timedelta(days=7)
"""An improvement older than this is history, as in a lake that was just filled."""
_CHANGES = "FROM regressions WHERE triage IS NULL AND ratio IS NOT NULL"


@dataclass(frozen=True)
class Alert:
    kind: Kind
    about: str
    """With the kind, what makes it the same alert on another night."""
    owner: str | None
    row: Row

    @property
    def record_name(self) -> str:
        return _record_name(self.kind, self.about)


def due_alerts(
    catalog: Catalog, sent: Collection[str], settings: ReportSettings, now: datetime
) -> list[Alert]:
    """`sent` holds the record names of the alerts that were delivered."""
    workloads = freshness(catalog, settings, now)
    owners = {(one.workload, one.synthetic): one.owner for one in workloads}
    alerts = [*_silences(workloads), *_refusals(catalog, workloads)]
    for row in rows(catalog, _CHANGES):
        if kind := _kind_of(row, sent, settings, now):
            # A suspect's id may still change, but its series and first run tell it apart.
            about = (
                f"{row['series_id']} {row['run']} {row['host']}"
                if kind == "suspect"
                else row["regression_id"]
            )
            alerts.append(Alert(kind, about, owners.get((row["workload"], row["synthetic"])), row))
    return [alert for alert in alerts if alert.record_name not in sent]


def _kind_of(
    change: Row, sent: Collection[str], settings: ReportSettings, now: datetime
) -> Kind | None:
    if change["ratio"] < 1:
        is_news = change["state"] == "confirmed" and now - change["confirmed_at"] < _GOOD_NEWS
        return "improved" if is_news else None
    if change["state"] == "recovered":
        return "recovered" if _record_name("confirmed", change["regression_id"]) in sent else None
    if change["state"] == "confirmed":
        return "confirmed"
    return "suspect" if change["ratio"] > 1 + settings.suspect_percent / 100 else None


def _silences(workloads: Sequence[Freshness]) -> Iterator[Alert]:
    for one in workloads:
        if one.status == "overdue":
            about = f"{one.workload} {one.synthetic} {one.last_at.isoformat()}"
            yield Alert("overdue", about, one.owner, vars(one))


def _refusals(catalog: Catalog, workloads: Sequence[Freshness]) -> Iterator[Alert]:
    """Every refusal is sent: one whose workload cannot be told may well be a regular one's."""
    known = {one.workload: one for one in sorted(workloads, key=lambda one: not one.synthetic)}
    for row in rows(catalog, "FROM quarantine ORDER BY workload, source"):
        one = known.get(row["workload"])
        about = f"{row['source']} {row['run']} {row['cause']}"
        synthetic = bool(one and one.synthetic)
        yield Alert("refused", about, one.owner if one else None, row | {"synthetic": synthetic})


def _record_name(kind: Kind, about: str) -> str:
    """The name alone says that it was sent, so one listing answers for every alert."""
    return f"{kind}-{hashlib.sha256(about.encode(errors='replace')).hexdigest()[:24]}.json"
