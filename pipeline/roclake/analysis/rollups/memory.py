"""Peak allocated bytes, from the events of PyTorch's allocator."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from roclake.analysis.groups import Array, Ints
from roclake.analysis.rollups.columns import MISSING, ints, null_where
from roclake.analysis.rollups.rollup import CaptureTables

# An event gives the total after it. Before a free, the total was higher by the size freed.
_PEAKS = """
SELECT device,
    max(greatest(allocated_bytes, allocated_bytes::HUGEINT - bytes))::BIGINT
        AS peak_allocated_bytes,
    max(reserved_bytes) AS peak_reserved_bytes,
    count(*) FILTER (bytes > 0) AS allocations
FROM memory_events WHERE device_type = 'GPU' GROUP BY device ORDER BY device
"""
_COLUMNS = ("device_type", "tid", "timestamp_ns", "bytes", "allocated_bytes")


def memory_peaks(events: CaptureTables) -> pa.Table:
    return events.sql(_PEAKS)


def peaks_by_step(
    events: CaptureTables, count: int, step_at: Callable[[Ints, Ints], Array]
) -> pa.Array:
    """The peak on any one GPU in each step. `step_at` takes threads and times."""
    peaks = np.full(count, MISSING, np.int64)
    for batch in events.batches("memory_events", _COLUMNS):
        on_gpu = batch.filter(pc.equal(batch["device_type"], "GPU"))
        after = on_gpu["allocated_bytes"]
        higher = ints(pc.max_element_wise(after, pc.subtract(after, on_gpu["bytes"])))
        step = step_at(ints(on_gpu["tid"]), ints(on_gpu["timestamp_ns"]))
        np.maximum.at(peaks, step[step != MISSING], higher[step != MISSING])
    return null_where(peaks == MISSING, peaks)
