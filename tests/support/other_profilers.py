"""Writes one made-up run in the formats of rocprof, rocprofv2, rocprof-compute, rpd and Kineto.

Kernel n starts at `start_ns(n)` and takes `duration_ns(n)`. It has 8 workgroups of 256 work-items.
"""

import csv
import json
import sqlite3
from contextlib import closing
from itertools import chain
from pathlib import Path

ORIGIN_NS = 7_516_230_579_000_001
BASE_NS = 1_751_410_836_000_000_000
PID = 4242
GPU = 2
KERNELS = ("void gemm<tile<1, 2> >(float*, int)", "softmax", "softmax")

V1_HEADER = [
    *("Index", "KernelName", "gpu-id", "queue-id", "queue-index"),
    *("pid", "tid", "grd", "wgr", "lds"),
    *("scr", "arch_vgpr", "accum_vgpr", "sgpr", "wave_size"),
    *("sig", "obj"),
]
V1_TIMES = ["DispatchNs", "BeginNs", "EndNs", "CompleteNs"]
V2_HEADER = [
    *("Dispatch_ID", "GPU_ID", "Queue_ID", "PID", "TID"),
    *("Grid_Size", "Workgroup_Size", "LDS_Per_Workgroup", "Scratch_Per_Workitem", "Arch_VGPR"),
    *("Accum_VGPR", "SGPR", "Wave_Size", "Kernel_Name", "Start_Timestamp"),
    *("End_Timestamp", "Correlation_ID"),
]


def start_ns(n):
    return ORIGIN_NS + 100_003 * n


def duration_ns(n):
    return 1001 * (n % 50 + 1)


def span(n):
    return start_ns(n), start_ns(n) + duration_ns(n)


def call_span(n):
    return start_ns(n) - 5000, start_ns(n) - 1000


