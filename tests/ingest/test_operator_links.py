"""Each kernel, copy and memset leads to its operator in one join, whatever the format."""

import shutil

import pytest

from roclake.lake import parquet
from tests.formats.kineto.test_graph_replays import decode, served, vllm_capture
from tests.support.linking import Linked
from tests.support.other_profilers import Rpd, call_span
from tests.support.rocprofv3 import Call, Kernel, Process
from tests.support.torch_jobs import AUTOGRAD, MAIN, Trace

OPERATOR_OF_KERNELS = """
SELECT o.name FROM dispatches d LEFT JOIN operators o USING (capture_id, operator_id)
ORDER BY d.start_ns
"""


@pytest.mark.parametrize("row_group_rows", [2, parquet.ROW_GROUP_ROWS])
def test_pytorch_work_has_the_innermost_operator_of_its_thread(
    tmp_path, monkeypatch, row_group_rows
):
    monkeypatch.setattr(parquet, "ROW_GROUP_ROWS", row_group_rows)
    trace = Trace()
    with trace.range("an annotation"):
        with trace.span("cpu_op", "aten::linear"):
            with trace.span("cpu_op", "aten::mm"):
                trace.kernel("gemm", 5)
                trace.kernel("of another thread", 5, tid=AUTOGRAD)
                trace.memset(5)
            trace.kernel("bias", 5)
        trace.kernel("outside", 5)
    trace.write(tmp_path / "trace.json")
    linked = Linked(tmp_path)
    assert linked.stacks() == [["aten::linear", "aten::mm"], [], ["aten::linear"], []]
    assert linked.stacks("memsets") == [["aten::linear", "aten::mm"]]


def test_inputs_are_compact_json_and_modules_a_path(tmp_path):
    inputs = {"Input Dims": [[8, 64], []], "Input type": ["long int", "Scalar"]}
    inputs |= {"Input Strides": [[64, 1], []], "Concrete Inputs": ["", '[1, "2"]']}
    trace = Trace()
    with trace.span("python_function", "nn.Module: Net_0"):
        with (
            trace.span("python_function", "model.py(3): forward"),
            trace.span("python_function", "nn.Module: Linear_2"),
            trace.span("cpu_op", "aten::mm", **inputs),
        ):
            trace.kernel("gemm", 5)
        with trace.span("cpu_op", "aten::relu", **{"Input dims": [[3]], "Input type": "junk"}):
            trace.kernel("relu", 5)
    with trace.span("cpu_op", "aten::sum"):
        trace.kernel("sum", 5)
    trace.write(tmp_path / "trace.json")
    of = Linked(tmp_path).operators
    assert of("module") == ["Net_0/Linear_2", "Net_0", None]
    assert of("input_dims") == ["[[8,64],[]]", "[[3]]", None]
    assert of("input_types") == ['["long int","Scalar"]', None, None]
    assert of("input_strides") == ["[[64,1],[]]", None, None]
    assert of("concrete_inputs") == ['["","[1, \\"2\\"]"]', None, None]


def around(n, margin):
    start, end = call_span(n)
    return start - margin, end + margin


def test_an_rpd_file_nests_calls_in_the_ranges_of_emit_nvtx(tmp_path):
    rpd = Rpd().kernels(["gemm", "other"]).copy(2, 64)
    rpd.call("UserMarker", around(0, 2), message="aten::linear, seq = 1, op_id = 3")
    sizes = "sizes = [[8, 64], [64, 2]], input_op_ids = [(1,0), (2,0)]"
    rpd.call("UserMarker", around(0, 1), message=f"aten::mm, seq = 1, op_id = 4, {sizes}")
    rpd.call("UserMarker", around(2, 1), message="aten::copy_, op_id = 5")
    rpd.write(tmp_path / "trace.rpd")
    linked = Linked(tmp_path, "rpd")
    assert linked.stacks() == [["aten::linear", "aten::mm"], []]
    assert linked.operators("input_dims") == ["[[8,64],[64,2]]", None]
    assert linked.stacks("memory_copies") == [["aten::copy_"]]


