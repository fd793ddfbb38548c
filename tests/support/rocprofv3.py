"""Writes the files of one profiled process as rocprofv3 does.

    process = Process(inbox / "rank0", origin_ns=ORIGIN_NS + 10**9)
    process.agents()
    path = process.kernels(["gemm", Kernel("softmax", start=5_000, duration=200, agent=2)])

Times are offsets from `origin_ns`. A record without a start follows the one before it. A capture
is known by its earliest record, so each Process gets an origin of its own unless one is given.
"""

import itertools
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

ORIGIN_NS = 2_000_000_000_000_123
GAP_NS = 100
_serial = itertools.count()


@dataclass(frozen=True)
class Timed:
    name: str
    start: int | None = None
    duration: int = 1000
    correlation: int | None = None
    """By default its position, from 1."""
    tid: int | None = None
    raw_times: tuple[int, int] | None = None
    """Start and end exactly as they are to be written."""


@dataclass(frozen=True)
class Kernel(Timed):
    agent: int = 1
    queue: int = 1
    stream: int = 0
    grid: tuple[int, int, int] = (1024, 1, 1)
    workgroup: tuple[int, int, int] = (256, 1, 1)
    counters: dict | None = None
    """Values by counter name, for `Process.counters`."""


@dataclass(frozen=True)
class Call(Timed):
    domain: str | None = None


@dataclass(frozen=True)
class Copy(Timed):
    """Its name is the direction, such as HOST_TO_DEVICE."""

    source: int = 0
    destination: int = 1


