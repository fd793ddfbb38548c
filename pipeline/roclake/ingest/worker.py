"""One unit from its files to its commits: the function that runs on a Dask worker."""

import posixpath
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from roclake.analysis.rollups.registry import compute_rollups
from roclake.formats.registry import readers
from roclake.ingest.commit import Arrival, commit_capture
from roclake.ingest.discover.jobs import Unit
from roclake.ingest.discover.label_files import GivenLabels
from roclake.ingest.load.default_labels import labels_for
from roclake.ingest.load.event_tables import Spooled
from roclake.ingest.load.reading import TRANSIENT, Reading, read_unit
from roclake.ingest.load.workspace import Stage, require_unchanged
from roclake.ingest.outcome import Outcome, failure
from roclake.lake import raw
from roclake.lake.identity import own_id
from roclake.lake.layout import store_of
from roclake.lake.quarantine import Refusal, quarantine
from roclake.schema.facts import Facts
from roclake.schema.manifest import SourceCopy
from roclake.settings import Settings
from roclake.storage.scratch import scratch_folder
from roclake.support.errors import CaptureDeferred, CaptureRefused, RoclakeError

_ATTEMPTS = 2


@dataclass(frozen=True)
class Job:
    unit: Unit
    given: GivenLabels
    preview: bool = False
    """Read and check, but write nothing."""


def run_job(job: Job, settings: Settings) -> list[Outcome]:
    """An outcome for each capture of the unit; none for a bundle that holds no capture."""
    done: dict[str, Outcome] = {}
    for _ in range(_ATTEMPTS):
        try:
            for outcome in _attempt(job, settings):
                done.setdefault(outcome.source, outcome)
            return list(done.values())
        except RoclakeError as error:
            problem = CaptureDeferred(error.source, error.cause, error.remedy)
            break
        except TRANSIENT as error:
            problem = CaptureDeferred(
                job.unit.location,
                f"storage or memory failed while it was ingested ({error or 'out of memory'})",
                "Check the source, the lake and scratch space; the next run tries again",
            )
    return [*done.values(), failure(job.unit.location, problem, job.unit.format)]


def deferred(job: Job, cause: str, remedy: str) -> Outcome:
    problem = CaptureDeferred(job.unit.location, cause, remedy)
    return failure(job.unit.location, problem, job.unit.format)


def _attempt(job: Job, settings: Settings) -> Iterator[Outcome]:
    with scratch_folder(settings) as scratch:
        work = _Work(job, settings, Stage(job.unit.location, settings, Path(scratch)))
        try:
            for reading in read_unit(job.unit, job.given, work.stage):
                # A file that is still growing is neither ingested nor blamed for being cut short.
                require_unchanged(job.unit.files, settings)
                yield work.finish(reading)
        except FileNotFoundError:
            require_unchanged(job.unit.files, settings)
            raise


class _Work:
    def __init__(self, job: Job, settings: Settings, stage: Stage) -> None:
        self.job, self.settings, self.stage = job, settings, stage
        self._store = store_of(settings)
        self._started = time.time()
        self._raw_copy = cache(self._store_raw_copy)
        paths = [entry.path for entry in job.unit.files]
        self._folder = _common_folder(paths) if paths else ""
        self._names = {path: path[len(self._folder) :].lstrip("/") for path in paths}

    def finish(self, reading: Reading) -> Outcome:
        if isinstance(reading.result, RoclakeError):
            return self._fail(reading, reading.result, Facts())
        if self.job.preview:
            return self._preview(reading, reading.result)
        arrival = Arrival(
            reading.source,
            readers()[reading.format],
            reading.result,
            labels_for(reading.result.facts, reading.place, self.settings.labels),
            self._raw_copy,
            self.job.unit.location,
            frozenset(self._names),
            self._started,
        )
        try:
            outcome = commit_capture(self._store, arrival, self.settings)
            return replace(outcome, given=reading.place.given)
        except CaptureRefused as error:
            return self._fail(reading, error, reading.result.facts)

    def _preview(self, reading: Reading, spooled: Spooled) -> Outcome:
        labels = labels_for(spooled.facts, reading.place, self.settings.labels)
        counts = spooled.counts
        rollups = compute_rollups(spooled.files, spooled.facts, self.settings, spooled.folder)
        return Outcome(
            reading.source,
            "valid",
            own_id(spooled.facts, spooled.fingerprints),
            format=reading.format,
            labels=labels.values(),
            label_origins=labels.origins(),
            rows=counts,
            warnings=(*spooled.warnings, *(w for r in rollups.values() for w in r.warnings)),
        )

    def _fail(self, reading: Reading, error: RoclakeError, facts: Facts) -> Outcome:
        labels = labels_for(facts, reading.place, self.settings.labels).values()
        outcome = replace(failure(reading.source, error, reading.format), labels=labels)
        if outcome.status == "quarantined" and not self.job.preview:
            quarantine(self._store, refusal_of(outcome, error))
        return outcome

    def _store_raw_copy(self) -> SourceCopy:
        unit, target = self.job.unit, self.stage.new_folder() / "raw"
        files = {self._names[entry.path]: self.stage.original(entry) for entry in unit.files}
        copy = raw.pack(unit.location, self._folder, files, target)
        require_unchanged(unit.files, self.settings)
        assert copy.raw
        self._store.put({copy.raw.path: target})
        target.unlink()
        return copy


def refusal_of(outcome: Outcome, error: RoclakeError) -> Refusal:
    return Refusal(
        source=outcome.source,
        reason=str(error),
        cause=error.cause,
        remedy=error.remedy,
        format=outcome.format,
        workload=outcome.labels.get("workload"),
        run=outcome.labels.get("run"),
    )


def _common_folder(paths: list[str]) -> str:
    folder = posixpath.commonprefix([posixpath.dirname(path) + "/" for path in paths])
    return folder[: folder.rindex("/")]
