"""Leftovers, memsets, clocks, steps and collectives of one capture."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from roclake.analysis.rollups.collectives import standard_name
from roclake.analysis.rollups.work import classify
from roclake.formats.step_names import parse_batch
from roclake.schema.dtypes import element_bytes
from roclake.settings.analysis import AnalysisSettings
from tests.analysis.rollups.test_properties import roll_up
from tests.support.torch_jobs import AUTOGRAD, MAIN, Trace, vllm_step

US = 1000


@pytest.fixture
def query(roclake, inbox):
    def run(trace, *queries):
        trace.write(inbox / "trace.json")
        assert roclake.ingest(inbox)["ingested"] == 1
        return [[tuple(row.values()) for row in roclake.rows(sql)] for sql in queries]

    return run


def test_leftovers_keep_their_rows_and_enter_no_summary_and_memsets_are_compute(query):
    trace = Trace()
    trace.leftover("gemm", 500)
    trace.leftover("only_in_warm_up", 70)
    trace.leftover("Memcpy DtoD", 30, "gpu_memcpy")
    trace.leftover("Memset (Device)", 9, "gpu_memset")
    trace.kernel("gemm", 100)
    trace.memset(5)
    rows, summary, gpu, coverage, [(warnings,)] = query(
        trace,
        "SELECT kernel_name, leftover FROM dispatches ORDER BY start_ns",
        "SELECT kernel_name, calls, total_ns FROM kernel_summary",
        "SELECT compute_ns, memset_ns, window_ns, leftover_calls, leftover_ns FROM gpu_time",
        "SELECT verdict FROM coverage",
        "SELECT array_to_string(warnings, ' ') FROM captures",
    )
    assert rows == [("gemm", True), ("only_in_warm_up", True), ("gemm", False)]
    assert summary == [("gemm", 1, 100 * US)]
    assert gpu == [(105 * US, 5 * US, 125 * US, 2, 570 * US)]
    assert coverage == [("consistent",)]
    assert "609 µs in all (2 in dispatches, 1 in memory_copies, 1 in memsets)" in warnings


def test_a_trace_with_no_launch_call_has_no_leftovers(query):
    trace = Trace()
    trace.leftover("gemm", 500)
    trace.call("hipDeviceSynchronize")
    assert query(trace, "SELECT total_ns, leftover_calls FROM gpu_time") == [[(500 * US, 0)]]


@pytest.mark.parametrize(
    ("offset", "cause", "host_wait_ns"),
    [(0, "host_wait", 400 * US), (-2000, "unknown", None), (2000, "unknown", None)],
    ids=["one clock", "kernels before their launch", "kernels after a synchronization"],
)
def test_clocks_that_disagree_blame_nobody_for_gaps(query, offset, cause, host_wait_ns):
    trace = Trace()
    for _ in range(3):
        trace.on_gpu("gemm", trace.now + 10 + offset, 100, trace.call())
        trace.now += 300
    trace.call("hipDeviceSynchronize")
    gaps, gpu, [(queued, warned)] = query(
        trace,
        "SELECT cause, total_ns FROM idle_gaps",
        "SELECT host_wait_ns FROM gpu_time",
        "SELECT queued, contains(warnings::TEXT, 'clock') FROM launch_latency, captures",
    )
    assert (gaps, gpu) == ([(cause, 400 * US)], [(host_wait_ns,)])
    assert (queued, warned) == ((None, True) if offset else (3, False))


def test_branches_of_a_graph_are_no_overruns(query):
    trace = Trace()
    launch = trace.call("hipGraphLaunch")
    for branch in range(4):
        trace.on_gpu(f"branch_{branch}", trace.now + 20 + 6 * branch, 3000, launch)
    sql = "SELECT total_ns, union_ns, overrun_calls FROM gpu_time"
    assert query(trace, sql) == [[(12_000 * US, 3018 * US, 0)]]


def test_a_step_owns_the_backward_thread_and_an_empty_last_step_is_none(query):
    trace = Trace()
    with trace.range("ProfilerStep#1"):
        trace.kernel("forward", 100)
        trace.kernel("backward", 200, AUTOGRAD)
        with trace.range("nccl:all_reduce", AUTOGRAD):
            trace.kernel("reduce", 40, AUTOGRAD)
    with trace.range("ProfilerStep#2"):
        pass
    trace.kernel("afterwards", 7, AUTOGRAD)
    steps, markers = query(
        trace,
        "SELECT step, phase, requests, duration_ns, kernels, gpu_ns FROM steps",
        "SELECT name, total_ns, exclusive_ns, step_ns FROM marker_time",
    )
    assert steps == [(0, "train", None, 402 * US + 2 * US, 3, 340 * US)]
    assert markers == [
        ("ProfilerStep#", 340 * US, 300 * US, 404 * US),
        ("nccl:all_reduce", 40 * US, 40 * US, None),
        ("(unmarked)", 7 * US, 7 * US, None),
    ]


def test_a_server_step_is_its_outermost_annotation(query):
    trace = Trace()
    with trace.range("ProfilerStep#1"):
        with trace.range(vllm_step(prompts=[100, 28])), trace.range("step[EXTEND bs=2 toks=128]"):
            trace.kernel("gemm", 300)
        for keys in (50, 60):
            with trace.range(vllm_step(contexts=[keys] * 2)):
                trace.kernel("gemm", 20)
                trace.kernel("paged_attention", keys)
        with trace.range(vllm_step()):
            pass
    steps, kinds = query(
        trace,
        "SELECT phase, requests, tokens, gpu_ns FROM steps ORDER BY step",
        "SELECT step_kind, steps, gpu_ns, non_attention_ns FROM step_kinds",
    )
    assert steps == [("prefill", 2, 128, 300 * US), *(("decode", 2, 2, n * US) for n in (70, 80))]
    assert kinds == [
        ("prefill, 2 requests, 128 tokens", 1, 300 * US, 300 * US),
        ("decode, 2 requests", 2, 75 * US, 20 * US),
    ]


def test_attention_is_left_out_in_the_backward_pass_too(query):
    trace = Trace()
    with trace.range("ProfilerStep#1"):
        trace.kernel("gemm", 300)
        for name in ("attn_fwd", "bwd_preprocess", "bwd_kernel_dk_dv", "bwd_kernel_fuse"):
            trace.kernel(name, 10)
    assert query(trace, "SELECT gpu_ns, non_attention_ns FROM step_kinds") == [
        [(340 * US, 300 * US)]
    ]


@pytest.mark.parametrize(
    ("name", "batch"),
    [
        (vllm_step([8, 4], [30]), ("mixed", 3, 13)),
        ("execute_context_2(512)_generation_0(0)", ("prefill", 2, 512)),
        ("execute_context_0(0)_generation_7(7)", ("decode", 7, 7)),
        ("step[EXTEND bs=3 toks=96]", ("prefill", 3, 96)),
        ("step[DECODE bs=16]", ("decode", 16, 16)),
        ("step[MIXED bs=2 c=1 g=1]", ("mixed", 2, None)),
        ("execute_model", None),
        (f"step[DECODE bs={'9' * 30}]", None),
    ],
)
def test_server_annotations_give_phase_requests_and_tokens(name, batch):
    parsed = parse_batch(name)
    assert (parsed and parsed[:3]) == batch


threads = st.sampled_from([MAIN, AUTOGRAD, 3])


@given(
    st.lists(st.tuples(st.integers(1, 20), st.integers(0, 5)), min_size=1, max_size=5),
    st.lists(st.tuples(threads, st.integers(1, 130), st.integers(1, 9)), min_size=1, max_size=20),
)
def test_steps_hold_what_a_plain_search_finds(lengths, launches):
    markers, now = [], 5
    for length, pause in lengths:
        markers.append({"name": "step 1", "tid": MAIN, "start_ns": now, "end_ns": now + length})
        now += length + pause
    calls, kernels = [], []
    for id, (tid, at, length) in enumerate(launches, 1):
        call = {"name": "hipLaunchKernel", "tid": tid, "start_ns": at, "end_ns": at + 1}
        calls.append(call | {"correlation_id": id})
        kernels.append({"start_ns": 200 + at, "end_ns": 200 + at + length, "correlation_id": id})
    views = roll_up(markers=markers, api_calls=calls, dispatches=kernels)
    held = [sum(n for _, at, n in launches if m["start_ns"] <= at < m["end_ns"]) for m in markers]
    assert [step["gpu_ns"] for step in views["steps"]] == (list(filter(None, held)) or held)
    assert [row["total_ns"] for row in views["marker_ranges"]] == held
    assert [row["exclusive_ns"] for row in views["marker_ranges"]] == held


def test_collectives_have_their_name_size_and_group(query):
    trace = Trace(0, 4)
    trace.leftover("ncclDevKernel_Generic_4", 900)
    trace.collective(50, "_allgather_base", 10, "7", (0, 2), out=20)
    trace.collective(60, "_reduce_scatter_base", 20, "7", (0, 2), out=10)
    trace.kernel("void aiter::cross_device_reduce_2stage<__half, 2>(int)", 70)
    sql = "SELECT name, process_group, group_size, bytes, duration_ns FROM collective_calls"
    assert query(trace, sql) == [
        [
            ("all_gather", "7", 2, 80, 50 * US),
            ("reduce_scatter", "7", 2, 80, 60 * US),
            ("all_reduce", None, None, None, 70 * US),
        ]
    ]


@pytest.mark.parametrize(
    ("kernel", "name"),
    [
        ("void quickreduce::allreduce_prototype_twoshot<Codec>(int)", "all_reduce"),
        ("void aiter::allreduce_fusion_kernel_1stage<__half, 8>(int)", "all_reduce"),
        ("_ZN5aiter13allgather_vecIDF16_Li8EEEvPv", "all_gather"),
        ("void oneShotAllReduceKernel<half, 8>(int)", "all_reduce"),
        ("ncclDevKernel_ReduceScatter_Sum_f32_RING_LL(int)", "reduce_scatter"),
        ("ncclKernel_SendRecv_RING_SIMPLE_Sum_int8_t(int)", "send_recv"),
        ("void deep_ep::intranode::dispatch<8>(int)", None),
    ],
)
def test_the_communication_kernels_of_servers_are_known(kernel, name):
    assert classify(kernel, AnalysisSettings()).name == "COMMUNICATION"
    assert standard_name(kernel) == name


@pytest.mark.parametrize(
    "kernel",
    [
        "small_reduce",
        "triton_poi_fused_add_all_reduce_0",
        "void softmax<WarpAllReduce<float>, all_reduce_op>(int)",
        "all_gather_copy_in",
    ],
)
def test_compute_kernels_with_similar_names_stay_compute(kernel):
    assert classify(kernel, AnalysisSettings()).name == "COMPUTE"


def test_element_sizes_are_known_by_every_spelling():
    sizes = {"BFloat16": 2, "c10::Half": 2, "long int": 8, "ncclFloat32": 4, "Float8_e4m3fnuz": 1}
    assert {name: element_bytes(name) for name in [*sizes, "Tensor"]} == sizes | {"Tensor": None}
