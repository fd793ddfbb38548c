"""The input of the export writers: one capture's tables, verified against its manifest."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
from duckdb import DuckDBPyConnection

from roclake.lake import engine
from roclake.lake.checksums import checked_chunks, measure, save
from roclake.lake.file_views import select_files
from roclake.lake.parquet import read_batches
from roclake.schema.facts import Facts
from roclake.schema.manifest import Manifest
from roclake.schema.tables import TABLES
from roclake.schema.tables.table import READ_ROLES
from roclake.settings import Settings
from roclake.storage.locations import is_local
from roclake.storage.store import Store
from roclake.support.display import plural

_MEMORY_LIMIT = "1GiB"  # past this, DuckDB spills to disk
_THREADS = 2


class Exported:
    def __init__(self, store: Store, manifest: Manifest, settings: Settings, scratch: Path) -> None:
        self.store, self.manifest, self.settings, self.scratch = store, manifest, settings, scratch
        self._files: dict[str, Path] = {}

    @property
    def name(self) -> str:
        labels = self.manifest.labels.values()
        return f"{labels['workload']} {labels['run']} {self.manifest.capture_id}"

    @property
    def facts(self) -> Facts:
        """With its labels and `exported_from`, by which an ingest finds the original capture."""
        recorded = self.manifest.facts
        original = recorded.exported_from or self.manifest.capture_id
        labels = self.manifest.labels.values()
        return recorded.model_copy(update={"exported_from": original, "labels": labels})

    @property
    def views(self) -> list[str]:
        """The views that have rows."""
        return [view for view in TABLES if view in self.manifest.tables]

    def batches(self, view: str) -> Iterator[pa.RecordBatch]:
        if view in self.manifest.tables:
            yield from read_batches(self._file(view), TABLES[view], TABLES[view].file_schema.names)

    def connect(self) -> DuckDBPyConnection:
        """Every stored view, with this capture's rows alone and without `capture_id`."""
        connection = engine.connect(
            memory_limit=_MEMORY_LIMIT, threads=_THREADS, temp_directory=str(self.scratch / "spill")
        )
        for view, table in TABLES.items():
            if table.stored:
                files = [self._file(view)] if view in self.manifest.tables else []
                select = select_files(table, "", [str(file).lstrip("/") for file in files])
                connection.execute(
                    f"CREATE VIEW {view} AS SELECT * EXCLUDE capture_id FROM ({select})"
                )
        return connection

    def views_outside(self, carried: frozenset[str]) -> list[str]:
        """The recorded views that are not in `carried`, with their row counts."""
        return [
            f"{view} ({plural(self.manifest.counts[view], 'row')})"
            for view in self.views
            if TABLES[view].role in READ_ROLES and view not in carried
        ]

    def _file(self, view: str) -> Path:
        if view not in self._files:
            stored = self.manifest.tables[view]
            if is_local(self.store.root):
                measure(checked_chunks(self.store, stored))
                self._files[view] = Path(self.store.url(stored.path))
            else:
                self._files[view] = (self.scratch / f"{view}.parquet").absolute()
                save(checked_chunks(self.store, stored), self._files[view])
        return self._files[view]
