"""`marker_ranges` and `marker_time`: GPU time by marker."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields

import numpy as np
import pyarrow as pa

from roclake.analysis.groups import Array, Flags, Floats, Ints, factorize, order_by, sum_by
from roclake.analysis.rollups.attribution import Attribution, attribute, innermost
from roclake.analysis.rollups.columns import MISSING, build, null_where
from roclake.analysis.rollups.ranges import Launches, Ranges, read_launches, read_ranges
from roclake.analysis.rollups.rollup import CaptureTables
from roclake.schema.tables.rollups import MARKER_RANGES, MARKER_TIME

UNMARKED = "(unmarked)"
_INCLUSIVE = ("operations", "total_ns", "union_ns", "projected_ns")
_EXCLUSIVE = ("exclusive_ns", "exclusive_operations")


@dataclass(frozen=True)
class Marked:
    ranges: Ranges
    work: Attribution
    linked: bool
    """Whether any work can be traced to its launch."""
    operations: int
    total_ns: int


def marker_ranges(events: CaptureTables) -> pa.Table:
    marked = events.shared(mark)
    ranges = marked.ranges
    gpu_columns = (*_INCLUSIVE, "exclusive_ns")
    return build(
        MARKER_RANGES,
        {
            "name": ranges.name,
            "tid": null_where(ranges.tid == MISSING, ranges.tid),
            "start_ns": ranges.start,
            "duration_ns": ranges.end - ranges.start,
            **{name: getattr(marked.work, name) for name in gpu_columns if marked.linked},
        },
    )


def marker_time(events: CaptureTables) -> pa.Table:
    marked = events.shared(mark)
    ranges, work = marked.ranges, marked.work
    groups, used = factorize(ranges.folded.codes)
    texts, count = [ranges.folded.texts[code] for code in used], len(used)
    steps = _step_times(marked, groups, count, events.settings.analysis.warmup_steps)
    columns = {
        "name": texts,
        "ranges": np.bincount(groups, minlength=count).tolist(),
        "cpu_ns": sum_by(groups, count, ranges.end - ranges.start).tolist(),
        "step_ns": [None if np.isnan(step) else step for step in steps.tolist()],
    }
    if marked.linked:
        for column in ("operations", "total_ns", "exclusive_ns"):
            columns[column] = sum_by(groups, count, getattr(work, column)).tolist()
    if marked.operations:
        rest_ns = marked.total_ns - int(work.exclusive_ns.sum())
        unmarked = {
            "name": UNMARKED,
            "operations": marked.operations - int(work.exclusive_operations.sum()),
            "total_ns": rest_ns,
            "exclusive_ns": rest_ns,
        }
        columns = {
            column.name: [*columns.get(column.name, [None] * count), unmarked.get(column.name)]
            for column in MARKER_TIME.own_columns
        }
    return build(MARKER_TIME, columns)


def mark(events: CaptureTables) -> Marked:
    ranges, launches = events.shared(read_ranges), events.shared(read_launches)
    work = Attribution(*(np.zeros(len(ranges.tid), np.int64) for _ in fields(Attribution)))
    linked = launches.launched != MISSING
    unmarked = linked.copy()
    is_stepping = np.isin(launches.tid, factorize(ranges.tid[ranges.is_step])[1])
    from_helpers = linked & ~is_stepping
    for mine, own in _threads(ranges, launches):
        if len(rows := _in_order(launches, linked & own)):
            _copy(_attribute(ranges, mine, launches, rows), work, mine, _INCLUSIVE + _EXCLUSIVE)
            if ranges.is_step.any() and not ranges.is_step[mine].any():
                found = innermost(ranges.start[mine], ranges.end[mine], launches.launched[rows])
                unmarked[rows[found != MISSING]] = False
    if ranges.is_step.any() and from_helpers.any():
        _add_to_steps(ranges, launches, work, from_helpers, unmarked)
    total_ns = int((launches.end - launches.start).sum())
    return Marked(ranges, work, bool(linked.any()), len(linked), total_ns)


def _add_to_steps(
    ranges: Ranges, launches: Launches, work: Attribution, from_helpers: Flags, unmarked: Flags
) -> None:
    """A step also owns the work of threads that have no steps, such as PyTorch's autograd."""
    steps = np.flatnonzero(ranges.is_step)
    helpers = np.flatnonzero(from_helpers)
    place = innermost(ranges.start[steps], ranges.end[steps], launches.launched[helpers])
    helpers, owner = helpers[place != MISSING], steps[place[place != MISSING]]
    for mine, own in _threads(ranges, launches):
        if len(mine := mine[ranges.is_step[mine]]):
            own[helpers[ranges.tid[owner] == ranges.tid[mine[0]]]] = True
            rows = _in_order(launches, own & (launches.launched != MISSING))
            _copy(_attribute(ranges, mine, launches, rows), work, mine, _INCLUSIVE)
    helpers, owner = helpers[unmarked[helpers]], owner[unmarked[helpers]]
    np.add.at(work.exclusive_ns, owner, launches.end[helpers] - launches.start[helpers])
    np.add.at(work.exclusive_operations, owner, 1)


def _threads(ranges: Ranges, launches: Launches) -> Iterator[tuple[Array, Flags]]:
    """For each thread that has ranges: those ranges, and which work it launched."""
    for thread in factorize(ranges.tid)[1]:
        yield np.flatnonzero(ranges.tid == thread), launches.tid == thread


def _in_order(launches: Launches, chosen: Flags) -> Array:
    rows = np.flatnonzero(chosen)
    return rows[np.argsort(launches.launched[rows], kind="stable")]


def _attribute(ranges: Ranges, mine: Array, launches: Launches, rows: Array) -> Attribution:
    work = (column[rows] for column in (launches.launched, launches.start, launches.end))
    return attribute(ranges.start[mine], ranges.end[mine], *work)


def _copy(source: Attribution, target: Attribution, rows: Array, names: Sequence[str]) -> None:
    for name in names:
        getattr(target, name)[rows] = getattr(source, name)


def _step_times(marked: Marked, groups: Array, count: int, warmup_steps: int) -> Floats:
    """The median step time of each group. A server's steps vary too much: see `step_kinds`."""
    ranges, medians = marked.ranges, np.full(count, np.nan)
    timed = ranges.is_step & ~np.isin(ranges.name.codes, list(ranges.batches))
    if marked.work.operations[timed].any():
        timed &= marked.work.operations > 0
    rows = np.flatnonzero(timed)
    if not len(rows):
        return medians
    rows = rows[order_by(groups[rows], count)]
    length: Ints = np.maximum(ranges.end - ranges.start, marked.work.projected_ns)
    for own in np.split(rows, np.flatnonzero(np.diff(groups[rows])) + 1):
        medians[groups[own[0]]] = np.median(length[own[min(warmup_steps, len(own) - 1) :]])
    return medians
