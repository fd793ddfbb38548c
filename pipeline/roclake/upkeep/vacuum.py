"""Finds and deletes the files that no manifest, catalog or Iceberg snapshot lists.

A file is deleted one grace period after the last catalog stopped listing it, or after it was
written if none ever did. This is safe because a writer commits only files that it inherited from
the last revision or wrote within the grace period.
"""

import os
import re
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from roclake.lake.catalog import Published, read_published
from roclake.lake.manifests import Manifests, manifest_key
from roclake.lake.warehouse.commit import expire_snapshots
from roclake.lake.warehouse.tables import FOLDER
from roclake.settings import Settings
from roclake.storage.locations import is_local
from roclake.storage.scratch import scratch_folder
from roclake.storage.store import Stat, Store
from roclake.support.errors import LakeError
from roclake.upkeep.warehouse_files import needed_files

_FOLDERS = ("tables", "raw", "manifests", "quarantine", "state", FOLDER)
# Only files with roclake's own name patterns are deleted.
_OURS = re.compile(
    r"tables/.+/capture_id=[0-9a-f]{16}/[0-9a-f]{16}\.parquet"
    r"|warehouse/\w+/data/[-\w]+-[0-9a-f]{16}\.parquet"
    r"|warehouse/\w+/metadata/[-\w]{36,}\.(avro|metadata\.json)"
    r"|raw/[0-9a-f]{32}(\.tar)?\.zst"
    r"|(.*/)?\.[^/]*[0-9a-f]{16}\.tmp"
)


@dataclass(frozen=True)
class Garbage:
    files: dict[str, int]
    """The size of each file that can be deleted, by key."""
    waiting: dict[str, int]
    """Likewise for those that are unlisted but still within the grace period."""


def find_garbage(store: Store, settings: Settings) -> Garbage:
    # Take the cutoff first: a file committed after the manifests are read is newer than it.
    cutoff = time.time() - settings.grace_hours * 3600
    candidates = _candidates(store)
    published = read_published(store, settings)
    live, recent = _listed(store, published, cutoff)
    in_tables, in_snapshots = needed_files(store, candidates, cutoff)
    live |= in_tables | published.warehouse_files
    recent |= in_snapshots
    unlisted = {key: stat for key, stat in sorted(candidates.items()) if key not in live}
    spared = {key for key, stat in unlisted.items() if key in recent or stat.modified > cutoff}
    return Garbage(
        {key: stat.size for key, stat in unlisted.items() if key not in spared},
        {key: stat.size for key, stat in unlisted.items() if key in spared},
    )


def clear(store: Store, garbage: Garbage, settings: Settings) -> None:
    # Deleting a file updates its folder's mtime, so list the old folders first.
    cutoff = time.time() - settings.grace_hours * 3600
    folders = _old_folders(store, cutoff)
    if any(key.startswith(f"{FOLDER}/") for key in garbage.files):
        with scratch_folder(settings) as scratch:
            expire_snapshots(store, cutoff, Path(scratch))
    for key in garbage.files:
        store.delete(key)
    for folder in folders:
        with suppress(OSError):  # fails unless it is empty
            os.rmdir(folder)


def _candidates(store: Store) -> dict[str, Stat]:
    found = {key: stat for folder in _FOLDERS for key, stat in store.walk(folder).items()}
    if is_local(store.root):
        found |= {name: stat for name in os.listdir(store.root) if (stat := store.stat(name))}
    return {key: stat for key, stat in found.items() if _OURS.fullmatch(key)}


def _listed(store: Store, published: Published, cutoff: float) -> tuple[set[str], set[str]]:
    """The files of live manifests, and those that a catalog may have listed since `cutoff`."""
    manifests = Manifests(store)
    revisions = manifests.revisions()
    for capture_id, revision in published.revisions.items():
        if revisions.get(capture_id, 0) < revision:
            raise LakeError(
                store.url(manifest_key(capture_id, revision)),
                "the manifest is missing, so its files would be taken for garbage",
                "Put it back, or run `roclake publish` to give that revision up",
            )
    earlier = [
        (capture_id, revision)
        for capture_id, latest in revisions.items()
        if published.revisions.get(capture_id) != latest or published.since[capture_id] > cutoff
        for revision in range(1, latest)
    ]
    live = {file.path for m in manifests.read_all(revisions.items()) for file in m.files()}
    recent = {file.path for m in manifests.read_all(earlier) for file in m.files()}
    return live, recent | published.files


def _old_folders(store: Store, cutoff: float) -> list[str]:
    """Deepest first. A recent folder is skipped, since a writer may be about to use it."""
    if not is_local(store.root):
        return []
    old = []
    top = store.url("tables")
    for folder, _, _ in os.walk(top, topdown=False):
        with suppress(FileNotFoundError):
            if folder != top and os.stat(folder).st_mtime <= cutoff:
                old.append(folder)
    return old
