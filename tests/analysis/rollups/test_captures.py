import pyarrow.parquet as pq
import pytest

from roclake.analysis.rollups.work import classify
from roclake.settings.analysis import AnalysisSettings
from tests.benchmarks.bench_analysis import roll_up, write_events
from tests.support.rocprofv3 import Call, Copy, Kernel, Process

LAUNCH = "hipLaunchKernel"


@pytest.fixture
def process(inbox):
    return Process(inbox / "job")


@pytest.fixture
def query(roclake, inbox):
    def run(sql):
        roclake.ingest(inbox)
        return [tuple(row.values()) for row in roclake.rows(sql)]

    return run


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("ncclDevKernel_Generic_1(ncclDevComm*)", "COMMUNICATION"),
        ("void rcclGenericKernel<2, false>(int)", "COMMUNICATION"),
        ("mscclKernel_Sum_half_Simple_false", "COMMUNICATION"),
        ("__amd_rocclr_copyBufferAligned", "COPY"),
        ("__amd_rocclr_fillBufferAligned", "COMPUTE"),
        ("hipblaslt_gemm", "COMPUTE"),
    ],
)
def test_kernels_are_classed_by_name(name, kind):
    assert classify(name, AnalysisSettings()).name == kind


def test_gpu_time_is_split_by_what_hides_what(process, query):
    process.agents()
    process.kernels([Kernel("a", 0, 40), Kernel("b", 30, 30), Kernel("nccl", 50, 30)])
    process.copies([Copy("HOST_TO_DEVICE", 70, 20), Copy("HOST_TO_DEVICE", 95, 5)])
    assert query(
        "SELECT compute_ns, exposed_communication_ns, exposed_copy_ns, idle_ns, "
        "communication_overlap, gpu, gpu_model, host_wait_ns FROM gpu_time"
    ) == [(60, 20, 15, 5, pytest.approx(1 / 3), 0, "AMD Instinct MI300X", None)]


def test_shapes_are_kept_apart(process, query):
    process.kernels(["k", Kernel("k", duration=30, grid=(64, 1, 8), workgroup=(8, 8, 1)), "k"])
    assert query("SELECT shape, calls, total_ns FROM kernel_shapes ORDER BY shape") == [
        ("1024/256", 2, 2000),
        ("64x1x8/8x8", 1, 30),
    ]


def test_idle_gaps_get_their_causes_and_launches_their_latency(process, query):
    starts = {"first": 100, "quick": 1_200, "stalled": 52_200, "late": 60_000, "untraced": 70_000}
    process.kernels([Kernel(name, start) for name, start in starts.items()])
    process.api_calls([Call(LAUNCH, start, 200) for start in (0, 300, 600, 59_000)])
    assert query("SELECT next_name, cause, total_ns FROM idle_gaps ORDER BY longest_start_ns") == [
        ("quick", "kernel_wait", 100),
        ("stalled", "other", 50_000),
        ("late", "host_wait", 6_800),
        ("untraced", "unknown", 9_000),
    ]
    assert query(
        "SELECT kernel_name, queued, queue_median_ns, latency_median_ns FROM launch_latency "
        "WHERE kernel_name IN ('first', 'late') ORDER BY 1"
    ) == [("first", 0, None, 1_100), ("late", 1, 800, 2_000)]


def test_a_kernel_that_points_to_an_hsa_call_belongs_to_the_hip_call_around_it(process, query):
    process.api_calls([Call(LAUNCH, 0, 500)])
    process.api_calls([Call("hsa_signal_store_screlease", 100, 50, correlation=2)], api="hsa")
    process.kernels([Kernel("k", 600, correlation=2)])
    assert query("SELECT api_total_ns, verdict FROM launch_latency, coverage") == [
        (500, "consistent")
    ]


def test_the_time_per_step_leaves_out_warm_up(process, query):
    lengths = [900, 700, 100, 120, 110]
    process.markers([Call(f"step {n}", duration=ns) for n, ns in enumerate(lengths)])
    assert query("SELECT name, ranges, step_ns, total_ns FROM marker_time") == [
        ("step #", 5, 110, None)
    ]


def test_r02_a_graph_launch_owns_its_kernels_and_counts_once(process, query):
    process.markers([Call("decode", 0, 900, correlation=1)])
    process.api_calls([Call("hipGraphLaunch", 100, 700, correlation=2)])
    process.kernels([Kernel("node", 1000 + 20 * n, 10, correlation=2) for n in range(50)])
    assert query("SELECT launches, dispatches, api_total_ns FROM launch_latency") == [(1, 50, 700)]
    assert query("SELECT name, operations, total_ns, projected_ns FROM marker_ranges") == [
        ("decode", 50, 500, 990)
    ]


