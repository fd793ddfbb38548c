import pytest

from roclake.formats.registry import readers
from roclake.support.errors import CaptureRefused
from tests.support.other_profilers import GPU, PID, Rpd, call_span, span
from tests.support.reading import read_folder


@pytest.fixture
def read(tmp_path):
    def read_(rpd):
        rpd.write(tmp_path / "renamed")
        return read_folder(tmp_path, readers().values())

    return read_


def test_a_kernel_takes_its_sizes_and_thread_from_its_call(read):
    [process] = read(Rpd().kernels(["gemm"]))
    [row], [call] = process.rows("dispatches"), process.rows("api_calls")
    assert (row["kernel_name"], row["agent"], row["tid"]) == ("gemm", GPU, PID + 1)
    assert (row["grid_x"], row["lds_bytes"], row["scratch_bytes"]) == (2048, 512, None)
    assert row["correlation_id"] == call["correlation_id"]


@pytest.mark.parametrize(
    "options",
    [
        {"launch": "hipExtModuleLaunchKernel", "grid": 65536},
        {"grid": 256},
        {"grid": 65536, "queue": 1},
    ],
    ids=["work-items", "workgroups", "rocprofiler-sdk"],
)
def test_the_grid_is_in_work_items_whoever_recorded_it(read, options):
    [process] = read(Rpd().kernels(["gemm"], **options))
    assert process.column("dispatches", "grid_x") == [65536]


def test_r02_graph_kernels_share_one_call_and_have_no_sizes(read):
    rpd = Rpd()
    call = rpd.call("hipGraphLaunch", call_span(0))
    for n in range(50):
        rpd.op("Task", span(n), call, "node")
    [process] = read(rpd)
    assert process.column("dispatches", "correlation_id") == [call] * 50
    assert set(process.column("dispatches", "grid_x")) == {None}
    assert len(process.rows("api_calls")) == 1


def test_copies_have_a_direction_and_only_a_size_that_fitted(read):
    rpd = (
        Rpd()
        .copy(0, 64)
        .copy(1, "", "CopyDeviceToHost")
        .copy(2, -5, "MEMORY_COPY_DEVICE_TO_DEVICE")
    )
    [process] = read(rpd.copy(3, 8, "FillBuffer"))
    assert [(row["direction"], row["bytes"]) for row in process.rows("memory_copies")] == [
        ("HOST_TO_DEVICE", 64),
        ("DEVICE_TO_HOST", None),
        ("DEVICE_TO_DEVICE", None),
    ]


def test_a_fill_is_a_memset_a_barrier_is_no_work_and_other_types_are_counted(read):
    rpd = Rpd().copy(0, 8, "FillBuffer").copy(1, 8, "Marker").copy(2, 8, "Teleport")
    [process] = read(rpd)
    [row] = process.rows("memsets")
    assert (row["agent"], row["pid"], (row["start_ns"], row["end_ns"])) == (GPU, PID, span(0))
    assert process.rows("dispatches") == []
    [warning] = process.capture.warnings
    assert warning.startswith("1 GPU operations")
    assert warning.endswith("'Teleport'.")


@pytest.mark.parametrize("version", [2, 3])
def test_markers_operators_and_the_tracers_overhead_are_not_calls(read, version):
    rpd = Rpd(version).kernels(["gemm"])
    rpd.call("UserMarker", span(0), message="step")
    rpd.call("UserMarker", span(1), message="aten::mm, seq = 4, op_id = 9")
    rpd.call("OpTable::writeRows", span(2))
    [process] = read(rpd)
    assert process.column("api_calls", "name") == ["hipLaunchKernel"]
    assert process.column("markers", "name") == ["step"]
    assert process.column("operators", "name") == ["aten::mm"]


def test_r11_processes_that_share_a_file_keep_their_own_rows(read):
    rpd = Rpd().kernels(["gemm"], pid=10).kernels(["softmax"], pid=20)
    rpd.op("KernelExecution", span(5), None, "its call was lost", pid=20)
    rpd.call("MonitorTable::writeRows", span(6), pid=20)
    rpd.monitor.append(("gpu", 0, "sclk", *span(0), "1700"))
    first, second = read(rpd)
    assert (first.capture.facts.pid, second.capture.facts.pid) == (10, 20)
    assert first.column("dispatches", "kernel_name") == ["gemm"]
    assert second.column("dispatches", "kernel_name") == ["softmax", "its call was lost"]
    assert "counter_samples" not in first.batches
    [sample] = second.rows("counter_samples")
    assert (sample["counter_name"], sample["value"], sample["scope"]) == ("sclk", 1700, "gpu 0")


def test_schema_3_adds_counters_and_stack_frames(read):
    rpd = Rpd(3)
    rpd.counters.append((rpd.kernel(0, "gemm"), rpd.string("SQ_WAVES"), 32.0))
    rpd.frames.append((rpd.api[0][0], 0, rpd.string("main")))
    [process] = read(rpd)
    [counter], [frame] = process.rows("counters"), process.rows("call_stacks")
    assert (counter["kernel_name"], counter["counter_name"], counter["value"]) == (
        "gemm",
        "SQ_WAVES",
        32,
    )
    assert [counter["dispatch_id"]] == process.column("dispatches", "dispatch_id")
    assert (frame["function"], [frame["event_id"]]) == (
        "main",
        process.column("api_calls", "event_id"),
    )


@pytest.mark.parametrize(
    ("rpd", "cause"),
    [
        (Rpd(), "unfinished"),
        (Rpd(4).kernels(), "version '4', and 1, 2, 3 are supported"),
        (Rpd().kernels(launch="cudaLaunchKernel"), "NVIDIA"),
    ],
)
def test_a_file_that_is_no_capture_is_refused(read, rpd, cause):
    with pytest.raises(CaptureRefused, match=cause):
        read(rpd)


def test_r14_a_cut_file_is_refused_with_the_byte(tmp_path):
    path = Rpd().kernels().write(tmp_path / "trace.rpd")
    path.write_bytes(path.read_bytes()[:700])
    with pytest.raises(CaptureRefused, match="byte 700"):
        read_folder(tmp_path, readers().values())
