"""Writes the invented fleet as rocprofv3's CSV output.

A file depends on its night's number and not on the date, which only the label files hold. So
writing the fleet again on a later day moves the same captures forward, and adds none.
"""

import csv
import hashlib
import io
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from random import Random

from pipeline.demo import fleet
from pipeline.demo.fleet import Kernel, Workload

_STEPS = 6
_LAUNCH_NS, _HOST_WORK_NS, _COPY_NS = 5_200, 240_000, 85_000
_SPAN = ("Correlation_Id", "Start_Timestamp", "End_Timestamp")
_CALL = ("Domain", "Function", "Process_Id", "Thread_Id", *_SPAN)
_HEADERS = {
    "kernel_trace": (
        *("Kind", "Agent_Id", "Queue_Id", "Thread_Id", "Dispatch_Id", "Kernel_Name", *_SPAN),
        *("LDS_Block_Size", "Scratch_Size", "VGPR_Count", "SGPR_Count"),
        *(f"{size}_Size_{axis}" for size in ("Workgroup", "Grid") for axis in "XYZ"),
    ),
    "hip_api_trace": _CALL,
    "marker_api_trace": _CALL,
    "memory_copy_trace": ("Kind", "Direction", "Source_Agent_Id", "Destination_Agent_Id", *_SPAN),
    "agent_info": ("Node_Id", "Logical_Node_Id", "Agent_Type", "Cu_Count", "Name", "Product_Name"),
}
_AGENTS = [(0, 0, "CPU", 96, "CPU", "CPU"), (1, 1, "GPU", 304, "gfx942", "AMD Instinct MI300X")]
Rows = list[tuple[object, ...]]


def write_fleet(folder: Path, now: datetime) -> None:
    """The last night is the one before `now`. A file that is already right is not touched."""
    last_night = (now - timedelta(hours=3)).replace(hour=2, minute=0, second=0, microsecond=0)
    for number, workload in enumerate(fleet.WORKLOADS):
        home = folder / workload.name
        _write(home / "roclake.toml", _labels(workload=workload.name, owner=workload.owner))
        for night in workload.nights:
            started = last_night - timedelta(days=fleet.NIGHTS - 1 - night, minutes=-7 * number)
            run = f"job-{48200 + 37 * night + number}"
            commit = _commit(workload, night)
            labels = _labels(run=run, captured_at=started.isoformat(), commit=commit)
            _write(home / run / "roclake.toml", labels)
            for rank, host in enumerate(_placement(workload, night + number)):
                for name, text in _process_files(workload, night, rank, host):
                    _write(home / run / host / name, text)


def _placement(workload: Workload, turn: int) -> list[str]:
    """The scheduler moves every job each night, though a wide one never misses the slow host."""
    if workload.ranks == 1:
        return [workload.hosts[turn % len(workload.hosts)]]
    others = [host for host in workload.hosts if host != fleet.SLOW_HOST]
    chosen = [others[(turn + place) % len(others)] for place in range(workload.ranks - 1)]
    return sorted([*chosen, fleet.SLOW_HOST])


def _commit(workload: Workload, night: int) -> str:
    """A release every 12 nights, and one at each end of a change."""
    changed = workload.change.nights if workload.change else range(0)
    version = workload.name, night // 12, night >= changed.start, night >= changed.stop
    return hashlib.sha256(repr(version).encode()).hexdigest()[:7]


