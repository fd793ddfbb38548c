"""Detects an offset between a capture's GPU clock and CPU clock."""

import numpy as np

from roclake.analysis.rollups.calls import CallKind, read_calls
from roclake.analysis.rollups.columns import MISSING
from roclake.analysis.rollups.rollup import CaptureTables
from roclake.analysis.rollups.work import read_kernels

TOLERANCE_NS = 20_000
"""Profilers translate GPU times to the CPU's clock to within some microseconds."""


def clock_offset_ns(events: CaptureTables) -> int:
    """A lower bound on the offset of the GPU's times; negative if they are early.

    A kernel cannot start before its launch call does, nor end after a later device-wide
    synchronization has returned. An offset within the tolerance gives 0.
    """
    if not (events.has("api_calls") and events.has("dispatches")):
        return 0
    kernels, calls = events.shared(read_kernels), events.shared(read_calls)
    call = calls.of_dispatch[kernels.rows]
    linked = np.flatnonzero(np.append(calls.valid, False)[call] & (call != MISSING))
    if not len(linked):
        return 0
    call = call[linked]
    early_ns = int((calls.start[call] - kernels.start[linked]).max())
    if early_ns > TOLERANCE_NS:
        return -early_ns
    syncs = np.flatnonzero((calls.kind == CallKind.DEVICE_SYNC) & calls.valid)
    # A synchronization waits for its thread's current GPU only.
    if not len(syncs) or kernels.agent.min() != kernels.agent.max():
        return 0
    syncs = syncs[np.argsort(calls.start[syncs])]
    following = np.searchsorted(calls.start[syncs], calls.end[call], side="right")
    awaited = following < len(syncs)
    late = kernels.end[linked[awaited]] - calls.end[syncs[following[awaited]]]
    late_ns = int(late.max(initial=0))
    return late_ns if late_ns > TOLERANCE_NS else 0
