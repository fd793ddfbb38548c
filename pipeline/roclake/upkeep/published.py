"""Reads the revisions and files that the published catalog lists, without rebuilding it."""

from dataclasses import dataclass, field
from pathlib import Path

import duckdb

from roclake.lake.catalog import attach
from roclake.lake.layout import CATALOG
from roclake.settings import Settings
from roclake.storage.scratch import scratch_folder
from roclake.storage.store import Store


@dataclass(frozen=True)
class Published:
    revisions: dict[str, int] = field(default_factory=dict)
    since: dict[str, float] = field(default_factory=dict)
    """When each capture's revision was published, in seconds since the epoch."""
    files: frozenset[str] = frozenset()


def read_published(store: Store, settings: Settings) -> Published:
    """The result is empty if the catalog is missing or unreadable."""
    with scratch_folder(settings) as scratch:
        try:
            path = store.fetch(CATALOG, Path(scratch) / CATALOG)
            with attach(path, store, read_only=True) as catalog:
                rows = catalog.execute(
                    "SELECT capture_id, revision, epoch(published_at) FROM _manifests"
                ).fetchall()
                files = catalog.execute("SELECT path FROM _files").fetchall()
        except (duckdb.Error, FileNotFoundError):
            return Published()
    return Published(
        {capture_id: revision for capture_id, revision, _ in rows},
        {capture_id: since for capture_id, _, since in rows},
        frozenset(path for (path,) in files),
    )
