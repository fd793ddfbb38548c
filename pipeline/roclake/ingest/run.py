"""One ingestion on the submitter: skips unchanged sources, runs the rest and caches the results."""

import hashlib
import os
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import cache

from roclake.cluster.runner import run_tasks
from roclake.formats.registry import readers
from roclake.ingest import worker
from roclake.ingest.discover.jobs import Job
from roclake.ingest.discover.named_files import empty_bundle
from roclake.ingest.discover.period import Period
from roclake.ingest.discover.source_cache import CachedJob, SourceCache, labels_stamp
from roclake.ingest.discover.sources import Discovery, discover, resolve_sources
from roclake.ingest.discover.vanished import vanished_sources, with_mount
from roclake.ingest.label_edits import LabelEdits, ListedCapture
from roclake.ingest.outcome import UNCHANGED, IngestReport, Outcome, failure
from roclake.lake import quarantine
from roclake.lake.layout import open_lake
from roclake.lake.manifests import Manifests
from roclake.lake.stored_settings import store_settings
from roclake.schema.labels import clean_labels
from roclake.settings import Settings
from roclake.storage.locations import absolute, is_local
from roclake.support.errors import CaptureRefused, RoclakeError, UsageError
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
        self._named = frozenset(map(absolute, sources))
        self._store = None if preview else open_lake(self.settings, create=True)
        if self._store:
            self.settings = store_settings(self._store, self.settings)
        self._cache = SourceCache(self._store)
        self._quarantined = set(self._store.walk(quarantine.FOLDER)) if self._store else set()
        self._listed: list[ListedCapture] = []
        self._not_ingested: list[str] = []
        self._unread: list[CaptureRefused] = []
        self._stamps_to_cache: dict[str, str] = {}
        """By job, the stamp of its labels, which is cached once their edits are applied."""
        self._last_results: dict[str, CachedJob | None] = {}
        """By job. They are looked up in path order, which is much cheaper than as jobs finish."""
        self._conditions = cache(self._current_conditions)

    @collector_paused()
    def discover(self, settle_seconds: float = 0, period: Period | None = None) -> None:
        found = discover(
            self._roots, self.settings, self._cache, settle_seconds, period, self._named
        )
        self.report = IngestReport(
            ignored=found.ignored, notes=found.notes, unchanged=found.unchanged
        )
        self.jobs, self._listed, self._not_ingested = [], [], found.unsettled
        self._unread = found.unread
        self._report_problems(found.problems)
        self._release_outdated(found)
        ingestion = uuid.uuid4().hex[:16]
        for job in (replace(job, ingestion=ingestion) for job in found.jobs):
            cached = self._last_results[job.key] = self._cache.get_job(job.key)
            if cached and self._is_current(cached, job):
                self._report_cached(job, cached)
            else:
                self.jobs.append(job)

    def execute(self, progress: Progress = lambda done, total: None) -> IngestReport:
        saved = time.monotonic()
        progress(0, len(self.jobs))
        try:
            for done, (job, outcomes) in enumerate(self._run_jobs(), 1):
                self.report.outcomes += outcomes
                if not outcomes:
                    self._note_no_capture(job)
                self._cache_result(job, outcomes)
                progress(done, len(self.jobs))
                if time.monotonic() - saved > _SAVE_EVERY_SECONDS:
                    self._save(interim=True)
                    saved = time.monotonic()
            self._report_unread()
            if self._store:
                self._apply_label_edits()
        finally:
            self._save()
        self.report.outcomes.sort(key=lambda outcome: outcome.source)
        return self.report

    def _run_jobs(self) -> Iterator[tuple[Job, list[Outcome]]]:
        """Each job with its outcomes, as they finish. Raises LakeError if the lake goes away."""
        function, deferrals = worker.ingest_job if self._store else worker.validate_job, 0
        with closing(run_tasks(function, self.jobs, self.settings)) as finished:
            for job, result in finished:
                if isinstance(result, RoclakeError):
                    result = [failure(job.location, result, job.format)]
                yield job, result
                deferrals = deferrals + 1 if any(o.status == "deferred" for o in result) else 0
                # With the store down, every remaining job would wait out all of its retries. So
                # check it after 4, 8, 16... deferrals in a row.
                if self._store and deferrals >= 4 and deferrals.bit_count() == 1:
                    open_lake(self.settings)

    def _save(self, *, interim: bool = False) -> None:
        with suppress(OSError):  # without it, the next run only reads more
            self._cache.save(interim=interim)

    def _note_no_capture(self, job: Job) -> None:
        self.report.ignored += 1
        if job.location in self._named:
            self._unread.append(empty_bundle(job.location))

    def _report_unread(self) -> None:
        """Named files that are no captures. With captures they get a note, as in `ingest run/*`."""
        if self.report.outcomes or self.report.duplicate:
            self.report.notes += [
                f"{why.source}: ignored, since {why.cause}." for why in self._unread
            ]
        else:
            self.report.ignored = max(self.report.ignored - len(self._unread), 0)
            self._report_problems([(why.source, why) for why in self._unread])

    def _report_problems(self, problems: Sequence[tuple[str, RoclakeError]]) -> None:
        for source, error in problems:
            outcome = failure(source, error)
            self.report.outcomes.append(outcome)
            if self._store and outcome.refusal:
                quarantine.quarantine(self._store, with_mount(outcome.refusal))
                self._cache.put_job(
                    f"unread {source}", CachedJob("", None, "", [_recorded(outcome)])
                )

    def _release_outdated(self, found: Discovery) -> None:
        """Remove the quarantine entries of sources that were deleted, or are no longer refused."""
        if not (self._store and self._quarantined):
            return
        for source in vanished_sources(self._store, self._quarantined, found, self._cache):
            self._release(source)
        for part in found.regrouped:
            for capture in part.unpack():
                self._release(capture.source)  # it was refused for a label file

    def _is_current(self, cached: CachedJob, job: Job) -> bool:
        refused = [source for source, status, *_ in cached.outcomes if status == "quarantined"]
        return (
            cached.signature == job.signature
            and (cached.conditions is None or cached.conditions == self._conditions(job.format))
            and all(map(self._is_quarantined, refused))
        )

    def _current_conditions(self, format: str) -> str:
        """A hash of all that could change a refusal, other than the source."""
        concerned = [readers()[format]] if format in readers() else readers().values()
        abilities = [reader.abilities(self.settings) for reader in concerned]
        text = repr((self.settings.caps, self.settings.traces, abilities))
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    def _report_cached(self, job: Job, cached: CachedJob) -> None:
        labels_changed = cached.labels != labels_stamp(job.labels)
        if labels_changed and job.format not in readers():
            # A bundle has label files of its own, which only reading it can show.
            self.jobs.append(job)
            return
        if not cached.outcomes:
            self._note_no_capture(job)
        for source, status, capture_id, reason in cached.outcomes:
            outcome = Outcome(source, status, capture_id, reason, job.format, skipped=True)
            if status != "quarantined":
                outcome = replace(outcome, status="duplicate", reason=UNCHANGED)
                self._release(source)  # it was refused for a label file that is now correct
                self._note_capture(job, outcome, labels_changed)
            self.report.outcomes.append(outcome)

    def _is_quarantined(self, source: str) -> bool:
        return bool(self._quarantined) and quarantine.refusal_key(source) in self._quarantined

    def _release(self, source: str) -> None:
        if self._store and self._is_quarantined(source):
            quarantine.release(self._store, source)

    def _apply_label_edits(self) -> None:
        assert self._store
        edits = LabelEdits(
            Manifests(self._store),
            self._listed,
            self.report.unchanged,
            self._not_ingested,
            self._cache.capture_ids,
            self.settings,
        )
        self.report.relabelled = edits.apply()
        self.report.notes += [
            f"{path}: its new {', '.join(sorted(keys))} came with newer captures, so earlier ones "
            "keep their labels. Use `roclake relabel` to change those too."
            for path, keys in edits.declined.items()
        ]
        for key, stamp in self._stamps_to_cache.items():
            if cached := self._cache.get_job(key):
                self._cache.put_job(key, cached._replace(labels=stamp))

    def _note_capture(self, job: Job, outcome: Outcome, may_differ: bool) -> None:
        if outcome.capture_id:
            given = outcome.given or job.labels
            self._listed.append(ListedCapture(outcome.capture_id, job.location, given, may_differ))
        if may_differ:
            self._stamps_to_cache[job.key] = labels_stamp(job.labels)

    def _cache_result(self, job: Job, outcomes: list[Outcome]) -> None:
        last = self._last_results[job.key]
        for outcome in outcomes:
            if outcome.error and not (last and last.signature == job.signature):
                self._not_ingested.append(job.location)
            elif not outcome.error:
                # A first revision, which gives no reason, has the labels that its source has.
                self._note_capture(job, outcome, may_differ=outcome.reason is not None)
        if self._store is None or any(outcome.status == "deferred" for outcome in outcomes):
            return
        refused = {outcome.source for outcome in outcomes if outcome.status == "quarantined"}
        earlier = [known[0] for known in last.outcomes] if last else []
        # A file that was refused while it was alone may now be a part of this capture.
        paths = [] if refused else [entry.path for entry in job.files]
        try:
            for source in {job.location, *earlier, *paths, *(o.source for o in outcomes)} - refused:
                self._release(source)
            for refusal in (o.refusal for o in outcomes if is_local(o.source)):
                if refusal:  # a worker may have other mounts, so they are recorded here
                    quarantine.quarantine(self._store, with_mount(refusal))
        except OSError:
            return  # not cached, so the next run does it again
        may_improve = bool(refused) or any(outcome.provisional for outcome in outcomes)
        cached = CachedJob(
            job.signature,
            self._conditions(job.format) if may_improve or not outcomes else None,
            "" if job.key in self._stamps_to_cache else labels_stamp(job.labels),
            [_recorded(outcome) for outcome in outcomes],
        )
        self._cache.put_job(job.key, cached)


def _recorded(outcome: Outcome) -> list[str | None]:
    return [outcome.source, outcome.status, outcome.capture_id, outcome.reason]
