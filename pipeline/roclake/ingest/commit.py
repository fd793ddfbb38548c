"""Commits a loaded capture: merge it with the stored one, analyse, upload, write the manifest."""

import re
import time
from collections.abc import Callable
from dataclasses import replace

from roclake.analysis.rollup_registry import compute_rollups
from roclake.ingest.discover.jobs import Job
from roclake.ingest.load.event_tables import LoadedCapture
from roclake.ingest.merge import adds_to, is_one_stage_of, merge_with_stored
from roclake.ingest.outcome import Outcome
from roclake.lake.identity import claim_id
from roclake.lake.manifests import Manifests
from roclake.lake.parquet import put_tables
from roclake.schema.facts import Facts
from roclake.schema.manifest import Manifest, SourceCopy
from roclake.settings import Settings
from roclake.storage.store import Store
from roclake.support.errors import CaptureDeferred

_GREW = "it has more than was ingested before"


def commit_capture(
    store: Store,
    capture: LoadedCapture,
    job: Job,
    raw_copy: Callable[[], SourceCopy],
    started: float,
    settings: Settings,
) -> Outcome:
    """`raw_copy` uploads the job's original files, once for all of its captures."""
    duplicate = Outcome(
        capture.source,
        "duplicate",
        format=capture.format,
        provisional=capture.provisional,
        given=capture.labels,
    )
    if original := _original_of(store, capture.facts):
        reason = "it is an export of a capture that the lake has"
        return replace(duplicate, capture_id=original, reason=reason)
    capture_id = claim_id(store, capture.format, capture.facts, capture.fingerprints)
    manifests = Manifests(store)
    duplicate = replace(duplicate, capture_id=capture_id)
    while True:  # again if another writer commits this capture first
        stored = manifests.latest(capture_id)
        if stored and stored.merged_into:
            reason = "it is a part of that capture"
            return replace(duplicate, capture_id=stored.merged_into, reason=reason)
        if stored and stored.removed:
            return replace(duplicate, reason="it was removed from the lake")
        if stored and _is_own_work(stored, capture, job):
            return _ingested(duplicate, stored, _GREW)
        if stored and not adds_to(store, stored, capture, job):
            reason = f"already ingested from {stored.source}"
            if is_one_stage_of(stored, capture):
                reason += ". Any other stage is read only from its own file"
            return replace(duplicate, reason=reason)
        merged, copies = merge_with_stored(store, stored, capture, job) if stored else (capture, ())
        manifest = build_manifest(store, capture_id, merged, (*copies, raw_copy()), settings)
        require_within_grace(capture.source, started, settings)
        manifest = manifest.model_copy(update={"ingestion": job.ingestion})
        if stored:
            manifest = manifest.revised("grew", ingested_at=stored.ingested_at)
        if committed := manifests.commit_after(stored, manifest):
            change = _GREW
            if stored and is_one_stage_of(capture, stored):
                change = "it now holds one stage. Any other stage is read only from its own file"
            return _ingested(duplicate, committed, change)


def _is_own_work(stored: Manifest, capture: LoadedCapture, job: Job) -> bool:
    """Whether an earlier attempt at this job committed it, and its result was lost."""
    same_job = stored.ingestion == job.ingestion and stored.sources[-1].location == job.location
    return bool(job.ingestion) and same_job and stored.source == capture.source


def _ingested(outcome: Outcome, manifest: Manifest, change: str) -> Outcome:
    return replace(
        outcome,
        status="ingested",
        reason=f"revision {manifest.revision}: {change}" if manifest.revision > 1 else None,
        labels=manifest.labels.values(),
        rows=manifest.counts,
        warnings=tuple(manifest.all_warnings()),
    )


def build_manifest(
    store: Store,
    capture_id: str,
    capture: LoadedCapture,
    sources: tuple[SourceCopy, ...],
    settings: Settings,
) -> Manifest:
    """Compute the rollups and upload all tables. Nothing shows until the result is committed."""
    files = dict(capture.files)
    rollups = compute_rollups(files, capture.facts, settings, capture.folder)
    return Manifest(
        capture_id=capture_id,
        source=capture.source,
        format=capture.format,
        reader_version=capture.reader_version,
        richness=capture.richness,
        provisional=capture.provisional,
        sources=sources,
        facts=capture.facts,
        labels=capture.labels,
        caps=settings.caps.model_dump(),
        counts={view: file.rows for view, file in files.items()},
        tables=put_tables(store, capture_id, capture.labels, files),
        rollups=rollups,
        fingerprints=capture.fingerprints,
        notes=capture.notes,
        warnings=tuple(capture.warnings),
    )


def require_within_grace(source: str, started: float, settings: Settings) -> None:
    """Past the grace period, `vacuum` may have deleted the files that are about to be committed."""
    if time.time() - started > settings.grace_hours * 3600:
        raise CaptureDeferred(
            source,
            f"it took longer than the grace period of {settings.grace_hours:g} hours",
            "Raise grace_hours",
        )


def _original_of(store: Store, facts: Facts) -> str | None:
    """An export holds less than its original, even in a richer format, and must not replace it."""
    if not re.fullmatch("[0-9a-f]{16}", facts.exported_from or ""):
        return None
    stored = Manifests(store).latest(str(facts.exported_from))
    return stored.capture_id if stored and not stored.facts.exported_from else None
