"""Prunes Parquet files by the query's filters on captures.

DuckDB skips the files that a filter on `capture_id` rules out, but only after it has listed them
all, and it cannot skip any for a filter on `captures`. So the filters on captures are evaluated
first, and a temporary view of only the matching files shadows the catalog's view. Nothing is pruned
unless it is certain that no row is lost.
"""

import copy
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import duckdb

from roclake.lake.engine import identifier
from roclake.lake.file_views import IN_PARQUET, select_files, warehoused_views
from roclake.lake.query import Parameters, nodes
from roclake.schema.tables import TABLES
from roclake.schema.tables.table import Role

Node = dict[str, Any]
Connection = duckdb.DuckDBPyConnection

_PRUNABLE = {table.name for table in IN_PARQUET}
_FEW_FILES = 200
"""For more captures than this, a view's compacted files are read sooner than their own."""
_PLAIN_CLASSES = {
    *("BETWEEN", "CAST", "COLUMN_REF", "COMPARISON", "CONJUNCTION"),
    *("CONSTANT", "FUNCTION", "OPERATOR", "PARAMETER", "TYPE"),
}
# These are deterministic, which matters because the condition is evaluated twice.
_PLAIN_FUNCTIONS = {"~~", "~~*", "contains", "prefix", "starts_with", "regexp_matches", "lower"}


def prune_files(connection: Connection, tree: Node, parameters: Parameters = None) -> None:
    """Create pruned views for one query. They last until the connection is closed."""
    found = list(nodes(tree))
    references = [_name(node) for node in found if node.get("type") == "BASE_TABLE"]
    defined = {e["key"].lower() for node in found for e in node.get("cte_map", {}).get("map", ())}
    derived = any(name in TABLES and TABLES[name].role is Role.VIEW for name in references)
    if derived or defined & TABLES.keys() or not _PRUNABLE.intersection(references):
        return
    wanted: dict[str, list[list[str]]] = defaultdict(list)
    for select in (node for node in found if node.get("type") == "SELECT_NODE"):
        tables = _joined_by_capture(select["from_table"]) if not select["sample"] else None
        if tables and (ids := _captures(connection, select, tables, parameters)) is not None:
            for table in tables:
                wanted[_name(table)].append(ids)
    for view, lists in wanted.items():
        if view in _PRUNABLE and len(lists) == references.count(view):
            ids = [capture_id for ids in lists for capture_id in ids]
            if len(ids) <= _FEW_FILES or view not in warehoused_views(connection):
                _create_pruned_view(connection, view, ids)


def prune_to_capture(connection: Connection, capture_id: str, views: Iterable[str]) -> None:
    """Until the connection is closed, these stored views show one capture's rows, in order."""
    for view in views:
        _create_pruned_view(connection, view, [capture_id])


def _name(table: Node) -> str:
    return str(table["table_name"]).lower()


def _joined_by_capture(source: Node) -> list[Node] | None:
    """The views of a FROM clause, if each row of it is about one capture."""
    if source.get("sample"):
        return None
    if source["type"] == "BASE_TABLE":
        is_plain = len(source["qualified_name"]["path"]) == 1 and not source["column_name_alias"]
        return [source] if is_plain and _name(source) in TABLES else None
    is_inner = (source.get("join_type"), source.get("ref_type")) == ("INNER", "REGULAR")
    if not is_inner or source["alias"] or "capture_id" not in source["using_columns"]:
        return None
    left, right = _joined_by_capture(source["left"]), _joined_by_capture(source["right"])
    return left + right if left and right else None


def _captures(
    connection: Connection, select: Node, tables: list[Node], parameters: Parameters
) -> list[str] | None:
    """The captures that can match the WHERE clause, or None if it has no usable filter."""
    # Only `captures` keeps its other columns, so a condition on anything else fails to bind.
    stand_ins = [
        f"{'captures' if _name(table) == 'captures' else '(SELECT capture_id FROM captures)'} "
        f"AS {identifier(table['alias'] or table['table_name'])}"
        for table in tables
    ]
    joins = "".join(f" JOIN {stand_in} USING (capture_id)" for stand_in in stand_ins[1:])
    template = f"SELECT capture_id FROM {stand_ins[0]}{joins}"
    passing: set[str] | None = None
    for condition in filter(_is_plain, _conjuncts(select["where_clause"])):
        try:
            ids = _evaluate(connection, template, condition, parameters)
        except (duckdb.Error, LookupError):
            continue
        passing = ids if passing is None else passing & ids
    return None if passing is None else sorted(passing)


def _conjuncts(condition: Node | None) -> Iterator[Node]:
    if condition and condition["type"] == "CONJUNCTION_AND":
        for child in condition["children"]:
            yield from _conjuncts(child)
    elif condition:
        yield condition


def _is_plain(condition: Node) -> bool:
    expressions = [node for node in nodes(condition) if "class" in node]
    columns = [node["column_names"][-1].lower() for node in expressions if "column_names" in node]
    return (
        all(node["class"] in _PLAIN_CLASSES for node in expressions)
        and all(node.get("function_name", "lower") in _PLAIN_FUNCTIONS for node in expressions)
        and set(columns) <= set(TABLES["captures"].schema.names)
    )


def _evaluate(
    connection: Connection, template: str, condition: Node, parameters: Parameters
) -> set[str]:
    numbered = {str(number): value for number, value in enumerate(parameters or (), 1)}
    given = parameters if isinstance(parameters, Mapping) else numbered
    condition, values = copy.deepcopy(condition), {}
    for node in (node for node in nodes(condition) if node.get("class") == "PARAMETER"):
        key = node["identifier"]
        node["identifier"] = f"p{key}"
        values[f"p{key}"] = given[key]
    [(text,)] = connection.execute("SELECT json_serialize_sql(?)", [template]).fetchall()
    tree = json.loads(text)
    tree["statements"][0]["node"]["where_clause"] = condition
    [(query,)] = connection.execute("SELECT json_deserialize_sql(?)", [json.dumps(tree)]).fetchall()
    return {capture_id for (capture_id,) in connection.execute(query, values).fetchall()}


def _create_pruned_view(connection: Connection, view: str, capture_ids: list[str]) -> None:
    [(root, paths)] = connection.execute(
        "SELECT (SELECT root FROM _lake), list(path ORDER BY path) FROM _files "
        "WHERE view_name = ? AND capture_id IN (SELECT unnest(string_split(?, ' ')))",
        [view, " ".join(capture_ids)],
    ).fetchall()
    select = select_files(TABLES[view], root, paths or [])
    connection.execute(f"CREATE OR REPLACE TEMP VIEW {view} AS {select}")
