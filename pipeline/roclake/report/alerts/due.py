"""Decides which alerts are due."""

import hashlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from roclake.report.freshness import Freshness, freshness
from roclake.report.rows import Catalog, Row, rows
from roclake.settings.report import ReportSettings

Kind = Literal["confirmed", "suspect", "overdue", "refused", "recovered", "improved"]

_MAX_IMPROVEMENT_AGE = timedelta(days=7)
"""Older improvements, as in a lake that was just backfilled, are not announced."""
_CHANGES = """
FROM regressions
LEFT JOIN (
    SELECT series_id, run, list(run) OVER (
        PARTITION BY series_id ORDER BY captured_at, run ROWS BETWEEN 2 PRECEDING AND 2 FOLLOWING
    ) AS nearby_runs
    FROM series_points SEMI JOIN regressions USING (series_id)
) USING (series_id, run)
WHERE triage IS NULL AND ratio IS NOT NULL AND change IS DISTINCT FROM 'shift'
    AND regression_id NOT IN ({old_history})
"""
# What an upgrade found with no evidence later than the runs that the previous detector had judged.
# One of its suspects is announced as confirmed once there is a later run.
_OLD_HISTORY = """
SELECT regression_id
FROM regressions AS found JOIN _judged_workloads USING (workload)
LEFT JOIN _judged_regressions AS earlier USING (regression_id)
LEFT JOIN (SELECT series_id, last_at FROM series) USING (series_id)
WHERE (earlier.state = 'suspect') IS DISTINCT FROM (found.state = 'suspect')
    AND until_us >= epoch_us(coalesce(
        if('suspect' IN (found.state, earlier.state), last_at, NULL), confirmed_at, started_at))
"""


@dataclass(frozen=True)
class Alert:
    kind: Kind
    about: tuple[str, ...]
    """Deduplication keys: an alert of the same kind with any of these is the same alert."""
    owner: str | None
    row: Row

    @property
    def records(self) -> dict[str, str]:
        """Each deduplication key, by the name of the record that marks it as sent."""
        return {_record_name(self.kind, about): about for about in self.about}


def due_alerts(
    catalog: Catalog, sent: Collection[str], settings: ReportSettings, now: datetime
) -> list[Alert]:
    """`sent` holds the record names of the alerts that were delivered."""
    workloads = freshness(catalog, settings, now)
    owners = {(one.workload, one.synthetic): one.owner for one in workloads}
    alerts = [*_overdue(workloads), *_refusals(catalog, workloads)]
    for row in rows(catalog, _CHANGES.format(old_history=_OLD_HISTORY)):
        kind = _kind_of(row, sent, settings, now)
        if kind and not _was_sent(kind, row, sent):
            about = (row["regression_id"], _start_key(row, row["run"]))
            alerts.append(Alert(kind, about, owners.get((row["workload"], row["synthetic"])), row))
    return [alert for alert in alerts if not any(name in sent for name in alert.records)]


def _was_sent(kind: Kind, change: Row, sent: Collection[str]) -> bool:
    """A late capture can move a confirmed change's start by a run or two, and so change its id.

    Two real changes lie further apart than that, since each takes three runs to confirm.
    """
    runs = None if kind == "suspect" else change["nearby_runs"]
    known_as = [change["regression_id"], *(change["former_ids"] or ())]
    known_as += [_start_key(change, run) for run in runs or ()]
    return any(_record_name(kind, about) in sent for about in known_as)


def _start_key(change: Row, run: str) -> str:
    """A slow host is one cause, whichever kernels show it as runs accumulate."""
    if change["scope"] == "host":
        return f"{change['workload']} {change['synthetic']} {change['host']} {change['gpu']} {run}"
    return f"{change['series_id']} {run}"


def _kind_of(
    change: Row, sent: Collection[str], settings: ReportSettings, now: datetime
) -> Kind | None:
    if change["ratio"] < 1:
        is_recent = (
            change["state"] == "confirmed" and now - change["confirmed_at"] < _MAX_IMPROVEMENT_AGE
        )
        return "improved" if is_recent else None
    if change["state"] == "recovered":
        return "recovered" if _was_sent("confirmed", change, sent) else None
    if change["state"] == "confirmed":
        return "confirmed"
    return "suspect" if change["ratio"] > 1 + settings.suspect_percent / 100 else None


def _overdue(workloads: Sequence[Freshness]) -> Iterator[Alert]:
    for one in workloads:
        if one.status == "overdue":
            about = f"{one.workload} {one.synthetic} {one.last_at.isoformat()}"
            yield Alert("overdue", (about,), one.owner, vars(one))


def _refusals(catalog: Catalog, workloads: Sequence[Freshness]) -> Iterator[Alert]:
    """Alert on every refusal, since one with an unknown workload may belong to a regular one."""
    known = {one.workload: one for one in sorted(workloads, key=lambda one: not one.synthetic)}
    for row in rows(catalog, "FROM quarantine ORDER BY workload, source"):
        one = known.get(row["workload"])
        about = f"{row['source']} {row['run']} {row['cause']}"
        synthetic = bool(one and one.synthetic)
        yield Alert("refused", (about,), one.owner if one else None, row | {"synthetic": synthetic})


def _record_name(kind: Kind, about: str) -> str:
    """The key is hashed into the file name, so one listing shows which alerts were sent."""
    return f"{kind}-{hashlib.sha256(about.encode(errors='replace')).hexdigest()[:24]}.json"
