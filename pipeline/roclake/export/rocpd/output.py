"""The database being written: bulk inserts, deduplicated rows, and hooks for each version."""

import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from itertools import repeat
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from roclake.export.rocpd.schema import Schema
from roclake.formats.rocpd.tableset import Fields
from roclake.formats.toolkit.arrow.columns import per_distinct, per_distinct_row
from roclake.schema.tables.table import INT

Row = dict[str, Any]


class Output(ABC):
    """Rows are given with the columns of every version. Those that a table lacks are dropped."""

    def __init__(self, connection: sqlite3.Connection, schema: Schema, last_event_id: int) -> None:
        self.connection, self.schema = connection, schema
        self.notes: dict[str, None] = {}
        self.owner: Row = {}
        """The row ids of the node and the process."""
        self._shared: dict[tuple[Any, ...], int] = {}
        self._filled_columns: dict[str, dict[str, None]] = {}
        self._last_ids = {"event": last_event_id}
        # The file is renamed into place only when complete, so it needs no journal.
        connection.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
        for statement in schema.create_tables():
            connection.execute(statement)

    @abstractmethod
    def categories(self, names: pa.Array) -> pa.Array:
        """Values for `event.category_id`."""

    @abstractmethod
    def timed(self, table: str, columns: Fields) -> None:
        """Insert records given with their place and times, as version 3 stores them."""

    @abstractmethod
    def frames(self, call_stacks: pa.RecordBatch) -> None: ...

    @abstractmethod
    def source_lines(self, line_info: pa.RecordBatch) -> None: ...

    def note(self, text: str) -> None:
        self.notes[text] = None

    def insert(self, table: str, columns: Mapping[str, Any], verb: str = "INSERT") -> None:
        """Insert columns of arrays. A scalar is repeated for every row."""
        stored = self.schema.tables[table]
        kept = {name: column for name, column in columns.items() if name in stored or name == "id"}
        for name, required in stored.items():
            if required and isinstance(column := kept.get(name), pa.Array) and column.null_count:
                kept[name] = self._filled(table, name, column)
        self._insert(table, kept, verb)

    def _insert(self, table: str, kept: dict[str, Any], verb: str) -> None:
        arrays = {
            n: c for n, c in kept.items() if isinstance(c, pa.Array) and c.null_count < len(c)
        }
        numbers = {name: value for name, value in kept.items() if isinstance(value, int)}
        names = ", ".join(f'"{name}"' for name in (*arrays, *numbers))
        marks = ", ".join([*repeat("?", len(arrays)), *map(str, numbers.values())])
        statement = f"{verb} INTO {self.schema.stored(table)} ({names}) VALUES ({marks})"
        self.connection.executemany(statement, zip(*map(bindable, arrays.values()), strict=True))

    def add(self, table: str, row: Row, wanted_id: int | None = None) -> int:
        """Insert one row, with `wanted_id` if that is free."""
        kept = {
            name: value - 2**64 if isinstance(value, int) and value >= 2**63 else value
            for name, value in (self.owner | row).items()
            if name in self.schema.tables[table]
        }
        return self._add(table, kept, wanted_id)

    def _add(self, table: str, row: Row, wanted_id: int | None) -> int:
        stored = self.schema.stored(table)
        taken = self.connection.execute(f"SELECT 1 FROM {stored} WHERE id = ?", (wanted_id,))
        row["id"] = None if taken.fetchall() else wanted_id
        names, marks = ", ".join(f'"{name}"' for name in row), ", ".join("?" * len(row))
        values = list(row.values())
        cursor = self.connection.execute(f"INSERT INTO {stored} ({names}) VALUES ({marks})", values)
        return cursor.lastrowid or 0

    def shared(self, table: str, row: Row, wanted_id: int | None = None) -> int:
        """The id of a row that many records refer to, inserted at its first use."""
        key = (table, wanted_id, *row.items())
        if key not in self._shared:
            self._shared[key] = self.add(table, row, wanted_id)
        return self._shared[key]

    def shared_rows(self, table: str, columns: Fields) -> pa.Array:
        return per_distinct_row(columns, lambda row: self.shared(table, row), INT)

    def string(self, text: str) -> int:
        """Looked up in the table, not cached: a capture may have a new marker text every step."""
        stored = self.schema.stored("string")
        found = self.connection.execute(f"SELECT id FROM {stored} WHERE string = ?", (text,))
        return next((int(row[0]) for row in found), 0) or self.add("string", {"string": text})

    def strings(self, texts: pa.Array, spell: Callable[[str], str] = str) -> pa.Array:
        """Ids of texts, with the empty string's for NULL."""
        ids = per_distinct(texts, lambda text: self.string(spell(text)), INT)
        return ids.fill_null(self.string("")) if ids.null_count else ids

    def new_ids(self, table: str, count: int) -> pa.Array:
        first = self._last_ids.get(table, 0) + 1
        self._last_ids[table] = first + count - 1
        return pa.array(np.arange(first, first + count))

    def index(self, table: str, column: str) -> None:
        stored = self.schema.stored(table)
        self.connection.execute(
            f"CREATE INDEX IF NOT EXISTS by_{column}_{stored} ON {stored} ({column})"
        )

    def finish(self) -> None:
        for table, names in self._filled_columns.items():
            listed = ", ".join(names)
            self.note(f"rocpd_{table} has 0 or '' where these were not recorded: {listed}.")
        self.connection.commit()
        self.connection.executescript(f"BEGIN; {self.schema.create_views()} COMMIT;")

    def _filled(self, table: str, name: str, column: pa.Array) -> pa.Array:
        self._filled_columns.setdefault(table, {})[name] = None
        is_text = self.schema.type_of(table, name) == "TEXT"
        return column.cast(pa.string()).fill_null("") if is_text else pc.fill_null(column, 0)


def bindable(column: pa.Array) -> Any:
    """A list of Python values for sqlite3, converted the fastest way for each type."""
    if pa.types.is_dictionary(column.type):
        distinct = np.array([*column.dictionary.to_pylist(), None], object)
        return distinct[column.indices.fill_null(-1).to_numpy()].tolist()
    column = column.view(INT) if column.type == pa.uint64() else column
    return column.to_pylist() if column.null_count else column.to_numpy(False).tolist()