def _made(path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    return Path(path)


def write_csv(path, header, rows):
    with _made(path).open("w", newline="") as stream:
        csv.writer(stream, lineterminator="\n").writerows(chain([header], rows))
    return path


def write_tables(path, tables):
    """`tables` maps a name to its columns and rows. A first column `*id` is the primary key."""
    with closing(sqlite3.connect(_made(path))) as database, database:
        database.execute("PRAGMA synchronous = OFF")
        database.execute("PRAGMA page_size = 512")
        for name, (columns, rows) in tables.items():
            declared = [
                f'"{c[1:]}" INTEGER PRIMARY KEY' if c[0] == "*" else f'"{c}"' for c in columns
            ]
            database.execute(f'CREATE TABLE IF NOT EXISTS "{name}" ({", ".join(declared)})')
            marks = ", ".join("?" * len(columns))
            database.executemany(f'INSERT INTO "{name}" VALUES ({marks})', rows)
    return path


def v1_rows(kernels, pid=PID, counters=(), timed=True):
    for n, name in enumerate(kernels):
        sizes = [2048, 256, 512, 0, 24, 0, 32, 64, "0x0", "0x7f00"]
        times = [start_ns(n) - 9, *span(n), span(n)[1] + 9] if timed else []
        yield [n, f"{name} [clone .kd]", GPU, 0, n, pid, pid, *sizes, *counters, *times]


def write_v1_csv(path, kernels=KERNELS, pid=PID, counters=None, timed=True):
    counters = counters or {}
    header = [*V1_HEADER, *counters, *(V1_TIMES if timed else [])]
    return write_csv(path, header, v1_rows(kernels, pid, counters.values(), timed))


def write_v1_database(path, kernels=KERNELS, pid=PID, counters=None):
    counters = counters or {}
    rows = ([n, f'"{name}"', *rest] for n, name, *rest in v1_rows(kernels, pid, counters.values()))
    return write_tables(path, {"KERN": ([*V1_HEADER, *counters, *V1_TIMES], rows)})


def write_v1_hip_trace(path, kernels=KERNELS):
    """What `--hip-trace` alone leaves: the launches, then one copy of 4,096 bytes, and markers."""
    last = len(kernels)
    event = ["BeginNs", "EndNs", "pid", "tid", "Name", "Index"]
    on_gpu = [*event, "dev-id", "queue-id"]
    calls = [(*call_span(n), PID, PID, "hipLaunchKernel", n + 1, "()") for n in range(last)]
    calls.append((*call_span(last), PID, PID, "hipMemcpy", last + 1, "( sizeBytes(4096) kind(1))"))
    ops = [(*span(n), PID, PID, name, n + 1, GPU, 0) for n, name in enumerate(kernels)]
    marks = [(*span(0), PID, PID, "step", 0), (start_ns(1), start_ns(1) + 1, PID, PID, "tick", 1)]
    tables = {
        "HIP": ([*event, "args"], calls),
        "OPS": (on_gpu, ops),
        "COPY": (on_gpu, [(*span(last), PID, PID, "CopyHostToDevice", last + 1, GPU, 0)]),
        "KERN": (["Index", "KernelName"], []),
        "rocTX": (event, marks),
    }
    return write_tables(path, tables)


def write_rocminfo(path):
    agents = [("A made-up CPU", "CPU", 0), ("gfx90a", "GPU", GPU)]
    blocks = (
        f"*******\nAgent {n}   \n*******\n  Name:   {name}  \n  Marketing Name:  Model {n}\n"
        f"  Node:   {node}\n  Device Type:  {type}\n  Wavefront Size:  64(0x40)\n"
        f"  ISA Info:\n    ISA 1\n      Name:   amdgcn-amd-amdhsa--{name}\n"
        for n, (name, type, node) in enumerate(agents, 1)
    )
    _made(path).write_text("\x1b[37mThe driver is loaded\x1b[0m\n" + "".join(blocks))
    return path


def v2_rows(kernels, counters=(), first_id=1):
    for n, name in enumerate(kernels):
        spelt = name.replace("> >", ">>") + " (.kd)"
        sizes = [2048, 256, 512, 0, 24, 0, 32, 64]
        yield [n + first_id, GPU, 1, PID, PID, *sizes, spelt, *span(n), 0, *counters]


def write_v2_results(path, kernels=KERNELS, counters=None, first_id=1):
    counters = counters or {}
    rows = chain([[]] if counters else [], v2_rows(kernels, counters.values(), first_id))
    return write_csv(path, [*V2_HEADER, *counters], rows)


def write_v2_traces(folder, suffix=PID, kernels=KERNELS):
    """The launches, then one copy, which both the HIP and the HSA file record."""
    last = len(kernels)
    times = ["Start_Timestamp", "Stop_Timestamp", "Correlation_ID"]
    ops = [["HIP_OPS_DOMAIN", "KernelExecution", k, *span(n), n + 1] for n, k in enumerate(kernels)]
    files = {
        "hip_api": (
            ["Function", "Start_Timestamp", "End_Timestamp", "Correlation_ID"],
            [["HIP_API_DOMAIN", "hipLaunchKernel", *call_span(n), n + 1] for n in range(last)],
        ),
        "hcc_ops": (
            ["Operation", "Kernel_Name", *times],
            [*ops, ["HIP_OPS_DOMAIN", "CopyDeviceToHost", "", *span(last), last + 1]],
        ),
        "async_copy": (["Operation", *times], [["HSA_OPS_DOMAIN", "COPY", *span(last), 99]]),
        "roctx": (["ROCTX_ID", "Message", "Timestamp"], [["ROCTX_DOMAIN", 1, "a, b", start_ns(0)]]),
    }
    for kind, (header, rows) in files.items():
        write_csv(Path(folder) / f"{kind}_trace_{suffix}.csv", ["Domain", *header], [[], *rows])


def write_sysinfo(folder, date="Wed 29 May 2024 11:59:34 PM  (CDT)"):
    values = {
        "workload_name": "mlp",
        "command": "./mlp --layers 2,4",
        "timestamp": date,
        "version": 2,
        "hostname": "node-a",
        "rocm_version": "6.2.0",
        "gpu_model": "MI300X",
        "gpu_arch": "gfx942",
        "cu_per_gpu": 304,
    }
    return write_csv(Path(folder) / "sysinfo.csv", values, [values.values()])


def write_compute(folder, kernels=KERNELS, counters=None):
    folder = Path(folder)
    write_sysinfo(folder)
    write_v2_results(folder / "pmc_perf.csv", kernels, counters or {"SQ_WAVES": 32}, first_id=0)
    write_v2_results(folder / "timestamps.csv", kernels)
    return folder


def write_long_pass(path, counters, kernels=KERNELS):
    rows = ([*row, *pair] for row in v2_rows(kernels, first_id=0) for pair in counters.items())
    return write_csv(path, [*V2_HEADER, "Counter_Name", "Counter_Value"], rows)


class Rpd:
    """Gathers the rows of an .rpd file. Each pid is a writer with its own range of ids."""

    def __init__(self, version=2):
        self.version = version
        self.strings = {"": 1}
        self.own_strings = self.strings if version < 3 else {"": 1}
        self.pids = []
        self.api, self.ops, self.links, self.launches, self.copies = [], [], [], [], []
        self.monitor, self.counters, self.frames = [], [], []

    def string(self, text, table=None):
        table = self.strings if table is None else table
        return table.setdefault(text, len(table) + 1)

    def _id(self, pid, rows):
        if pid not in self.pids:
            self.pids.append(pid)
        return (self.pids.index(pid) << 32) + len(rows) + 1

    def call(self, name, times, pid=PID, message=""):
        id = self._id(pid, self.api)
        texts = self.string(name), self.string(message, self.own_strings)
        self.api.append((id, pid, pid + 1, *times, *texts))
        return id

    def op(self, type, times, call, name="", pid=PID, queue=0):
        id = self._id(pid, self.ops)
        self.ops.append((id, GPU, queue, *times, self.string(name), self.string(type)))
        if call:
            self.links.append((len(self.links) + 1, call, id))
        return id

    def kernel(self, n, name, launch="hipLaunchKernel", grid=8, pid=PID, queue=0):
        call = self.call(launch, call_span(n), pid)
        self.launches.append((call, grid, 1, 1, 256, 1, 1, 512, ""))
        return self.op("KernelExecution", span(n), call, name, pid, queue)

    def kernels(self, names=KERNELS, **options):
        for n, name in enumerate(names):
            self.kernel(n, name, **options)
        return self

    def copy(self, n, size, type="CopyHostToDevice"):
        call = self.call("hipMemcpyAsync", call_span(n))
        self.copies.append((call, size, "0x10", "0x20"))
        self.op(type, span(n), call)
        return self

    def write(self, path):
        sizes = [f"{what}{axis}" for what in ("grid", "workgroup") for axis in "XYZ"]
        segments = ["groupSegmentSize", "privateSegmentSize"]
        tables = {
            "metadata": ("*id tag value", [(1, "schema_version", str(self.version))]),
            "string": ("*id string", [(id, text) for text, id in self.strings.items()]),
            "op": ("*id gpuId queueId start end description_id opType_id", self.ops),
            "api": ("*id pid tid start end apiName_id args_id", self.api),
            "api_ops": ("*id api_id op_id", self.links),
            "kernelapi": (" ".join(["*api_ptr_id", *sizes, *segments]), self.launches),
            "copyapi": ("*api_ptr_id size src dst", self.copies),
            "monitor": ("deviceType deviceId monitorType start end value", self.monitor),
        }
        if self.version >= 3:
            tables["ustring"] = ("*id string", [(id, t) for t, id in self.own_strings.items()])
            tables["counter"] = ("op_id name_id value", self.counters)
            tables["stackframe"] = ("api_ptr_id depth name_id", self.frames)
        return write_tables(path, {f"rocpd_{n}": (c.split(), r) for n, (c, r) in tables.items()})


def event(category, name, times, pid=PID, tid=PID, **args):
    """`ts` and `dur` stay nanoseconds until `write_kineto` spells them."""
    start, end = times
    fields = {"ph": "X", "cat": category, "name": name, "pid": pid, "tid": tid, "args": args}
    return {**fields, "ts": start, "dur": end - start}


def launch(n, name, call="hipLaunchKernel", grid=8, block=256, **args):
    sizes = {"grid": [grid, 1, 1], "block": [block, 1, 1], "shared memory": 512}
    link = {"correlation": n + 1, "External id": n + 100, **args}
    return [
        event("cuda_runtime", call, call_span(n), **sizes, **link),
        event("kernel", name, span(n), GPU, 7, device=GPU, stream=7, **link),
    ]


def launches(kernels=KERNELS, **options):
    return chain.from_iterable(launch(n, name, **options) for n, name in enumerate(kernels))


KINETO_HEADER = {
    "schemaVersion": 1,
    "deviceProperties": [{"id": 0, "name": "MI300X", "computeMajor": 9, "computeMinor": 4}],
    "roctracer_version": 4.1,
    "baseTimeNanoseconds": BASE_NS,
}


def write_kineto(path, events=None, header=KINETO_HEADER):
    with _made(path).open("w") as stream:
        members = "".join(f"{json.dumps(key)}: {json.dumps(v)}, " for key, v in header.items())
        stream.write(f'{{{members}"traceEvents": [')
        for n, each in enumerate(launches() if events is None else events):
            times = [f'"{k}": {each[k] // 1000}.{each[k] % 1000:03}' for k in ("ts", "dur")]
            rest = json.dumps({k: v for k, v in each.items() if k not in ("ts", "dur")})
            stream.write(f"{',' if n else ''}\n{rest[:-1]}, {', '.join(times)}}}")
        stream.write("\n]}\n")
    return path


WRITERS = {
    "kineto": lambda folder, kernels: write_kineto(folder / "trace.json", launches(kernels)),
    "rpd": lambda folder, kernels: Rpd().kernels(kernels).write(folder / "trace.rpd"),
    "rocprof-v1 csv": lambda folder, kernels: write_v1_csv(folder / "results.csv", kernels),
    "rocprof-v1 db": lambda folder, kernels: write_v1_database(folder / "results.db", kernels),
    "rocprof-v2": lambda folder, kernels: write_v2_results(folder / "results_a.csv", kernels),
    "rocprof-compute": lambda folder, kernels: write_compute(folder / "MI300X", kernels),
}
"""Each writes these kernels under a folder, and returns the file or folder that it made."""


def write_analysis_db(path, workloads=("first",)):
    """rocprof-compute's analysis database. Each workload ran one kernel twice, on GPU 3."""
    system = {"hostname": "node1", "gpu_arch": "gfx942", "gpu_model": "MI300X", "cu_per_gpu": 304}
    peaks = json.dumps({"HBMBw": 4000.0, "MFMABF16Flops": 600_000.0})
    ids = range(1, len(workloads) + 1)
    values = ["metric_uuid", "value_name", "value"]
    point = ["total_flops", "l1_cache_data", "l2_cache_data", "hbm_cache_data"]
    panel = "System Speed-of-Light"
    return write_tables(
        path,
        {
            "compute_metadata": (["schema_version"], [("1.3.0",)]),
            "compute_workload": (
                ["*workload_id", "name", "sys_info_extdata", "roofline_bench_extdata"],
                [(n, name, json.dumps(system), peaks) for n, name in enumerate(workloads, 1)],
            ),
            "compute_kernel": (
                ["*kernel_uuid", "workload_id", "kernel_name"],
                [(10 + n, n, f"gemm{n}.kd") for n in ids],
            ),
            "compute_dispatch": (
                ["kernel_uuid", "dispatch_id", "gpu_id", "start_timestamp", "end_timestamp"],
                [
                    (10 + n, k, 3, n * 9000 + k * 900, n * 9100 + k * 900)
                    for n in ids
                    for k in (0, 1)
                ],
            ),
            "compute_metric_definition": (
                ["*metric_uuid", "metric_id", "name", "unit", "table_name"],
                [
                    (1, "2.1.24", "L2-Fabric Read BW", "Gb/s", panel),
                    (2, "2.1.25", "L2-Fabric Write BW", "Gb/s", panel),
                ],
            ),
            "compute_kernel_metric_value": (
                ["kernel_uuid", *values],
                [(10 + n, m, "Avg", 1000.0 * m * n) for n in ids for m in (1, 2)],
            ),
            "compute_workload_metric_value": (["workload_id", *values], [(1, 1, "Peak", 5300.0)]),
            "compute_kernel_roofline_data": (["kernel_uuid", *point], [(11, 2.5, 0.1, 0.2, 0.4)]),
        },
    )
