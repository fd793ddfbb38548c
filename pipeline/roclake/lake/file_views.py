"""Views over exactly the Parquet files that live manifests list, or over their compacted copies.

DuckDB stores a view's file list as SQL text, and loads all of it when it opens the catalog. A
capture's files have the same name under each view's folder, so the names are deduplicated into
macros, one for each set of views. Captures are numbered into lists as they arrive, and a publish
rewrites the macros of only the lists that changed.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import cache

from duckdb import DuckDBPyConnection

from roclake.lake.engine import identifier, literal, no_glob, scan, sql_type
from roclake.schema.tables import TABLES
from roclake.schema.tables.table import Role, Table

IN_PARQUET = tuple(t for t in TABLES.values() if t.stored and t.role is not Role.ROLLUP)

# A filter on this prunes files without opening them, and only the last folder can match.
_CAPTURE_ID = "regexp_extract(_file, 'capture_id=([0-9a-f]+)/[^/]*$', 1) AS capture_id"
_NAMES_BY_KIND = """
SELECT list, views, string_agg(name, chr(10) ORDER BY name)
FROM (
    SELECT list, name, list_sort(list(view_name)) AS views FROM _file_names
    WHERE view_name IN (SELECT unnest($views::VARCHAR[])) AND list BETWEEN $first AND $last
        AND list IN (SELECT unnest($lists))
    GROUP BY ALL
)
GROUP BY ALL ORDER BY ALL
"""
_LISTS_AT_ONCE = 10


def view_definition(table: Table) -> str:
    """A view over a macro that `bind_views` replaces, so that publishing opens no file.

    A view with DEFER_BINDING would store no column types, which DuckDB before 1.5 requires.
    DuckDB would list a macro's files as it creates it, unless they depend on a parameter: `_blank`.
    """
    return (
        f"CREATE MACRO _rows_of_{table.name}(_blank) AS TABLE {_nothing(table)};"
        f"CREATE VIEW {table.name} AS FROM _rows_of_{table.name}('');"
    )


def bind_views(
    catalog: DuckDBPyConnection,
    root: str,
    warehoused: Collection[str] = (),
    changed_lists: Collection[int] | None = None,
) -> None:
    """Point the views at their files, and those in `warehoused` at the warehouse's.

    `changed_lists` are the lists that gained or lost captures since the last call, or None for all.
    No file is touched.
    """
    bound = dict(catalog.execute("FROM _bound_views").fetchall())
    if changed_lists is None or set(warehoused) != {name for name in bound if bound[name]}:
        query = "SELECT list FROM _file_names UNION SELECT list FROM _macros"
        changed_lists = [number for (number,) in catalog.execute(query).fetchall()]
    catalog.execute("BEGIN")
    lists, listed = sorted(changed_lists), [t.name for t in IN_PARQUET if t.name not in warehoused]
    for start in range(0, len(lists), _LISTS_AT_ONCE):
        _write_macros(catalog, lists[start : start + _LISTS_AT_ONCE], listed)
    macros = defaultdict(list)
    for macro, _, views in catalog.execute("FROM _macros ORDER BY list, views").fetchall():
        for view in views:
            macros[view].append(f"{macro}()")
    query = "SELECT view_name, list(path ORDER BY path) FROM _warehouse_files GROUP BY ALL"
    compacted = dict(catalog.execute(query).fetchall()) if warehoused else {}
    statements = ["DELETE FROM _bound_views"]
    for table in IN_PARQUET:
        name = table.name
        if name in warehoused and name in compacted:
            lines = f"{_lines(compacted[name])} || _blank"
            select = _select(table, root, lines, compacted=True)
        elif name in macros:
            lines = f"concat_ws(chr(10) || _blank, {', '.join(macros[name])})"
            select = _select(table, f"{root}/tables/{name}", lines)
        elif name in bound or name in warehoused:
            select = _nothing(table)
        else:
            continue  # it neither has nor had files
        statements.append(f"CREATE OR REPLACE MACRO _rows_of_{name}(_blank) AS TABLE {select}")
        statements.append(f"INSERT INTO _bound_views VALUES ('{name}', {name in warehoused})")
    catalog.execute(";\n".join([*statements, "COMMIT"]))


def warehoused_views(catalog: DuckDBPyConnection) -> list[str]:
    rows = catalog.execute("SELECT name FROM _bound_views WHERE to_warehouse").fetchall()
    return [name for (name,) in rows]


def _write_macros(catalog: DuckDBPyConnection, lists: list[int], views: list[str]) -> None:
    query = "DELETE FROM _macros WHERE list IN (SELECT unnest(?)) RETURNING name"
    statements = [f"DROP MACRO {name}" for (name,) in catalog.execute(query, [lists]).fetchall()]
    chosen = {"views": views, "lists": lists, "first": lists[0], "last": lists[-1]}
    kinds = catalog.execute(_NAMES_BY_KIND, chosen).fetchall()
    for kind, (number, own_views, names) in enumerate(kinds):
        macro = f"_file_list_{number}_{kind}"
        statements.append(f"CREATE MACRO {macro}() AS {literal(no_glob(names))}")
        statements.append(f"INSERT INTO _macros VALUES ('{macro}', {number}, {own_views})")
    if statements:
        catalog.execute(";\n".join(statements))


def select_files(table: Table, root: str, paths: Sequence[str], *, compacted: bool = False) -> str:
    """The SELECT that shows some files of a view, given by their paths under `root`."""
    return _select(table, root, _lines(paths), compacted=compacted) if paths else _nothing(table)


def _lines(paths: Sequence[str]) -> str:
    return literal(no_glob("\n".join(paths)))


def _select(table: Table, folder: str, lines_sql: str, *, compacted: bool = False) -> str:
    # One string parses much faster than a list of strings.
    listed = f"string_split({lines_sql}, chr(10))"
    located = f"list_transform({listed}, lambda path: {literal(no_glob(folder) + '/')} || path)"
    columns = table.columns if compacted else table.own_columns
    names = [identifier(column.name) for column in columns]
    selected = names if compacted else [_CAPTURE_ID, *names]
    return f"SELECT {', '.join(selected)} FROM {scan(columns, located)}"


@cache
def _nothing(table: Table) -> str:
    nulls = (f"NULL::{sql_type(c.type)} AS {identifier(c.name)}" for c in table.columns)
    return f"SELECT {', '.join(nulls)} WHERE false"
