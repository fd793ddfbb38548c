"""Operators of graph replays, from the traces in which the graphs were captured."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from roclake.formats.kineto import graph_replays
from roclake.formats.kineto.graph_pairing import COPY, UNNAMED, UNPAIRED, pair
from tests.support.linking import Linked
from tests.support.torch_jobs import Trace, vllm_step, write_json


def capture(trace, batch, kernels, piece=0):
    """Each kernel's operator has the batch, the piece and its own position as its shape."""
    trace.call("hipStreamBeginCapture")
    trace.now += 10
    with trace.span("python_function", f"nn.Module: Layer_{piece}"), trace.span("cpu_op", "layer"):
        for position, kernel in enumerate(kernels):
            with trace.span(
                "cpu_op", f"op::{kernel}", **{"Input Dims": [[batch, piece, position]]}
            ):
                call = "hipMemcpyAsync" if kernel == "copy" else "hipLaunchKernel"
                trace.event("cuda_runtime", call, trace.now, 2, kernel=kernel)
                trace.now += 5
    trace.call("hipStreamEndCapture")
    trace.now += 10


def vllm_capture(folder, batch, *pieces):
    trace = Trace()
    mode = "FULL" if len(pieces) == 1 else "PIECEWISE"
    with trace.range(f"capture_{batch}_{mode}"):
        with trace.span("cpu_op", "warm-up"):
            trace.kernel("a", 5)
        for piece, kernels in enumerate(pieces):
            capture(trace, batch, kernels, piece)
    path = folder / f"capture_traces/graph_capture_rank_0.{batch}{len(pieces)}.pt.trace.json"
    trace.write(path)
    return path


def sglang_capture(folder, batch, kernels):
    trace = Trace()
    capture(trace, batch, kernels)
    trace.write(folder / f"capture_traces/bs_{batch}_rank0.json")


def replay(trace, kernels):
    launch = trace.call("hipGraphLaunch")
    for kernel in kernels:
        trace.now += 10
        trace.on_gpu(kernel, trace.now, 5, launch)
    trace.now += 10


def served(folder, *steps):
    """A step is its annotation, or None, and then the kernels of each graph that it replays."""
    trace = Trace()
    for name, *graphs in steps:
        with trace.range(name or "other"):
            for kernels in graphs:
                replay(trace, kernels)
    trace.write(folder / "serving.json")
    return Linked(folder)


def decode(requests):
    return vllm_step(contexts=[100] * requests)


def dims(*triples):
    return [triple and "[[{},{},{}]]".format(*triple) for triple in triples]


@pytest.mark.parametrize("at_once", [1, 1000])
def test_each_step_takes_the_smallest_batch_that_holds_it(tmp_path, monkeypatch, at_once):
    monkeypatch.setattr(graph_replays, "_WORK_AT_ONCE", at_once)
    for batch in (4, 8, 16):
        vllm_capture(tmp_path, batch, "ab")
    linked = served(tmp_path, *((decode(n), "ab") for n in (5, 4, 8, 17)))
    assert linked.operators("input_dims") == dims(
        (8, 0, 0), (8, 0, 1), (4, 0, 0), (4, 0, 1), (8, 0, 0), (8, 0, 1), None, None
    )
    assert linked.stacks()[:6] == [["layer", "op::a"], ["layer", "op::b"]] * 3
    assert linked.operators("module")[:6] == ["Layer_0"] * 6
    launches = [call["start_ns"] for call in linked.rows["api_calls"]]
    assert [row["start_ns"] for row in linked.rows["operators"]] == sorted(launches[:3] * 3)
    assert all(row["from_graph"] for row in linked.rows["operators"])
    [warning] = linked.warnings
    assert "2 of the 8 kernels" in warning
    assert "batch size" in warning


def test_piecewise_and_full_graphs_of_one_batch_are_told_apart(tmp_path):
    vllm_capture(tmp_path, 8, "aba")
    vllm_capture(tmp_path, 8, "a", "b", "a")
    linked = served(tmp_path, (vllm_step([6], [9]), "a", "b", "a"), (decode(7), "aba"))
    assert linked.operators("input_dims") == dims(
        (8, 0, 0), (8, 1, 0), (8, 2, 0), (8, 0, 0), (8, 0, 1), (8, 0, 2)
    )
    assert not linked.warnings


