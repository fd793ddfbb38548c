"""One job from its files to its commits: the functions that run on a Dask worker."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path

from roclake.analysis.rollup_registry import compute_rollups
from roclake.ingest.commit import commit_capture
from roclake.ingest.discover.jobs import Job
from roclake.ingest.load.event_tables import LoadedCapture
from roclake.ingest.load.reading import TRANSIENT, load_captures
from roclake.ingest.load.workspace import Workspace, require_unchanged
from roclake.ingest.outcome import Outcome, failure
from roclake.ingest.raw_copy import raw_copy_of
from roclake.lake.identity import own_id
from roclake.lake.layout import store_of
from roclake.lake.quarantine import quarantine
from roclake.settings import Settings
from roclake.storage.scratch import scratch_folder
from roclake.support.errors import CaptureDeferred, CaptureRefused, RoclakeError

_ATTEMPTS = 2


def ingest_job(job: Job, settings: Settings) -> list[Outcome]:
    """An outcome for each capture of the job; none for a bundle that holds no capture."""
    return _with_retry(_ingest, job, settings)


def validate_job(job: Job, settings: Settings) -> list[Outcome]:
    """Read and check a job's captures, but write nothing."""
    return _with_retry(_validate, job, settings)


def _with_retry(
    attempt: Callable[[Job, Workspace], Iterator[Outcome]], job: Job, settings: Settings
) -> list[Outcome]:
    done: dict[str, Outcome] = {}
    for _ in range(_ATTEMPTS):
        try:
            with scratch_folder(settings) as scratch:
                for outcome in attempt(job, Workspace(job.location, settings, Path(scratch))):
                    done.setdefault(outcome.source, outcome)
            return list(done.values())
        except RoclakeError as error:
            problem = CaptureDeferred(error.source, error.cause, error.remedy)
            break
        except TRANSIENT as error:
            problem = CaptureDeferred(
                job.location,
                f"storage or memory failed while it was ingested ({error or 'out of memory'})",
                "Check the source, the lake and scratch space; the next run tries again",
            )
    return [*done.values(), failure(job.location, problem, job.format)]


def _ingest(job: Job, workspace: Workspace) -> Iterator[Outcome]:
    settings, started = workspace.settings, time.time()
    store = store_of(settings)
    with raw_copy_of(job, workspace) as raw_copy:
        for capture in _load(job, workspace):
            if isinstance(capture, Outcome):
                outcome = capture
            else:
                try:
                    outcome = commit_capture(store, capture, job, raw_copy, started, settings)
                except CaptureRefused as error:
                    outcome = failure(capture.source, error, capture.format, capture.labels)
            if outcome.refusal:
                quarantine(store, outcome.refusal)
            yield outcome


def _validate(job: Job, workspace: Workspace) -> Iterator[Outcome]:
    for capture in _load(job, workspace):
        if isinstance(capture, Outcome):
            yield capture
            continue
        counts = capture.counts
        rollups = compute_rollups(capture.files, capture.facts, workspace.settings, capture.folder)
        yield Outcome(
            capture.source,
            "valid",
            own_id(capture.facts, capture.fingerprints),
            format=capture.format,
            labels=capture.labels.values(),
            label_origins=capture.labels.origins(),
            rows=counts,
            warnings=(*capture.warnings, *(w for r in rollups.values() for w in r.warnings)),
        )


def _load(job: Job, workspace: Workspace) -> Iterator[LoadedCapture | Outcome]:
    """A file that is still being written is deferred, and not refused as truncated."""
    try:
        for capture in load_captures(job, workspace):
            require_unchanged(job.files, workspace.settings)
            yield capture
    except FileNotFoundError:
        require_unchanged(job.files, workspace.settings)
        raise
