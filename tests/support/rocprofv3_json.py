"""Writes a process as rocprofv3's `results.json`, from the records that its CSV writers take.

write_results(Process(inbox), kernels=["gemm"], calls=["hipLaunchKernel"])
"""

import itertools
import json
from collections import defaultdict

from tests.support.rocprofv3 import Call, Copy, Kernel, Timed

HOUR_NS = 3600 * 10**9
_DIRECTIONS = ["NONE", "HOST_TO_HOST", "HOST_TO_DEVICE", "DEVICE_TO_HOST", "DEVICE_TO_DEVICE"]
HIP, MARKER, COPY, DISPATCH, ALLOCATION = range(1, 6)


def handle(agent):
    return {"handle": 7000 + 3 * agent}


def write_results(process, tools=None, **records):
    """Write `tools`, or else the one process that `tool_json` makes of the records."""
    path = process.path("results.json")
    path.parent.mkdir(parents=True, exist_ok=True)
    document = {"rocprofiler-sdk-tool": tools or [tool_json(process, **records)]}
    text = json.dumps(document, separators=(",", ":"), ensure_ascii=False)
    path.write_bytes(text.encode(errors="surrogateescape"))
    return path


def tool_json(process, kernels=(), calls=(), markers=(), copies=(), counters=(), gpus=2):
    """One process as Python objects, for a test to edit."""
    kernels, counted = process.placed(kernels, Kernel), process.placed(counters, Kernel)
    calls, markers = process.placed(calls, Call), process.placed(markers, Call)
    kernel_ids = _numbered(kernel.name for kernel in (*kernels, *counted))
    counter_ids = _numbered(name for kernel in counted for name in _values(kernel))
    functions = _numbered(call.name for call in calls)
    return {
        "metadata": {
            "node": {"hostname": "node-a", "release": "6.8.0"},
            "pid": process.pid,
            "init_time": process.origin_ns - 1000,
            "fini_time": process.origin_ns + HOUR_NS,
            "command": ["python3", "train.py"],
        },
        "agents": [_agent(number) for number in range(gpus + 1)],
        "counters": [
            {"id": {"handle": id}, "name": name, "block": "SQ", "expression": "", "is_derived": 0}
            for name, id in counter_ids.items()
        ],
        "strings": {
            "buffer_records": _kinds(functions),
            "marker_api": [{"key": m.correlation, "value": m.name} for m in markers],
        },
        "code_objects": [
            {"code_object_id": 0, "agent_id": {"handle": 0}, "uri": ""},
            {"code_object_id": 1, "agent_id": handle(1), "uri": "memory://1", "load_size": 64},
        ],
        "kernel_symbols": [_symbol(name, id) for name, id in {"0": 0, **kernel_ids}.items()],
        "summary": [],
        "callback_records": {
            "counter_collection": [
                _counted(kernel, number, kernel_ids, counter_ids)
                for number, kernel in enumerate(counted, 1)
            ]
        },
        "buffer_records": {
            "kernel_dispatch": [
                _dispatch(kernel, number, kernel_ids) for number, kernel in enumerate(kernels, 1)
            ],
            "hip_api": [traced(call, HIP, functions[call.name]) for call in calls],
            "marker_api": [traced(marker, MARKER, 1) for marker in markers],
            "memory_copy": [_copy(copy) for copy in process.placed(copies, Copy)],
        },
    }


def traced(record, kind, operation):
    return {
        "size": 184,
        "kind": kind,
        "operation": operation,
        "thread_id": record.tid,
        "correlation_id": {"internal": record.correlation, "external": 0},
        "start_timestamp": record.raw_times[0],
        "end_timestamp": record.raw_times[1],
    }


def add_arguments(tool, value="4096"):
    for call in tool["buffer_records"]["hip_api"]:
        call["args"] = [
            {"type": "void**", "name": "ptr", "value": "0x10"},
            {"type": "const char*", "name": "kname", "value": value},
        ]


def add_allocations(tool):
    """An allocation and its free."""
    start = tool["metadata"]["init_time"] + 1000
    tool["buffer_records"]["memory_allocation"] = [
        {
            **traced(Timed("", raw_times=(start + offset, start + offset + 1000)), ALLOCATION, op),
            "agent_id": agent,
            "allocation_size": size,
            "address": "0xffff7a01e8600000",
        }
        for offset, op, agent, size in ((0, 1, handle(1), 4096), (1100, 3, {"handle": 0}, 0))
    ]


def add_pc_samples(tool):
    """The samples of `write_pc_samples`."""
    tool["strings"]["pc_sample_instructions"] = ["s_waitcnt vmcnt(0)", "v_add_f32 v1, v2"]
    tool["strings"]["pc_sample_comments"] = ["a.cpp:7", ""]
    reason = "ROCPROFILER_PC_SAMPLING_INSTRUCTION_NOT_ISSUED_REASON_WAITCNT"
    tool["buffer_records"]["pc_sample_stochastic"] = [
        {
            "record": {
                "pc": {"code_object_id": int(index >= 0), "code_object_offset": 4096},
                "exec_mask": 2**64 - 1,
                "timestamp": tool["metadata"]["init_time"] + 1000 + number,
                "dispatch_id": 1,
                "corr_id": {"internal": 1, "external": 0},
                "wave_issued": int(index == 1),
                "inst_type": "ROCPROFILER_PC_SAMPLING_INSTRUCTION_TYPE_VALU",
                "wave_cnt": 4,
                "snapshot": {"stall_reason": reason},
            },
            "inst_index": index,
        }
        for number, index in enumerate((0, 1, -1))
    ]


