import pytest

from tests.support.other_profilers import (
    GPU,
    KINETO_HEADER,
    PID,
    call_span,
    event,
    launch,
    span,
)

SDK = {
    "schemaVersion": 1,
    "rocprofiler-sdk_version": 1.1,
    "deviceProperties": [{"id": id, "name": "AMD Instinct MI300X"} for id in range(8)],
}
ON_GPU = ("dispatches", "memory_copies", "memsets")


@pytest.mark.parametrize(
    ("category", "name", "args", "view"),
    [
        ("Kernel", "gemm", {}, "dispatches"),
        ("Memcpy", "Memcpy HtoD", {}, "memory_copies"),
        ("Memset", "Memset (Device)", {}, "memsets"),
        ("mtia_ccp_events", "pe_job", {}, "dispatches"),
        ("kernel", "CopyHostToDevice", {}, "memory_copies"),
        ("kernel", "FillBuffer", {}, "memsets"),
        ("kernel", "Marker", {"kind": "<unknown>"}, None),
        ("kernel", "Marker", {"kind": "Dispatch Task"}, "dispatches"),
        ("kernel", "Barrier", {"grid": [1, 1, 1]}, "dispatches"),
        ("cuda_sync", "Stream Wait Event", {}, None),
        ("xpu_sync", "Barrier", {}, None),
        ("gpu_user_annotation", "step", {}, None),
        ("overhead", "Buffer Flush", {}, None),
    ],
)
def test_each_gpu_event_is_work_a_copy_or_neither(read, category, name, args, view):
    [trace] = read([event("cpu_op", "op", span(0)), event(category, name, span(1), **args)])
    filled = [each for each in ON_GPU if each in trace.batches and trace.rows(each)]
    assert filled == ([view] if view else [])
    assert trace.capture.warnings == []


def test_events_that_are_not_read_are_counted(read):
    unknown = [event("gpu_teleport", "t", span(n)) for n in range(3)]
    begun = {**event("kernel", "k", span(4)), "ph": "B"}
    flow = {**event("new_flow", "f", span(5)), "ph": "s"}
    [trace] = read([*launch(0, "k"), *unknown, begun, flow])
    [warning] = trace.capture.warnings
    assert warning.endswith(": 3 of category 'gpu_teleport', 1 of category 'kernel'.")


def test_a_memset_takes_its_size_and_thread_from_its_call(read):
    call = event("cuda_runtime", "hipMemsetAsync", call_span(0), correlation=4, size=96)
    memset = event("gpu_memset", "Memset", span(0), correlation=4, device=GPU, stream=3)
    [trace] = read([call, memset])
    [row] = trace.rows("memsets")
    assert (row["start_ns"], row["end_ns"]) == span(0)
    assert (row["agent"], row["stream"], row["bytes"], row["pid"]) == (GPU, 3, 96, PID)
    assert trace.column("agents", "agent") == [GPU]


@pytest.mark.parametrize("described_on", ["kernel", "operator"])
def test_a_collective_is_described_by_its_kernel_or_its_operator(read, described_on):
    args = {
        "Collective name": "_allgather_base",
        "Process Group Name": "3",
        "Process Group Ranks": "[0, 2]",
        "Group size": 2,
        "dtype": "BFloat16",
        "In msg nelems": 10,
        "Out msg nelems": 20,
    }
    on_kernel, on_operator = (args, {}) if described_on == "kernel" else ({}, args)
    operator = event("cpu_op", "record_param_comms", span(0), **on_operator, **{"External id": 100})
    [trace] = read([*launch(0, "nccl", **on_kernel), *launch(1, "gemm"), operator])
    columns = ("", "_group", "_ranks", "_group_size", "_dtype", "_in_elements", "_out_elements")
    found = [trace.column("dispatches", f"collective{name}") for name in columns]
    assert found == [[value, None] for value in args.values()]


def copy(kind, device, stream=7):
    return event("gpu_memcpy", "Memcpy", span(5), kind=kind, device=device, stream=stream)


def ends(trace):
    return [(row["src_agent"], row["dst_agent"]) for row in trace.rows("memory_copies")]


def test_the_sdk_back_end_names_a_copy_s_destination_which_may_be_a_cpu(read):
    copies = [copy("DtoH", 1), copy("HtoD", GPU), copy("DtoD", 6)]
    [trace] = read([*launch(0, "k", hsa_queue=3), *copies], SDK)
    assert ends(trace) == [(GPU, None), (None, GPU), (GPU, 6)]
    assert trace.column("dispatches", "queue") == [3]


def test_with_two_gpus_a_copy_comes_from_the_gpu_of_its_stream(read):
    other = event("kernel", "k", span(1), device=4, stream=8)
    copies = [copy("DtoH", 0, stream) for stream in (7, 8, 9)]
    [trace] = read([*launch(0, "k"), other, *copies], SDK)
    assert ends(trace) == [(GPU, None), (4, None), (None, None)]


def test_roctracer_names_the_gpu_that_copied(read):
    [trace] = read([*launch(0, "k"), copy("DtoH", 5)], KINETO_HEADER)
    assert ends(trace) == [(5, None)]
