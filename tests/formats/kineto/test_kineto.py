import json
from datetime import UTC, datetime

import pytest

from roclake.formats.registry import readers
from roclake.support.errors import CaptureRefused
from tests.support.other_profilers import (
    BASE_NS,
    GPU,
    KERNELS,
    KINETO_HEADER,
    PID,
    call_span,
    event,
    launch,
    span,
    start_ns,
    write_kineto,
)
from tests.support.reading import read_folder


def test_a_kernel_takes_its_sizes_and_thread_from_its_call(read):
    [trace] = read(launch(0, "gemm"))
    [row] = trace.rows("dispatches")
    assert (row["start_ns"], row["end_ns"]) == span(0)
    assert (row["grid_x"], row["workgroup_x"], row["lds_bytes"]) == (2048, 256, 512)
    assert (row["agent"], row["stream"], row["pid"], row["correlation_id"]) == (GPU, 7, PID, 1)


def test_the_grid_is_in_work_items_whichever_call_launched_it(read):
    [trace] = read([*launch(0, "a"), *launch(1, "b", "hipExtModuleLaunchKernel", grid=2048)])
    assert trace.column("dispatches", "grid_x") == [2048, 2048]


def test_a_kernel_finds_a_call_that_comes_megabytes_later(read):
    call, kernel = launch(0, "gemm")
    padding = [event("python_function", "f" * 100_000, span(n)) for n in range(50)]
    [trace] = read([kernel, *padding, call])
    assert trace.column("dispatches", "grid_x") == [2048]
    assert "50 Python frames" in trace.capture.notes["operators"]


def test_a_swapped_grid_and_block_are_put_back_in_the_whole_trace(read):
    [trace] = read([*launch(0, "a", grid=256, block=2048), *launch(1, "b", grid=64, block=128)])
    assert trace.column("dispatches", "grid_x") == [2048, 128]
    assert trace.column("dispatches", "workgroup_x") == [256, 64]


def test_r02_graph_kernels_share_one_call_and_have_no_sizes(read):
    kernels = [event("kernel", "k", span(n), correlation=9, device=0) for n in range(50)]
    [trace] = read([event("cuda_runtime", "hipGraphLaunch", call_span(0), correlation=9), *kernels])
    assert trace.column("dispatches", "correlation_id") == [9] * 50
    assert set(trace.column("dispatches", "grid_x")) == {None}
    assert trace.column("api_calls", "name") == ["hipGraphLaunch"]


def test_each_category_goes_to_its_view_and_gpu_annotations_to_none(read):
    [trace] = read(
        [
            event("cpu_op", "aten::mm", span(0), **{"External id": 5}),
            event("user_annotation", "ProfilerStep#1", span(0), rank="a user's own"),
            event("gpu_user_annotation", "ProfilerStep#1", span(0)),
            event("gpu_memset", "Memset", span(1)),
            event("Trace", "PyTorch Profiler", span(0), "Spans", "PyTorch Profiler"),
            event("cuda_runtime", "hipMemcpy", call_span(2), correlation=3, size="64"),
            event("gpu_memcpy", "Memcpy DtoH (Device -> Host)", span(2), correlation=3, device=1),
        ]
    )
    assert trace.column("operators", "external_id") == [5]
    assert trace.column("markers", "name") == ["ProfilerStep#1"]
    assert trace.rows("dispatches") == []
    [copy] = trace.rows("memory_copies")
    assert (copy["direction"], copy["bytes"], copy["src_agent"]) == ("DEVICE_TO_HOST", 64, 1)


def test_r16_launches_without_kernels_are_not_zero_kernels(read):
    [trace] = read(launch(0, "gemm")[:1])
    assert "dispatches" not in trace.batches


def test_the_header_and_the_name_give_rank_host_and_date(read):
    header = {**KINETO_HEADER, "distributedInfo": {"rank": 3, "world_size": 8}}
    [trace] = read(header=header, name=f"node_a_{PID}.1758927066581847260.pt.trace.json")
    facts = trace.capture.facts
    assert (facts.rank, facts.world_size, facts.host, facts.pid) == (3, 8, "node_a", PID)
    expected = datetime.fromtimestamp((BASE_NS + start_ns(0)) // 10**9, UTC)
    assert facts.wall_clock.replace(microsecond=0) == expected


def test_a_device_numbered_past_the_list_still_gets_its_model(read):
    [trace] = read()
    [agent] = trace.rows("agents")
    assert (agent["agent"], agent["arch"], agent["product"]) == (GPU, "gfx942", "MI300X")


def test_a_merged_trace_gives_each_rank_with_its_own_ids(read):
    events = [
        {**each, "pid": each["pid"] + rank * 10**8}
        for rank in (0, 1)
        for each in launch(rank, "ncclDevKernel", rank=rank, pid_raw=70 + rank, correlation_raw=5)
    ]
    ranks = read(events, header={})
    assert [(r.capture.facts.rank, r.capture.facts.pid) for r in ranks] == [(0, 70), (1, 71)]
    assert [r.column("dispatches", "correlation_id") for r in ranks] == [[5], [5]]
    assert [r.column("dispatches", "grid_x") for r in ranks] == [[2048], [2048]]
    assert ranks[0].capture.facts.wall_clock is None


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_trace_that_was_saved_again_reads_alike(tmp_path, encoding):
    path = write_kineto(tmp_path / "TRACE")
    [clean] = read_folder(tmp_path, readers().values())
    resaved = dict(reversed(json.loads(path.read_text()).items()))
    path.write_text(json.dumps(resaved, indent=2), encoding, newline="\r\n")
    [again] = read_folder(tmp_path, readers().values())
    assert again.column("dispatches", "kernel_name") == list(KERNELS)
    assert again.rows("dispatches") == clean.rows("dispatches")
    assert again.capture.facts == clean.capture.facts


def test_a_trace_with_no_events_is_refused(read):
    with pytest.raises(CaptureRefused, match="no kernels, calls"):
        read([])


@pytest.mark.parametrize(("name", "size"), [("trace", 500), ("a.pt.trace.json", 0)])
def test_r14_a_cut_trace_is_refused_with_the_byte(tmp_path, name, size):
    path = write_kineto(tmp_path / name)
    path.write_bytes(path.read_bytes()[:size])
    with pytest.raises(CaptureRefused, match=f"cut short at byte {size}"):
        read_folder(tmp_path, readers().values())


def test_traces_of_the_cpu_alone_are_captures_with_no_gpu_evidence(roclake, inbox):
    for n in range(2):
        write_kineto(
            inbox / f"{n}.json", [event("cpu_op", "aten::mm", span(n))], {"schemaVersion": 1}
        )
    assert roclake.ingest(inbox)["ingested"] == 2
    assert roclake.column("SELECT collected FROM evidence WHERE kind = 'dispatches'") == [False] * 2
