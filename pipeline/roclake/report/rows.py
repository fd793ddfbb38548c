"""Small query results as Python values."""

from typing import Any

import duckdb

Catalog = duckdb.DuckDBPyConnection
Row = dict[str, Any]


def rows(catalog: Catalog, query: str, **parameters: Any) -> list[Row]:
    result = catalog.execute(query, parameters)
    names = [column[0] for column in result.description]
    return [dict(zip(names, values, strict=True)) for values in result.fetchall()]