def roctx_process(folder):
    process = Process(folder)
    process.kernels([Kernel(name, start=9000 + 2000 * n) for n, name in enumerate("abc")])
    process.api_calls([Call("hipLaunchKernel", start, 10) for start in (150, 350, 700)])
    ranges = [("layer", 0, 500), ("aten::mm, op_id = 1", 100, 100), ("a mark", 700, 0)]
    process.markers([Call(*each, correlation=10 + n) for n, each in enumerate(ranges)])
    return process


def test_roctx_ranges_are_the_operators_of_rocprofv3(tmp_path):
    roctx_process(tmp_path)
    linked = Linked(tmp_path, "rocpd")
    assert linked.stacks() == [["layer", "aten::mm"], ["layer"], []]
    assert [row["from_marker"] for row in linked.rows["operators"]] == [True, True]


def test_without_traced_calls_a_kernel_may_share_the_id_of_its_range(tmp_path):
    process = Process(tmp_path)
    process.kernels([Kernel("a", correlation=7), Kernel("b", correlation=8)])
    process.markers([Call("layer", correlation=7)])
    assert Linked(tmp_path, "rocpd").stacks() == [["layer"], []]


def test_kernels_and_ranges_from_two_copies_of_a_process_are_linked(roclake, inbox):
    process = roctx_process(inbox / "a")
    shutil.copytree(inbox / "a", inbox / "b")
    process.path("marker_api_trace.csv").unlink()
    (inbox / "b/out_kernel_trace.csv").unlink()
    for folder in "ab":
        roclake.ingest(inbox / folder)
    assert roclake.column(OPERATOR_OF_KERNELS) == ["aten::mm", "layer", None]


def test_graph_captures_that_come_later_add_operators_to_the_same_capture(roclake, inbox):
    served(inbox, (decode(2), "ab"))
    [first] = roclake.ingest(inbox)["captures"]
    vllm_capture(inbox, 2, "ab")
    [second] = roclake.ingest(inbox)["captures"]
    assert first["capture_id"] == second["capture_id"]
    assert roclake.column(OPERATOR_OF_KERNELS) == ["op::a", "op::b"]

    # The server's next start overwrites one companion and adds another. Neither fits this trace.
    for batch in (2, 4):
        vllm_capture(inbox, batch, "xy")
    assert roclake.ingest(inbox)["captures"][0]["status"] == "ingested"
    assert roclake.column(OPERATOR_OF_KERNELS) == ["op::a", "op::b"]


def test_peak_memory_per_gpu_and_step(roclake, inbox):
    trace = Trace()

    def memory(size, total, device=0, tid=MAIN):
        args = {"Bytes": size, "Total Allocated": total, "Total Reserved": 1000, "Addr": 16}
        args |= {"Device Id": device, "Device Type": 0 if device < 0 else 6}
        trace.event("cpu_instant_event", "[memory]", trace.now, 0, tid, **args)
        trace.events[-1]["ph"] = "i"

    steps = [
        [(100, 100), (200, 300, 0, AUTOGRAD), (-100, 200), (9999, 9999, -1)],
        [(-150, 50), (70, 70, 1)],
        [],
    ]
    for n, events in enumerate(steps):
        with trace.range(f"ProfilerStep#{n}"):
            for event in events:
                memory(*event)
            trace.kernel("gemm", 5)
    memory(450, 500)
    trace.write(inbox / "trace.json")
    roclake.ingest(inbox)
    assert roclake.column("SELECT peak_allocated_bytes FROM steps ORDER BY step") == [
        300,
        200,
        None,
    ]
    peaks = roclake.rows("SELECT * EXCLUDE capture_id FROM memory_peaks ORDER BY device")
    assert [tuple(row.values()) for row in peaks] == [(0, 500, 1000, 3), (1, 70, 1000, 1)]
    assert roclake.column("SELECT bytes FROM memory_events WHERE device_type = 'CPU'") == [9999]
