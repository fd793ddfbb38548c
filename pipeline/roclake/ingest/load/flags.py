"""Sets `overrun` and `leftover`, the flags that keep a row out of a capture's summaries.

Both follow from the stored events alone, so they can be set again without the original files.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from roclake.ingest.load.fingerprint import row_hashes
from roclake.lake.parquet import TableFile
from roclake.support.display import duration

MARGIN_NS = 1_000_000
GRAPH_MARGIN_NS = 1_000_000_000
"""The margin between kernels of one graph launch, whose branches run side by side on a stream."""
_LANE = ("agent", "queue", "stream")
_ROW, _LANE_ID, _LAUNCH, _START, _END = range(5)

Ints = NDArray[np.int64]

OVERRUN_WARNING = "dispatches end over 1 ms after the next on their queue starts"
LEFTOVER_WARNING = "queued before profiling began"

_FORMATS_WITH_LEFTOVERS = ("kineto", "rpd")
"""Their tracer records all that finishes on the GPU while it is on, whenever that was launched."""
_GPU_WORK = ("dispatches", "memory_copies", "memsets")


def flag_overruns(files: dict[str, TableFile], scratch: Path) -> list[str]:
    """Replace the dispatches in `files` if their flags change, and return any warning."""
    rows, total_ns = _find_overruns(files["dispatches"])
    files["dispatches"] = _with_flag(files["dispatches"], "overrun", rows, scratch)
    if not len(rows):
        return []
    return [
        f"{len(rows)} {OVERRUN_WARNING}. They are flagged as overruns, and their {total_ns} ns are "
        "in no statistic."
    ]


def flag_leftovers(files: dict[str, TableFile], format: str, scratch: Path) -> list[str]:
    """Flag GPU work whose correlation id is below that of every recorded API call."""
    if format not in _FORMATS_WITH_LEFTOVERS or "api_calls" not in files:
        return []
    first_call = _lowest_id(files["api_calls"])
    ids = {view: _ids(files[view]) for view in _GPU_WORK if view in files}
    # With no launch call at all, nothing tells the profiled work from the rest.
    if first_call is None or not any((own >= first_call).any() for own in ids.values()):
        return []
    counts, total_ns = [], 0
    for view, own in ids.items():
        rows = np.flatnonzero((own > 0) & (own < first_call))
        if len(rows):
            files[view] = _with_flag(files[view], "leftover", rows, scratch)
            counts.append(f"{len(rows):,} in {view}")
            total_ns += pc.sum(files[view].read(["duration_ns"])[0].take(rows)).as_py() or 0
    if not counts:
        return []
    return [
        f"Work {LEFTOVER_WARNING} is flagged as leftover, and is in no summary: "
        f"{duration(total_ns)} in all ({', '.join(counts)})."
    ]


def _ids(file: TableFile) -> Ints:
    return file.read(["correlation_id"])[0].fill_null(0).to_numpy()


def _lowest_id(calls: TableFile) -> int | None:
    batches = (batch[0] for batch in calls.batches(["correlation_id"]))
    lowest = (pc.min(ids.filter(pc.greater(ids, 0))).as_py() for ids in batches)
    return min(filter(None, lowest), default=None)


def _with_flag(file: TableFile, column: str, rows: Ints, scratch: Path) -> TableFile:
    """The file with the flag true in exactly those rows. It is rewritten only if that differs."""
    flags = np.zeros(file.rows, bool)
    flags[rows] = True
    if np.array_equal(flags, file.read([column])[0].fill_null(False).to_numpy()):
        return file
    flagged = TableFile(file.table, scratch / f"{file.table.name}.{column}")
    for batch in file.batches():
        own = pa.array(flags[flagged.rows : flagged.rows + batch.num_rows])
        flagged.append(batch.set_column(batch.schema.get_field_index(column), column, own))
    flagged.finish()
    return flagged


def _find_overruns(dispatches: TableFile) -> tuple[Ints, int]:
    """The row numbers of the overruns, and their summed duration.

    Only a dispatch longer than the margin can overrun, and a queue has room for few of those. So
    they are held in memory, and compared with each batch of the others.
    """
    long = [rows[:, rows[_END] - rows[_START] > MARGIN_NS] for rows in _timed_rows(dispatches)]
    candidates = np.concatenate([np.empty((5, 0), np.int64), *long], axis=1)
    overrun = np.zeros(candidates.shape[1], bool)
    for others in _timed_rows(dispatches) if len(overrun) else ():
        for lane in np.intersect1d(candidates[_LANE_ID], others[_LANE_ID]):
            mine = np.flatnonzero(candidates[_LANE_ID] == lane)
            overrun[mine] |= _is_overtaken(candidates[:, mine], others[:, others[_LANE_ID] == lane])
    rows, _, _, starts, ends = candidates[:, overrun]
    return rows, int((ends - starts).sum())


def _is_overtaken(candidates: Ints, others: Ints) -> NDArray[np.bool_]:
    """Whether one of `others` starts during each candidate, and over the margin before its end."""
    _, _, launches, starts, _ = others[:, np.argsort(others[_START], kind="stable")]
    following = np.searchsorted(starts, candidates[_START], side="right")
    # Past the end there is a dispatch of no launch that never starts.
    launches, starts = np.append(launches, 0), np.append(starts, np.iinfo(np.int64).max)
    launch_changes = np.append(np.flatnonzero(np.diff(launches)) + 1, len(launches) - 1)
    next_change = np.searchsorted(launch_changes[:-1], following, side="right")
    same_launch = (launches[following] == candidates[_LAUNCH]) & (candidates[_LAUNCH] > 0)
    of_other_launch = np.where(same_launch, launch_changes[next_change], following)
    return (starts[of_other_launch] < candidates[_END] - MARGIN_NS) | (
        starts[following] < candidates[_END] - GRAPH_MARGIN_NS
    )


def _timed_rows(dispatches: TableFile) -> Iterator[Ints]:
    """Row number, lane, launch, start and end of the valid dispatches on a known queue."""
    offset = 0
    for batch in dispatches.batches([*_LANE, "correlation_id", "start_ns", "end_ns", "valid_time"]):
        placed = pc.or_(batch["queue"].is_valid(), batch["stream"].is_valid())
        usable = pc.and_(batch["valid_time"], placed)
        rows = offset + np.flatnonzero(usable.to_numpy(zero_copy_only=False))
        offset += batch.num_rows
        kept = batch if len(rows) == batch.num_rows else batch.filter(usable)
        lanes = row_hashes(kept, _LANE).view(np.int64)
        columns = (kept["correlation_id"].fill_null(0), kept["start_ns"], kept["end_ns"])
        yield np.stack([rows, lanes, *(column.to_numpy() for column in columns)])
