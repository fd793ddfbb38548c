"""Compares two sets of captures by operator, category, step phase or collective."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import duckdb

from roclake.lake.file_views import select_files
from roclake.schema.tables.collectives import COLLECTIVE_CALLS
from roclake.schema.tables.steps import STEPS
from roclake.schema.tables.table import Table
from roclake.support.display import plural
from roclake.support.operator_display import collective_size, shapes

Catalog = duckdb.DuckDBPyConnection
By = Literal["operator", "category", "phase", "collective"]

NO_OPERATOR = "(no operator)"
_OF_SIDE = "capture_id IN (SELECT unnest($ids))"


class Grouping(NamedTuple):
    plural: str
    query: str
    """Gives a name, two keys that split it into cases, and the fields of `_Sums`."""
    remedy: str
    """For captures that have no such rows."""
    files: Table | None = None
    """The view that `{files}` stands for, if it is not in the catalog."""


GROUPINGS: dict[By, Grouping] = {
    "operator": Grouping(
        "operators",
        f"""SELECT coalesce(name, '{NO_OPERATOR}'), input_dims, input_types, sum(calls),
            sum(direct_ns), sum(total_ns), sum(roofline_ns),
            sum(modelled_ns) FILTER (roofline_ns IS NOT NULL)
        FROM operator_time WHERE {_OF_SIDE} GROUP BY ALL ORDER BY ALL""",
        "Capture them with the PyTorch profiler; `roclake publish` updates older captures",
    ),
    "category": Grouping(
        "categories",
        f"""SELECT category, NULL, NULL, sum(calls - invalid_calls - overrun_calls), sum(total_ns)
        FROM kernel_summary WHERE {_OF_SIDE} AND category IS NOT NULL GROUP BY ALL ORDER BY ALL""",
        "Run `roclake publish`, which updates older captures",
    ),
    "phase": Grouping(
        "phases",
        """SELECT phase, requests, tokens, count(*), sum(gpu_ns)
        FROM ({files}) WHERE gpu_ns IS NOT NULL GROUP BY ALL ORDER BY ALL""",
        "Mark the steps, and trace the launch calls",
        STEPS,
    ),
    "collective": Grouping(
        "collectives",
        """SELECT coalesce(name, '(unnamed)'), bytes, group_size, count(*), sum(duration_ns)
        FROM ({files}) GROUP BY ALL ORDER BY ALL""",
        "Compare captures of a job with several ranks",
        COLLECTIVE_CALLS,
    ),
}


class _Sums(NamedTuple):
    calls: float = 0
    own_ns: float = 0
    with_children_ns: float = 0
    roofline_ns: float = 0
    modelled_ns: float = 0


_Cases = dict[tuple[object, object], _Sums]


@dataclass(frozen=True)
class GroupChange:
    name: str
    change: str
    """`slower`, `faster`, `same`, `calls`, `new`, `vanished` or `unknown`."""
    calls_a: float
    calls_b: float
    total_a_ns: float
    total_b_ns: float
    difference_ns: float
    ratio: float | None
    from_count_ns: float
    from_speed_ns: float
    roofline_share_a: float | None
    """The roofline time on that side's own GPU, over the measured time."""
    roofline_share_b: float | None
    with_children: bool
    """An operator that launches nothing itself. Its time is also in its descendants' rows."""
    shape: str | None = None
    """Of a case: its inputs, its batch or its size."""
    input_dims: str | None = None
    input_types: str | None = None
    cases: list["GroupChange"] = field(default_factory=list)


