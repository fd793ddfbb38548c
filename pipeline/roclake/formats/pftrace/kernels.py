"""Numbers a process's kernels, and checks them for what the writers are known to alter."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from roclake.formats.reader import Capture
from roclake.formats.toolkit.arrow.spool import Process

Ints = NDArray[np.int64]

_INSTEAD = "Ingest the run's rocpd or CSV output."
_ROUNDING_NS = 2


def kernel_rows(
    process: Process, capture: Capture, is_converted: bool
) -> Iterator[tuple[str, pa.Table]]:
    """`dispatches` and `counters`."""
    if not process.has("dispatches"):
        return
    if cuts := _abutting(process, is_converted):
        capture.warnings.append(
            f"{cuts} kernels end just as the next on their queue starts. rocprofv3 cuts kernels "
            f"that overlap in a Perfetto trace, so both may be too short. {_INSTEAD}"
        )
    rows, ids = _dispatch_ids(process)
    views = ["dispatches", "counters"]
    if len(rows) > 1 and _has_one_value_per_counter(process):
        if is_converted:
            views.remove("counters")
            capture.notes["counters"] = "the converter wrote only totals"
        capture.warnings.append(
            "Every kernel has the same counter values. Some writers give each the total of all "
            f"kernels{', so they are left out' if is_converted else ''}. {_INSTEAD}"
        )
    for view in views:
        for table in process.tables(view):
            own = pa.array(ids[rows.searchsorted(table["row"].to_numpy())])
            yield view, table.drop_columns("row").append_column("dispatch_id", own)


def _columns(process: Process, *names: str) -> list[Ints]:
    parts = [
        [table[name].fill_null(-1).to_numpy().copy() for name in names]
        for table in process.tables("dispatches")
    ]
    return [np.concatenate(column) for column in zip(*parts, strict=True)]


def _dispatch_ids(process: Process) -> tuple[Ints, Ints]:
    """Each kernel's row in the file, and its number in order of launch, which is not recorded."""
    rows, launch, start = _columns(process, "row", "correlation_id", "start_ns")
    ids = np.empty(len(rows), np.int64)
    ids[np.lexsort((start, launch))] = np.arange(1, len(rows) + 1)
    return rows, ids


def _abutting(process: Process, is_converted: bool) -> int:
    """rocprofv3 cuts at the middle of an overlap. The converter scales both kernels, and rounds."""
    agent, queue, start, end = _columns(process, "agent", "queue", "start_ns", "end_ns")
    order = np.lexsort((start, queue, agent))
    earlier, later = order[:-1], order[1:]
    gap = start[later] - end[earlier]
    touches = (gap >= 0) & (gap <= (_ROUNDING_NS if is_converted else 0)) & (end[earlier] > 0)
    return int(
        (touches & (agent[earlier] == agent[later]) & (queue[earlier] == queue[later])).sum()
    )


def _has_one_value_per_counter(process: Process) -> bool:
    seen: dict[str, float] = {}
    kernels: set[int] = set()
    for table in process.tables("counters"):
        pairs = table.group_by(["counter_name", "value"], use_threads=False).aggregate([])
        if len(pairs) > len(pairs["counter_name"].unique()):
            return False
        for pair in pairs.to_pylist():
            if seen.setdefault(pair["counter_name"], pair["value"]) != pair["value"]:
                return False
        kernels.update(table["row"].to_numpy()[[0, -1]].tolist())
    return len(kernels) > 1
