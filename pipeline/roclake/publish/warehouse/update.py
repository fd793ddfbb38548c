"""The steps that the warehouse adds to a publish.

The catalog lists the data files, so its swap decides which of them count. The Iceberg tables follow
afterwards. If that is cut short, the next publish sees the difference and finishes it.
"""

import logging
import time
from pathlib import Path

import duckdb

from roclake.lake.catalog import Draft
from roclake.lake.file_views import IN_PARQUET
from roclake.lake.memory_limit import is_out_of_memory
from roclake.lake.warehouse.commit import commit_files
from roclake.lake.warehouse.index import read_index
from roclake.lake.warehouse.tables import FOLDER, families_of, tables_of
from roclake.publish.warehouse.compaction import compact
from roclake.publish.warehouse.fleet_tables import update_fleet_tables
from roclake.settings import Settings
from roclake.storage.scratch import scratch_folder
from roclake.support.errors import is_interrupt
from roclake.support.full_disk import full_disk_error

log = logging.getLogger(__name__)

LARGE_LAKE = 500
"""From this many captures on, every publish keeps a warehouse, and the views read it."""


class Warehouse:
    """The warehouse of one draft. A small lake has none until `create` asks for it."""

    def __init__(self, draft: Draft, settings: Settings, *, create: bool, rebuild: bool) -> None:
        self._draft, self._settings, self._rebuild = draft, settings, rebuild
        self._sizes = {key: stat.size for key, stat in draft.store.walk(FOLDER).items()}
        [(held, self._generation, captures)] = draft.sql.execute(
            "SELECT warehouse, generation, (SELECT count(*) FROM captures) FROM _lake"
        ).fetchall()
        self._is_large = captures >= LARGE_LAKE
        is_wanted = create or held or self._sizes or self._is_large or settings.warehouse.events
        self._families = families_of(settings) if is_wanted else []
        self._files: dict[str, list[str]] = {}
        if self._families:
            draft.changed |= self._forget_unusable_files() or held != self._families

    def compact(self) -> list[str]:
        """Compact the new captures' rows. Returns the views that should read the result."""
        try:
            for family in self._families:
                compact(self._draft, family, self._settings)
        except duckdb.Error as error:
            if is_interrupt(error) or full_disk_error(error) or is_out_of_memory(error):
                raise
            log.warning(
                "Warning: the warehouse was not updated, as a file cannot be read (%s). "
                "Run `roclake verify`, and then `roclake publish --rebuild`.",
                str(error).splitlines()[0],
            )
            self._families = []
        self._draft.sql.execute("UPDATE _lake SET warehouse = ?", [self._families])
        tables = tables_of(self._settings) if self._families and self._is_large else []
        return [table.name for table in tables if table in IN_PARQUET]

    def finish(self) -> None:
        """Write what changed in the draft's other tables, which must be final by now."""
        catalog = self._draft.sql
        if not self._families:
            return
        if self._draft.changed:
            with scratch_folder(self._settings) as folder:
                update_fleet_tables(self._draft, Path(folder))
            committed = read_index(self._draft.store)[0].generation
            self._generation = max(self._generation, committed) + 1
            catalog.execute("UPDATE _lake SET generation = ?", [self._generation])
        query = "SELECT view_name, list(path) FROM _warehouse_files GROUP BY ALL"
        listed = dict(catalog.execute(query).fetchall())
        self._files = {t.name: listed.get(t.name, []) for t in tables_of(self._settings)}

    def commit(self) -> None:
        """Call this once the draft is the published catalog."""
        if self._files:
            with scratch_folder(self._settings) as folder:
                commit_files(
                    self._draft.store,
                    self._files,
                    self._generation,
                    afresh=self._rebuild,
                    present=self._sizes.keys(),
                    cutoff=time.time() - self._settings.grace_hours * 3600,
                    scratch=Path(folder),
                )

    def _forget_unusable_files(self) -> bool:
        """Unlist each part that has lost a file or is no longer wanted. Returns whether any was."""
        catalog, wanted = self._draft.sql, {table.name for table in tables_of(self._settings)}
        parts = [
            part
            for name, part, path, size in catalog.execute("FROM _warehouse_files").fetchall()
            if self._sizes.get(path) != size or name not in wanted
        ]
        if parts:
            catalog.execute(
                "DELETE FROM _warehouse_files WHERE part IN (SELECT unnest(?))", [parts]
            )
            catalog.execute(
                "DELETE FROM _warehouse_captures WHERE batch IN (SELECT unnest(?))", [parts]
            )
        return bool(parts)
