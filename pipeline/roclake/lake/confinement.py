"""Keeps a query to the lake's views, for a caller who has no right to the user's other files.

There are two fences. The syntax tree may name only views, since DuckDB takes any other table name
for a file. And the engine may open only the lake's tables, should a way round the tree be found.
The engine cannot allow reading a folder without writing it, so writes rest on `parse_query`.
"""

import re
from pathlib import Path
from typing import Any

import duckdb

from roclake.lake.engine import literal, no_glob
from roclake.lake.query import PURE, QueryError, nodes, parse_query
from roclake.schema.tables import TABLES

_PLAIN_NAME = re.compile(r"[\w ]+")
# Scalar functions that bind a statement given as text, or that show the engine and not the lake.
_PRYING = re.compile(r"json_serialize_plan|current_setting|write_log|get_block_size|pg_.*|_.*")
_OBJECTS = "SELECT table_name FROM duckdb_tables() UNION SELECT view_name FROM duckdb_views()"


def confine(connection: duckdb.DuckDBPyConnection, scratch: Path, memory_mib: int) -> None:
    """From now on the connection opens no file but tables, and those it spills to `scratch`."""
    [(root,)] = connection.execute("SELECT root FROM _lake").fetchall()
    # A path is checked both as the pattern that a view gives and as the file that it matches.
    folders = ", ".join(literal(f"{spelling}/tables/") for spelling in {root, no_glob(root)})
    connection.execute(
        f"SET temp_directory = {literal(str(scratch / 'spill'))};"
        f"SET memory_limit = '{memory_mib} MiB';"
        f"SET allowed_directories = [{folders}];"
        "SET enable_external_access = false;"
        "SET allowed_configs = ['threads'];"
        "SET lock_configuration = true"
    )


def parse_confined(connection: duckdb.DuckDBPyConnection, query: str) -> dict[str, Any]:
    """The syntax tree of one query that reads views and nothing else."""
    tree = parse_query(connection, query, PURE)
    found = list(nodes(tree))
    known = TABLES.keys() | _own_names(connection, found)
    for node in found:
        if _PRYING.fullmatch(name := node.get("function_name", "").lower()):
            raise QueryError("SQL", f"the function {name} is not allowed here", "Leave it out")
        if node.get("type") in ("BASE_TABLE", "SHOW_REF") and not node.get("query"):
            name = ".".join(node["qualified_name"]["path"])
            if name.lower() not in known:
                raise QueryError(
                    "SQL",
                    f"{name} is not a view of the lake, and nothing else can be read",
                    "Name a view as describe_views does, without a schema",
                )
    return tree


def _own_names(connection: duckdb.DuckDBPyConnection, found: list[dict[str, Any]]) -> set[str]:
    """Names given by WITH, less those that would mean a file or a table outside their scope."""
    names = {e["key"].lower() for node in found for e in node.get("cte_map", {}).get("map", ())}
    taken = {name.lower() for (name,) in connection.execute(_OBJECTS).fetchall()} if names else ()
    return {name for name in names if _PLAIN_NAME.fullmatch(name) and name not in taken}
