"""A rollup is a view computed once per capture, on the worker, from that capture's tables."""

import re
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar, cast

import duckdb
import pyarrow as pa

from roclake.lake import engine
from roclake.lake.parquet import TableFile
from roclake.schema.facts import Facts
from roclake.schema.tables import TABLES
from roclake.schema.tables.table import Table
from roclake.settings import Settings
from roclake.storage.scratch import spill_folder

T = TypeVar("T")

_MEMORY_LIMIT = "400MB"
_per_thread = threading.local()


class CaptureTables:
    """One capture's tables, for a rollup to query. Each is a stored view without `capture_id`.

    A view that was not collected is empty. `columns` is the fastest way to read. `batches` and SQL,
    which spills to scratch, use bounded memory at any size.
    """

    def __init__(
        self, files: dict[str, TableFile], facts: Facts, settings: Settings, scratch: Path
    ) -> None:
        self.files = files
        self.facts = facts
        self.settings = settings
        self.scratch = scratch
        self.warnings: list[str] = []
        """A rollup appends here to add to the capture's warnings."""
        self._shared: dict[object, object] = {}
        self._cursor: duckdb.DuckDBPyConnection | None = None
        self._bound: dict[str, TableFile | None] = {}

    @property
    def counts(self) -> dict[str, int]:
        """Rows by view. A view that was not collected has no entry."""
        return {view: file.rows for view, file in self.files.items()}

    def has(self, view: str) -> bool:
        return view in self.files and self.files[view].rows > 0

    def columns(self, view: str, names: Sequence[str]) -> pa.Table:
        """Read whole columns. NAME columns are dictionary-encoded, with a dictionary per chunk."""
        if view not in self.files:
            return TABLES[view].file_schema.empty_table().select(names)
        return self.files[view].read(names)

    def batches(self, view: str, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        return self.files[view].batches(names) if view in self.files else iter(())

    def shared(self, compute: Callable[["CaptureTables"], T]) -> T:
        """`compute(self)`, cached for all rollups of the capture."""
        if compute not in self._shared:
            self._shared[compute] = compute(self)
        return cast(T, self._shared[compute])

    def sql(self, query: str, parameters: Mapping[str, Any] | None = None) -> pa.Table:
        return self._bind(query).sql(query, params=parameters).to_arrow_table()

    def stream(
        self, query: str, parameters: Mapping[str, Any] | None = None
    ) -> Iterator[pa.RecordBatch]:
        """The result in batches. Finish with it before the next query."""
        yield from self._bind(query).sql(query, params=parameters).to_arrow_reader(128 * 1024)

    @property
    def connection(self) -> duckdb.DuckDBPyConnection:
        """For what `sql` cannot do. It binds every view, which takes several milliseconds."""
        return self._bind(" ".join(TABLES))

    def close(self) -> None:
        self._shared.clear()
        if self._cursor is not None:
            self._cursor.close()

    def _bind(self, query: str) -> duckdb.DuckDBPyConnection:
        if self._cursor is None:
            self._cursor = _database(self.settings).cursor()
        for view in TABLES.keys() & set(re.findall(r"\w+", query)):
            file = self.files.get(view)
            if TABLES[view].stored and (view not in self._bound or self._bound[view] is not file):
                self._bound[view] = file
                _define(self._cursor, view, file)
        return self._cursor


def _define(cursor: duckdb.DuckDBPyConnection, view: str, file: TableFile | None) -> None:
    table = TABLES[view]
    if file is None or not file.rows:
        cursor.register(view, table.file_schema.empty_table())
    elif file.in_memory is not None:
        cursor.register(view, file.in_memory)
    else:
        scan = engine.scan(table.own_columns, engine.literal(engine.no_glob(str(file.path))))
        cursor.execute(f"CREATE OR REPLACE TEMP VIEW {view} AS SELECT * EXCLUDE _file FROM {scan}")


def _database(settings: Settings) -> duckdb.DuckDBPyConnection:
    """One DuckDB instance per thread, since starting one costs more than a small capture."""
    if not hasattr(_per_thread, "database"):
        _per_thread.database = engine.connect(
            threads=1, memory_limit=_MEMORY_LIMIT, temp_directory=spill_folder(settings)
        )
    return cast(duckdb.DuckDBPyConnection, _per_thread.database)


Compute = Callable[[CaptureTables], pa.Table | Iterable[pa.RecordBatch]]


@dataclass(frozen=True)
class Rollup:
    table: Table
    needs: tuple[str, ...]
    """It is computed if the capture has rows in any of these views; if empty, always."""
    compute: Compute
    """May raise AnalysisRefused, which `evidence` records. It can query earlier rollups."""
    version: int = 1
    """Increment it when results change, so that `publish` recomputes older captures."""
    varies_with: Callable[[Settings], object] = lambda settings: None
    """The settings that affect the result. A change in their `repr` also recomputes it."""
    reads: tuple[str, ...] = ()
    """The other views that it reads. Only its inputs are fetched to recompute it."""

    @property
    def inputs(self) -> tuple[str, ...]:
        return *self.needs, *self.reads
