"""The catalog's tables and views. It is rebuilt from the manifests whenever these change."""

import hashlib
from collections.abc import Sequence
from functools import cache
from importlib.resources import files

from duckdb import DuckDBPyConnection

from pipeline.lake.engine import identifier, literal, no_glob, scan, sql_type
from pipeline.model.tables import TABLES
from pipeline.model.tables.table import Role, Table

RESIDENT = tuple(t for t in TABLES.values() if t.role in (Role.ROLLUP, Role.CATALOG))
IN_PARQUET = tuple(t for t in TABLES.values() if t.stored and t.role is not Role.ROLLUP)

_BOOKKEEPING = """
CREATE TABLE _lake (root VARCHAR, layout VARCHAR, settings VARCHAR, published_at TIMESTAMPTZ);
INSERT INTO _lake VALUES (NULL, NULL, NULL, NULL);
-- The revision shown of each capture, removed ones included, and since when.
CREATE TABLE _manifests (
    capture_id VARCHAR, revision BIGINT, rollups VARCHAR, published_at TIMESTAMPTZ
);
CREATE TABLE _files (capture_id VARCHAR, view_name VARCHAR, path VARCHAR, size BIGINT);
CREATE TABLE _refusals (key VARCHAR, version VARCHAR, source VARCHAR);
CREATE TABLE _decisions (name VARCHAR, record VARCHAR);
"""
# A filter on this prunes files without opening them, and only the last folder can match.
_CAPTURE_ID = "regexp_extract(_file, 'capture_id=([0-9a-f]+)/[^/]*$', 1) AS capture_id"


@cache
def layout_stamp() -> str:
    derived = [_view_sql(t) for t in TABLES.values() if t.role is Role.VIEW]
    tables = [(t.name, t.role.name, _column_types(t)) for t in TABLES.values()]
    return hashlib.sha256(repr((_BOOKKEEPING, tables, derived)).encode()).hexdigest()[:16]


def create_schema(catalog: DuckDBPyConnection) -> None:
    statements = [_BOOKKEEPING]
    statements += [f"CREATE TABLE {t.name} ({_column_types(t)});" for t in RESIDENT]
    statements += [f"CREATE VIEW {t.name} AS {select_files(t, '', [])};" for t in IN_PARQUET]
    statements += [
        f"CREATE VIEW {t.name} AS {_view_sql(t)}\n;" for t in TABLES.values() if t.role is Role.VIEW
    ]
    catalog.execute("\n".join(statements))


def bind_views(
    catalog: DuckDBPyConnection, root: str, tables: Sequence[Table] = IN_PARQUET
) -> None:
    """Point views at exactly the files that `_files` lists."""
    for table in tables:
        paths = catalog.sql(
            "SELECT path FROM _files WHERE view_name = ? ORDER BY path", params=[table.name]
        ).to_arrow_table()
        select = select_files(table, root, paths["path"].to_pylist())
        catalog.execute(f"CREATE OR REPLACE VIEW {table.name} AS {select}")


def select_files(table: Table, root: str, paths: Sequence[str]) -> str:
    """The SELECT that shows some files of a view, given by their paths under `root`."""
    if not paths:
        nulls = (f"NULL::{sql_type(c.type)} AS {identifier(c.name)}" for c in table.columns)
        return f"SELECT {', '.join(nulls)} WHERE false"
    # One text, not a list of them: DuckDB parses every view whenever the catalog is opened.
    listed = f"string_split({literal(no_glob(chr(10).join(paths)))}, chr(10))"
    located = f"list_transform({listed}, lambda path: {literal(no_glob(root) + '/')} || path)"
    names = ", ".join(identifier(column.name) for column in table.own_columns)
    return f"SELECT {_CAPTURE_ID}, {names} FROM {scan(table, located)}"


def _column_types(table: Table) -> str:
    return ", ".join(f"{identifier(c.name)} {sql_type(c.type)}" for c in table.columns)


def _view_sql(table: Table) -> str:
    return (files("pipeline.lake") / "views" / f"{table.name}.sql").read_text().strip().rstrip(";")
