"""Decides what a capture that was read means for the lake, and commits it."""

import re
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from roclake.analysis.rollups.registry import compute_rollups
from roclake.formats.reader import Reader
from roclake.ingest.load.event_tables import Spooled
from roclake.ingest.merge import overlap
from roclake.ingest.outcome import Outcome
from roclake.lake.identity import claim_id
from roclake.lake.manifests import Manifests
from roclake.lake.tables import fetch_tables, put_tables
from roclake.schema.facts import Facts
from roclake.schema.labels import Labels
from roclake.schema.manifest import Manifest, SourceCopy
from roclake.settings import Settings
from roclake.storage.store import Store
from roclake.support.errors import CaptureDeferred, CaptureRefused


@dataclass(frozen=True)
class Arrival:
    """A capture in a worker's scratch space."""

    source: str
    reader: Reader
    spooled: Spooled
    labels: Labels
    raw_copy: Callable[[], SourceCopy]
    """Stores the source's raw copy, once for all of its captures."""
    unit_location: str
    file_paths: frozenset[str]
    started: float


def commit_capture(store: Store, arrival: Arrival, settings: Settings) -> Outcome:
    if original := _original_of(store, arrival.spooled.facts):
        why = "it is an export of a capture that the lake has"
        return Outcome(arrival.source, "duplicate", original, why, arrival.reader.format)
    capture_id = claim_id(store, arrival.spooled.facts, arrival.spooled.fingerprints)
    reason: str | None = None

    def decide(latest: Manifest | None) -> Manifest | None:
        nonlocal reason
        if latest is None:
            reason = None
            return build_manifest(store, capture_id, arrival, settings)
        revised, reason = _revise(store, latest, arrival, settings)
        return revised

    manifest = Manifests(store).commit(capture_id, decide)
    outcome = Outcome(
        arrival.source,
        "ingested" if manifest else "duplicate",
        capture_id,
        reason,
        arrival.reader.format,
        provisional=arrival.spooled.provisional,
    )
    if manifest is None:
        return outcome
    warnings = tuple(manifest.all_warnings())
    return replace(
        outcome, labels=manifest.labels.values(), rows=manifest.counts, warnings=warnings
    )


def build_manifest(store: Store, capture_id: str, arrival: Arrival, settings: Settings) -> Manifest:
    """Compute the rollups and store all files, and return the manifest that would show them."""
    spooled = arrival.spooled
    files = dict(spooled.files)
    rollups = compute_rollups(files, spooled.facts, settings, spooled.folder)
    manifest = Manifest(
        capture_id=capture_id,
        source=arrival.source,
        format=arrival.reader.format,
        reader_version=arrival.reader.version,
        richness=arrival.reader.richness,
        provisional=spooled.provisional,
        sources=(arrival.raw_copy(),),
        facts=spooled.facts,
        labels=arrival.labels,
        caps=settings.caps.model_dump(),
        counts={view: file.rows for view, file in files.items()},
        tables=put_tables(store, capture_id, arrival.labels, files),
        rollups=rollups,
        fingerprints=spooled.fingerprints,
        notes=spooled.notes,
        warnings=tuple(spooled.warnings),
    )
    require_within_grace(arrival.source, arrival.started, settings)
    return manifest


def require_within_grace(source: str, started: float, settings: Settings) -> None:
    """Past the grace period, `vacuum` may have cleared the files that are about to be listed."""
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
    held = Manifests(store).latest(str(facts.exported_from))
    return held.capture_id if held and not held.facts.exported_from else None


def _revise(
    store: Store, old: Manifest, arrival: Arrival, settings: Settings
) -> tuple[Manifest | None, str]:
    """The next revision of a capture that is already there, or None; and why."""
    if old.removed:
        return None, "it was removed from the lake"
    new = arrival.spooled
    found = overlap(store, old, new, arrival.reader.format)
    if found.other:
        raise CaptureRefused(
            arrival.source,
            f"it is in conflict with capture {old.capture_id} from {old.source}: the same "
            f"process, but with other {' and '.join(found.other)}",
            "One of the two was edited or damaged. Keep the original, and delete the other",
        )
    same_place = [copy for copy in old.sources if copy.location == arrival.unit_location]
    richer = (arrival.reader.richness, not new.provisional) > (old.richness, not old.provisional)
    gained_file = any(arrival.file_paths > copy.paths() for copy in same_place)
    poorer = arrival.reader.richness < old.richness
    if old.archived_to:  # its tables are gone, so only a reading that lacks nothing can follow it
        adds = bool(found.more) and not found.fewer and not poorer
    else:
        adds = bool(found.more) or richer or gained_file
    if not adds:
        return None, f"already ingested from {old.source}"

    # Nothing is lost: a view stays as it was where it had more rows, or came from a richer form.
    shared = [view for view in old.counts if view in new.counts and view not in found.more]
    kept = [*found.fewer, *(shared if poorer else ())]
    merged = replace(
        new,
        facts=_merge_facts(*((old.facts, new.facts) if poorer else (new.facts, old.facts))),
        files=new.files | fetch_tables(store, old, kept, new.folder),
        fingerprints=new.fingerprints
        | {view: old.fingerprints[view] for view in kept if view in old.fingerprints},
        warnings=[*old.warnings, *new.warnings] if kept else new.warnings,
    )
    if old.provisional and not new.provisional:
        merged = replace(merged, warnings=new.warnings)
    elif poorer and not old.provisional and new.provisional:
        merged = replace(merged, warnings=[*old.warnings], notes=old.notes, provisional=False)
    labels = _merge_labels(old.labels, arrival.labels, replace_defaults=richer)
    built = build_manifest(
        store, old.capture_id, replace(arrival, spooled=merged, labels=labels), settings
    )
    earlier = tuple(copy for copy in old.sources if kept or copy.paths() - arrival.file_paths)
    origin = old if poorer else built
    # Views that were kept are still an earlier reader's work.
    has_old_rows = kept and old.format == built.format
    revised = built.revised(
        "grew",
        ingested_at=old.ingested_at,
        sources=earlier + built.sources,
        source=origin.source,
        format=origin.format,
        reader_version=(old if has_old_rows else origin).reader_version,
        richness=origin.richness,
    )
    return revised, f"revision {old.revision + 1}: it has more than was ingested before"


def _merge_facts(first: Facts, second: Facts) -> Facts:
    missing = {name: value for name, value in second if getattr(first, name) in (None, {})}
    return first.model_copy(update=missing)


def _merge_labels(old: Labels, new: Labels, *, replace_defaults: bool) -> Labels:
    """What people said stays. A richer form knows its program and date better than a folder did."""
    guessed = ("folder", "file time")
    better = {
        key: label
        for key, label in new.defaults.items()
        if key not in old.defaults
        or (
            replace_defaults and old.defaults[key].origin in guessed and label.origin not in guessed
        )
    }
    return old.model_copy(
        update={
            "flag": new.flag | old.flag,
            "file": new.file | old.file,
            "path": new.path | old.path,
            "defaults": old.defaults | better,
        }
    )
