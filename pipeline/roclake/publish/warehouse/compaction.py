"""Writes the planned batches: from the catalog if it holds the view, and else in tasks."""

from dataclasses import dataclass
from pathlib import Path

import duckdb
import pyarrow.compute as pc

from roclake.lake.catalog import Draft, connect_to
from roclake.lake.file_views import IN_PARQUET, select_files
from roclake.lake.layout import store_of
from roclake.lake.warehouse.tables import FAMILIES
from roclake.publish.tasks import TaskRows, run_all, split_rows
from roclake.publish.warehouse.batches import plan_batches
from roclake.publish.warehouse.data_files import DataFile, list_files, write_part, write_parts
from roclake.schema.tables import TABLES
from roclake.settings import Settings
from roclake.storage.locations import is_local
from roclake.storage.scratch import scratch_folder

_BYTES_A_FILE = 16 * 1024
"""Opening a file takes about as long as reading this much."""

_FROM_CATALOG = """
SELECT t.*, revision, captured_at, _due.part AS _part FROM {} t JOIN _due USING (capture_id)
"""
_INPUT_FILES = """
CREATE OR REPLACE TEMP TABLE _inputs AS
SELECT * FROM (
    SELECT part AS task, view_name, path, f.size, false AS compacted, capture_id AS place
    FROM _files f JOIN _due USING (capture_id) WHERE earlier_batch IS NULL
    UNION
    SELECT _due.part, view_name, path, f.size, true, path
    FROM _warehouse_files f JOIN _due ON earlier_batch = f.part
) WHERE view_name IN (SELECT unnest(?))
"""
_TASK_ROWS = {
    "files": "FROM _inputs",
    "captures": "SELECT part AS task, capture_id, revision, captured_at, "
    "earlier_batch IS NOT NULL AS compacted FROM _due",
}
_REPLACE = [
    "DELETE FROM _warehouse_files WHERE part IN (SELECT unnest($replaced))",
    "DELETE FROM _warehouse_captures WHERE batch IN (SELECT unnest($replaced))",
]


@dataclass(frozen=True)
class Compaction:
    batch: str
    rows: TaskRows
    size: int

    @property
    def location(self) -> str:
        return f"warehouse batch {self.batch}"


def compact(draft: Draft, family: str, settings: Settings) -> None:
    """Bring a family up to date. If a file cannot be read, raise and leave the family as it was."""
    catalog = draft.sql
    if (replaced := plan_batches(catalog, family)) is None:
        return
    files: list[DataFile] = []
    due = "true"
    if draft.has_lost:
        query = "FROM lost._warehouse_files WHERE part IN (SELECT part FROM _plan)"
        files += map(DataFile._make, catalog.execute(query).fetchall())
        due = "part NOT IN (SELECT part FROM lost._warehouse_files)"
    catalog.execute(f"CREATE OR REPLACE TEMP TABLE _due AS FROM _plan WHERE {due}")
    with scratch_folder(settings) as scratch:
        for name in (table.name for table in FAMILIES[family] if table not in IN_PARQUET):
            rows = _FROM_CATALOG.format(name)
            files += write_parts(catalog, draft.store, name, rows, Path(scratch))
        for _, written in run_all(
            compact_in_task, _tasks(catalog, family, Path(scratch)), settings
        ):
            files += written
    for statement in _REPLACE:
        catalog.execute(statement, {"replaced": replaced})
    catalog.execute(
        "INSERT INTO _warehouse_captures "
        "SELECT ?, capture_id, revision, month, size, part FROM _plan",
        [family],
    )
    list_files(catalog, files)


def compact_in_task(task: Compaction, settings: Settings) -> list[DataFile]:
    """Runs on a worker. The rows of each capture stay together and in order."""
    store, tables = store_of(settings), dict(task.rows.tables())
    written = []
    threads = 1 if is_local(store.root) else 8  # they mostly wait for the network
    with scratch_folder(settings) as scratch, connect_to(store, threads=threads) as connection:
        # DuckDB cannot tell how many rows the files hold, and might keep them all in memory.
        connection.execute("SET disabled_optimizers = 'join_order,build_side_probe_side'")
        connection.register("_captures", tables["captures"])
        for name in pc.unique(tables["files"]["view_name"]).to_pylist():
            files = tables["files"].filter(pc.field("view_name") == name).sort_by("place")
            selects = []
            for compacted in (True, False):
                if paths := files.filter(pc.field("compacted") == compacted)["path"].to_pylist():
                    rows = select_files(TABLES[name], store.root, paths, compacted=compacted)
                    selects.append(
                        f"SELECT t.*, revision, captured_at FROM ({rows}) t JOIN _captures c "
                        f"ON t.capture_id = c.capture_id AND compacted = {compacted}"
                    )
            file = Path(scratch) / "part.parquet"
            written += write_part(
                connection, store, name, " UNION ALL ".join(selects), task.batch, file
            )
    return written


def _tasks(catalog: duckdb.DuckDBPyConnection, family: str, folder: Path) -> list[Compaction]:
    catalog.execute(_INPUT_FILES, [[t.name for t in FAMILIES[family] if t in IN_PARQUET]])
    query = f"SELECT task, sum(size + {_BYTES_A_FILE}) FROM _inputs GROUP BY ALL ORDER BY ALL"
    sizes = catalog.execute(query).fetchall()
    rows_of = split_rows(catalog, _TASK_ROWS, folder)
    return [Compaction(batch, rows_of(batch), size) for batch, size in sizes]