def _process_files(
    workload: Workload, night: int, rank: int, host: str
) -> Iterator[tuple[str, str]]:
    random = Random(f"{workload.name} {night} {rank}")
    pid = random.randrange(20_000, 900_000)
    for kind, rows in _records(workload, night, host, pid, random).items():
        text = _csv([_HEADERS[kind], *rows])
        if kind == "kernel_trace" and night == workload.cut_short_on:
            text = text[: text.rindex("Cijk", 0, len(text) * 2 // 3) - 2]
        yield f"{pid}_{kind}.csv", text
    metadata = {
        "pid": pid,
        "node": {"hostname": host, "release": "6.8.0-52-generic"},
        "command": workload.command.split(),
        "environment": {"RANK": str(rank), "WORLD_SIZE": str(workload.ranks)},
    }
    yield f"{pid}_config.json", json.dumps({"rocprofiler-sdk-tool": [{"metadata": metadata}]})


def _records(
    workload: Workload, night: int, host: str, pid: int, random: Random
) -> dict[str, Rows]:
    records: dict[str, Rows] = defaultdict(list, agent_info=list(_AGENTS))
    calls, kernels = records["hip_api_trace"], records["kernel_trace"]
    tonight = {
        kernel: _tonight_ns(workload, kernel, night, host, random) for kernel in workload.kernels
    }
    cpu = gpu = random.randrange(10**14, 10**15)

    def call(function: str, length_ns: int) -> int:
        nonlocal cpu
        calls.append(("HIP_RUNTIME_API", function, pid, pid, len(calls) + 1, cpu, cpu + length_ns))
        cpu += length_ns + 900
        return len(calls)

    for step in range(_STEPS):
        began = cpu
        cpu += _HOST_WORK_NS
        copy = call("hipMemcpyAsync", _LAUNCH_NS)
        direction = ("MEMORY_COPY", "MEMORY_COPY_HOST_TO_DEVICE", "Agent 0", "Agent 1")
        records["memory_copy_trace"].append((*direction, copy, cpu, gpu := cpu + _COPY_NS))
        for kernel in (kernel for kernel in workload.kernels for _ in range(kernel.calls)):
            launch = call("hipLaunchKernel", _LAUNCH_NS)
            start = max(gpu, cpu) + 2_000
            gpu = start + round(tonight[kernel] * random.gauss(1, 0.015))
            identity = ("KERNEL_DISPATCH", "Agent 1", 1, pid, len(kernels) + 1, kernel.name)
            sizes = (256, 1, 1, 256 * kernel.workgroups, 1, 1)
            kernels.append(
                (*identity, launch, start, gpu, *_resources(workload, kernel, night), *sizes)
            )
        call("hipStreamSynchronize", gpu - cpu + 3_000)
        marker = ("MARKER_CORE_RANGE_API", f"step {step}", pid, pid, 10_000 + step, began, cpu)
        records["marker_api_trace"].append(marker)
    return records


def _tonight_ns(workload: Workload, kernel: Kernel, night: int, host: str, random: Random) -> float:
    # Part of the noise is the job's and part the rank's.
    noise = Random(f"{workload.name} {night}").gauss(1, 0.005) * random.gauss(1, 0.007)
    duration_us = kernel.duration_us * noise
    if (change := workload.change) and change.kernel == kernel and night in change.nights:
        duration_us *= change.ratio
    if night >= fleet.SLOW_HOST_SINCE and host == fleet.SLOW_HOST and kernel != fleet.ALL_REDUCE:
        duration_us *= fleet.SLOW_HOST_RATIO
    if night >= fleet.SLOW_HOST_SINCE and host != fleet.SLOW_HOST and kernel == fleet.ALL_REDUCE:
        compute_us = sum(k.duration_us * k.calls for k in workload.kernels if k != kernel)
        duration_us += compute_us * (fleet.SLOW_HOST_RATIO - 1)  # waiting for the slow host
    return duration_us * 1000


def _resources(workload: Workload, kernel: Kernel, night: int) -> tuple[int, int, int, int]:
    if (change := workload.change) and change.kernel == kernel and night in change.nights:
        return kernel.lds_bytes, change.scratch_bytes, change.vgprs or kernel.vgprs, 96
    return kernel.lds_bytes, 0, kernel.vgprs, 96


def _labels(**labels: str) -> str:
    lines = (f"{key} = {json.dumps(value)}\n" for key, value in labels.items())
    return f"[labels]\nsynthetic = true\n{''.join(lines)}"


def _csv(rows: Sequence[Sequence[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n").writerows(rows)
    return text.getvalue()


def _write(path: Path, text: str) -> None:
    if not path.exists() or path.read_bytes() != text.encode():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
