"""Adds short names to a page's data, so that the scripts shorten nothing themselves.

A row gets `short` where that differs from its `name`. The rows of one list get different ones.
"""

import json
from collections.abc import Callable, Sequence
from typing import Any

from roclake.report.dashboard.panels import label_gains, label_panels
from roclake.report.rows import Row
from roclake.support.kernel_display import short_names


def with_short_names(family: str, json_text: str) -> str:
    if family not in _NAMED_ROWS:
        return json_text
    data = json.loads(json_text)  # DuckDB can write NaN, which orjson refuses
    for rows in _NAMED_ROWS[family](data):
        _shorten(rows)
    return json.dumps(data, ensure_ascii=False, separators=(",", ":"))


def _shorten(rows: Sequence[Row]) -> None:
    short = short_names(row["name"] for row in rows)
    for row in rows:
        if short[row["name"]] != row["name"]:
            row["short"] = short[row["name"]]


def _of_capture(page: Row) -> list[list[Row]]:
    traced = page.get("hotspots", {}).get("kernel")
    kernels = [*(page["kernels"] or []), *(page["counted"] or []), *([traced] if traced else [])]
    return [[*kernels, *label_panels(page)], page["markers"] or []]


def _of_changes(changes: list[Row]) -> list[list[Row]]:
    """Turns the names of new and vanished kernels into rows."""
    rows = list(changes)
    for change in changes:
        for key in ("new_kernels", "vanished_kernels"):
            change[key] = [{"name": name} for name in change[key] or []]
            rows += change[key]
    return [rows]


_NAMED_ROWS: dict[str, Callable[[Any], list[list[Row]]]] = {
    "captures": _of_capture,
    "changes": _of_changes,
    "comparisons": lambda comparison: [comparison["kernels"]],
    "kernels": lambda kernels: [kernels],
    "operator_changes": lambda kernels: [kernels],
    "opportunities": label_gains,
    "highlights": lambda highlights: label_gains(highlights["gains"]),
    "series": lambda series: [series],
    "overview": lambda overview: [
        [row for cause in overview["causes"] or [] for row in (cause, *cause["members"])]
    ],
}
