"""Flags dispatches whose recorded end cannot be true: the next on their queue began long before.

Only a dispatch longer than the margin can overrun, and a queue has room for few of those. So they
are held in memory while all the others stream past, and nothing is sorted but them.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pipeline.ingest.fingerprint import row_hashes
from pipeline.lake.parquet import TableFile

MARGIN_NS = 1_000_000
_LANE = ("agent", "queue", "stream")

Ints = NDArray[np.int64]


def flag_overruns(dispatches: TableFile) -> tuple[TableFile, list[str]]:
    """The file with `overrun` set, which is the same file if there are none, and any warning."""
    long = [timed[:, timed[3] - timed[2] > MARGIN_NS] for timed in _timed_rows(dispatches)]
    candidates = np.concatenate([np.empty((4, 0), np.int64), *long], axis=1)
    rows, lanes, starts, ends = candidates[:, np.lexsort((candidates[2], candidates[1]))]
    overrun = np.zeros(len(rows), bool)
    for _, other_lanes, other_starts, _ in _timed_rows(dispatches) if len(rows) else ():
        for lane in np.intersect1d(lanes, other_lanes):
            first, last = np.searchsorted(lanes, lane), np.searchsorted(lanes, lane, "right")
            later = other_starts[other_lanes == lane]
            before = first + np.searchsorted(starts[first:last], later) - 1
            overrun[before[(before >= first) & (later < ends[before] - MARGIN_NS)]] = True
    if not overrun.any():
        return dispatches, []
    warning = (
        f"{overrun.sum()} dispatches end over 1 ms after the next on their queue starts. They are "
        f"flagged as overruns, and their {(ends - starts)[overrun].sum()} ns are in no statistic."
    )
    return _rewritten(dispatches, rows[overrun]), [warning]


def _timed_rows(dispatches: TableFile) -> Iterator[Ints]:
    """Row number, lane, start and end of the valid dispatches whose queue or stream is known."""
    offset = 0
    for batch in dispatches.batches([*_LANE, "start_ns", "end_ns", "valid_time"]):
        placed = pc.or_(batch["queue"].is_valid(), batch["stream"].is_valid())
        usable = pc.and_(batch["valid_time"], placed)
        rows = offset + np.flatnonzero(usable.to_numpy(zero_copy_only=False))
        offset += batch.num_rows
        kept = batch if len(rows) == batch.num_rows else batch.filter(usable)
        lanes = row_hashes(kept, _LANE).view(np.int64)
        yield np.stack([rows, lanes, kept["start_ns"].to_numpy(), kept["end_ns"].to_numpy()])


def _rewritten(dispatches: TableFile, rows: Ints) -> TableFile:
    flagged = TableFile(dispatches.table, dispatches.path.with_suffix(".flagged"))
    for batch in dispatches.batches():
        flags = np.isin(np.arange(flagged.rows, flagged.rows + batch.num_rows), rows)
        index = batch.schema.get_field_index("overrun")
        flagged.append(batch.set_column(index, "overrun", pa.array(flags)))
    flagged.finish()
    return flagged
