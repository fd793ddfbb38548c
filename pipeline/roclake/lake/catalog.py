"""Updates a temporary copy of the catalog with what is new, and swaps it in atomically."""

import json
import shutil
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
from pydantic import ValidationError

from roclake.lake import engine, quarantine
from roclake.lake.catalog_cache import fetch_catalog
from roclake.lake.catalog_schema import (
    RESIDENT,
    capture_row,
    create_schema,
    evidence_rows,
    file_rows,
    layout_stamp,
    removed_row,
)
from roclake.lake.file_views import bind_views, select_files
from roclake.lake.layout import CATALOG
from roclake.lake.manifests import Manifests, manifest_differences
from roclake.lake.records import Records
from roclake.lake.upgrade import carry_over
from roclake.schema.manifest import Manifest
from roclake.schema.tables import TABLES
from roclake.schema.tables.table import Role
from roclake.settings import Settings
from roclake.storage.locations import is_local
from roclake.storage.scratch import scratch_folder
from roclake.storage.store import Stat, Store
from roclake.support.errors import LakeError

# DuckDB 1.x clients cannot open the default storage version of 2.0. Only temporary copies are
# written, so a write-ahead log would add nothing but a wait for the disk after each statement.
# Smaller blocks would turn off the bit-packing of integers, and larger ones inflate a small lake.
_WRITE_OPTIONS = "BLOCK_SIZE 65536, STORAGE_VERSION 'v1.2.0', RECOVERY_MODE no_wal_writes"
_MANIFESTS_AT_ONCE = 2000
_ROLLUPS = tuple(table for table in RESIDENT if table.role is Role.ROLLUP)
CAPTURES_IN_A_LIST = 1000
_OPEN_LIST = """
SELECT coalesce(max(list), 0) + (count(DISTINCT capture_id) >= ?)::INTEGER
FROM _file_names WHERE list = (SELECT max(list) FROM _file_names)
"""
"""The list of files that new captures join. See `file_views`."""


def connect_to(store: Store, **config: str | int) -> duckdb.DuckDBPyConnection:
    """A new DuckDB instance that can read the lake's files."""
    connection = engine.connect(":memory:", **config)
    if not is_local(store.root):
        from roclake.storage.duckdb_filesystem import TableFiles

        connection.register_filesystem(TableFiles(store.fs, store.root))
    return connection


def attach(path: Path, store: Store, *, read_only: bool) -> duckdb.DuckDBPyConnection:
    """Open a catalog in a new DuckDB instance. `duckdb.connect` could reuse a stale one."""
    connection = connect_to(store)
    try:
        mode = "READ_ONLY" if read_only else _WRITE_OPTIONS
        connection.execute(f"ATTACH {engine.literal(str(path))} AS lake ({mode}); USE lake")
    except BaseException:
        connection.close()
        raise
    return connection


def stamps(catalog: duckdb.DuckDBPyConnection, database: str = "lake") -> tuple[str, str, str]:
    """The root, layout and settings that a catalog was built for."""
    [(root, layout, settings)] = catalog.execute(
        f"SELECT root, layout, settings FROM {database}._lake"
    ).fetchall()
    return root, layout, settings


