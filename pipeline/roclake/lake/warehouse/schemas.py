"""The Iceberg schema of each table, and the SQL that writes Parquet files of that schema."""

import itertools
from collections.abc import Iterator, Sequence
from functools import cache

import pyarrow as pa
from pyiceberg import types
from pyiceberg.schema import Schema, assign_fresh_schema_ids

from roclake.lake.engine import identifier, literal
from roclake.lake.warehouse.tables import columns_of
from roclake.schema.tables.table import UINT

_PRIMITIVES: dict[str, types.IcebergType] = {
    "bool": types.BooleanType(),
    "int64": types.LongType(),
    "uint64": types.DecimalType(20, 0),  # Iceberg has no unsigned integers
    "double": types.DoubleType(),
    "string": types.StringType(),
    "timestamp[us, tz=UTC]": types.TimestamptzType(),
}


@cache
def schema_of(name: str) -> Schema:
    ids = itertools.count(1)
    fields = [
        types.NestedField(next(ids), one.name, _converted(one.type, ids), doc=one.doc)
        for one in columns_of(name)
    ]
    return assign_fresh_schema_ids(Schema(*fields))  # as a new table numbers them


def select_list(name: str) -> str:
    """The table's columns, with Iceberg's types."""
    return ", ".join(
        f"{identifier(one.name)}{'::DECIMAL(20, 0)' * (one.type == UINT)} AS {identifier(one.name)}"
        for one in columns_of(name)
    )


def parquet_options(name: str) -> str:
    """Options of DuckDB's COPY."""
    ids = ", ".join(_field_ids(schema_of(name).fields))
    return f"FORMAT parquet, COMPRESSION zstd, FIELD_IDS {{{ids}}}"


def _converted(kind: pa.DataType, ids: Iterator[int]) -> types.IcebergType:
    if pa.types.is_dictionary(kind):
        return _converted(kind.value_type, ids)
    if pa.types.is_map(kind):
        key, value = _converted(kind.key_type, ids), _converted(kind.item_type, ids)
        return types.MapType(next(ids), key, next(ids), value, value_required=False)
    if pa.types.is_list(kind):
        return types.ListType(next(ids), _converted(kind.value_type, ids), element_required=False)
    if pa.types.is_struct(kind):
        return types.StructType(
            *(types.NestedField(next(ids), one.name, _converted(one.type, ids)) for one in kind)
        )
    return _PRIMITIVES[str(kind)]


def _field_ids(fields: Sequence[types.NestedField]) -> Iterator[str]:
    for field in fields:
        match field.field_type:
            case types.MapType() as kind:
                children: Sequence[types.NestedField] = [kind.key_field, kind.value_field]
            case types.ListType() as kind:
                children = [kind.element_field]
            case types.StructType() as kind:
                children = kind.fields
            case _:
                children = []
        members = ", ".join([f"__duckdb_field_id: {field.field_id}", *_field_ids(children)])
        yield f"{literal(field.name)}: {{{members}}}"
