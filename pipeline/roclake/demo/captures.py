"""Writes the invented fleet as rocprofv3's CSV output and as PyTorch traces.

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

from roclake.demo import fleet, serving, training
from roclake.demo.fleet import Kernel, TorchJob, Workload

_STEPS = 6
_LAUNCH_NS, _HOST_WORK_NS, _COPY_NS = 5_200, 240_000, 85_000
_SPAN = ("Correlation_Id", "Start_Timestamp", "End_Timestamp")
_CALL = ("Domain", "Function", "Process_Id", "Thread_Id", *_SPAN)
_LAUNCH = (
    *("Agent_Id", "Queue_Id", "Thread_Id", "Dispatch_Id", "Kernel_Name", *_SPAN),
    *("LDS_Block_Size", "Scratch_Size", "VGPR_Count", "SGPR_Count"),
)
_SIZES = tuple(f"{size}_Size_{axis}" for size in ("Workgroup", "Grid") for axis in "XYZ")
_HEADERS = {
    "kernel_trace": ("Kind", *_LAUNCH, *_SIZES),
    "counter_collection": (
        *_LAUNCH,
        "Workgroup_Size",
        "Grid_Size",
        "Counter_Name",
        "Counter_Value",
    ),
    "hip_api_trace": _CALL,
    "marker_api_trace": _CALL,
    "memory_copy_trace": ("Kind", "Direction", "Source_Agent_Id", "Destination_Agent_Id", *_SPAN),
    "agent_info": ("Node_Id", "Logical_Node_Id", "Agent_Type", "Cu_Count", "Name", "Product_Name"),
}
_AGENTS = [(0, 0, "CPU", 96, "CPU", "CPU"), (1, 1, "GPU", 304, "gfx942", "AMD Instinct MI300X")]
_TORCH_TRACES = {fleet.TRAINING: training.traces, fleet.SERVING: serving.traces}
Rows = list[tuple[object, ...]]


def write_fleet(folder: Path, now: datetime) -> None:
    """Write the nights before `now`. A file that is up to date is not rewritten."""
    last_night = (now - timedelta(hours=3)).replace(hour=2, minute=0, second=0, microsecond=0)
    workloads: list[Workload | TorchJob] = [*fleet.WORKLOADS, *_TORCH_TRACES]
    for number, workload in enumerate(workloads):
        home = folder / workload.name
        known = {"workload": workload.name, "owner": workload.owner}
        if hours := fleet.GPU_HOURS.get(workload.name):
            known["gpu_hours"] = str(hours)
        _write(home / "roclake.toml", _labels(**known))
        for night in workload.nights:
            started = last_night - timedelta(days=fleet.NIGHTS - 1 - night, minutes=-7 * number)
            run = f"job-{48200 + 37 * night + number}"
            commit = _commit(workload, night)
            labels = _labels(run=run, captured_at=started.isoformat(), commit=commit)
            _write(home / run / "roclake.toml", labels)
            if isinstance(workload, TorchJob):
                files = _TORCH_TRACES[workload](workload, night)
            else:
                files = _rocprof_files(workload, night, _placement(workload, night + number))
            for name, text in files:
                _write(home / run / name, text)


def _rocprof_files(workload: Workload, night: int, hosts: list[str]) -> Iterator[tuple[str, str]]:
    for rank, host in enumerate(hosts):
        for name, text in _process_files(workload, night, rank, host):
            yield f"{host}/{name}", text
        if night in workload.counted_on:
            for name, text in _process_files(workload, night, rank, host, counting=True):
                yield f"pmc_1/{host}/{name}", text


def _placement(workload: Workload, turn: int) -> list[str]:
    """A job's hosts change each night, but a multi-host job always includes the slow host."""
    if workload.ranks == 1:
        return [workload.hosts[turn % len(workload.hosts)]]
    others = [host for host in workload.hosts if host != fleet.SLOW_HOST]
    chosen = [others[(turn + place) % len(others)] for place in range(workload.ranks - 1)]
    return sorted([*chosen, fleet.SLOW_HOST])


def _commit(workload: Workload | TorchJob, night: int) -> str:
    """A release every 12 nights, and one at each end of a change."""
    changed = range(0)
    if isinstance(workload, Workload) and workload.change:
        changed = workload.change.nights
    elif workload == fleet.SERVING:
        changed = range(fleet.SLOW_DECODE_SINCE, fleet.NIGHTS)
    version = workload.name, night // 12, night >= changed.start, night >= changed.stop
    return hashlib.sha256(repr(version).encode()).hexdigest()[:7]


def _process_files(
    workload: Workload, night: int, rank: int, host: str, *, counting: bool = False
) -> Iterator[tuple[str, str]]:
    random = Random(f"{workload.name} {night} {rank}{' counters' * counting}")
    pid = random.randrange(20_000, 900_000)
    records = _records(workload, night, host, pid, random)
    if counting:
        counters = _counters(workload, records["kernel_trace"], random)
        records = {"agent_info": records["agent_info"], "counter_collection": counters}
    for kind, rows in records.items():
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
        for kernel in (one for one in workload.kernels for _ in range(one.calls)):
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


def _counters(workload: Workload, launches: Rows, random: Random) -> Rows:
    """A kernel that spills its registers does the same arithmetic with far more memory traffic."""
    kernels = {kernel.name: kernel for kernel in workload.kernels}
    rows: Rows = []
    for launch in launches:
        fields = dict(zip(_HEADERS["kernel_trace"], launch, strict=True))
        kernel, spills = kernels[str(fields["Kernel_Name"])], bool(fields["Scratch_Size"])
        per_us = {
            "SQ_INSTS_VALU": 61_000,
            "SQ_INSTS_VMEM_RD": 7_300 if spills else 4_100,
            "SQ_INSTS_VMEM_WR": 2_900 if spills else 350,
            "TCC_MISS_sum": 12_400 if spills else 9_200,
        }
        values = {name: n * kernel.duration_us for name, n in per_us.items()}
        values["TCC_MISS_sum"] *= random.gauss(1, 0.01)
        values["SQ_WAVES"] = 4 * kernel.workgroups
        shared = (*(fields[name] for name in _LAUNCH), 256, 256 * kernel.workgroups)
        rows += ((*shared, name, float(round(value))) for name, value in values.items())
    return rows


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
