"""Applies triage decisions. They refer to capture ids, so they survive relabelling and rebuilds."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, Literal

import duckdb
from pydantic import BaseModel, ValidationError

from roclake.analysis.fleet.finding import Finding
from roclake.support.errors import LakeError

Action = Literal["accepted", "muted", "false_alarm", "reopened"]


class Decision(BaseModel):
    """One record under state/triage."""

    action: Action
    regression_id: str
    capture_ids: list[str]
    """The captures of the change's first run."""
    name: str
    host: str | None
    slower: bool
    note: str | None = None
    decided_at: datetime


class Triage:
    def __init__(
        self, catalog: duckdb.DuckDBPyConnection, records: Sequence[Mapping[str, Any]]
    ) -> None:
        try:
            decisions = [Decision.model_validate(record) for record in records]
        except ValidationError as error:
            fault = error.errors()[0]
            cause = f"a record is damaged ({'.'.join(map(str, fault['loc']))}: {fault['msg']})"
            raise LakeError("state/triage", cause, "Restore or delete it") from None
        self._by_name = defaultdict(list)
        for decision in decisions:
            self._by_name[decision.name].append(decision)
        query = (
            "SELECT capture_id, workload FROM captures "
            "WHERE capture_id IN (SELECT unnest(?::VARCHAR[]))"
        )
        named = [capture_id for decision in decisions for capture_id in decision.capture_ids]
        self._workload_of = dict(catalog.execute(query, [named]).fetchall()) if named else {}

    def decision_on(self, finding: Finding) -> Decision | None:
        """The latest decision that applies. A mute also covers later changes of that name."""
        standing = None
        for decision in self._by_name.get(finding.name, ()):
            if decision.action == "muted":
                standing = decision if self._same_subject(decision, finding) else standing
            elif self._same_change(decision, finding):
                standing = None if decision.action == "reopened" else decision
            elif decision.action == "reopened" and self._same_subject(decision, finding):
                standing = None if standing and standing.action == "muted" else standing
        return standing

    def _same_subject(self, decision: Decision, finding: Finding) -> bool:
        workloads = {self._workload_of.get(capture_id) for capture_id in decision.capture_ids}
        return finding.workload in workloads and decision.host in (None, finding.host)

    def _same_change(self, decision: Decision, finding: Finding) -> bool:
        """A late capture can move the start by a run or two, and so change the id."""
        return decision.regression_id == finding.regression_id or (
            decision.slower == finding.slower
            and decision.host == finding.host
            and not set(decision.capture_ids).isdisjoint(finding.nearby_captures)
        )
