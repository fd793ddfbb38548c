"""Small query results as Python rows, and rows of `regressions` grouped for display."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import duckdb

from roclake.support.display import plural
from roclake.support.kernel_display import KINDS_WITH_SHAPE, short_names

Catalog = duckdb.DuckDBPyConnection
Row = dict[str, Any]


def rows(catalog: Catalog, query: str, **parameters: Any) -> list[Row]:
    result = catalog.execute(query, parameters)
    names = [column[0] for column in result.description]
    return [dict(zip(names, values, strict=True)) for values in result.fetchall()]


@dataclass(frozen=True)
class ChangeGroup:
    """Changes that began together."""

    members: list[Row]
    """Rows of `regressions`, the costliest first."""

    @property
    def lead(self) -> Row:
        return self.members[0]

    @property
    def title(self) -> str:
        name, others = self.lead["name"], len(self.members) - 1
        return f"{name} and {plural(others, 'other')}" if others else name

    @property
    def lost_ns(self) -> float:
        return sum(row["lost_ns"] or 0 for row in self.members)

    @property
    def place(self) -> str | None:
        """The host or GPU at fault."""
        host, gpu = self.lead["host"], self.lead["gpu"]
        return host if gpu is None or host is None else f"{host} GPU {gpu}"


def shortened(changes: Sequence[Row]) -> list[Row]:
    """The rows for display: each `name` is short, differs from the others, and has its shape."""
    short = short_names(row.get("name") for row in changes)
    return [row | {"name": short[row.get("name")] + _at_shape(row)} for row in changes]


def _at_shape(change: Row) -> str:
    return f" at {change['shape']}" if change.get("kind") in KINDS_WITH_SHAPE else ""


def grouped(changes: Iterable[Row]) -> list[ChangeGroup]:
    """One group for each cause and workload, the costliest first."""
    members = defaultdict(list)
    for row in sorted(changes, key=lambda row: (-abs(row["lost_ns"] or 0), row["regression_id"])):
        cause = row["group_id"] or row["regression_id"]
        members[cause, row["workload"], row["synthetic"], row["ratio"] > 1].append(row)
    return sorted(map(ChangeGroup, members.values()), key=lambda group: -abs(group.lost_ns))
