"""Creating, verifying and restoring archives, and retiring old captures into them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from roclake.api.catalog import connect
from roclake.api.outputs import location_of
from roclake.archive import retire
from roclake.archive.bag.checking import Problem
from roclake.archive.bag.writing import is_tar
from roclake.archive.contents import Archive, open_archive
from roclake.archive.create import Created, Packer, require_outside
from roclake.archive.restore import Restoration, Restored
from roclake.archive.selection import Selection
from roclake.lake.checksums import DamagedFile, fault_of
from roclake.lake.layout import MARKER, open_lake, store_of
from roclake.lake.manifests import Manifests
from roclake.publish.catalog import publish
from roclake.schema.manifest import Manifest
from roclake.settings import Settings
from roclake.storage.locations import absolute, is_within
from roclake.storage.scratch import scratch_folder
from roclake.support.errors import RoclakeError, UsageError
from roclake.support.ids import matching_ids

Progress = Callable[[int, int], None]
EVERYTHING = Selection()
_COMPRESSED = (".gz", ".tgz", ".zst", ".zip", ".xz", ".bz2")


@dataclass(frozen=True)
class Verified:
    archive: str
    captures: int
    files: int
    bytes: int
    problems: list[Problem]


@dataclass(frozen=True)
class Merged:
    captures: list[Restored]
    decisions: int


@dataclass
class Retired:
    archives: dict[str, list[str]] = field(default_factory=dict)
    """The ids of the captures that moved to each archive."""
    problems: list[str] = field(default_factory=list)
    """What stayed in the lake, and why."""


def chosen(settings: Settings, selection: Selection) -> list[Manifest]:
    """The live manifests of some captures, oldest first."""
    manifests = Manifests(open_lake(settings))
    if selection.is_everything:
        return sorted(manifests.live(), key=lambda m: (m.labels.captured_at, m.capture_id))
    revisions = manifests.revisions()
    selection = replace(selection, ids=[_live_id(manifests, revisions, id) for id in selection.ids])
    if selection.needs_catalog:
        # A stale catalog has outdated labels.
        with connect(settings) as catalog:
            published = catalog.execute("SELECT capture_id, revision FROM _manifests").fetchall()
            if dict(published) == revisions:
                ids = selection.among(catalog)
                return list(manifests.read_all((id, revisions[id]) for id in ids))
    if selection.ids:
        revisions = {
            id: revisions[id] for start in selection.ids for id in matching_ids(start, revisions)
        }
    candidates = manifests.read_all(revisions.items())
    live = {manifest.capture_id: manifest for manifest in candidates if not manifest.removed}
    return [live[capture_id] for capture_id in selection.among_manifests(live.values())]


def _live_id(manifests: Manifests, revisions: Mapping[str, int], prefix: str) -> str:
    """The id of a capture that was merged into another leads to that one."""
    found = matching_ids(prefix, revisions)
    if len(found) != 1:
        return prefix
    return manifests.read(found[0], revisions[found[0]]).merged_into or prefix


def create(
    settings: Settings, out: str, selection: Selection = EVERYTHING, *, with_raw: bool = True
) -> Created:
    """Write an archive: one tar if `out` ends in .tar, and otherwise a folder."""
    if out.lower().endswith(_COMPRESSED):
        raise UsageError(out, "what an archive holds is compressed already", "End the name in .tar")
    location = location_of(settings, out, is_folder=not is_tar(out))
    store, manifests = open_lake(settings), chosen(settings, selection)
    if not manifests:
        raise RoclakeError(store.root, "it holds no capture", "Ingest some first")
    return Packer(store, settings, with_raw=with_raw).write(location, manifests)


def verify(settings: Settings, location: str) -> Verified:
    with open_archive(absolute(location), settings) as archive:
        problems = archive.problems()
        return Verified(
            archive.location, len(archive.manifests), archive.files, archive.bytes, problems
        )


def restore(
    settings: Settings,
    location: str,
    selection: Selection = EVERYTHING,
    progress: Progress = lambda done, total: None,
) -> Merged:
    """Verify an archive and merge it into the lake, which is created if needed."""
    if is_within(absolute(settings.lake), absolute(location)):
        raise UsageError(settings.lake, "the lake would lie inside the archive", "Give --lake")
    with open_archive(absolute(location), settings) as archive, scratch_folder(settings) as scratch:
        archive.require_intact(None if selection.is_everything else [])
        wanted = _wanted(archive, selection, settings)
        archive.require_intact(wanted)
        store = open_lake(settings, create=True)
        restoration = Restoration(archive, store, settings, Path(scratch))
        restoration.restore_settings()
        captures: list[Restored] = []
        for manifest in wanted:
            progress(len(captures), len(wanted))
            captures.append(restoration.restore(manifest))
        decisions = restoration.restore_decisions({manifest.capture_id for manifest in wanted})
    publish(store, settings, rederive_minutes=settings.rederive_minutes)
    return Merged(captures, decisions)


def _wanted(archive: Archive, selection: Selection, settings: Settings) -> list[Manifest]:
    """A capture matches by its labels in the archive, or by its current labels in the lake."""
    known = list(archive.manifests.values())
    if selection.is_everything:
        return known
    if store_of(settings).stat(MARKER):
        manifests = Manifests(open_lake(settings))
        revisions = manifests.revisions().items()
        known += manifests.read_all(pair for pair in revisions if pair[0] in archive.manifests)
    return [archive.manifests[capture_id] for capture_id in selection.among_manifests(known)]


def cold_storage_of(settings: Settings, given: str | None) -> str:
    folder = settings.archive.cold_storage if given is None else given
    if folder is not None:
        return location_of(settings, folder, is_folder=True)
    raise UsageError(
        "cold storage", "none was named", "Give --out, or set archive.cold_storage in the settings"
    )


def plan_retirement(
    settings: Settings, cold_storage: str, older_than_days: float
) -> list[list[Manifest]]:
    """The captures that are due, in batches that each fit one archive."""
    if not older_than_days >= 0:
        raise UsageError("older_than_days", "it is not an age", "Give 0 days or more")
    store = open_lake(settings)
    require_outside(store.root, absolute(cold_storage))
    return list(Packer(store, settings).split(retire.due(store, older_than_days)))


def retire_batch(
    settings: Settings, cold_storage: str, batch: list[Manifest], report: Retired
) -> None:
    """Archive a batch, verify the copy, and only then drop its events. Publish afterwards."""
    store = open_lake(settings)

    def drop(location: str, verified: list[Manifest]) -> None:
        dropped = [m.capture_id for m in verified if retire.drop(store, m, location)]
        report.archives.setdefault(location, []).extend(dropped)

    for location, verified in retire.already_archived(batch, absolute(cold_storage), settings):
        drop(location, verified)
        done = {manifest.capture_id for manifest in verified}
        batch = [manifest for manifest in batch if manifest.capture_id not in done]
    if not batch:
        return
    try:
        location, exists = retire.place_for(batch, absolute(cold_storage), settings)
        if not exists:
            Packer(store, settings).write(location, batch)
        verified = retire.read_back(location, settings)
    except DamagedFile as error:
        # One damaged capture must not block the others forever.
        intact = [m for m in batch if not any(fault_of(store, file) for file in m.files())]
        report.problems.append(f"{error} Captures left in the lake: {len(batch) - len(intact)}.")
        if 0 < len(intact) < len(batch):
            retire_batch(settings, cold_storage, intact, report)
        return
    except RoclakeError as error:
        report.problems.append(f"{error} Captures left in the lake: {len(batch)}.")
        return
    drop(location, verified)
