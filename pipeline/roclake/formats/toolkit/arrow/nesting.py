"""Finds the innermost time range around an event on the same thread, in bounded memory."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from roclake.formats.toolkit.arrow.columns import Column
from roclake.formats.toolkit.arrow.spool import Batch, Lookup, Place, Spool

Ints = NDArray[np.int64]
B = TypeVar("B", bound=Batch)

_NONE = -1
_LAST = np.iinfo(np.int64).max
_OVERHANG_NS = 1000
"""How far a range may outlast its parent, since some profilers round times to microseconds."""


class _Spans(NamedTuple):
    tid: Ints
    start: Ints
    end: Ints
    id: Ints

    def take(self, rows: NDArray[np.intp]) -> "_Spans":
        return _Spans(*(column[rows] for column in self))

    def order(self) -> NDArray[np.intp]:
        """By thread and start. Of two ranges that start together, the outer comes first."""
        return np.lexsort((self.id, -self.end, self.start, self.tid))


class Nesting:
    """An index of ranges, which have `tid`, `start_ns`, `end_ns` and an id.

    Each batch is a sorted run in the spool. Times mostly ascend, so a search reads few runs.
    """

    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._runs: list[tuple[Place, int, int]] = []

    def add(self, ranges: Batch, ids: Ints) -> None:
        spans = _spans(ranges, ids)
        spans = spans.take(np.flatnonzero((spans.start > 0) & (spans.end > spans.start)))
        if len(spans.id):
            spans = spans.take(spans.order())
            run = pa.table({**spans._asdict(), "outer": outlasting(spans.end)})
            self._runs.append((self._spool.put(run), spans.start.min(), spans.end.max()))

    def around(self, events: Batch) -> pa.Array:
        """The id of the innermost range that is open when each event starts, or NULL."""
        start = _ints(events, "start_ns")
        spans = _Spans(_ints(events, "tid"), start, start, np.full(len(start), _LAST))
        return self._innermost(spans, start + 1)

    def parents(self, ranges: Batch, ids: Ints) -> pa.Array:
        """The id of the innermost other range that holds each range, or NULL."""
        spans = _spans(ranges, ids)
        return self._innermost(spans, np.maximum(spans.start + 1, spans.end - _OVERHANG_NS))

    def _innermost(self, wanted: _Spans, until: Ints) -> pa.Array:
        """The last range in order before each wanted span that lasts until the given time."""
        best = _Spans(*np.full((4, len(until)), _NONE, np.int64))
        for place, first_ns, last_ns in self._runs:
            rows = np.flatnonzero((wanted.start >= first_ns) & (until <= last_ns))
            if not len(rows):
                continue
            *columns, outer = (column.to_numpy() for column in self._spool.get(place).columns)
            run = _Spans(*columns)
            found = _search(run, outer, wanted.take(rows), until[rows])
            rows, new = rows[found != _NONE], run.take(found[found != _NONE])
            start, end = best.start[rows], best.end[rows]
            is_inner = (new.start > start) | ((new.start == start) & (new.end <= end))
            for column, values in zip(best, new, strict=True):
                column[rows[is_inner]] = values[is_inner]
        return pa.array(best.id, mask=best.id == _NONE)


class RangeTree:
    """Ranges with all their columns, an `id` that is their row number, and a `parent_id`."""

    def __init__(self, ranges: Callable[[], Iterable[pa.Table]], spool: Spool) -> None:
        nesting = Nesting(spool)
        self.around = nesting.around
        self._rows = Lookup(spool, "id", pa.schema([("parent_id", pa.int64())]))
        for table, ids in numbered(ranges()):
            nesting.add(table, ids)
        for table, ids in numbered(ranges()):
            table = table.append_column("parent_id", nesting.parents(table, ids))
            if not ids[0]:  # the first table shows the columns
                self._rows = Lookup(spool, "id", table.schema)
            self._rows.add(table.append_column("id", pa.array(ids)))

    def rows(self, ids: Column) -> pa.Table:
        return self._rows.find(ids)


def numbered(batches: Iterable[B]) -> Iterator[tuple[B, Ints]]:
    """Each batch, with the numbers of its rows in the whole series."""
    first = 0
    for batch in batches:
        yield batch, np.arange(first, first + len(batch))
        first += len(batch)


def outlasting(closed: Ints) -> NDArray[np.intp]:
    """For each range, the nearest earlier one that closes after it, found by pointer jumping."""
    outer = np.arange(len(closed)) - 1
    pending = np.arange(1, len(closed))
    while len(pending := pending[closed[outer[pending]] <= closed[pending]]):
        outer[pending] = outer[outer[pending]]
        pending = pending[outer[pending] != _NONE]
    return outer


def _search(run: _Spans, outer: Ints, wanted: _Spans, until: Ints) -> NDArray[np.intp]:
    # The sort is stable, so a wanted range comes before its own entry in the run.
    order = _Spans(*map(np.concatenate, zip(wanted, run, strict=True))).order()
    is_wanted = order < len(until)
    found = np.empty(len(until), np.intp)
    found[order[is_wanted]] = np.cumsum(~is_wanted)[is_wanted] - 1
    pending = np.flatnonzero(found != _NONE)
    while len(pending := pending[run.end[found[pending]] < until[pending]]):
        found[pending] = outer[found[pending]]
        pending = pending[found[pending] != _NONE]
    return np.where(run.tid[found] == wanted.tid, found, _NONE)


def _spans(ranges: Batch, ids: Ints) -> _Spans:
    return _Spans(_ints(ranges, "tid"), _ints(ranges, "start_ns"), _ints(ranges, "end_ns"), ids)


def _ints(rows: Batch, name: str) -> Ints:
    column = rows[name]
    return (column.fill_null(_NONE) if column.null_count else column).to_numpy()