class Sides:
    """The rows of both sides. Figures are the mean over each side's captures."""

    def __init__(self, catalog: Catalog, by: By, a: Sequence[str], b: Sequence[str]) -> None:
        self._by = by
        self._a, self._b = (_read(catalog, GROUPINGS[by], ids) for ids in (a, b))
        self.have_rows = [bool(side.keys() - {NO_OPERATOR}) for side in (self._a, self._b)]

    def changes(self, floor: float, gap: bool) -> list[GroupChange]:
        """Largest difference first, with the rows that only one side has."""
        rows = []
        for name in self._a | self._b:
            old, new = self._a.get(name, {}), self._b.get(name, {})
            a, b = _summed(old), _summed(new)
            with_children = not (a.own_ns or b.own_ns)
            if with_children and not (a.modelled_ns or b.modelled_ns):
                continue
            cases = [
                replace(
                    _change(name, old.get(key), new.get(key), with_children, floor, gap),
                    **self._describe(*key),
                )
                for key in old | new
                if key != (None, None) or len(old | new) > 1
            ]
            whole = _change(name, a if old else None, b if new else None, with_children, floor, gap)
            rows.append(replace(whole, cases=_largest_first(cases)))
        return _largest_first(rows)

    def _describe(self, first: Any, second: Any) -> dict[str, Any]:
        if self._by == "operator":
            shape = shapes(first, second) or first
            return {"shape": shape, "input_dims": first, "input_types": second}
        if self._by == "collective":
            return {"shape": collective_size(first, second)}
        batch = zip((first, second), ("request", "token"), strict=True)
        return {"shape": ", ".join(plural(n, noun) for n, noun in batch if n is not None) or None}


def split_difference(
    calls_a: float, calls_b: float, total_a_ns: float, total_b_ns: float, floor: float
) -> tuple[str, float]:
    """What kind of change it is, and the part of the difference that the call count explains."""
    difference = total_b_ns - total_a_ns
    from_count = (calls_b - calls_a) * total_a_ns / calls_a if calls_a else difference
    if not calls_a or not calls_b:
        return "new" if calls_b else "vanished", from_count
    if abs(difference) < floor * total_a_ns:
        return "same", from_count
    if abs(from_count) > abs(difference - from_count):
        return "calls", from_count
    return "slower" if difference > 0 else "faster", from_count


def _read(catalog: Catalog, grouping: Grouping, ids: Sequence[str]) -> dict[str, _Cases]:
    if grouping.files:
        listed = f"SELECT root, path FROM _files, _lake WHERE view_name = $view AND {_OF_SIDE}"
        files = catalog.execute(listed, {"ids": ids, "view": grouping.files.name}).fetchall()
        if not files:
            return {}
        source = select_files(grouping.files, files[0][0], [path for _, path in files])
        rows = catalog.execute(grouping.query.format(files=source)).fetchall()
    else:
        rows = catalog.execute(grouping.query, {"ids": ids}).fetchall()
    side: dict[str, _Cases] = defaultdict(dict)
    for name, first, second, *sums in rows:
        side[name][first, second] = _Sums(*((value or 0) / len(ids) for value in sums))
    return side


def _summed(cases: _Cases) -> _Sums:
    return _Sums(*map(sum, zip(*cases.values(), strict=True)))


def _change(
    name: str, old: _Sums | None, new: _Sums | None, with_children: bool, floor: float, gap: bool
) -> GroupChange:
    a, b = old or _Sums(), new or _Sums()
    total_a, total_b = (s.with_children_ns if with_children else s.own_ns for s in (a, b))
    # The time that found no operator has no calls to count.
    calls_a, calls_b = a.calls or float(old is not None), b.calls or float(new is not None)
    change, from_count = split_difference(calls_a, calls_b, total_a, total_b, floor)
    difference = total_b - total_a
    return GroupChange(
        name,
        "unknown" if gap and difference < 0 and change != "same" else change,
        a.calls,
        b.calls,
        total_a,
        total_b,
        difference,
        total_b / total_a if total_a and new else None,
        from_count,
        difference - from_count,
        a.roofline_ns / a.modelled_ns if a.modelled_ns else None,
        b.roofline_ns / b.modelled_ns if b.modelled_ns else None,
        with_children,
    )


def _largest_first(rows: Sequence[GroupChange]) -> list[GroupChange]:
    return sorted(rows, key=lambda row: -abs(row.difference_ns))
