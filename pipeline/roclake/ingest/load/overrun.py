"""Finds dispatches whose recorded end cannot be true: the next on their queue began long before.

Only a dispatch longer than the margin can overrun, and a queue has room for few of those. So they
are held in memory while all the others stream past.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from roclake.ingest.load.fingerprint import row_hashes
from roclake.lake.parquet import TableFile

MARGIN_NS = 1_000_000
GRAPH_MARGIN_NS = 1_000_000_000
"""The margin between kernels of one graph launch, whose branches run side by side on a stream."""
_LANE = ("agent", "queue", "stream")
_ROW, _LANE_ID, _LAUNCH, _START, _END = range(5)

Ints = NDArray[np.int64]


def find_overruns(dispatches: TableFile) -> tuple[Ints, int]:
    """The row numbers of the overruns, and their summed duration."""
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
