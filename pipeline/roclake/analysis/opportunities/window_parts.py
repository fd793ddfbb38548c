"""`window_parts`: a capture's GPU window within steps, split into parts that share no time."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from roclake.analysis.groups import Flags, Ints
from roclake.analysis.opportunities.compute_parts import compute_parts
from roclake.analysis.opportunities.idle_parts import idle_parts
from roclake.analysis.opportunities.timeline import Work, overlap, work_by_gpu
from roclake.analysis.rollups.columns import MISSING, build
from roclake.analysis.rollups.intervals import newly_covered, union
from roclake.analysis.rollups.rollup import CaptureTables
from roclake.analysis.rollups.work import KernelClass
from roclake.schema.tables.opportunities import WINDOW_PARTS

Row = dict[str, Any]

_KEY = ("part", "name", "input_dims", "input_types", "bytes")
_SUMS = ("count", "time_ns", "total_ns", "chains", "fused_ns")


def window_parts(events: CaptureTables) -> pa.Table:
    sums: dict[tuple[Any, ...], Counter[str]] = defaultdict(Counter)
    for work in work_by_gpu(events):
        for row in (*_busy_parts(events, work), *idle_parts(events, work)):
            if row.get("time_ns") or row.get("total_ns"):
                amounts = {"count": 0, "time_ns": 0} | {c: row[c] for c in _SUMS if c in row}
                sums[tuple(map(row.get, _KEY))].update(amounts)
    columns = {column: [key[place] for key in sums] for place, column in enumerate(_KEY)}
    return build(WINDOW_PARTS, columns | {c: [own.get(c) for own in sums.values()] for c in _SUMS})


def _busy_parts(events: CaptureTables, work: Work) -> Iterator[Row]:
    if (outside := work.step == MISSING).any():
        work = work.take(~outside)
    if not len(work.start):
        return
    computes = work.kernel_class == KernelClass.COMPUTE
    time = np.zeros(len(computes), np.int64)
    rows = slice(None) if computes.all() else computes  # a slice copies nothing
    time[rows] = newly_covered(work.start[rows], work.end[rows])
    yield from compute_parts(events, work, time)
    copies = work.kernel_class == KernelClass.COPY
    if (collectives := ~computes & ~copies).any():
        yield from _by_collective(
            events, work.start[collectives], _exposed(work, collectives, computes)
        )
    if copies.any():
        exposed = union(work.start, work.end) - union(work.start[~copies], work.end[~copies])
        yield {"part": "copy", "count": int(copies.sum()), "time_ns": exposed}


def _exposed(work: Work, chosen: Flags, cover: Flags) -> Ints:
    """The time of each chosen launch in which no earlier one and none of `cover` ran."""
    end = work.end[chosen]
    added = newly_covered(work.start[chosen], end)
    return added - overlap(end - added, end, work.start[cover], work.end[cover])


def _by_collective(events: CaptureTables, start: Ints, exposed: Ints) -> Iterator[Row]:
    calls = events.columns("collective_calls", ["start_ns", "name", "bytes"])
    starts = calls["start_ns"].to_numpy()
    order = np.argsort(starts, kind="stable")
    calls = calls.take(order[np.searchsorted(starts[order], start).clip(max=len(order) - 1)])
    table = pa.table(
        {"name": calls["name"].cast(pa.string()), "bytes": calls["bytes"], "ns": exposed}
    )
    groups = table.group_by(["name", "bytes"], use_threads=False)
    for row in groups.aggregate([("ns", "sum"), ("ns", "count")]).to_pylist():
        yield row | {"part": "communication", "count": row["ns_count"], "time_ns": row["ns_sum"]}
