"""Moves a capture's Parquet files between a worker's scratch space and the lake."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from roclake.lake.layout import new_table_keys
from roclake.lake.parquet import TableFile
from roclake.lake.raw import describe
from roclake.schema.labels import Labels
from roclake.schema.manifest import Manifest, StoredFile
from roclake.schema.tables import TABLES
from roclake.storage.store import Store


def put_tables(
    store: Store, capture_id: str, labels: Labels, files: Mapping[str, TableFile]
) -> dict[str, StoredFile]:
    """Store the files that have rows. Queries see them only once a manifest lists them."""
    keys = new_table_keys(files, capture_id, labels)
    stored = {view: describe(file.path, keys[view]) for view, file in files.items() if file.rows}
    store.put({stored[view].path: files[view].path for view in stored})
    return stored


def fetch_tables(
    store: Store, manifest: Manifest, views: Iterable[str], folder: Path
) -> dict[str, TableFile]:
    """Fetch the local files of the given views, where the capture has them."""
    files = {}
    for view in views:
        path = folder / f"{view}.stored"
        if view in manifest.tables:
            path = store.fetch(manifest.tables[view].path, path)
        if view in manifest.tables or manifest.counts.get(view) == 0:
            files[view] = TableFile.existing(TABLES[view], path, manifest.counts[view])
    return files
