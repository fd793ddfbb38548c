"""Declares a view of the lake. Both its schema and its reference page come from this."""

from dataclasses import dataclass
from enum import Enum
from functools import cached_property

import pyarrow as pa

INT = pa.int64()
UINT = pa.uint64()
FLOAT = pa.float64()
BOOL = pa.bool_()
TEXT = pa.string()
NAME = pa.dictionary(pa.int32(), pa.string())  # text with few distinct values
INSTANT = pa.timestamp("us", "UTC")
TEXTS = pa.list_(TEXT)
TEXT_MAP = pa.map_(TEXT, TEXT)


class Role(Enum):
    """Where a view's rows come from."""

    EVENT = "read from a capture, and counted against the record cap"
    DETAIL = "read from a capture, and counted against 16 times the record cap"
    UNCOUNTED = "read from a capture by a reader that applies its own cap"
    ROLLUP = "computed once per capture, and copied into the catalog"
    LARGE_ROLLUP = "computed once per capture, and left in Parquet"
    CATALOG = "a table that `publish` fills"
    VIEW = "defined by roclake/lake/views/<name>.sql"


READ_ROLES = (Role.EVENT, Role.DETAIL, Role.UNCOUNTED)
ROLLUP_ROLES = (Role.ROLLUP, Role.LARGE_ROLLUP)


@dataclass(frozen=True)
class Column:
    name: str
    type: pa.DataType
    doc: str
    rising: bool = False
    """Times and ids that mostly rise. Parquet keeps their range, so a query can skip row groups."""
    default: str = "NULL"
    """Its value, as SQL, in files that were written before the column existed."""


CAPTURE_ID = Column("capture_id", NAME, "The capture; see `captures`.")


@dataclass(frozen=True)
class Table:
    """One view. Those stored per capture get `capture_id` as their first column."""

    name: str
    role: Role
    doc: str
    own_columns: tuple[Column, ...]
    identity: tuple[str, ...] = ()
    """Columns that every format agrees on, by which two copies of a capture are compared."""

    @property
    def stored(self) -> bool:
        """Whether each capture has a Parquet file of it."""
        return self.role in READ_ROLES + ROLLUP_ROLES

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        return (CAPTURE_ID, *self.own_columns) if self.stored else self.own_columns

    @cached_property
    def schema(self) -> pa.Schema:
        return pa.schema([(column.name, column.type) for column in self.columns])

    @cached_property
    def file_schema(self) -> pa.Schema:
        """A Parquet file has no `capture_id`: that is known only once the capture is read."""
        return pa.schema([(column.name, column.type) for column in self.own_columns])

    @cached_property
    def file_types(self) -> dict[str, pa.DataType]:
        """`file_schema` by name, which is far quicker to look up."""
        return {column.name: column.type for column in self.own_columns}
