"""The catalog's tables and views. It is rebuilt from the manifests whenever these change."""

import hashlib
from functools import cache
from importlib.resources import files

from duckdb import DuckDBPyConnection

from roclake.lake.engine import identifier, sql_type
from roclake.lake.file_views import IN_PARQUET, select_files
from roclake.schema.tables import TABLES
from roclake.schema.tables.table import Role, Table

RESIDENT = tuple(t for t in TABLES.values() if t.role in (Role.ROLLUP, Role.CATALOG))

_BOOKKEEPING = """
CREATE TABLE _lake (root VARCHAR, layout VARCHAR, settings VARCHAR, published_at TIMESTAMPTZ);
INSERT INTO _lake VALUES (NULL, NULL, NULL, NULL);
-- The revision shown of each capture, removed ones included, and since when.
CREATE TABLE _manifests (
    capture_id VARCHAR, revision BIGINT, rollups VARCHAR, published_at TIMESTAMPTZ
);
CREATE TABLE _files (capture_id VARCHAR, view_name VARCHAR, path VARCHAR, size BIGINT);
CREATE TABLE _macros (name VARCHAR);
CREATE TABLE _refusals (key VARCHAR, version VARCHAR, source VARCHAR);
CREATE TABLE _decisions (name VARCHAR, record VARCHAR);
"""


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


def _column_types(table: Table) -> str:
    return ", ".join(f"{identifier(c.name)} {sql_type(c.type)}" for c in table.columns)


def _view_sql(table: Table) -> str:
    return (files("roclake.lake") / "views" / f"{table.name}.sql").read_text().strip().rstrip(";")
