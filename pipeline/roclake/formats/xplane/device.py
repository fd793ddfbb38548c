"""A GPU's plane: its description, kernels, copies and memsets."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from roclake.formats.kineto.devices import arch_of
from roclake.formats.reader import Rows
from roclake.formats.toolkit.arrow import hip
from roclake.formats.toolkit.arrow.columns import constant, map_text, matches, per_distinct
from roclake.formats.xplane.executions import Executions
from roclake.formats.xplane.planes import Plane

_INTEGERS = ("correlation_id", "program_id")
_DETAILS = {
    "dispatches": "kernel_details",
    "memory_copies": "memcpy_details",
    "memsets": "memset_details",
}
_TEXTS = (*_DETAILS.values(), "hlo_op", "hlo_module")
# TensorBoard adds these lines, which only sum up the streams.
_DERIVED_LINE = re.compile(
    r"(Steps|XLA (Ops|Modules|TraceMe)|(TensorFlow|Framework) (Ops|Name Scope)|Source code"
    r"|Launch Stats)\b"
)
_SIZES = re.compile(r"\b(grid|block):([0-9]{1,10}),([0-9]{1,10}),([0-9]{1,10})\b")
_MEMORY = re.compile(r"\b(group_mem|private_mem):([0-9]{1,10})\b")
_BYTES = re.compile(r"\b(?:size|num_bytes):([1-9][0-9]{0,17})\b")
_LAUNCH = pa.struct(
    [(f"{shape}_{axis}", pa.int64()) for shape in ("grid", "workgroup") for axis in hip.AXES]
    + [("lds_bytes", pa.int64()), ("scratch_bytes", pa.int64())]
)


def agent_row(gpu: int, stats: dict[str, Any]) -> dict[str, Any]:
    numbers = {name: value for name, value in stats.items() if isinstance(value, int)}
    named = str(stats.get("device_vendor") or "").upper()
    vendor = named if named in ("AMD", "NVIDIA") else "Other" if named else None
    device = {
        "major": numbers.get("compute_cap_major"),
        "minor": numbers.get("compute_cap_minor", 0),
        "cu_count": numbers.get("core_count"),
    }
    return {
        "agent": gpu,
        "type": "GPU",
        "type_index": gpu,
        "vendor": vendor,
        "arch": arch_of(device, vendor),
        "cu_count": device["cu_count"],
        "max_clock_mhz": numbers.get("clock_rate", 0) // 1000 or None,
        "memory_bytes": numbers.get("memory_size"),
    }


def device_rows(
    plane: Plane, gpu: int, start_ns: int, executions: Executions, unread: Counter[str]
) -> Iterator[Rows]:
    lines = [line for line in plane.lines(start_ns) if not _DERIVED_LINE.match(line.name)]
    batches = (_known(events, unread) for events in plane.events(lines, _INTEGERS, _TEXTS))
    for work, operators in executions.of(filter(len, batches)):
        if operators:
            yield "operators", operators
        for view, details in _DETAILS.items():
            is_own = work[details].is_valid()
            if is_own.true_count:
                yield view, _rows(view, work.filter(is_own), gpu)
                work = work.filter(pc.invert(is_own))


def _known(events: pa.RecordBatch, unread: Counter[str]) -> pa.RecordBatch:
    kernel, copy, memset = (events[details].is_valid() for details in _DETAILS.values())
    is_known = pc.or_(kernel, pc.or_(copy, memset))
    if not is_known.false_count:
        return events
    for name in pc.value_counts(events["name"].filter(pc.invert(is_known))).to_pylist():
        unread[name["values"] or ""] += name["counts"]
    return events.filter(is_known)


def _rows(view: str, work: pa.RecordBatch, gpu: int) -> pa.RecordBatch:
    shared = ("start_ns", "end_ns", "correlation_id", "tid", "operator_id")
    columns = {"stream": work["line"], **{name: work[name] for name in shared}}
    agent, details = constant(gpu, len(work)), work[_DETAILS[view]]
    if view == "dispatches":
        sizes = per_distinct(details, _launch, _LAUNCH).flatten()
        columns |= {"kernel_name": work["name"], "agent": agent}
        columns |= dict(zip(_LAUNCH.names, sizes, strict=True))
        columns |= {name: work[name] for name in work.schema.names if name.startswith("collective")}
        return pa.record_batch(columns)
    columns["bytes"] = per_distinct(details, _bytes, pa.int64())
    if view == "memsets":
        return pa.record_batch({"agent": agent, **columns})
    # `dest` in the details is not the destination, in either writer's files.
    direction = hip.directions(map_text(work["name"], _spelt_out))
    arrives = matches(direction, "^HOST")
    return pa.record_batch(
        {
            "direction": direction,
            "src_agent": pc.if_else(arrives, None, agent),
            "dst_agent": pc.if_else(arrives, agent, None),
            **columns,
        }
    )


@lru_cache(maxsize=4096)
def _launch(details: str) -> dict[str, int]:
    """The grid is in workgroups. Older writers' `regs` and `static_shared` are garbage."""
    sizes = {name: list(map(int, counts)) for name, *counts in _SIZES.findall(details)}
    memory = {name: int(size) for name, size in _MEMORY.findall(details)}
    found = {"lds_bytes": memory.get("group_mem"), "scratch_bytes": memory.get("private_mem")}
    if all(0 < width <= hip.MAX_WORKGROUP_ITEMS for width in sizes.get("block", [0])):
        counts = sizes.get("grid", [0, 0, 0])
        for axis, count, width in zip(hip.AXES, counts, sizes["block"], strict=True):
            found |= {f"grid_{axis}": count * width or None, f"workgroup_{axis}": width}
    return {name: value for name, value in found.items() if value is not None}


def _bytes(details: str) -> int | None:
    size = _BYTES.search(details)
    return int(size[1]) if size else None


def _spelt_out(name: str) -> str:
    return re.sub(r"Memcpy([HDP])2([HDP])", r"\1to\2", name)