class Draft:
    """The next catalog. Readers see it only after `swap_in`."""

    def __init__(
        self, store: Store, folder: Path, *, rebuild: bool = False, lost: Path | None = None
    ) -> None:
        """`lost` is a draft that lost the swap. Attached as `lost`, it saves repeating its work."""
        self.store, self.path = store, folder / CATALOG
        self.path.unlink(missing_ok=True)
        current = store.stat(CATALOG)
        self._base_version = current.version if current else None
        reopened = self._reopen(current) if current and not rebuild else None
        self.is_new = reopened is None
        self.sql = reopened or self._create()
        self.workloads: set[str] = set()
        """The workloads whose captures or refusals changed."""
        root, _, self.settings_stamp = stamps(self.sql)
        self.changed = self.is_new or root != store.root
        self._changed_lists: set[int] = set()
        self.has_lost = lost is not None
        if lost:
            self.sql.execute(f"ATTACH {engine.literal(str(lost))} AS lost (READ_ONLY)")

    def add_manifests(self, describe_versions: Callable[[Manifest], str]) -> int:
        """Load the revisions that are new to the catalog, and return their count."""
        manifests = Manifests(self.store)
        differences = manifest_differences(self.sql, self.store)
        self._remove([id for id, revision, _ in differences if revision is None])
        known = {id for id, _, is_known in differences if is_known}
        new = [(id, revision) for id, revision, _ in differences if revision is not None]
        pending = manifests.read_all(new)
        while some := list(islice(pending, _MANIFESTS_AT_ONCE)):
            self._remove([m.capture_id for m in some if m.capture_id in known])
            self._insert("_manifests", (_manifest_row(m, describe_versions(m)) for m in some))
            self._add([m for m in some if not m.removed])
            self._insert("_removed", (removed_row(m) for m in some if m.removed))
        return len(new)

    def add_refusals(self) -> None:
        known = dict(self.sql.execute("SELECT key, version FROM _refusals").fetchall())
        listed = {
            key: stat.version
            for key, stat in self.store.walk(quarantine.FOLDER).items()
            if key.endswith(".json")
        }
        if stale := [key for key, version in known.items() if listed.get(key) != version]:
            gone = self.sql.execute(
                "DELETE FROM quarantine WHERE source IN (SELECT source FROM _refusals "
                "WHERE key IN (SELECT unnest(?))) RETURNING workload",
                [stale],
            ).fetchall()
            self.sql.execute("DELETE FROM _refusals WHERE key IN (SELECT unnest(?))", [stale])
            self.workloads.update(workload for (workload,) in gone if workload)
            self.changed = True
        refusals = {}
        for key in (key for key, version in listed.items() if known.get(key) != version):
            with suppress(FileNotFoundError, ValidationError):
                refusals[key] = quarantine.Refusal.model_validate_json(self.store.read(key))
        self._insert("quarantine", (refusal.model_dump() for refusal in refusals.values()))
        self._insert(
            "_refusals",
            ({"key": k, "version": listed[k], "source": r.source} for k, r in refusals.items()),
        )
        self.workloads.update(r.workload for r in refusals.values() if r.workload)

    def decisions(self) -> list[dict[str, Any]]:
        """All triage records, oldest first. Only those new to the catalog are read."""
        records = Records(self.store, "triage")
        known = dict(self.sql.execute("SELECT name, record FROM _decisions").fetchall())
        listed = {n: known.get(n) or json.dumps(records.read(n)) for n in records.names()}
        if listed != known:
            self.sql.execute("DELETE FROM _decisions")
            self._insert("_decisions", ({"name": n, "record": r} for n, r in listed.items()))
            self.changed = True
        return [json.loads(record) for record in listed.values()]

    def bind(self, warehoused: Collection[str] = ()) -> None:
        bind_views(self.sql, self.store.root, warehoused, self._changed_lists)
        self.sql.execute("UPDATE _lake SET root = ?", [self.store.root])

    def finish(self, settings_stamp: str) -> Path:
        self.sql.execute(
            "UPDATE _lake SET layout = ?, settings = ?, published_at = now()",
            [layout_stamp(), settings_stamp],
        )
        self.sql.execute("UPDATE _manifests SET published_at = now() WHERE published_at IS NULL")
        self.sql.execute("CHECKPOINT lake")
        self.sql.close()
        return self.path

    def swap_in(self) -> bool:
        """Replace the published catalog. Return False if another process has published since."""
        return self.store.swap(CATALOG, self.path, self._base_version)

    def _reopen(self, current: Stat) -> duckdb.DuckDBPyConnection | None:
        connection = None
        with suppress(duckdb.Error, FileNotFoundError, ValueError):
            if (fetched := fetch_catalog(self.store, self.path, current)) != self.path:
                shutil.copyfile(fetched, self.path)
            connection = attach(self.path, self.store, read_only=False)
            if stamps(connection)[1] == layout_stamp():
                return connection
        if connection is not None:
            connection.close()
        return None

    def _create(self) -> duckdb.DuckDBPyConnection:
        self.path.unlink(missing_ok=True)
        connection = attach(self.path, self.store, read_only=False)
        try:
            create_schema(connection)
            carry_over(self.store, connection, self.path.parent)
        except BaseException:
            connection.close()  # or a retry finds the disk still full
            raise
        return connection

    def _remove(self, capture_ids: list[str]) -> None:
        if not capture_ids:
            return
        self.sql.register("_leaving", pa.table({"id": capture_ids}))
        delete = "DELETE FROM {} WHERE capture_id IN (FROM _leaving)"
        gone = self.sql.execute(f"{delete.format('captures')} RETURNING workload").fetchall()
        self.workloads.update(workload for (workload,) in gone)
        lists = self.sql.execute(f"{delete.format('_file_names')} RETURNING list").fetchall()
        self._changed_lists.update(number for (number,) in lists)
        for name in ("_manifests", "_removed", "evidence", *(table.name for table in _ROLLUPS)):
            self.sql.execute(delete.format(name))
        self.sql.unregister("_leaving")
        self.changed = True

    def _add(self, manifests: Sequence[Manifest]) -> None:
        if not manifests:
            return
        captures = [capture_row(manifest) for manifest in manifests]
        self._insert("captures", captures)
        self._insert("evidence", (row for m in manifests for row in evidence_rows(m)))
        [(number,)] = self.sql.execute(_OPEN_LIST, [CAPTURES_IN_A_LIST]).fetchall()
        self._insert("_file_names", (row for m in manifests for row in file_rows(m, number)))
        self._changed_lists.add(number)
        self.workloads.update(row["workload"] for row in captures)
        for table in _ROLLUPS:
            if paths := [m.tables[table.name].path for m in manifests if table.name in m.tables]:
                select = select_files(table, self.store.root, paths)
                try:
                    self.sql.execute(f"INSERT INTO {table.name} {select}")
                except duckdb.Error as error:
                    raise unreadable_files(self.store, error) from None

    def _insert(self, name: str, rows: Iterable[dict[str, Any]]) -> None:
        if listed := list(rows):
            schema = TABLES[name].schema if name in TABLES else None
            self.sql.register("_arriving", pa.Table.from_pylist(listed, schema))
            self.sql.execute(f"INSERT INTO {name} BY NAME FROM _arriving")
            self.sql.unregister("_arriving")
            self.changed = True


