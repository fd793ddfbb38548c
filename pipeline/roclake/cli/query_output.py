"""Prints a query's result as a table, CSV or JSON."""

import csv
import json
import math
import sys
from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import islice
from typing import Any

import pyarrow as pa
from rich.text import Text

from roclake.api.query import QueryResult
from roclake.cli.terminal import as_json, print_table, stderr
from roclake.support.display import plural, spreadsheet_safe
from roclake.support.errors import RoclakeError
from roclake.support.startup import let_arrow_use_pandas

_TABLE_ROWS = 1000


def print_as_table(result: QueryResult) -> None:
    rows = _rows(result)
    shown = list(islice(rows, _TABLE_ROWS))
    types = pa.types
    numeric = [
        field.name
        for field in result.schema
        if types.is_integer(field.type)
        or types.is_floating(field.type)
        or types.is_decimal(field.type)
    ]
    print_table(result.schema.names, ([_cell(v) for v in row] for row in shown), numeric=numeric)
    if next(rows, None) is not None:
        stderr().print(f"The first {_TABLE_ROWS:,} rows. --format csv or json gives them all.")
    elif not shown:
        stderr().print("No rows.")


def print_as_csv(result: QueryResult) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(map(spreadsheet_safe, result.schema.names))
    writer.writerows([_csv_cell(value) for value in row] for row in _rows(result))


def print_as_json(result: QueryResult) -> None:
    names = _distinct(result.schema.names)
    opening = "["
    for row in _rows(result):
        sys.stdout.write(f"{opening}{_json(dict(zip(names, row, strict=True)))}")
        opening = ",\n "
    print("[]" if opening == "[" else "]")


PRINTERS = {"table": print_as_table, "csv": print_as_csv, "json": print_as_json}


def _rows(result: QueryResult) -> Iterator[tuple[Any, ...]]:
    for batch in result.batches:
        for start in range(0, batch.num_rows, 2048):
            columns = batch.slice(start, 2048).columns
            yield from zip(*map(_values, result.schema.names, columns), strict=True)


def _values(name: str, column: pa.Array) -> list[Any]:
    if "[ns" in str(column.type):  # Python's own times have no nanoseconds
        let_arrow_use_pandas()
    try:
        values = column.to_pylist(maps_as_pydicts="lossy")
    except (OverflowError, TypeError, ValueError) as error:  # as for a date past the year 9999
        cause = f"the column {name} cannot be printed ({error})"
        raise RoclakeError("SQL", cause, "Cast it to VARCHAR") from None
    is_plain = not (pa.types.is_nested(column.type) or pa.types.is_interval(column.type))
    return values if is_plain else [_plain(value) for value in values]


def _plain(value: Any) -> Any:
    """Convert intervals and map keys to text."""
    if isinstance(value, pa.MonthDayNano):
        rest = timedelta(days=value.days, microseconds=value.nanoseconds // 1000)
        months = f"{plural(value.months, 'month')}, " if value.months else ""
        sign = "-" if rest.days < 0 else ""
        return f"{months}{sign}{abs(rest)}"
    if isinstance(value, dict):
        return {_text(key): _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, list) else value


def _distinct(names: list[str]) -> list[str]:
    """Number duplicate column names, since JSON keys must be unique."""
    return [
        f"{name}_{count}" if (count := names[:index].count(name)) else name
        for index, name in enumerate(names)
    ]


def _json(value: Any) -> str:
    return json.dumps(_finite(value), default=as_json)


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _text(value: Any) -> str:
    if isinstance(value, list | dict | bool):
        return json.dumps(value, default=as_json, ensure_ascii=False)
    return value.isoformat(" ") if isinstance(value, datetime) else str(value)


def _csv_cell(value: Any) -> str:
    if isinstance(value, str):
        return spreadsheet_safe(value)
    return "" if value is None else _text(value)


def _cell(value: Any) -> str | Text:
    if isinstance(value, float) and value % 1:
        return f"{value:.3f}" if abs(value) >= 1 else f"{value:.4g}"
    return Text("NULL", "dim") if value is None else _text(value)
