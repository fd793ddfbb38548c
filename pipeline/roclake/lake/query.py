"""Checks that a user's SQL is one read-only query."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import duckdb

from roclake.support.errors import RoclakeError, UsageError

Parameters = Sequence[Any] | Mapping[str, Any] | None

# Some table functions write, even in a SELECT on a locked, read-only connection: enable_logging
# creates files, and query() runs any statement. So table functions are allow-listed.
PURE = frozenset({"generate_series", "json_each", "json_tree", "range", "repeat", "unnest"})
_SCHEMA = frozenset({"duckdb_columns", "duckdb_functions", "duckdb_tables", "pragma_table_info"})
_FILE_READERS = frozenset(
    {"read_csv", "read_csv_auto", "read_json", "read_json_auto", "read_parquet", "duckdb_views"}
)
# The body of a WITH may also be a COPY, which writes even if the query never selects from it.
_READING_PARTS = {"SELECT_NODE", "SET_OPERATION_NODE", "RECURSIVE_CTE_NODE", "CTE_NODE"}


class QueryError(RoclakeError):
    """DuckDB could not run the query."""


def parse_query(
    connection: duckdb.DuckDBPyConnection,
    query: str,
    allowed: frozenset[str] = PURE | _SCHEMA | _FILE_READERS,
) -> dict[str, Any]:
    """The syntax tree of exactly one query, which calls no table function but those `allowed`."""
    try:
        statements = connection.extract_statements(query)
    except duckdb.Error as error:
        raise explain(error) from None
    [(text,)] = connection.execute("SELECT json_serialize_sql(?)", [query]).fetchall()
    try:
        tree = json.loads(text)
    except RecursionError:
        raise QueryError("SQL", "it is nested too deeply", "Shorten its expressions") from None
    is_select = [statement.type for statement in statements] == [duckdb.StatementType.SELECT]
    parts = {node.get("type") for node in nodes(tree) if "cte_map" in node}
    if not is_select or tree["error"] or not parts <= _READING_PARTS:
        raise QueryError(
            "SQL",
            "roclake is read-only and runs exactly one query, such as SELECT or DESCRIBE",
            "To save a result, use --format csv; give a PIVOT its values with IN (...)",
        )
    for node in nodes(tree):
        if node.get("type") == "TABLE_FUNCTION":
            name = node["function"].get("function_name", "").lower()
            if name not in allowed:
                raise QueryError(
                    "SQL",
                    f"the table function {name} is not allowed in a read-only query",
                    f"Select from the lake's views, or from {', '.join(sorted(allowed))}",
                )
    return dict(tree["statements"][0]["node"])


def nodes(tree: Any) -> Iterator[dict[str, Any]]:
    pending = [tree]
    while pending:
        item = pending.pop()
        if isinstance(item, dict):
            yield item
            pending += item.values()
        elif isinstance(item, list):
            pending += item


def captures_where(connection: duckdb.DuckDBPyConnection, predicate: str) -> list[str]:
    """Ids of the captures that satisfy a user's condition on the columns of `captures`."""
    query = f"SELECT capture_id FROM captures WHERE (\n{predicate}\n) ORDER BY capture_id"
    try:
        parse_query(connection, query)
        return [capture_id for (capture_id,) in connection.execute(query).fetchall()]
    except (duckdb.Error, QueryError) as error:
        cause = error.cause if isinstance(error, QueryError) else str(error)
        raise UsageError(
            "--where",
            cause.split("\n\nLINE")[0].rstrip(".!\n "),
            "Give a condition on the columns of captures, such as workload = 'train'",
        ) from None


def explain(error: Exception) -> QueryError:
    if isinstance(error, duckdb.IOException) or ".parquet" in str(error):
        remedy = "If it is a file of the lake, run `roclake publish`, and then `roclake verify`"
    else:
        remedy = "docs/views.md lists every view and column, as does DESCRIBE <view>"
    return QueryError("SQL", str(error).split("\n\nLINE")[0].rstrip(".!?\n "), remedy)
