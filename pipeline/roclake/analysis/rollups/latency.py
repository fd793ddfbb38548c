"""`launch_latency`: the cost of launch calls, and how long kernels then waited."""

import numpy as np
import pyarrow as pa

from roclake.analysis.groups import Distribution, first_rows, max_by, sum_by
from roclake.analysis.rollups.calls import clock_offset_ns, read_calls
from roclake.analysis.rollups.columns import MISSING, Names, build, null_where
from roclake.analysis.rollups.rollup import CaptureTables
from roclake.analysis.rollups.work import read_kernels
from roclake.schema.tables.rollups import LAUNCH_LATENCY


def launch_latency(events: CaptureTables) -> pa.Table:
    if not events.has("dispatches"):
        return build(LAUNCH_LATENCY, {})
    kernels, calls = events.shared(read_kernels), events.shared(read_calls)
    # Kernels without a call go to a last, spare group.
    spare = len(calls.kind)
    owner = calls.of_dispatch[kernels.rows]
    owner = np.where(owner == MISSING, spare, owner)
    owned = np.bincount(owner, minlength=spare + 1)[:spare]
    launches = np.flatnonzero((owned > 0) & calls.valid)
    first = first_rows(owner, spare + 1)[launches]
    name, count = kernels.name.codes[first], len(kernels.name.texts)

    called, returned = calls.start[launches], calls.end[launches]
    finished = max_by(owner, spare + 1, kernels.end)[launches]
    latency = Distribution.of(name, count, np.maximum(returned, finished) - called).quantile(0.5)
    started = kernels.start[first]
    shorter = sum_by(name, count, finished - started < returned - called)
    waited = started > returned
    queue = Distribution.of(name[waited], count, (started - returned)[waited])
    api = Distribution.of(name, count, returned - called)

    rows = np.flatnonzero(api.counts)
    across_clocks = {
        "queued": queue.counts[rows],
        "queue_median_ns": null_where(queue.empty[rows], queue.quantile(0.5)[rows]),
        "queue_max_ns": null_where(queue.empty[rows], queue.largest()[rows]),
        "latency_median_ns": latency[rows],
    }
    return build(
        LAUNCH_LATENCY,
        {
            "kernel_name": Names(rows, kernels.name.texts),
            "launches": api.counts[rows],
            "dispatches": sum_by(name, count, owned[launches])[rows],
            "api_total_ns": api.total()[rows],
            "api_median_ns": api.quantile(0.5)[rows],
            "shorter_than_call": shorter[rows],
            **({} if events.shared(clock_offset_ns) else across_clocks),
        },
    )
