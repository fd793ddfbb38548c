"""Sandboxes a query to the lake's views, for a caller who may not read the user's other files.

There are two checks. The syntax tree may name only views, since DuckDB reads any other table name
as a file. As a second defence, DuckDB may open only the lake's tables. It cannot make a folder
read-only, so only `parse_query` prevents writes.
"""

import re
from pathlib import Path
from typing import Any

import duckdb

from roclake.lake.engine import literal, no_glob
from roclake.lake.query import PURE, QueryError, nodes, parse_query
from roclake.schema.tables import TABLES
from roclake.storage.store import TABLE_FOLDERS

_PLAIN_NAME = re.compile(r"[\w ]+")
# Scalar functions that bind SQL given as text, or that expose DuckDB's internals.
_FORBIDDEN_FUNCTIONS = re.compile(
    r"json_serialize_plan|current_setting|write_log|get_block_size|pg_.*|_.*"
)
_OBJECTS = "SELECT table_name FROM duckdb_tables() UNION SELECT view_name FROM duckdb_views()"


def confine(connection: duckdb.DuckDBPyConnection, scratch: Path, memory_mib: int) -> None:
    """Restrict the connection's file access to the lake's tables and spill files in `scratch`."""
    [(root,)] = connection.execute("SELECT root FROM _lake").fetchall()
    # DuckDB checks a path both as the view's glob pattern and as the file that it matches.
    spellings = {root, no_glob(root)}
    folders = ", ".join(literal(f"{one}/{name}/") for one in spellings for name in TABLE_FOLDERS)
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
        if _FORBIDDEN_FUNCTIONS.fullmatch(name := node.get("function_name", "").lower()):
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
    """The CTE names, except those that would name a file or a table outside their scope."""
    names = {e["key"].lower() for node in found for e in node.get("cte_map", {}).get("map", ())}
    taken = {name.lower() for (name,) in connection.execute(_OBJECTS).fetchall()} if names else ()
    return {name for name in names if _PLAIN_NAME.fullmatch(name) and name not in taken}
