"""One ingestion on the submitter: what to skip, what to hand out, and what to remember."""

import hashlib
import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache

from roclake.cluster.runner import run_jobs
from roclake.formats.registry import readers
from roclake.ingest.discover.jobs import Unit
from roclake.ingest.discover.label_files import GivenLabels
from roclake.ingest.discover.period import Period
from roclake.ingest.discover.source_cache import Seen, Visit
from roclake.ingest.discover.sources import Found, discover, resolve_sources
from roclake.ingest.outcome import IngestReport, Outcome, failure
from roclake.ingest.worker import Job, refusal_of
from roclake.lake import quarantine
from roclake.lake.layout import open_lake
from roclake.lake.manifests import Manifests
from roclake.schema.labels import clean_labels
from roclake.schema.manifest import Manifest
from roclake.settings import Settings
from roclake.storage.locations import absolute, is_within
from roclake.support.errors import UsageError
from roclake.support.garbage_collection import collector_paused

Progress = Callable[[int, int], None]
"""Called with the sources done so far and their total."""

_SAVE_EVERY_SECONDS = 60


class Ingestion:
    """Call `discover`, then `execute`. With `preview`, no lake is touched."""

    @collector_paused()
    def __init__(
        self,
        sources: Sequence[str | os.PathLike[str]],
        settings: Settings,
        *,
        preview: bool = False,
    ) -> None:
        try:
            labels = clean_labels(settings.labels)
        except ValueError as error:
            raise UsageError("labels", str(error), "Correct the label") from None
        # Workers have other working folders.
        self.settings = settings.model_copy(
            update={"lake": absolute(settings.lake), "labels": labels}
        )
        self.report = IngestReport()
        self.jobs: list[Job] = []
        self._roots = resolve_sources(sources, settings)
        self._store = None if preview else open_lake(self.settings, create=True)
        self._seen = Seen(self._store)
        self._quarantined = set(self._store.walk(quarantine.FOLDER)) if self._store else set()
        self._conditions = cache(self._current_conditions)

    @collector_paused()
    def discover(self, settle_seconds: float = 0, period: Period | None = None) -> None:
        found = discover(self._roots, self.settings, self._seen, settle_seconds, period)
        self.report = IngestReport(ignored=found.ignored, notes=found.notes)
        self.jobs = []
        self._report_problems(found)
        self._release_vanished(found)
        for unit, given in found.units:
            visit = self._seen.last_visit(unit.key)
            if visit and self._still_holds(visit, unit):
                self._repeat(unit, given, visit)
            else:
                self.jobs.append(Job(unit, given, preview=self._store is None))

    def execute(self, progress: Progress = lambda done, total: None) -> IngestReport:
        saved = time.monotonic()
        progress(0, len(self.jobs))
        try:
            for done, (job, outcomes) in enumerate(run_jobs(self.jobs, self.settings), 1):
                self.report.captures += outcomes
                self.report.ignored += not outcomes
                self._remember(job, outcomes)
                progress(done, len(self.jobs))
                if time.monotonic() - saved > _SAVE_EVERY_SECONDS:
                    self._save(interim=True)
                    saved = time.monotonic()
        finally:
            self._save()
        self.report.captures.sort(key=lambda outcome: outcome.source)
        return self.report

    def _save(self, *, interim: bool = False) -> None:
        with suppress(OSError):  # without it, the next run merely reads more
            self._seen.save(interim=interim)

    def _report_problems(self, found: Found) -> None:
        for source, error in found.problems:
            outcome = failure(source, error)
            self.report.captures.append(outcome)
            if self._store and outcome.status == "quarantined":
                quarantine.quarantine(self._store, refusal_of(outcome, error))
                self._seen.note_visit(f"unread {source}", Visit("", None, "", [_recorded(outcome)]))

    def _release_vanished(self, found: Found) -> None:
        """Deleting a refused source is one way to deal with it."""
        units = [*(unit for unit, _ in found.units), *found.passed_over]
        keys = {unit.key for unit in units}
        present = {unit.location for unit in units} | dict(found.problems).keys()
        for key, source in self._seen.refusals():
            is_listed = any(is_within(source, root) for root in found.roots)
            if is_listed and key not in keys and source not in present:
                self._release(source)

    def _still_holds(self, visit: Visit, unit: Unit) -> bool:
        refused = [source for source, status, *_ in visit.outcomes if status == "quarantined"]
        return (
            visit.signature == unit.signature
            and (visit.conditions is None or visit.conditions == self._conditions(unit.format))
            and all(map(self._is_quarantined, refused))
        )

    def _current_conditions(self, format: str) -> str:
        """All that could change a refusal, other than the source."""
        concerned = [readers()[format]] if format in readers() else readers().values()
        abilities = [reader.abilities(self.settings) for reader in concerned]
        text = repr((self.settings.caps, self.settings.traces, abilities))
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    def _repeat(self, unit: Unit, given: GivenLabels, visit: Visit) -> None:
        if visit.labels != given.stamp and unit.format not in readers():
            # A bundle has label files of its own, which only reading it can show.
            self.jobs.append(Job(unit, given))
            return
        self.report.ignored += not visit.outcomes
        for source, status, capture_id, reason in visit.outcomes:
            outcome = Outcome(source, status, capture_id, reason, unit.format, skipped=True)
            if status != "quarantined":
                outcome = replace(outcome, status="duplicate", reason="unchanged since it was read")
                self._release(source)  # it was there for a label file, since mended
                if visit.labels != given.stamp:
                    self._relabel(unit, capture_id, given)
            self.report.captures.append(outcome)
        if visit.labels != given.stamp:
            self._seen.note_visit(unit.key, visit._replace(labels=given.stamp))

    def _is_quarantined(self, source: str) -> bool:
        return bool(self._quarantined) and quarantine.refusal_key(source) in self._quarantined

    def _release(self, source: str) -> None:
        if self._store and self._is_quarantined(source):
            quarantine.release(self._store, source)

    def _relabel(self, unit: Unit, capture_id: str, given: GivenLabels) -> None:
        def decide(latest: Manifest | None) -> Manifest | None:
            # A copy that lies elsewhere has no say in the labels of the original.
            if latest is None or all(copy.location != unit.location for copy in latest.sources):
                return None
            labels = latest.labels.with_given(given.file, given.path or latest.labels.path)
            if latest.removed or labels == latest.labels:
                return None
            return latest.revised("relabel", labels=labels)

        assert self._store
        self.report.relabelled += Manifests(self._store).commit(capture_id, decide) is not None

    def _remember(self, job: Job, outcomes: list[Outcome]) -> None:
        if self._store is None or any(outcome.status == "deferred" for outcome in outcomes):
            return
        refused = {outcome.source for outcome in outcomes if outcome.status == "quarantined"}
        last = self._seen.last_visit(job.unit.key)
        earlier = [known[0] for known in last.outcomes] if last else []
        try:
            for source in {job.unit.location, *earlier, *(o.source for o in outcomes)} - refused:
                self._release(source)
            for outcome in outcomes:
                if outcome.status == "duplicate" and outcome.capture_id:
                    given = outcome.given or job.given
                    self._relabel(job.unit, outcome.capture_id, given)
        except OSError:
            return  # not remembered, so the next run does it again
        waits = bool(refused) or any(outcome.provisional for outcome in outcomes)
        visit = Visit(
            job.unit.signature,
            self._conditions(job.unit.format) if waits or not outcomes else None,
            job.given.stamp,
            [_recorded(outcome) for outcome in outcomes],
        )
        self._seen.note_visit(job.unit.key, visit)


def _recorded(outcome: Outcome) -> list[str | None]:
    return [outcome.source, outcome.status, outcome.capture_id, outcome.reason]
