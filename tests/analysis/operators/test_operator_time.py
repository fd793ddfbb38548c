"""Operator time of invented traces, and of random operator trees against a plain count."""

import statistics
from collections import defaultdict
from contextlib import contextmanager

import pytest
from hypothesis import given
from hypothesis import strategies as st

from roclake import Lake
from roclake.api import ingest as api
from roclake.lake.layout import open_lake
from roclake.lake.manifests import Manifests
from roclake.settings import Settings
from tests.analysis.rollups.test_properties import roll_up
from tests.support.torch_jobs import RCCL, Trace, vllm_step

A, B = [4000, 2000], [2000, 1000]
FLOPS = 2 * 4000 * 2000 * 1000


@contextmanager
def operator(trace, name, *shapes):
    start = trace.now
    trace.now += 1
    yield
    trace.now += 1
    inputs = {"Input Dims": shapes, "Input type": ["c10::BFloat16"] * len(shapes)}
    trace.event("cpu_op", name, start, trace.now - start, **(inputs if shapes else {}))


def launch(trace, name, *shapes, kernel="kernel", length=100):
    with operator(trace, name, *shapes):
        trace.kernel(kernel, length)


def write_server(path):
    trace = Trace()
    launch(trace, "aten::mm", A, B, kernel="product", length=300)
    for keys in (1000, 3000):
        with trace.range(vllm_step(contexts=[keys])):
            with operator(trace, "aiter::gemm_a16w16", A, B[::-1]):
                launch(trace, "aten::mm", A, B, kernel="product", length=50)
            with operator(trace, "vllm::unified_attention", [1, 8, 64], [1, 2, 64], [1, 2, 64]):
                launch(trace, "aten::fill_", [64], length=5)
                trace.memset(15)
    launch(trace, "aten::fill_", [64], length=7)
    launch(trace, "vllm::rocm_unquantized_gemm", A, B[::-1], length=1)
    with operator(trace, "aten::copy_", [10**6], [10**6]):
        call = trace.call("hipMemcpyAsync")
        trace.on_gpu("Memcpy HtoD (Host -> Device)", trace.now + 10, 80, call, "gpu_memcpy")
        trace.now += 100
    launch(trace, "record_param_comms", kernel=RCCL)
    trace.kernel("rmsnorm_kernel", 12)
    trace.write(path)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("server")
    write_server(folder / "in/trace.json")
    lake = Lake(folder / "lake")
    assert not lake.ingest(folder / "in", workers=0).problems

    def rows(columns, view="operator_time"):
        found = lake.sql(f"SELECT {columns} FROM {view} ORDER BY ALL").to_pylist()
        return [tuple(row.values()) for row in found]

    return rows


def test_no_time_is_modelled_twice(server):
    assert server("name, calls, direct_ns, total_ns, modelled_calls, modelled_ns") == [
        ("aiter::gemm_a16w16", 2, 0, 100_000, None, None),
        ("aten::copy_", 1, 80_000, 80_000, None, None),
        ("aten::fill_", 3, 17_000, 17_000, 1, 7_000),
        ("aten::mm", 3, 400_000, 400_000, 3, 400_000),
        ("vllm::rocm_unquantized_gemm", 1, 1_000, 1_000, 1, 1_000),
        ("vllm::unified_attention", 2, 30_000, 40_000, 2, 40_000),
        (None, None, 12_000, 12_000, None, None),
    ]


def test_a_gemm_against_both_rooflines(server):
    columns = "flops, roofline_ns, achievable_ns, bound, median_ns, step_share, peak_source"
    times = [pytest.approx(3 * FLOPS / per_ns, rel=1e-4) for per_ns in (1307.4e3, 708e3)]
    assert server(columns, "operator_time WHERE name = 'aten::mm'") == [
        (3 * FLOPS, *times, "compute", 50_000, 0.25, "AMD datasheet; achievable: TraceLens")
    ]


def test_paged_attention_sums_the_lengths_of_each_step(server):
    found = server("flops, bound, achievable_ns", "operator_time WHERE category = 'attention'")
    assert found == [(2 * 8 * 128 * 4000, "memory", None)]


