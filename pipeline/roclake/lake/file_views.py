"""Views over exactly the Parquet files that live manifests list.

DuckDB stores a view's file list as SQL text, and loads all of it when it opens the catalog. A
capture's files have the same name under each view's folder, so the names are deduplicated into
macros, one for each set of views.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache

from duckdb import DuckDBPyConnection

from roclake.lake.engine import identifier, literal, no_glob, scan, sql_type
from roclake.schema.tables import TABLES
from roclake.schema.tables.table import Role, Table

IN_PARQUET = tuple(t for t in TABLES.values() if t.stored and t.role is not Role.ROLLUP)

# A filter on this prunes files without opening them, and only the last folder can match.
_CAPTURE_ID = "regexp_extract(_file, 'capture_id=([0-9a-f]+)/[^/]*$', 1) AS capture_id"
_NAMES_BY_KIND = """
SELECT views, string_agg(name, chr(10) ORDER BY name)
FROM (
    SELECT path[length('tables/' || view_name || '/') + 1:] AS name,
        list_sort(list(view_name)) AS views
    FROM _files WHERE view_name IN (SELECT unnest(?)) GROUP BY name
)
GROUP BY views ORDER BY views
"""


def view_definition(table: Table) -> str:
    """A view over a macro that `bind_views` replaces, so that publishing opens no file.

    A view with DEFER_BINDING would store no column types, which DuckDB before 1.5 requires.
    DuckDB would list a macro's files as it creates it, unless they depend on a parameter: `_blank`.
    """
    return (
        f"CREATE MACRO _rows_of_{table.name}(_blank) AS TABLE {_nothing(table)};"
        f"CREATE VIEW {table.name} AS FROM _rows_of_{table.name}('');"
    )


def bind_views(catalog: DuckDBPyConnection, root: str) -> None:
    """Point every view at the files that `_files` lists for it. No file is touched."""
    kinds = catalog.execute(_NAMES_BY_KIND, [[table.name for table in IN_PARQUET]]).fetchall()
    statements = [f"DROP MACRO {name}" for (name,) in catalog.execute("FROM _macros").fetchall()]
    statements.append("DELETE FROM _macros")
    macros = defaultdict(list)
    for number, (views, names) in enumerate(kinds):
        macro = f"_file_names_{number}"
        statements.append(f"CREATE MACRO {macro}() AS {literal(no_glob(names))}")
        statements.append(f"INSERT INTO _macros VALUES ('{macro}')")
        for view in views:
            macros[view].append(f"{macro}()")
    # A view that neither has nor had files stays as it is.
    bound = {name for (name,) in catalog.execute("FROM _bound_views").fetchall()}
    statements += [f"INSERT INTO _bound_views VALUES ('{view}')" for view in macros.keys() - bound]
    for table in (table for table in IN_PARQUET if table.name in bound or table.name in macros):
        lines = f"concat_ws(chr(10) || _blank, {', '.join(macros[table.name])})"
        folder = f"{root}/tables/{table.name}"
        select = _select(table, folder, lines) if macros[table.name] else _nothing(table)
        macro = f"_rows_of_{table.name}(_blank)"
        statements.append(f"CREATE OR REPLACE MACRO {macro} AS TABLE {select}")
    catalog.execute(";\n".join(["BEGIN", *statements, "COMMIT"]))


def select_files(table: Table, root: str, paths: Sequence[str]) -> str:
    """The SELECT that shows some files of a view, given by their paths under `root`."""
    return _select(table, root, literal(no_glob("\n".join(paths)))) if paths else _nothing(table)


def _select(table: Table, folder: str, lines_sql: str) -> str:
    # One string parses much faster than a list of strings.
    listed = f"string_split({lines_sql}, chr(10))"
    located = f"list_transform({listed}, lambda path: {literal(no_glob(folder) + '/')} || path)"
    names = ", ".join(identifier(column.name) for column in table.own_columns)
    return f"SELECT {_CAPTURE_ID}, {names} FROM {scan(table, located)}"


@cache
def _nothing(table: Table) -> str:
    nulls = (f"NULL::{sql_type(c.type)} AS {identifier(c.name)}" for c in table.columns)
    return f"SELECT {', '.join(nulls)} WHERE false"
