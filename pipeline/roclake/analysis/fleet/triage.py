"""Applies triage decisions. They refer to capture ids, so they survive relabelling and rebuilds.

A regression's id comes from its first slow run. When that run is removed, or late captures move the
start, the decision is matched to the change by its other slow runs.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from statistics import multimode
from typing import Any, Literal, NamedTuple

import duckdb
from pydantic import BaseModel, Field, PositiveFloat, ValidationError

from roclake.analysis.fleet.finding import NEARBY_RUNS, Finding
from roclake.support.errors import LakeError

Action = Literal["accepted", "muted", "false_alarm", "reopened"]

_MAX_GROWTH = 1.5
"""A change in other runs is a different one if its logarithm is this many times larger."""
_PLACES = """
SELECT capture_id, workload, epoch_us(captured_at), removed FROM (
    SELECT capture_id, workload, captured_at, false AS removed FROM captures
    UNION ALL SELECT capture_id, workload, captured_at, true FROM _removed
) WHERE capture_id IN (SELECT unnest(?::VARCHAR[]))
"""
_IN_SERIES = """
SELECT capture_id FROM captures
WHERE capture_id IN (SELECT unnest(?::VARCHAR[])) AND epoch(captured_at) > 0
    AND coalesce(labels['baseline'], '') <> 'false'
"""
_POINTS = """
SELECT series_id, run, epoch_us(any_value(points.captured_at)) AS time,
    epoch_us(min(ingested_at)), list(capture_id), list(host)
FROM series_points AS points JOIN captures USING (workload, run)
WHERE series_id IN (SELECT unnest(?::VARCHAR[])) GROUP BY series_id, run ORDER BY time, run
"""


class Decision(BaseModel):
    """One record under state/triage. The first release wrote no field after `decided_at`."""

    action: Action
    regression_id: str
    capture_ids: list[str]
    """The captures of the change's first run."""
    name: str
    host: str | None
    slower: bool
    note: str | None = None
    decided_at: datetime
    group_id: str | None = None
    """Set if it was made on the whole group."""
    later_capture_ids: list[str] = Field(default_factory=list)
    """A capture from each of the next runs at the new level."""
    series_id: str | None = None
    ratio: PositiveFloat | None = None

    @property
    def decided_us(self) -> int:
        return round(self.decided_at.timestamp() * 1e6)

    @property
    def all_capture_ids(self) -> list[str]:
        return [*self.capture_ids, *self.later_capture_ids]


def captures_of(record: Mapping[str, Any]) -> list[str]:
    """The captures with which a stored decision goes into an archive."""
    return [*(record.get("capture_ids") or ()), *(record.get("later_capture_ids") or ())]


class _Place(NamedTuple):
    workload: str
    time: int
    removed: bool


class _Point(NamedTuple):
    """One run of a series."""

    run: str
    time: int
    ingested: int
    capture_ids: list[str]
    hosts: list[str | None]


