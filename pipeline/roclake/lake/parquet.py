"""A capture's Parquet files: writing and reading in bounded memory, uploading and fetching."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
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
_ROW_GROUP_BYTES = 64 * 2**20


def columns_of(rows: pa.Table | pa.RecordBatch, table: Table) -> dict[str, pa.Array]:
    """The given columns, cast to the view's types. One that the view lacks is an error."""
    columns = {}
    for name, column in zip(rows.schema.names, rows.columns, strict=True):
        if name == "capture_id" or pa.types.is_null(column.type):
            continue
        if isinstance(column, pa.ChunkedArray):
            column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
        columns[name] = _cast(column, table.file_schema.field(name).type)
    return columns


def full_batch(columns: Mapping[str, pa.Array], rows: int, table: Table) -> pa.RecordBatch:
    """A batch of all the view's columns, NULL where none is given."""
    nulls = cache(lambda kind: pa.nulls(rows, kind))
    arrays = [
        columns[column.name] if column.name in columns else nulls(column.type)
        for column in table.own_columns
    ]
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
    """A view's local Parquet file. If it is smaller than a row group, it is cached in memory."""

    def __init__(self, table: Table, path: Path) -> None:
        self.table, self.path = table, path
        self.rows = 0
        self.in_memory: pa.Table | None = None
        self._pending: list[pa.RecordBatch] = []
        self._pending_rows = self._pending_bytes = 0
        self._writer: pq.ParquetWriter | None = None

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
            self._flush()

    def finish(self) -> None:
        """Complete the file. With no rows, there is none."""
        if self._pending:
            is_whole = self._writer is None
            rows = self._flush()
            self.in_memory = rows if is_whole else None
        self.close()

    def close(self) -> None:
        if self._writer is not None:
            writer, self._writer = self._writer, None
            writer.close()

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

    def _flush(self) -> pa.Table:
        rows = pa.Table.from_batches(self._pending)
        if len(self._pending) > 1:
            rows = rows.unify_dictionaries().combine_chunks()
        self._pending, self._pending_rows, self._pending_bytes = [], 0, 0
        if self._writer is None:
            self._writer = pq.ParquetWriter(self.path, rows.schema, **_options(self.table.name))
        self._writer.write_table(rows, ROW_GROUP_ROWS)
        return rows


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
