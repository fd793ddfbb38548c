"""A trace as one row: its kernel, what it covers, its clock, and where its cycles went."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from roclake.analysis.rollups.rollup import CaptureTables

_UNIT = ("shader_engine", "cu")


def trace_summary(events: CaptureTables) -> pa.Table:
    counts = events.counts
    traced = _extents(events, "waves", "begin_cycle", "end_cycle")
    seen = _extents(events, "occupancy", "cycle", "cycle")
    by_engine: dict[int, list[int]] = defaultdict(list)
    for (engine, _), cycles in (*traced.items(), *seen.items()):
        by_engine[engine] += cycles
    starts = _starts_by_kernel(events)
    row = {
        **_kernels(events, starts),
        "waves_traced": counts.get("waves"),
        "waves_seen": starts.total() if "occupancy" in counts else None,
        "shader_engines": len(by_engine) or None,
        "cus_traced": len(traced) if "waves" in counts else None,
        "cus_seen": len(traced | seen) or None,
        "instructions_traced": counts.get("wave_instructions"),
        "span_cycles": max((max(c) - min(c) for c in by_engine.values()), default=None),
        "clock_hz": _clock_hz(events),
        **_shares(events),
    }
    return pa.Table.from_pylist([row])


def _grouped(
    events: CaptureTables, view: str, keys: Sequence[str], aggregates: list[tuple[str, str]]
) -> Iterator[tuple[Any, ...]]:
    """Keys and then aggregates. Each batch is grouped alone, so a key can repeat."""
    names = list(dict.fromkeys([*keys, *(column for column, _ in aggregates)]))
    wanted = [*keys, *(f"{column}_{function}" for column, function in aggregates)]
    for batch in events.batches(view, names):
        groups = pa.table(batch).group_by(keys, use_threads=False).aggregate(aggregates)
        yield from zip(*(groups[name].to_pylist() for name in wanted), strict=True)


def _extents(events: CaptureTables, view: str, first: str, last: str) -> dict[Any, list[int]]:
    extents: dict[Any, list[int]] = defaultdict(list)
    for engine, cu, *cycles in _grouped(events, view, _UNIT, [(first, "min"), (last, "max")]):
        extents[engine, cu] += cycles
    return extents


def _starts_by_kernel(events: CaptureTables) -> Counter[str | None]:
    starts: Counter[str | None] = Counter()
    for kernel, count in _grouped(events, "occupancy", ["kernel_name"], [("is_start", "sum")]):
        starts[kernel] += count
    return starts


def _kernels(events: CaptureTables, starts: Counter[str | None]) -> dict[str, Any]:
    weights = Counter({kernel: count for kernel, count in starts.items() if kernel and count})
    if not weights:
        sums = [(name, "sum") for name in ("hitcount", "samples_issued", "samples_stalled")]
        for kernel, *counts in _grouped(events, "instruction_stats", ["kernel_name"], sums):
            if kernel and any(counts):
                weights[kernel] += sum(filter(None, counts))
    heaviest = min(weights, key=lambda kernel: (-weights[kernel], kernel), default=None)
    return {"kernel_name": heaviest, "kernels": len(weights) or None}


def _clock_hz(events: CaptureTables) -> float | None:
    ends = [(name, end) for name in ("cycle", "realtime_ticks") for end in ("min", "max")]
    cycles = seconds = 0.0
    for _, hertz, first, last, first_tick, last_tick in _grouped(
        events, "trace_clocks", ["shader_engine", "realtime_hz"], ends
    ):
        if hertz and last_tick > first_tick:
            cycles, seconds = cycles + last - first, seconds + (last_tick - first_tick) / hertz
    return cycles / seconds if seconds else None


def _shares(events: CaptureTables) -> dict[str, float]:
    costs = events.columns("instruction_stats", ["idle", "stall", "latency"])
    idle, stall, latency = (int(column.to_numpy().sum()) for column in costs.columns)
    parts = {"idle_share": idle, "stall_share": stall, "issue_share": latency - stall}
    if min(parts.values()) < 0 or not idle + latency:
        return {}
    return {name: cycles / (idle + latency) for name, cycles in parts.items()}