def write_csv(path, rows, header=None):
    """The direct writer's dialect: text in quotes, numbers bare, inner quotes not doubled."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = [header or rows[0], *(row.values() for row in rows)]
    text = "".join(
        ",".join(f'"{cell}"' if isinstance(cell, str) else str(cell) for cell in line) + "\n"
        for line in lines
    )
    path.write_bytes(text.encode(errors="surrogateescape"))
    return path


class Process:
    """Each method writes one file and returns its path. Records are names or dataclasses."""

    def __init__(self, folder, prefix="out", *, pid=4242, origin_ns=None, agent_format="Agent {}"):
        """`agent_format=None` writes bare agent numbers, as ROCm 6 does."""
        self.folder, self.prefix, self.pid = Path(folder), prefix, pid
        self.origin_ns = ORIGIN_NS + next(_serial) * 10**10 if origin_ns is None else origin_ns
        self._agent_format = agent_format

    def path(self, suffix):
        return self.folder / (f"{self.prefix}_{suffix}" if self.prefix else suffix)

    def placed(self, records, kind):
        """The records with their times, correlation ids and threads filled in."""
        placed, cursor = [], 0
        for number, record in enumerate(records, 1):
            record = kind(record) if isinstance(record, str) else record
            start = cursor if record.start is None else record.start
            cursor = start + record.duration + GAP_NS
            times = (self.origin_ns + start, self.origin_ns + start + record.duration)
            placed.append(
                replace(
                    record,
                    raw_times=record.raw_times or times,
                    correlation=number if record.correlation is None else record.correlation,
                    tid=self.pid if record.tid is None else record.tid,
                )
            )
        return placed

    def kernels(self, kernels):
        ids = defaultdict(itertools.count(1).__next__)
        rows = [
            {
                "Kind": "KERNEL_DISPATCH",
                "Agent_Id": self._agent(kernel.agent),
                "Queue_Id": kernel.queue,
                "Stream_Id": kernel.stream,
                "Thread_Id": kernel.tid,
                "Dispatch_Id": number,
                "Kernel_Id": ids[kernel.name],
                "Kernel_Name": kernel.name,
                **_span(kernel),
                **_RESOURCES,
                **{f"Workgroup_Size_{a}": n for a, n in zip("XYZ", kernel.workgroup, strict=True)},
                **{f"Grid_Size_{a}": n for a, n in zip("XYZ", kernel.grid, strict=True)},
            }
            for number, kernel in enumerate(self.placed(kernels, Kernel), 1)
        ]
        return write_csv(self.path("kernel_trace.csv"), rows)

    def counters(self, kernels):
        ids = defaultdict(itertools.count(1).__next__)
        rows = [
            {
                "Correlation_Id": kernel.correlation,
                "Dispatch_Id": number,
                "Agent_Id": self._agent(kernel.agent),
                "Queue_Id": kernel.queue,
                "Process_Id": self.pid,
                "Thread_Id": kernel.tid,
                "Grid_Size": kernel.grid[0] * kernel.grid[1] * kernel.grid[2],
                "Kernel_Id": ids[kernel.name],
                "Kernel_Name": kernel.name,
                "Workgroup_Size": kernel.workgroup[0] * kernel.workgroup[1] * kernel.workgroup[2],
                **_RESOURCES,
                "Counter_Name": counter,
                "Counter_Value": float(value),
                **_span(kernel),
            }
            for number, kernel in enumerate(self.placed(kernels, Kernel), 1)
            for counter, value in (kernel.counters or {"SQ_WAVES": 16}).items()
        ]
        return write_csv(self.path("counter_collection.csv"), rows)

    def api_calls(self, calls, api="hip"):
        domain = {"hip": "HIP_RUNTIME_API_EXT", "hsa": "HSA_CORE_API"}.get(api)
        return self._regions(f"{api}_api_trace.csv", calls, domain or f"{api.upper()}_API")

    def markers(self, markers):
        return self._regions("marker_api_trace.csv", markers, "MARKER_CORE_RANGE_API")

    def copies(self, copies):
        rows = [
            {
                "Kind": "MEMORY_COPY",
                "Direction": f"MEMORY_COPY_{copy.name}",
                "Stream_Id": 0,
                "Source_Agent_Id": self._agent(copy.source),
                "Destination_Agent_Id": self._agent(copy.destination),
                **_span(copy),
            }
            for copy in self.placed(copies, Copy)
        ]
        return write_csv(self.path("memory_copy_trace.csv"), rows)

    def allocations(self, operations):
        """Each is named ALLOCATE, FREE, VMEM_ALLOCATE and so on."""
        rows = [
            {
                "Kind": "MEMORY_ALLOCATION",
                "Operation": f"MEMORY_ALLOCATION_{record.name}",
                "Agent_Id": 0 if "FREE" in record.name else self._agent(1),
                "Allocation_Size": 0 if "FREE" in record.name else 4096,
                "Address": "0xffff7a01e8600000",
                **_span(record),
            }
            for record in self.placed(operations, Timed)
        ]
        return write_csv(self.path("memory_allocation_trace.csv"), rows)

    def streamed_counters(self, values):
        """As `rocpd convert` writes them, with each value's place in its counter's name."""
        rows = [
            {
                "Dispatch_Id": 1,
                "Agent_Id": self._agent(1),
                "Process_Id": self.pid,
                "Kernel_Name": "gemm",
                "Counter_Name": name,
                "Counter_Value": float(value),
                "Timestamp": self.origin_ns + number,
            }
            for number, (name, value) in enumerate(values.items())
        ]
        return write_csv(self.path("spm_counter_collection_trace.csv"), rows)

    def agents(self, gpus=2, arch="gfx942", product="AMD Instinct MI300X", first_gpu_node=1):
        """Agent 0 is the CPU, and the GPUs follow."""
        rows = [
            {
                "Node_Id": agent and agent + first_gpu_node - 1,
                "Logical_Node_Id": agent,
                "Agent_Type": "GPU" if agent else "CPU",
                "Wave_Front_Size": 64 if agent else 0,
                "Num_Xcc": 8 if agent else 1,
                "Cu_Count": 304 if agent else 64,
                "Location_Id": agent * 256,
                "Max_Engine_Clk_Ccompute": 3000,
                "Max_Engine_Clk_Fcompute": 2100 if agent else 0,
                "Name": arch if agent else "AMD EPYC",
                "Vendor_Name": "AMD" if agent else "CPU",
                "Product_Name": product if agent else "AMD EPYC",
            }
            for agent in range(gpus + 1)
        ]
        return write_csv(self.path("agent_info.csv"), rows)

    def stats(self, records, kind="kernel"):
        """What `--stats` would say of the records. `kind` may be hip_api, domain and so on."""
        durations = defaultdict(list)
        for record in self.placed(records, Timed):
            durations[record.name].append(record.duration)
        total = sum(map(sum, durations.values())) or 1
        rows = [
            {
                "Name": name,
                "Calls": len(times),
                "TotalDurationNs": sum(times),
                "AverageNs": sum(times) / len(times),
                "Percentage": 100 * sum(times) / total,
                "MinNs": min(times),
                "MaxNs": max(times),
                "StdDev": 0.0,
            }
            for name, times in durations.items()
        ]
        return write_csv(self.path(f"{kind}_stats.csv"), rows)

    def _regions(self, suffix, calls, domain):
        rows = [
            {
                "Domain": call.domain or domain,
                "Function": call.name,
                "Process_Id": self.pid,
                "Thread_Id": call.tid,
                **_span(call),
            }
            for call in self.placed(calls, Call)
        ]
        return write_csv(self.path(suffix), rows)

    def _agent(self, number):
        return self._agent_format.format(number) if self._agent_format else number


_RESOURCES = {
    "LDS_Block_Size": 512,
    "Scratch_Size": 0,
    "VGPR_Count": 32,
    "Accum_VGPR_Count": 0,
    "SGPR_Count": 16,
}


def _span(record):
    start, end = record.raw_times
    return {"Correlation_Id": record.correlation, "Start_Timestamp": start, "End_Timestamp": end}


def write_kernel_trace(folder, kernels=("gemm", "softmax"), **process):
    """One process that has only a kernel trace. Keywords are those of `Process`."""
    return Process(folder, **process).kernels(kernels)


def write_pc_samples(process):
    """Three stochastic samples: one stalled, one issued, and one that could not be decoded."""
    undecoded = "Unrecognized code object id, physical virtual address of PC:4096"
    samples = [
        ("s_waitcnt vmcnt(0)", "a.cpp:7", 0),
        ("v_add_f32 v1, v2", "", 1),
        ("", undecoded, 0),
    ]
    rows = [
        {
            "Sample_Timestamp": process.origin_ns + number,
            "Exec_Mask": 2**64 - 1,
            "Dispatch_Id": 1,
            "Instruction": instruction,
            "Instruction_Comment": comment,
            "Correlation_Id": 1,
            "Wave_Issued_Instruction": issued,
            "Instruction_Type": "ROCPROFILER_PC_SAMPLING_INSTRUCTION_TYPE_VALU",
            "Stall_Reason": "ROCPROFILER_PC_SAMPLING_INSTRUCTION_NOT_ISSUED_REASON_WAITCNT",
            "Wave_Count": 4,
        }
        for number, (instruction, comment, issued) in enumerate(samples)
    ]
    return write_csv(process.path("pc_sampling_stochastic.csv"), rows)


def as_converted(path, guids, column="Guid"):
    """Rewrite a file as `rocpd convert` would, giving its rows these guids in turn."""
    lines = path.read_text().splitlines(keepends=True)
    firsts = itertools.chain([column], itertools.cycle(guids))
    path.write_text("".join(f'"{a}",{line}' for a, line in zip(firsts, lines, strict=False)))
    return path