class Triage:
    def __init__(
        self,
        catalog: duckdb.DuckDBPyConnection,
        records: Sequence[Mapping[str, Any]],
        findings: Sequence[Finding],
    ) -> None:
        self._decisions = _validated(records)
        names = {decision.name for decision in self._decisions}
        self._findings: dict[str, list[Finding]] = defaultdict(list)
        decided_as = {decision.regression_id: decision.name for decision in self._decisions}
        for finding in findings:
            # A kernel's finding may since be told as its operator's.
            ids = (finding.regression_id, *finding.former_ids)
            for name in names & {finding.name, *finding.former_names, *map(decided_as.get, ids)}:
                self._findings[name].append(finding)
        self._places: dict[str, _Place] = {}
        self._in_series: set[str] = set()
        self._points: dict[str, list[_Point]] = defaultdict(list)
        if self._decisions:
            self._read(catalog)
        self._standing: dict[str, Decision | None] = {}
        self._applied = [self._apply(decision) for decision in self._decisions]

    def decision_on(self, finding: Finding) -> Decision | None:
        """The latest decision that applies. A mute also covers later changes of that name."""
        return self._standing.get(finding.regression_id)

    def history(self) -> Iterator[dict[str, Any]]:
        """The rows of `triage_history`."""
        for decision, ids in zip(self._decisions, self._applied, strict=True):
            regression_ids: Sequence[str | None] = ids or (None,)
            for regression_id in regression_ids:
                yield {
                    "regression_id": regression_id,
                    "workload": min(self._workloads(decision), default=None),
                    "name": decision.name,
                    "action": decision.action,
                    "note": decision.note,
                    "decided_at": decision.decided_us,
                    "decided_on": decision.group_id or decision.regression_id,
                    "on_group": decision.group_id is not None,
                    "standing": self._standing.get(regression_id or "") is decision,
                }

    def _read(self, catalog: duckdb.DuckDBPyConnection) -> None:
        named = [id for decision in self._decisions for id in decision.all_capture_ids]
        for capture_id, *place in catalog.execute(_PLACES, [named]).fetchall():
            self._places[capture_id] = _Place(*place)
        self._in_series = {id for (id,) in catalog.execute(_IN_SERIES, [named]).fetchall()}
        series = list({one.series_id for same in self._findings.values() for one in same})
        for series_id, *point in catalog.execute(_POINTS, [series]).fetchall():
            self._points[series_id].append(_Point(*point))

    def _apply(self, decision: Decision) -> list[str]:
        """Make it the standing decision where it applies, and return those regressions' ids."""
        workloads = self._workloads(decision)
        subject = {
            finding.regression_id
            for finding in self._findings[decision.name]
            if finding.workload in workloads and decision.host in (None, finding.host)
        }
        ids = self._same_change(decision, workloads)
        if decision.action == "muted":
            ids |= subject
        elif decision.action == "reopened":
            ids |= {id for id in subject if (d := self._standing.get(id)) and d.action == "muted"}
        for id in ids:
            earlier = self._standing.get(id)
            if decision.note is None and earlier and earlier.action == decision.action:
                decision.note = earlier.note
            self._standing[id] = None if decision.action == "reopened" else decision
        return sorted(ids)

    def _workloads(self, decision: Decision) -> list[str]:
        """Where most of its captures are now, or else where they were when removed."""
        places = [self._places[id] for id in decision.all_capture_ids if id in self._places]
        live = [place for place in places if not place.removed]
        return multimode(place.workload for place in live or places)

    def _same_change(self, decision: Decision, workloads: Sequence[str]) -> set[str]:
        """The id of the one change that was decided on, if it is still found."""
        findings = self._findings[decision.name]
        if any(finding.regression_id == decision.regression_id for finding in findings):
            return {decision.regression_id}
        if heirs := {f.regression_id for f in findings if decision.regression_id in f.former_ids}:
            return heirs
        candidates = [
            finding
            for finding in findings
            if (finding.slower, finding.host) == (decision.slower, decision.host)
            and finding.workload in workloads
            and self._has_moved_to(decision, finding)
        ]
        candidates.sort(
            key=lambda f: (f.series_id != decision.series_id, f.started_at, f.regression_id)
        )
        return {finding.regression_id for finding in candidates[:1]}

    def _has_moved_to(self, decision: Decision, finding: Finding) -> bool:
        points = self._points[finding.series_id]
        if finding.against_peers:
            points = [point for point in points if finding.hosts[0] in point.hosts]
        start = next((n for n, point in enumerate(points) if point.run == finding.run), len(points))
        slow, own = points[start : start + finding.runs], set(decision.all_capture_ids)
        if any(own.intersection(point.capture_ids) for point in slow):
            return True
        is_in_series = any(own.intersection(point.capture_ids) for point in points)
        is_elsewhere = own & self._in_series or decision.series_id not in (None, finding.series_id)
        if is_elsewhere and not is_in_series:
            return False  # it is about another series, such as that of another GPU model
        size = abs(math.log(finding.ratio))
        if decision.ratio and size > _MAX_GROWTH * abs(math.log(decision.ratio)):
            return False
        times = [self._places[id].time for id in decision.capture_ids if id in self._places]
        if not slow or not times or slow[-1].time < min(times):
            return False
        # Runs at the old level in between make it a new change, unless they only arrived late.
        between = [point for point in points[:start] if point.time >= min(times)]
        if slow[0].ingested <= decision.decided_us:
            between = [point for point in between if point.ingested <= decision.decided_us]
        return len(between) <= NEARBY_RUNS


def _validated(records: Sequence[Mapping[str, Any]]) -> list[Decision]:
    try:
        return [Decision.model_validate(record) for record in records]
    except ValidationError as error:
        fault = error.errors()[0]
        cause = f"a record is damaged ({'.'.join(map(str, fault['loc']))}: {fault['msg']})"
        raise LakeError("state/triage", cause, "Restore or delete it") from None
