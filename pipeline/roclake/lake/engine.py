"""DuckDB connections, SQL quoting and SQL types."""

import re
from collections.abc import Iterable
from functools import cache

import duckdb
import pyarrow as pa

from roclake.schema.tables.table import Column
from roclake.support.running_queries import CONNECTIONS

_SQL_TYPES = {
    "bool": "BOOLEAN",
    "int8": "TINYINT",
    "int16": "SMALLINT",
    "int32": "INTEGER",
    "int64": "BIGINT",
    "uint8": "UTINYINT",
    "uint16": "USMALLINT",
    "uint32": "UINTEGER",
    "uint64": "UBIGINT",
    "float": "FLOAT",
    "double": "DOUBLE",
    "string": "VARCHAR",
    "binary": "BLOB",
    "date32[day]": "DATE",
    "timestamp[us, tz=UTC]": "TIMESTAMPTZ",
}


def connect(path: str = ":memory:", **config: str | int | bool) -> duckdb.DuckDBPyConnection:
    """Connect with UTC times, no extension downloads and no scans of Python variables."""
    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    connection = duckdb.connect(path, config={**offline, **config})
    CONNECTIONS.add(connection)
    connection.execute(
        "SET GLOBAL TimeZone = 'UTC'; SET enable_progress_bar = false;"
        "SET python_enable_replacements = false"
    )
    return connection


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def no_glob(path: str) -> str:
    """Escape the glob characters in a path."""
    return re.sub(r"([*?\[])", r"[\1]", path)


@cache
def sql_type(kind: pa.DataType) -> str:
    if pa.types.is_dictionary(kind):
        return sql_type(kind.value_type)
    if pa.types.is_map(kind):
        return f"MAP({sql_type(kind.key_type)}, {sql_type(kind.item_type)})"
    if pa.types.is_list(kind):
        return f"{sql_type(kind.value_type)}[]"
    if pa.types.is_struct(kind):
        return f"STRUCT({', '.join(f'{identifier(f.name)} {sql_type(f.type)}' for f in kind)})"
    return _SQL_TYPES[str(kind)]


def scan(columns: Iterable[Column], files_sql: str) -> str:
    """SQL that reads a view's files with the current schema. Missing columns get defaults."""
    schema = ", ".join(
        f"{literal(column.name)}: {{name: {literal(column.name)}, "
        f"type: {literal(sql_type(column.type))}, default_value: {column.default}}}"
        for column in columns
    )
    return (
        f"read_parquet({files_sql}, schema = MAP {{{schema}}}, "
        "hive_partitioning = false, filename = '_file')"
    )
