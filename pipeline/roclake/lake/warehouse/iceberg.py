"""One table's Iceberg metadata. Each change is written to new files, which the index then commits.

PyIceberg's transactions need a catalog service, so this uses the layer below them.
"""

import uuid
import zlib
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise

from pyiceberg.exceptions import ValidationError
from pyiceberg.io.pyarrow import parquet_file_to_data_file
from pyiceberg.manifest import (
    DataFile,
    ManifestEntry,
    ManifestFile,
    write_manifest,
    write_manifest_list,
)
from pyiceberg.partitioning import PartitionField, PartitionSpec
from pyiceberg.table.metadata import TableMetadata, TableMetadataUtil, new_table_metadata
from pyiceberg.table.refs import MAIN_BRANCH, SnapshotRefType
from pyiceberg.table.snapshots import (
    Operation,
    Snapshot,
    SnapshotSummaryCollector,
    Summary,
    update_snapshot_summaries,
)
from pyiceberg.table.sorting import UNSORTED_SORT_ORDER
from pyiceberg.table.update import (
    AddSnapshotUpdate,
    RemoveSnapshotsUpdate,
    SetSnapshotRefUpdate,
    TableUpdate,
    update_table_metadata,
)
from pyiceberg.transforms import MonthTransform

from roclake.lake.warehouse.file_io import LakeFileIO
from roclake.lake.warehouse.schemas import schema_of
from roclake.lake.warehouse.tables import FOLDER, PARTITION_COLUMN, is_partitioned
from roclake.schema.tables import TABLES
from roclake.storage.store import Store

DAMAGED = (FileNotFoundError, ValidationError, ValueError, EOFError, zlib.error)
"""What reading missing or damaged metadata raises."""

# Files are arranged by these columns. The bounds of others would exclude few files.
_COLUMNS_WITH_BOUNDS = ("capture_id", PARTITION_COLUMN)


