"""Moves old captures to cold storage: archive them, verify the copy, and only then drop them."""

import hashlib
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
from roclake.support.errors import RoclakeError

# The few rows of `agents` say which GPU a summary is about.
_STAYING = {"agents"} | {name for name, table in TABLES.items() if table.role in ROLLUP_ROLES}
_LONGEST_DAYS = 500 * 365


def due(store: Store, older_than_days: float) -> list[Manifest]:
    """Old captures that still have their events, oldest first. A restore resets the age."""
    cutoff = datetime.now(UTC) - timedelta(days=min(older_than_days, _LONGEST_DAYS))
    manifests = Manifests(store)
    found = [
        manifest
        for manifest in manifests.live()
        if not manifest.archived_to
        and manifest.labels.captured_at < cutoff
        and not _came_back_since(manifests, manifest, cutoff)
    ]
    return sorted(
        found, key=lambda m: (m.labels.captured_at, m.labels.values()["run"], m.capture_id)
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


def _came_back_since(manifests: Manifests, manifest: Manifest, cutoff: datetime) -> bool:
    while manifest.revision > 1 and manifest.committed_at > cutoff:
        manifest = manifests.read(manifest.capture_id, manifest.revision - 1)
        if manifest.archived_to:
            return True
    return False
