"""Moves old captures to cold storage: archive them, verify the copy, and only then drop them."""

import hashlib
import posixpath
import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import count

from roclake.archive.contents import open_archive
from roclake.lake.manifests import Manifests
from roclake.schema.manifest import Manifest
from roclake.schema.tables import TABLES
from roclake.schema.tables.table import ROLLUP_ROLES
from roclake.settings import Settings
from roclake.storage.locations import filesystem
from roclake.storage.store import Store
from roclake.support.dates import UNDATED
from roclake.support.errors import RoclakeError

# The few rows of `agents` say which GPU a summary is about.
_STAYING = {"agents"} | {name for name, table in TABLES.items() if table.role in ROLLUP_ROLES}
_NAME = re.compile(r"roclake-(\d{8})-(\d{8})-[0-9a-f]{8}(-\d+)?\.tar")
_LONGEST_DAYS = 500 * 365


def due(store: Store, older_than_days: float) -> list[Manifest]:
    """Old captures that still have their events, oldest first. A restore resets the age."""
    cutoff = datetime.now(UTC) - timedelta(days=min(older_than_days, _LONGEST_DAYS))
    manifests = Manifests(store)
    found = [
        manifest
        for manifest in manifests.live()
        if not manifest.archived_to
        and _aged_from(manifest) < cutoff
        and not _came_back_since(manifests, manifest, cutoff)
    ]
    return sorted(
        found, key=lambda m: (m.labels.captured_at, m.labels.values()["run"], m.capture_id)
    )


def already_archived(
    batch: list[Manifest], folder: str, settings: Settings
) -> Iterator[tuple[str, list[Manifest]]]:
    """The intact archives that interrupted runs left, each with the captures of `batch` in it.

    Such a run may have dropped some of its captures, and more may have come due since.
    """
    waiting = {m.capture_id: m for m in batch}
    try:
        paths = filesystem(folder, settings).ls(folder, detail=False)
    except FileNotFoundError:
        return
    for name in sorted(map(posixpath.basename, paths)):
        named, location = _NAME.fullmatch(name), f"{folder}/{name}"
        days = (f"{m.labels.captured_at:%Y%m%d}" for m in waiting.values())
        if not (named and any(named[1] <= day <= named[2] for day in days)):
            continue
        try:
            with open_archive(location, settings) as archive:
                held = [m for id, m in archive.manifests.items() if _is_same(m, waiting.get(id))]
                if not held:
                    continue
                archive.require_intact()
        except (RoclakeError, OSError):  # damaged, or already moved to tape
            continue
        for manifest in held:
            del waiting[manifest.capture_id]
        yield location, held


def _is_same(archived: Manifest, live: Manifest | None) -> bool:
    return (
        live is not None
        and (archived.revision, archived.committed_at) == (live.revision, live.committed_at)
        and {file.sha256 for file in archived.files()} == {file.sha256 for file in live.files()}
    )


def place_for(batch: list[Manifest], folder: str, settings: Settings) -> tuple[str, bool]:
    """The archive path of a batch, and whether an interrupted run left an intact one there."""
    content = repr([(m.capture_id, m.revision, [f.sha256 for f in m.files()]) for m in batch])
    days = "-".join(f"{m.labels.captured_at:%Y%m%d}" for m in (batch[0], batch[-1]))
    stem = f"{folder}/roclake-{days}-{hashlib.sha256(content.encode()).hexdigest()[:8]}"
    for attempt in count(1):
        location = f"{stem}.tar" if attempt == 1 else f"{stem}-{attempt}.tar"
        if not filesystem(folder, settings).exists(location):
            break
        try:
            read_back(location, settings)
        except RoclakeError:
            continue
        return location, True
    return location, False


def read_back(location: str, settings: Settings) -> list[Manifest]:
    """Verify all of an archive, and return its manifests."""
    with open_archive(location, settings) as archive:
        archive.require_intact()
        return list(archive.manifests.values())


def drop(store: Store, verified: Manifest, location: str) -> bool:
    """Drop the archived files. A capture that changed since is left for the next run."""
    safe = {file.sha256 for file in verified.files()}

    def decide(latest: Manifest | None) -> Manifest | None:
        if latest is None or latest.removed or latest.archived_to:
            return None
        dropped = latest.revised(
            "archive",
            archived_to=location,
            tables={view: file for view, file in latest.tables.items() if view in _STAYING},
            sources=tuple(copy.model_copy(update={"raw": None}) for copy in latest.sources),
        )
        leaving = set(latest.files()) - set(dropped.files())
        return dropped if all(file.sha256 in safe for file in leaving) else None

    return Manifests(store).commit(verified.capture_id, decide) is not None


def _aged_from(manifest: Manifest) -> datetime:
    return manifest.ingested_at if manifest.captured_at == UNDATED else manifest.captured_at


def _came_back_since(manifests: Manifests, manifest: Manifest, cutoff: datetime) -> bool:
    while manifest.revision > 1 and manifest.committed_at > cutoff:
        manifest = manifests.read(manifest.capture_id, manifest.revision - 1)
        if manifest.archived_to:
            return True
    return False