class IcebergTable:
    """Paths are under the lake. `cutoff` is a time, in seconds since the epoch."""

    def __init__(self, store: Store, name: str, metadata_path: str | None) -> None:
        """Without `metadata_path`, the table is new."""
        self._store, self._name, self._path = store, name, metadata_path
        self._io = LakeFileIO(store)
        self._updates: list[TableUpdate] = []
        if metadata_path is None:
            self._metadata = self._new_metadata()
        else:
            self._metadata = TableMetadataUtil.parse_raw(store.read(metadata_path).decode())

    @property
    def fits_this_lake(self) -> bool:
        """False once the lake has moved, or an upgrade has changed the view's columns."""
        is_here = self._metadata.location == self._store.url(f"{FOLDER}/{self._name}")
        return is_here and self._metadata.schema() == schema_of(self._name)

    def set_files(self, paths: Collection[str]) -> None:
        """Add one snapshot that holds exactly these data files."""
        wanted, parent = set(map(self._store.url, paths)), self._metadata.current_snapshot()
        held = {entry.data_file.file_path: entry for entry in self._entries(parent)}
        if wanted == held.keys():
            return
        added = [
            parquet_file_to_data_file(self._io, self._metadata, path)
            for path in sorted(wanted - held.keys())
        ]
        deleted = [entry for path, entry in held.items() if path not in wanted]
        kept = [entry for path, entry in held.items() if path in wanted]
        snapshot_id = self._metadata.new_snapshot_id()
        manifest = self._write_manifest(snapshot_id, added, kept, deleted)
        snapshot = Snapshot(
            snapshot_id=snapshot_id,
            parent_snapshot_id=parent and parent.snapshot_id,
            sequence_number=self._metadata.next_sequence_number(),
            manifest_list=self._new_file("snap-{}.avro"),
            summary=self._summary(parent, added, [entry.data_file for entry in deleted]),
            schema_id=self._metadata.current_schema_id,
        )
        with write_manifest_list(
            self._metadata.format_version,
            self._io.new_output(snapshot.manifest_list),
            snapshot_id,
            snapshot.parent_snapshot_id,
            snapshot.sequence_number,
            avro_compression="deflate",
        ) as writer:
            writer.add_manifests([manifest])
        self._updates += [
            AddSnapshotUpdate(snapshot=snapshot),
            SetSnapshotRefUpdate(
                ref_name=MAIN_BRANCH,
                type=SnapshotRefType.BRANCH,
                snapshot_id=snapshot_id,
                max_ref_age_ms=None,
                max_snapshot_age_ms=None,
                min_snapshots_to_keep=None,
            ),
        ]

    def expire_snapshots(self, cutoff: float) -> bool:
        """Drop those that were replaced before `cutoff`. Returns whether there were any."""
        if expired := self._expired(cutoff):
            self._updates.append(RemoveSnapshotsUpdate(snapshot_ids=expired))
        return bool(expired)

    def write(self) -> str:
        """Write the metadata with the changes, and return its path."""
        previous = self._path and self._store.url(self._path)
        metadata = update_table_metadata(self._metadata, tuple(self._updates), False, previous)
        number = int(self._path.rpartition("/")[2].partition("-")[0]) + 1 if self._path else 0
        path = self._relative(self._new_file(f"{number:05}-{{}}.metadata.json"))
        self._store.replace(path, metadata.model_dump_json().encode())
        return path

    def current_files(self) -> set[str]:
        """All that a reader needs who opens the table now."""
        return {str(self._path), *self._files_of(self._metadata.current_snapshot())}

    def files_since(self, cutoff: float) -> set[str]:
        """All that a reader may need who opened the table after `cutoff`."""
        log, expired = self._metadata.metadata_log, self._expired(cutoff)
        replaced_ms = [*(entry.timestamp_ms for entry in log[1:]), self._metadata.last_updated_ms]
        return {
            self._relative(entry.metadata_file)
            for entry, ms in zip(log, replaced_ms, strict=False)
            if ms > cutoff * 1000
        }.union(
            *(self._files_of(s) for s in self._metadata.snapshots if s.snapshot_id not in expired)
        )

    def _expired(self, cutoff: float) -> list[int]:
        pairs = pairwise(self._metadata.snapshots)
        return [old.snapshot_id for old, new in pairs if new.timestamp_ms <= cutoff * 1000]

    def _files_of(self, snapshot: Snapshot | None) -> Iterator[str]:
        if snapshot:
            yield self._relative(snapshot.manifest_list)
            yield from (self._relative(m.manifest_path) for m in snapshot.manifests(self._io))
            yield from (self._relative(e.data_file.file_path) for e in self._entries(snapshot))

    def _entries(self, snapshot: Snapshot | None) -> Iterator[ManifestEntry]:
        for manifest in snapshot.manifests(self._io) if snapshot else ():
            yield from manifest.fetch_manifest_entry(self._io)

    def _write_manifest(
        self,
        snapshot_id: int,
        added: Sequence[DataFile],
        kept: Sequence[ManifestEntry],
        deleted: Sequence[ManifestEntry],
    ) -> ManifestFile:
        """Compaction keeps a table's files few, so one manifest lists them all."""
        with write_manifest(
            self._metadata.format_version,
            self._metadata.spec(),
            self._metadata.schema(),
            self._io.new_output(self._new_file("{}-m0.avro")),
            snapshot_id,
            avro_compression="deflate",
        ) as writer:
            for file in added:
                writer.add(ManifestEntry.from_args(data_file=file))
            for entry in kept:
                writer.existing(entry)
            for entry in deleted:
                writer.delete(entry)
        return writer.to_manifest_file()

    def _summary(
        self, parent: Snapshot | None, added: Sequence[DataFile], deleted: Sequence[DataFile]
    ) -> Summary:
        changes, schema = SnapshotSummaryCollector(), self._metadata.schema()
        for file in added:
            changes.add_file(file, schema, self._metadata.spec())
        for file in deleted:
            changes.remove_file(file, schema, self._metadata.spec())
        summary = Summary(Operation.OVERWRITE if deleted else Operation.APPEND, **changes.build())
        return update_snapshot_summaries(summary, parent.summary if parent else None)

    def _new_metadata(self) -> TableMetadata:
        schema, partitions = schema_of(self._name), []
        if is_partitioned(self._name):
            source = schema.find_field(PARTITION_COLUMN).field_id
            partitions = [PartitionField(source, 1000, MonthTransform(), "captured_month")]
        properties = {
            "comment": TABLES[self._name].doc,
            "write.metadata.metrics.default": "none",
            **{f"write.metadata.metrics.column.{name}": "full" for name in _COLUMNS_WITH_BOUNDS},
        }
        location = self._store.url(f"{FOLDER}/{self._name}")
        spec = PartitionSpec(*partitions)
        return new_table_metadata(schema, spec, UNSORTED_SORT_ORDER, location, properties)

    def _new_file(self, pattern: str) -> str:
        return f"{self._metadata.location}/metadata/{pattern.format(uuid.uuid4())}"

    def _relative(self, location: str) -> str:
        return location.removeprefix(f"{self._store.root}/")
