"""A capture's Parquet files: writing and reading in bounded memory, uploading and fetching."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from roclake.lake.layout import new_table_keys
from roclake.lake.raw import describe
from roclake.schema.labels import Labels
from roclake.schema.manifest import Manifest, StoredFile
from roclake.schema.tables import TABLES
from roclake.schema.tables.table import NAME, Table
from roclake.storage.store import Store

ROW_GROUP_ROWS = 256 * 1024
_ROW_GROUP_BYTES = 32 * 2**20
_WRITE_BUFFER_BYTES = 64 * 1024


def columns_of(rows: pa.Table | pa.RecordBatch, table: Table) -> dict[str, pa.Array]:
    """The given columns, cast to the view's types. One that the view lacks is an error."""
    columns, types = {}, table.file_types
    for name, column in zip(rows.schema.names, rows.columns, strict=True):
        if name == "capture_id" or isinstance(column, pa.NullArray):
            continue
        if isinstance(column, pa.ChunkedArray):
            if pa.types.is_null(column.type):
                continue
            column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
        columns[name] = _cast(column, types[name])
    return columns


def full_batch(columns: Mapping[str, pa.Array], rows: int, table: Table) -> pa.RecordBatch:
    """A batch of all the view's columns, NULL where none is given."""
    nulls: dict[int, pa.Array] = {}
    arrays = []
    for name, kind in table.file_types.items():
        # By identity, since a type is slow to hash.
        if name not in columns and id(kind) not in nulls:
            nulls[id(kind)] = pa.nulls(rows, kind)
        arrays.append(columns[name] if name in columns else nulls[id(kind)])
    return pa.RecordBatch.from_arrays(arrays, schema=table.file_schema)


def _cast(array: pa.Array, wanted: pa.DataType) -> pa.Array:
    if wanted != NAME:
        return array if array.type == wanted else array.cast(wanted)
    if not pa.types.is_dictionary(array.type):
        return array.cast(pa.string()).dictionary_encode()
    if len(array.dictionary) > 64:
        # Parquet would store the whole dictionary, and a symbol table is mostly kernels never run.
        used = pc.dictionary_encode(array.indices)
        array = pa.DictionaryArray.from_arrays(used.indices, array.dictionary.take(used.dictionary))
    if array.dictionary.null_count:
        return array.dictionary_decode().cast(pa.string()).dictionary_encode()
    return array if array.type == NAME else array.cast(NAME)


class TableFile:
    """A view's local Parquet file. If it is smaller than a row group, it is cached in memory.

    A thread writes each full row group while the next is being read.
    """

    def __init__(self, table: Table, path: Path) -> None:
        self.table, self.path = table, path
        self.rows = 0
        self.in_memory: pa.Table | None = None
        self._pending: list[pa.RecordBatch] = []
        self._pending_rows = self._pending_bytes = 0
        self._writer: pq.ParquetWriter | None = None
        self._open = ExitStack()
        self._thread: ThreadPoolExecutor | None = None
        self._writing: Future[None] | None = None

    @classmethod
    def existing(cls, table: Table, path: Path, rows: int) -> "TableFile":
        file = cls(table, path)
        file.rows = rows
        return file

    def append(self, batch: pa.RecordBatch) -> None:
        if not batch.num_rows:
            return
        self.rows += batch.num_rows
        self._pending.append(batch)
        self._pending_rows += batch.num_rows
        self._pending_bytes += batch.get_total_buffer_size()
        if self._pending_rows >= ROW_GROUP_ROWS // 2 or self._pending_bytes >= _ROW_GROUP_BYTES:
            self._wait()
            writer = self._opened()
            self._thread = self._thread or self._open.enter_context(ThreadPoolExecutor(1))
            self._writing = self._thread.submit(_write, writer, self._take_pending())

    def finish(self) -> None:
        """Complete the file. With no rows, there is none."""
        self._wait()
        if self._pending:
            rows = self._take_pending()
            if self._writer is None:
                self.in_memory = rows = _unified(rows).combine_chunks()
            _write(self._opened(), rows)
        self.close()

    def close(self) -> None:
        self._writer = self._thread = self._writing = None
        self._open.close()

    def read(self, names: Sequence[str]) -> pa.Table:
        if self.in_memory is not None:
            return self.in_memory.select(names)
        schema = pa.schema([self.table.file_schema.field(name) for name in names])
        return pa.Table.from_batches(self.batches(names), schema)

    def batches(self, names: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        names = list(names or self.table.file_schema.names)
        if self.in_memory is not None:
            yield from self.in_memory.select(names).to_batches()
        elif self.rows:
            yield from read_batches(self.path, self.table, names)

    def _take_pending(self) -> pa.Table:
        rows = pa.Table.from_batches(self._pending)
        self._pending, self._pending_rows, self._pending_bytes = [], 0, 0
        return rows

    def _wait(self) -> None:
        if self._writing:
            self._writing.result()

    def _opened(self) -> pq.ParquetWriter:
        if self._writer is None:
            # Given a path, Arrow would make two system calls for every page.
            sink = pa.BufferedOutputStream(pa.OSFile(str(self.path), "w"), _WRITE_BUFFER_BYTES)
            self._open.enter_context(sink)
            writer = pq.ParquetWriter(sink, self.table.file_schema, **_options(self.table.name))
            self._writer = self._open.enter_context(writer)
        return self._writer


def _write(writer: pq.ParquetWriter, rows: pa.Table) -> None:
    writer.write_table(_unified(rows), ROW_GROUP_ROWS)


def _unified(rows: pa.Table) -> pa.Table:
    return rows.unify_dictionaries() if rows.column(0).num_chunks > 1 else rows


def read_batches(path: Path, table: Table, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
    """Read columns in the current types. Columns that the file lacks are NULL."""
    schema = pa.schema([table.file_schema.field(name) for name in names])
    metadata = pq.read_metadata(path)
    stored = set(metadata.schema.to_arrow_schema().names)
    present = [name for name in names if name in stored]
    coded = [name for name in present if schema.field(name).type == NAME]
    with pq.ParquetFile(path, metadata=metadata, read_dictionary=coded) as file:
        for group in range(file.num_row_groups):
            for batch in file.read_row_group(group, present, use_threads=False).to_batches():
                yield pa.RecordBatch.from_arrays(
                    [
                        batch[field.name].cast(field.type)
                        if field.name in stored
                        else pa.nulls(batch.num_rows, field.type)
                        for field in schema
                    ],
                    schema=schema,
                )


@cache
def _options(view: str) -> dict[str, object]:
    columns = TABLES[view].own_columns
    # Delta encoding is also quicker to write than a dictionary, and stores a constant in no space.
    delta = [column.name for column in columns if pa.types.is_integer(column.type)]
    return {
        "compression": "zstd",
        "compression_level": 1,
        "use_dictionary": [column.name for column in columns if column.type == NAME],
        "column_encoding": dict.fromkeys(delta, "DELTA_BINARY_PACKED"),
        "write_statistics": [column.name for column in columns if column.rising],
        "write_batch_size": 16 * 1024,
        "store_schema": False,
    }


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
