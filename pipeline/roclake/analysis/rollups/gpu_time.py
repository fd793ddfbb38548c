"""`gpu_time` and `idle_gaps`: where each GPU's time went."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from roclake.analysis.gpu_models import model_name
from roclake.analysis.groups import Array, Ints, factorize, max_by, min_by, sum_by
from roclake.analysis.rollups.calls import clock_offset_ns, read_calls
from roclake.analysis.rollups.columns import MISSING, Names, build, read_ints
from roclake.analysis.rollups.intervals import holes, union
from roclake.analysis.rollups.rollup import CaptureTables
from roclake.analysis.rollups.work import (
    KernelClass,
    Kernels,
    read_copies,
    read_kernels,
    read_memsets,
)
from roclake.schema.tables.rollups import GPU_TIME, IDLE_GAPS
from roclake.support.display import duration

KERNEL_WAIT_NS = 30_000
"""A shorter gap before work that was already queued is the cost of starting a kernel."""
CAUSES = ("host_wait", "kernel_wait", "other", "unknown")
HOST_WAIT, KERNEL_WAIT, OTHER, UNKNOWN = range(4)
_OTHER_WORK = {"(memory copy)": KernelClass.COPY, "(memset)": KernelClass.COMPUTE}


@dataclass(frozen=True)
class Activity:
    """The work of one GPU, in order of start. The names of `_OTHER_WORK` follow the kernels'."""

    name: Array
    start: Ints
    end: Ints
    call: Array | None


@dataclass(frozen=True)
class Breakdown:
    gpu: dict[str, Any]
    gaps: dict[str, Array]


def gpu_time(events: CaptureTables) -> pa.Table:
    rows = [breakdown.gpu for breakdown in events.shared(_breakdowns)]
    if offset_ns := events.shared(clock_offset_ns):
        events.warnings.append(
            f"The GPU's clock is at least {duration(abs(offset_ns))} "
            f"{'ahead of' if offset_ns > 0 else 'behind'} the CPU's, so idle gaps have no cause "
            "and launches no latency."
        )
    names = [column.name for column in GPU_TIME.own_columns]
    return build(GPU_TIME, {name: [row.get(name) for row in rows] for name in names})