def _manifest_row(manifest: Manifest, versions: str) -> dict[str, Any]:
    failure = manifest.reread_failure
    return {
        "capture_id": manifest.capture_id,
        "revision": manifest.revision,
        "versions": versions,
        "merged_into": manifest.merged_into,
        "reread_failure": failure and failure.reason,
        "needs_source": failure and failure.needs_source,
    }


def unreadable_files(store: Store, error: duckdb.Error) -> LakeError:
    return LakeError(
        store.root,
        f"a file of the lake cannot be read ({str(error).splitlines()[0]})",
        "Run `roclake verify`, which says what can be repaired",
    )


@dataclass(frozen=True)
class Published:
    revisions: dict[str, int] = field(default_factory=dict)
    since: dict[str, float] = field(default_factory=dict)
    """When each capture's revision was published, in seconds since the epoch."""
    files: frozenset[str] = frozenset()
    warehouse_files: frozenset[str] = frozenset()


def read_published(store: Store, settings: Settings) -> Published:
    """The result is empty if the catalog is missing or unreadable."""
    with scratch_folder(settings) as scratch:
        try:
            path = fetch_catalog(store, Path(scratch) / CATALOG)
            with attach(path, store, read_only=True) as catalog:
                rows = catalog.execute(
                    "SELECT capture_id, revision, epoch(published_at) FROM _manifests"
                ).fetchall()
                files = catalog.execute("SELECT path FROM _files").fetchall()
                compacted = catalog.execute("SELECT path FROM _warehouse_files").fetchall()
        except (duckdb.Error, FileNotFoundError):
            return Published()
    return Published(
        {capture_id: revision for capture_id, revision, _ in rows},
        {capture_id: since for capture_id, _, since in rows},
        frozenset(path for (path,) in files),
        frozenset(path for (path,) in compacted),
    )
