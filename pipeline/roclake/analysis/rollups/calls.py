"""Links kernels and copies to their launch calls, and checks that both share a clock."""

import re
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from roclake.analysis.groups import Array, Flags, Ints
from roclake.analysis.rollups.columns import MISSING, narrow, read_ints, read_names, read_valid
from roclake.analysis.rollups.rollup import CaptureTables
from roclake.analysis.rollups.work import read_kernels


class CallKind(IntEnum):
    OTHER = 0
    HSA = 1
    LAUNCH = 2
    GRAPH_LAUNCH = 3
    BEGIN_CAPTURE = 4
    END_CAPTURE = 5
    DEVICE_SYNC = 6


_KINDS = (
    (re.compile(r"hsa_"), CallKind.HSA),
    (re.compile(r"(hip|cu)\w*GraphLaunch"), CallKind.GRAPH_LAUNCH),
    (re.compile(r"(hip|cu)\w*Launch(\w*Kernel|ByPtr)"), CallKind.LAUNCH),
    (re.compile(r"(hip|cu)\w*StreamBeginCapture"), CallKind.BEGIN_CAPTURE),
    (re.compile(r"(hip|cu)\w*StreamEndCapture"), CallKind.END_CAPTURE),
    (re.compile(r"(hip|cuda)DeviceSynchronize"), CallKind.DEVICE_SYNC),
)


@dataclass(frozen=True)
class Calls:
    """The launch calls and synchronization calls. Other calls are dropped."""

    kind: Array
    tid: Ints
    start: Ints
    end: Ints
    valid: Flags
    of_dispatch: Array
    """The call of each row of `dispatches`, or MISSING."""
    of_copy: Array
    """The same for `memory_copies`."""
    of_memset: Array


def read_calls(events: CaptureTables) -> Calls:
    """One column is in memory at a time, since an API trace is the largest table."""

    def column(name: str) -> Ints:
        return read_ints(events, "api_calls", name)

    name = read_names(events, "api_calls", "name")
    kind = np.array([_kind_of(text) for text in name.texts], np.int8)[name.codes]
    launched = [
        correlation_ids(events, view) for view in ("dispatches", "memory_copies", "memsets")
    ]
    owner = find_ids(np.concatenate(launched), column("correlation_id"), kind >= CallKind.LAUNCH)
    del name

    kept = kind >= CallKind.LAUNCH
    kept[owner[owner != MISSING]] = True
    through_hsa = bool((kind[kept] == CallKind.HSA).any())
    if through_hsa:
        kept |= kind == CallKind.OTHER
    rows = np.flatnonzero(kept)
    owner = np.append(np.cumsum(kept, dtype=np.int32) - 1, np.int32(MISSING))[owner]
    calls = Calls(
        kind[rows],
        narrow(column("tid")[rows]),
        column("start_ns")[rows],
        column("end_ns")[rows],
        read_valid(events, "api_calls")[rows],
        *np.split(owner, np.cumsum([len(ids) for ids in launched[:-1]])),
    )
    if through_hsa:
        _move_to_enclosing_calls(owner, calls)
    return calls


def correlation_ids(events: CaptureTables, view: str) -> Ints:
    return read_ints(events, view, "correlation_id")


def find_ids(wanted: Ints, ids: Ints, preferred: Flags | None = None) -> Array:
    """The row of `ids` that holds each wanted id, or MISSING. Zero and NULL match nothing."""
    found = np.full(len(wanted), MISSING, np.int32)
    if not len(ids):
        return found
    if (ids[1:] > ids[:-1]).all():
        order, ordered = None, ids
    else:
        order = np.argsort(ids, kind="stable")
        ordered = ids[order]
        if preferred is not None and (ordered[1:] == ordered[:-1]).any():
            order = np.lexsort((~preferred, ids))
    place = np.minimum(np.searchsorted(ordered, wanted), len(ids) - 1)
    hit = (ordered[place] == wanted) & (wanted > 0)
    found[hit] = place[hit] if order is None else order[place[hit]]
    return found


def _kind_of(name: str | None) -> CallKind:
    return next((kind for pattern, kind in _KINDS if pattern.match(name or "")), CallKind.OTHER)


def _move_to_enclosing_calls(owner: Array, calls: Calls) -> None:
    """With HSA traced, work points to an HSA call. Its launch is the HIP call around that one."""
    nested = np.flatnonzero((owner != MISSING) & (calls.kind[owner] == CallKind.HSA))
    threads = calls.tid[owner[nested]]
    for tid in np.unique(threads):
        outer = np.flatnonzero((calls.kind != CallKind.HSA) & calls.valid & (calls.tid == tid))
        if not len(outer):
            continue
        outer = outer[np.argsort(calls.start[outer], kind="stable")]
        work = nested[threads == tid]
        inner = owner[work]
        place = np.searchsorted(calls.start[outer], calls.start[inner], side="right") - 1
        inside = (place >= 0) & (calls.end[outer[place]] >= calls.end[inner])
        owner[work[inside]] = outer[place[inside]]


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