def test_r03_an_overrun_is_left_out_and_its_time_is_told(process, query):
    process.kernels([Kernel("k", n * 20_000, 3 * 10**9 if n == 7 else 20_000) for n in range(1000)])
    columns = "calls, total_ns, overrun_calls, overrun_ns"
    expected = (1000, 999 * 20_000, 1, 3 * 10**9)
    assert query(f"SELECT {columns}, max_ns FROM kernel_summary") == [(*expected, 20_000)]
    assert query(f"SELECT {columns}, span_ns FROM gpu_time") == [(*expected, 20_000_000)]
    assert query("SELECT DISTINCT gpu_time_ns FROM runs") == [(999 * 20_000,)]


def test_r13_a_kernel_with_no_valid_time_has_null_times(process, query):
    process.kernels(["good", Kernel("bad", raw_times=(0, 0), agent=2)])
    assert query(
        "SELECT calls, invalid_calls, total_ns FROM kernel_summary ORDER BY kernel_name"
    ) == [
        (1, 1, None),
        (1, 0, 1000),
    ]
    assert query("SELECT span_ns FROM gpu_time ORDER BY agent") == [(1000,), (None,)]


@pytest.mark.parametrize(("counter", "failed"), [("SQ_WAVES", True), ("GDSInsts", False)])
def test_r12_counters_that_cannot_be_zero_warn_and_enter_no_baseline(
    process, query, counter, failed
):
    process.counters([Kernel("k", counters={counter: 0, "LDSBankConflict": 0})] * 3)
    assert query(
        "SELECT (SELECT count(*) FROM counters WHERE value = 0), "
        "warnings::TEXT LIKE '%collection probably failed%', NOT EXISTS (FROM series) FROM captures"
    ) == [(6, failed, failed)]


def test_r16_launches_without_a_kernel_trace_give_no_kernel_figures(process, query):
    process.api_calls([LAUNCH, LAUNCH, "hipMalloc"])
    [(verdict, warnings)] = query("SELECT verdict, warnings::TEXT FROM coverage, captures")
    assert verdict == "gap"
    assert "2 of 2 kernel launches own no dispatch" in warnings
    assert query("SELECT gpu_time_ns, (SELECT count(*) FROM series) FROM runs") == [(None, 0)]


def test_r18_many_nested_markers_are_attributed_without_joining_all_pairs(tmp_path):
    """All pairs of these 30,300 ranges and 300,000 kernels would not fit in memory."""
    roll_up(tmp_path, write_events(tmp_path, 300_000))
    rows = {row["name"]: row for row in pq.read_table(tmp_path / "marker_time.rollup").to_pylist()}
    total_ns = sum(2_000 + number * 7919 % 9_000 for number in range(300_000))
    assert (rows["step"]["total_ns"], rows["step"]["exclusive_ns"]) == (total_ns, 0)
    assert (rows["layer"]["ranges"], rows["layer"]["exclusive_ns"]) == (30_000, total_ns)


@pytest.mark.parametrize(("graph_kernels", "expected"), [(0, ("gap", 2)), (3, ("consistent", 0))])
def test_graph_launches_that_own_no_kernel_are_a_gap(process, query, graph_kernels, expected):
    process.api_calls([LAUNCH, LAUNCH, "hipGraphLaunch", "hipGraphLaunch", "hipLaunchHostFunc"])
    nodes = [Kernel("node", correlation=launch) for launch in (3, 4)] * graph_kernels
    process.kernels(["a", "b", *nodes])
    process.stats(["a", "b", *nodes])
    assert query("SELECT verdict, empty_graph_launches FROM coverage") == [expected]


def test_launches_that_are_captured_into_a_graph_are_no_gap(process, query):
    process.api_calls(["hipStreamBeginCapture", LAUNCH, "hipStreamEndCapture", "hipGraphLaunch"])
    process.kernels([Kernel("node", 9_000, correlation=4)])
    assert query("SELECT verdict, launches FROM coverage") == [("consistent", 0)]


@pytest.mark.parametrize(
    ("counted", "expected"), [(0, ("unproven", None)), (2, ("consistent", 0)), (5, ("gap", 3))]
)
def test_a_stats_file_is_a_second_record(process, query, counted, expected):
    process.kernels(["k"] * 2)
    if counted:
        process.stats(["k"] * counted)
    assert query("SELECT verdict, missing_dispatches FROM coverage") == [expected]


def test_without_an_api_trace_a_kernel_belongs_to_the_range_whose_id_it_carries(process, query):
    process.markers([Call("forward", correlation=7)])
    process.kernels([Kernel("in", correlation=7), Kernel("out", duration=30, correlation=8)])
    assert query("SELECT name, exclusive_ns FROM marker_time ORDER BY name") == [
        ("(unmarked)", 30),
        ("forward", 1000),
    ]


def test_publish_reclasses_earlier_captures_when_the_patterns_change(process, roclake, tmp_path):
    process.kernels(["gemm", "my_exchange"])
    roclake.ingest(process.folder)
    assert roclake.value("SELECT communication_ns FROM gpu_time") == 0
    config = tmp_path / "settings.toml"
    config.write_text('[analysis]\ncommunication_kernels = "exchange"')
    roclake("publish", "--config", config)
    assert roclake.value("SELECT communication_ns FROM gpu_time") == 1000