def test_recovered_operators_nest_in_the_one_that_replayed_them(tmp_path):
    sglang_capture(tmp_path, 2, ["a", "copy"])
    trace = Trace()
    with trace.range("step[DECODE bs=2]"), trace.span("cpu_op", "forward"):
        replay(trace, ["a", "__amd_rocclr_copyBuffer"])
        trace.kernel("eager", 5)
    trace.write(tmp_path / "1-TP-0.trace.json")
    assert Linked(tmp_path).stacks() == [
        ["forward", "layer", "op::a"],
        ["forward", "layer", "op::copy"],
        ["forward"],
    ]


def test_without_a_step_annotation_only_a_single_fitting_graph_is_used(tmp_path):
    for batch, kernels in {1: "ab", 2: "cd", 4: "cd"}.items():
        sglang_capture(tmp_path, batch, kernels)
    linked = served(tmp_path, (None, "ab", "cd"))
    assert linked.operators("input_dims") == dims((1, 0, 0), (1, 0, 1), None, None)
    [warning] = linked.warnings
    assert "several captured graphs fit" in warning


def test_kernels_whose_names_differ_stay_unpaired(tmp_path):
    sglang_capture(tmp_path, 2, "abc")
    linked = served(tmp_path, ("step[DECODE bs=2]", "axc"), ("step[DECODE bs=2]", "axy"))
    assert linked.operators("name") == ["op::a", None, "op::c", None, None, None]
    [warning] = linked.warnings
    assert "4 of the 6 kernels" in warning
    assert "names differ" in warning


def test_a_capture_trace_without_operators_gives_a_warning(tmp_path):
    trace = Trace()
    capture(trace, 2, "ab")
    trace.events = [event for event in trace.events if event["cat"] != "cpu_op"]
    trace.write(tmp_path / "capture_traces/bs_2_rank0.json")
    linked = served(tmp_path, ("step[DECODE bs=2]", "ab"))
    assert linked.stacks() == [[], []]
    [warning] = linked.warnings
    assert "no operator around their launch" in warning


def test_only_the_needed_traces_are_read_and_a_damaged_one_is_named(tmp_path):
    paths = {batch: vllm_capture(tmp_path, batch, "a") for batch in (2, 4, 8)}
    index = [{"file": path.name, "batch_size": batch} for batch, path in paths.items()]
    write_json(tmp_path / "capture_traces/execution_details.json", index)
    for batch in (2, 8):
        paths[batch].write_bytes(paths[batch].read_bytes()[:-30])
    linked = served(tmp_path, (decode(2), "a"), (decode(3), "a"))
    assert linked.operators("input_dims") == dims(None, (4, 0, 0))
    assert [paths[2].name in warning for warning in linked.warnings] == [True, False]


@pytest.mark.parametrize("index", [{"file": 3}, [7, {"batch_size": "x"}], []])
def test_a_useless_index_loses_nothing(tmp_path, index):
    vllm_capture(tmp_path, 2, "a")
    write_json(tmp_path / "capture_traces/execution_details.json", index)
    assert served(tmp_path, (decode(2), "a")).operators("name") == ["op::a"]


@pytest.mark.parametrize(
    ("launches", "work", "streams", "expected"),
    [
        ("axbxa", "aba", [0, 0, 0], [0, 2, 4]),
        ("abab", "baab", [0, 0, 0, 0], [1, 0, 2, 3]),
        ("abac", "acab", [1, 1, 2, 2], [2, 3, 0, 1]),
        ([UNNAMED, COPY], ["a", COPY], [0, 0], [0, 1]),
        ([UNNAMED, UNNAMED], "ab", [1, 2], [UNPAIRED] * 2),
        ([UNNAMED, UNNAMED], "a", [0], [UNPAIRED]),
    ],
    ids=["skipped", "reordered", "streams", "unnamed", "unnamed streams", "unnamed extra"],
)
def test_fallbacks(launches, work, streams, expected):
    assert pair(launches, work, streams) == expected


@given(st.text("abc"), st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 2))))
def test_a_launch_is_paired_once_and_only_with_its_own_name(launches, work):
    names, streams = [name for name, _ in work], [stream for _, stream in work]
    pairs = [(n, name) for n, name in zip(pair(launches, names, streams), names, strict=True)]
    pairs = [(n, name) for n, name in pairs if n != UNPAIRED]
    assert all(launches[n] == name for n, name in pairs)
    assert len(set(pairs)) == len(pairs)