def idle_gaps(events: CaptureTables) -> pa.Table:
    parts = [breakdown.gaps for breakdown in events.shared(_breakdowns) if breakdown.gaps]
    if not parts:
        return build(IDLE_GAPS, {})
    gaps: dict[str, Any] = {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
    texts = [*events.shared(read_kernels).name.texts, *_OTHER_WORK]
    gaps["agent"] = pa.array(gaps["agent"], mask=gaps["agent"] == MISSING)
    gaps["cause"] = Names(gaps["cause"], CAUSES)
    gaps["next_name"] = Names(gaps["next_name"], texts)
    return build(IDLE_GAPS, gaps)


def _breakdowns(events: CaptureTables) -> list[Breakdown]:
    kernels = events.shared(read_kernels)
    agents = sorted({*factorize(kernels.agent)[1].tolist(), *kernels.left_out.agent.tolist()})
    devices = _devices(events)
    offset_ns = events.shared(clock_offset_ns)
    breakdowns = []
    for agent in agents:
        mine = slice(None) if len(agents) == 1 else np.flatnonzero(kernels.agent == agent)
        row = {"agent": None if agent == MISSING else agent, **devices.get(agent, {})}
        row |= _kernel_time(kernels, mine, agent) | _leftovers(events, agent)
        gaps: dict[str, Array] = {}
        if "total_ns" in row:
            activity = _activity(events, mine, agent, only_gpu=len(agents) == 1)
            row |= _split(activity, np.array([*kernels.classes, *_OTHER_WORK.values()], np.int8))
            gaps = _gaps(events, activity, agent)
            if (activity.call is not None and (activity.call != MISSING).any()) and not offset_ns:
                row["host_wait_ns"] = int(gaps["total_ns"][gaps["cause"] == HOST_WAIT].sum())
        breakdowns.append(Breakdown(row, gaps))
    return breakdowns


def _devices(events: CaptureTables) -> dict[int, dict[str, Any]]:
    if not events.has("agents"):
        return {}
    described = ["product", "arch", "vendor", "cu_count", "memory_bytes"]
    agents = events.columns("agents", ["agent", "type_index", *described]).to_pylist()
    return {
        agent["agent"]: {
            "gpu": agent["type_index"],
            "gpu_model": model_name(*(agent[name] for name in described)),
            "arch": agent["arch"],
        }
        for agent in agents
    }


def _kernel_time(kernels: Kernels, mine: Array | slice, agent: int) -> dict[str, int]:
    start, end = kernels.start[mine], kernels.end[mine]
    tally = kernels.left_out.tally((kernels.left_out.agent == agent).astype(np.int8), 2)
    row = {name: int(counts[1]) for name, counts in tally.items()}
    row["calls"] = len(start) + row["invalid_calls"] + row["overrun_calls"]
    if len(start):
        row["total_ns"] = int((end - start).sum())
        row["union_ns"] = union(start, end)
        row["span_ns"] = int(end.max() - start[0])
    return row


def _leftovers(events: CaptureTables, agent: int) -> dict[str, int]:
    rows = events.shared(read_kernels).leftovers
    if len(rows):
        rows = rows[read_ints(events, "dispatches", "agent")[rows] == agent]
    total_ns = (
        read_ints(events, "dispatches", "duration_ns")[rows].clip(0).sum() if len(rows) else 0
    )
    return {"leftover_calls": len(rows), "leftover_ns": int(total_ns)}


def _activity(events: CaptureTables, mine: Array | slice, agent: int, only_gpu: bool) -> Activity:
    kernels = events.shared(read_kernels)
    calls = events.shared(read_calls) if events.has("api_calls") else None
    name, start, end = kernels.name.codes[mine], kernels.start[mine], kernels.end[mine]
    call = calls.of_dispatch[kernels.rows][mine] if calls else None
    others = (
        (events.shared(read_copies), calls.of_copy if calls else None),
        (events.shared(read_memsets), calls.of_memset if calls else None),
    )
    for code, (work, its_call) in enumerate(others, len(kernels.name.texts)):
        touches = (work.source == agent) | (work.target == agent)
        if only_gpu:  # some formats name no device on a copy
            touches |= (work.source == MISSING) & (work.target == MISSING)
        if not touches.any():
            continue
        places = np.searchsorted(start, work.start[touches])
        name = np.insert(name, places, code)
        start = np.insert(start, places, work.start[touches])
        end = np.insert(end, places, work.end[touches])
        if call is not None and its_call is not None:
            call = np.insert(call, places, its_call[work.rows][touches])
    return Activity(name, start, end, call)


def _split(activity: Activity, classes: Array) -> dict[str, Any]:
    kind = classes[activity.name]
    busy = union(activity.start, activity.end)

    def covered(chosen: Array) -> int:
        return busy if chosen.all() else union(activity.start[chosen], activity.end[chosen])

    compute = covered(kind == KernelClass.COMPUTE)
    communication = covered(kind == KernelClass.COMMUNICATION)
    both = covered(kind != KernelClass.COPY) if communication else compute
    is_memset = activity.name == len(classes) - 1
    in_kernels = covered((kind == KernelClass.COMPUTE) & ~is_memset) if is_memset.any() else compute
    window = int(activity.end.max() - activity.start[0])
    return {
        "memset_ns": compute - in_kernels,
        "window_ns": window,
        "compute_ns": compute,
        "exposed_communication_ns": both - compute,
        "exposed_copy_ns": busy - both,
        "idle_ns": window - busy,
        "communication_ns": communication,
        "communication_overlap": 1 - (both - compute) / communication if communication else None,
    }


def _gaps(events: CaptureTables, activity: Activity, agent: int) -> dict[str, Array]:
    following, began = holes(activity.start, activity.end)
    length = activity.start[following] - began
    key = activity.name[following] * len(CAUSES)
    if activity.call is None or events.shared(clock_offset_ns):
        key += UNKNOWN
    else:
        key += _causes(events, activity.call[following], began, length)
    count = int(key.max(initial=0)) + 1
    gaps, longest = np.bincount(key, minlength=count), max_by(key, count, length)
    is_longest = length == longest[key]
    used = np.flatnonzero(gaps)
    return {
        "agent": np.full(len(used), agent),
        "cause": used % len(CAUSES),
        "next_name": used // len(CAUSES),
        "gaps": gaps[used],
        "total_ns": sum_by(key, count, length)[used],
        "longest_ns": longest[used],
        "longest_start_ns": min_by(key[is_longest], count, began[is_longest])[used],
    }


def _causes(events: CaptureTables, call: Array, began: Ints, length: Ints) -> Array:
    calls = events.shared(read_calls)
    if not len(calls.kind):
        return np.full(len(call), UNKNOWN, np.int8)
    cause = np.where(length < KERNEL_WAIT_NS, np.int8(KERNEL_WAIT), np.int8(OTHER))
    cause[calls.start[call] > began] = HOST_WAIT
    cause[(call == MISSING) | ~calls.valid[call]] = UNKNOWN
    return cause