def test_only_an_impossible_time_is_flagged(server):
    assert server("name", "operator_time WHERE beats_roofline") == [
        ("vllm::rocm_unquantized_gemm",)
    ]


def test_kernels_by_kind_of_step_and_their_categories(server):
    columns = "step_kind, calls, launches, total_ns"
    assert server(columns, "operator_kernels WHERE kernel_name = 'product'") == [
        ("decode, 1 request", 2, 2, 100_000),
        (None, 1, 1, 300_000),
    ]
    assert server("kernel_name, category", "kernel_summary") == [
        ("kernel", "elementwise"),
        (RCCL, "communication"),
        ("product", "gemm"),
        ("rmsnorm_kernel", "normalization"),
    ]
    assert server("operator_share, advice", "operator_coverage") == [(528 / 540, None)]


def test_new_peaks_recompute_only_the_rollups_that_use_them(roclake, inbox):
    write_server(inbox / "trace.json")
    roclake.ingest(inbox)
    peaks = {"datasheet_peaks": {"mi300x": {"bf16": 1000}}}
    settings = Settings(lake=str(roclake.lake), analysis=peaks)
    manifests = Manifests(open_lake(settings))
    [old] = manifests.live()
    api.publish(settings)
    roclake("publish")
    [new] = manifests.live()
    changed = {view for view, state in new.rollups.items() if state != old.rollups[view]}
    assert changed == {"operator_time", "operator_coverage"}
    query = "SELECT roofline_ns FROM operator_time WHERE name = 'aten::mm'"
    assert roclake.value(query) == pytest.approx(3 * FLOPS / 1e6)


NAMES = st.sampled_from(["aten::neg", "aten::abs", "block"])


@given(
    st.lists(st.tuples(NAMES, st.integers(0, 3)), max_size=9),
    st.lists(
        st.tuples(st.integers(0, 9), st.integers(1, 50), st.booleans()), min_size=1, max_size=9
    ),
)
def test_times_of_any_tree_match_a_plain_count(calls, launches):
    shape = {"input_dims": "[[8]]", "input_types": '["float"]'}
    operators = [
        {"operator_id": id, "parent_id": id - up if 0 < up <= id else None, "name": name, **shape}
        for id, (name, up) in enumerate(calls)
    ]
    views, direct, modelled = defaultdict(list), defaultdict(int), defaultdict(int)
    totals = defaultdict(lambda: defaultdict(int))
    for id, length, is_memset in launches:
        id = id if id < len(operators) else None
        row = {"operator_id": id, "start_ns": 1, "end_ns": 1 + length}
        views["memsets" if is_memset else "dispatches"].append(row)
        direct[None if id is None else operators[id]["name"]] += length
        outermost, formula = {}, None
        while id is not None:
            name = operators[id]["name"]
            outermost[name], formula = id, formula if name == "block" else name
            id = operators[id]["parent_id"]
        modelled[formula] += length
        for name, id in outermost.items():
            totals[name][id] += length

    rows = {row["name"]: row for row in roll_up(operators=operators, **views)["operator_time"]}
    assert {name: row["direct_ns"] for name, row in rows.items() if row["direct_ns"]} == direct
    assert rows.keys() - {None} == totals.keys()
    for name, of_calls in totals.items():
        assert rows[name]["total_ns"] == sum(of_calls.values())
        assert rows[name]["median_ns"] == statistics.median(of_calls.values())
        assert rows[name]["modelled_ns"] == modelled.get(name)


def test_numbered_ranges_share_a_row():
    operators = [{"operator_id": n, "name": f"batch {n}", "from_marker": True} for n in range(3)]
    kernels = [{"operator_id": n, "start_ns": 1, "end_ns": 11} for n in range(3)]
    [row] = roll_up(operators=operators, dispatches=kernels)["operator_time"]
    assert (row["name"], row["calls"], row["direct_ns"]) == ("batch #", 3, 30)