def add_streamed_counters(tool, collections=1):
    """Per collection: a sample at a listed place, one at a packed place, and one that is void."""
    place = {"DIMENSION_XCC": 5, "DIMENSION_SHADER_ENGINE": 6, "DIMENSION_INSTANCE": 7}
    dimensions = [{"dimension_name": name, "index": index} for name, index in place.items()]
    instances = [{"instance_id": 1, "dimensions": dimensions}]
    tool["counters"].append({"id": {"handle": 99}, "name": "SQ_CYCLES", "instances": instances})
    packed = 99 << 48 | 3 << 36 | 1 << 24 | 2 << 12 | 1
    tool["callback_records"]["spm_counter_collection"] = [
        {
            "dispatch_data": {"dispatch_info": {"agent_id": handle(1), "dispatch_id": number}},
            "records": [
                {"counter_id": {"handle": 99}, "instance_id": id, "timestamp": at, "value": value}
                for id, at, value in ((1, 500, 10), (packed, 500, 20), (1, 600, 2**64 - 1))
            ],
        }
        for number in range(1, collections + 1)
    ]


def add_summary(tool):
    def domain(name, **totals):
        by_name = [{"key": key, "value": {"count": 1, "sum": ns}} for key, ns in totals.items()]
        stats = {"count": len(totals), "sum": sum(totals.values()), "operations": by_name}
        return {"domain": name, "stats": stats}

    tool["summary"] = [
        domain("KERNEL_DISPATCH", gemm=1000),
        domain("HIP_API", hipMalloc=30),
        domain("HSA_API", hsa_init=20),
    ]


def _numbered(names):
    ids = defaultdict(itertools.count(1).__next__)
    return {name: ids[name] for name in names}


def _values(kernel):
    return kernel.counters or {"SQ_WAVES": 16}


def _kinds(functions):
    allocations = ["NONE", "ALLOCATE", "VMEM_ALLOCATE", "FREE", "VMEM_FREE"]
    kinds = {
        "NONE": [],
        "HIP_RUNTIME_API_EXT": ["hipApiName", *functions],
        "MARKER_CORE_RANGE_API": ["roctxMarkA", "roctxThreadRangeA", "roctxGetThreadId"],
        "MEMORY_COPY": [f"MEMORY_COPY_{name}" for name in _DIRECTIONS],
        "KERNEL_DISPATCH": ["KERNEL_DISPATCH_NONE", "KERNEL_DISPATCH_COMPLETE"],
        "MEMORY_ALLOCATION": [f"MEMORY_ALLOCATION_{name}" for name in allocations],
    }
    return [{"kind": kind, "operations": names} for kind, names in kinds.items()]


def _agent(number):
    return {
        "id": handle(number),
        "type": 2 if number else 1,
        "node_id": number,
        "logical_node_id": number,
        "name": "gfx942" if number else "AMD EPYC",
        "product_name": "AMD Instinct MI300X" if number else "AMD EPYC",
    }


def _symbol(name, id):
    return {
        "kernel_id": id,
        "code_object_id": 1,
        "kernel_name": f"_Z{id}.kd",
        "formatted_kernel_name": name,
        "arch_vgpr_count": 32,
        "accum_vgpr_count": 0,
        "sgpr_count": 16,
    }


def _dispatch(kernel, number, kernel_ids):
    return {
        **traced(kernel, DISPATCH, 1),
        "dispatch_info": {
            "size": 72,
            "agent_id": handle(kernel.agent),
            "queue_id": {"handle": kernel.queue},
            "kernel_id": kernel_ids[kernel.name],
            "dispatch_id": number,
            "private_segment_size": 0,
            "group_segment_size": 640,
            "workgroup_size": dict(zip("xyz", kernel.workgroup, strict=True)),
            "grid_size": dict(zip("xyz", kernel.grid, strict=True)),
        },
        "stream_id": {"handle": kernel.stream},
    }


def _counted(kernel, number, kernel_ids, counter_ids):
    """Two instances of each counter, with a quarter and three quarters of its value."""
    return {
        "thread_id": kernel.tid,
        "dispatch_data": _dispatch(kernel, number, kernel_ids),
        "records": [
            {"counter_id": {"handle": counter_ids[name]}, "value": value * share}
            for share in (0.25, 0.75)
            for name, value in _values(kernel).items()
        ],
    }


def _copy(copy):
    return {
        **traced(copy, COPY, _DIRECTIONS.index(copy.name)),
        "src_agent_id": handle(copy.source),
        "dst_agent_id": handle(copy.destination),
        "bytes": 4096,
    }
