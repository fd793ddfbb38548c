"""Splits a GPU's idle time within steps by what the host was doing."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from roclake.analysis.groups import Array, Ints
from roclake.analysis.opportunities.timeline import Work, launch_times, overlap, step_ranges
from roclake.analysis.rollups.attribution import innermost
from roclake.analysis.rollups.calls import clock_offset_ns
from roclake.analysis.rollups.columns import MISSING, read_ints, read_names, read_valid
from roclake.analysis.rollups.intervals import holes
from roclake.analysis.rollups.rollup import CaptureTables
from roclake.analysis.rollups.work import read_kernels

Row = dict[str, Any]

STALL_NS = 2_000_000
"""A longer wait for one launch is other work on the host, and not the cost of launching."""
_FEW_LOST = 0.02
"""A trace often lacks its last few kernels, which leaves no gap."""
_BLOCKING = re.compile(
    r"(hip|cuda|cu)((Device|Stream|Event|Ctx)Synchronize|Memcpy(WithStream|DtoH|HtoD|2D)?|Free)"
    r"(_spt|_v2)?"
)


def idle_parts(events: CaptureTables, work: Work) -> Iterator[Row]:
    following, began = holes(work.start, work.end)
    ended = work.start[following]
    length, (opened, closed) = ended - began, events.shared(step_ranges)
    if len(opened):
        # A gap between the work of two steps counts only while a step is open on the CPU.
        step = work.step[following]
        edge = np.flatnonzero((step == MISSING) | (step != work.step[following - 1]))
        length[edge] = overlap(began[edge], ended[edge], opened, closed)
    if len(opened) and _can_judge_host(events):
        blocked = np.minimum(_blocked(events, began, ended), length)
        length -= blocked
        yield _part("blocked", blocked)
        launched = launch_times(events, work.row[following])
        late = (launched > began) & (length > 0)
        waits = length[late]
        for name, avoidable in _after_blocking_calls(events, launched[late], waits.copy()):
            waits -= avoidable
            yield _part("sync_wait", avoidable) | {"name": name}
        stalled = length[late] >= STALL_NS
        yield _part("launch_wait", waits[~stalled])
        yield _part("host_stall", waits[stalled])
        length = length[~late]
    yield _part("idle", length)


def _can_judge_host(events: CaptureTables) -> bool:
    """Kernels that are missing or have no valid time would pass for idle time."""
    if not events.has("api_calls") or events.shared(clock_offset_ns):
        return False
    counts = ["empty_launches", "missing_dispatches", "empty_graph_launches"]
    [row] = events.columns("coverage", counts).to_pylist()
    kernels = events.shared(read_kernels)
    lost = (
        (row["empty_launches"] or 0) + (row["missing_dispatches"] or 0) + len(kernels.left_out.name)
    )
    return not row["empty_graph_launches"] and lost <= _FEW_LOST * len(kernels.start)


def _part(part: str, gaps: Ints) -> Row:
    return {"part": part, "count": int(np.count_nonzero(gaps)), "time_ns": int(gaps.sum())}


def _blocked(events: CaptureTables, began: Ints, ended: Ints) -> Ints:
    """Long waits of the host for a GPU that seems idle, as when its work was not recorded."""
    _, _, start, end = events.shared(_blocking_calls)
    order = np.argsort(start, kind="stable")
    blocked = overlap(began, ended, start[order], end[order])
    return blocked * (blocked >= STALL_NS)


def _after_blocking_calls(
    events: CaptureTables, launched: Ints, waits: Ints
) -> Iterator[tuple[str, Ints]]:
    """By blocking call, the part of each wait that is due to it.

    Had the call not blocked, the host would be ahead by its duration. So it explains that much of
    the waits that follow it.
    """
    texts, code, start, end = events.shared(_blocking_calls)
    if not len(code) or not len(waits):
        return
    order = np.argsort(launched, kind="stable")
    # A blocking copy's own launch precedes its end, and so belongs to the call before.
    call = np.searchsorted(end, launched[order], side="right") - 1
    before = np.cumsum(waits[order]) - waits[order]
    before -= before[np.searchsorted(call, call)]
    lead = np.append(end - start, 0)[call]
    avoidable, cause = np.empty_like(waits), np.empty_like(call)
    avoidable[order] = np.minimum(waits[order], lead - before).clip(0)
    cause[order] = np.append(code, MISSING)[call]
    for used in np.unique(cause[avoidable > 0]).tolist():
        yield texts[used], avoidable * (cause == used)


def _blocking_calls(events: CaptureTables) -> tuple[list[str], Array, Ints, Ints]:
    """Those within steps, in order of end: their names, and each one's name code, start and end."""
    name = read_names(events, "api_calls", "name")
    blocks = np.array([bool(_BLOCKING.fullmatch(text or "")) for text in name.texts])
    rows = np.flatnonzero(blocks[name.codes] & read_valid(events, "api_calls"))
    start, end = (read_ints(events, "api_calls", time)[rows] for time in ("start_ns", "end_ns"))
    kept = np.flatnonzero(innermost(*events.shared(step_ranges), start) != MISSING)
    kept = kept[np.argsort(end[kept], kind="stable")]
    return [text or "" for text in name.texts], name.codes[rows[kept]], start[kept], end[kept]
