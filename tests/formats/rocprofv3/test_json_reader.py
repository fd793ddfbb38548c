import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from roclake.formats.rocprofv3 import READERS
from roclake.support.errors import CaptureRefused
from tests.support import rocprofv3_json as results
from tests.support.reading import read_folder
from tests.support.rocprofv3 import Call, Kernel, Process, write_pc_samples
from tests.support.rocprofv3_json import tool_json, write_results


def read_json(process, *edits, **records):
    tool = tool_json(process, **records)
    for edit in edits:
        edit(tool)
    write_results(process, [tool])
    [read] = read_folder(process.folder, READERS[1:])
    return read


def read_csv(process):
    [read] = read_folder(process.folder, READERS[:1])
    return read


def assert_same(from_csv, from_json, view, apart=()):
    """JSON has every column that CSV has, with the same values."""
    expected = [{k: v for k, v in row.items() if k not in apart} for row in from_csv.rows(view)]
    found = from_json.rows(view)
    assert [{name: row[name] for name in expected[0]} for row in found] == expected


sizes = st.tuples(*[st.integers(1, 2**20)] * 3)
kernels = st.builds(
    Kernel,
    name=st.text("ab<>, :é\\", min_size=1, max_size=8),
    start=st.integers(0, 2**60),
    duration=st.integers(0, 10**9),
    agent=st.integers(1, 2),
    queue=st.integers(0, 9),
    grid=sizes,
    workgroup=sizes,
)


@settings(max_examples=25)
@given(st.lists(kernels, min_size=1, max_size=6))
def test_csv_and_json_of_one_process_give_the_same_dispatches(tmp_path_factory, launched):
    process = Process(tmp_path_factory.mktemp("both"))
    process.kernels(launched)
    from_json = read_json(process, kernels=launched)
    assert_same(read_csv(process), from_json, "dispatches", apart={"static_lds_bytes"})
    assert from_json.column("dispatches", "kernel_name") == [kernel.name for kernel in launched]


def test_calls_markers_memory_and_samples_agree_with_csv(tmp_path):
    process = Process(tmp_path)
    calls, markers = ["hipMalloc", "hipFree"], ['say "a", b', Call("mark", duration=0)]
    process.api_calls(calls)
    process.markers(markers)
    process.copies(["DEVICE_TO_HOST"])
    process.allocations(["ALLOCATE", "FREE"])
    write_pc_samples(process)
    edits = (results.add_allocations, results.add_pc_samples)

    from_json = read_json(process, *edits, calls=calls, markers=markers, copies=["DEVICE_TO_HOST"])

    from_csv = read_csv(process)
    assert_same(from_csv, from_json, "api_calls")
    assert_same(from_csv, from_json, "markers")
    assert_same(from_csv, from_json, "memory_copies", apart={"stream"})
    assert_same(from_csv, from_json, "memory_allocations", apart={"correlation_id"})
    assert_same(from_csv, from_json, "pc_samples", apart={"code_object_offset"})
    assert from_json.column("memory_copies", "bytes") == [4096]
    assert from_json.column("pc_samples", "agent") == [1, 1, None]


def test_empty_lists_are_not_collected(tmp_path):
    read = read_json(Process(tmp_path), kernels=["gemm"])
    assert set(read.batches) == {"agents", "code_objects", "dispatches"}
    facts = read.capture.facts
    assert (facts.host, facts.pid, facts.command) == ("node-a", 4242, "python3 train.py")


def test_arguments_link_to_their_calls(tmp_path):
    read = read_json(Process(tmp_path), results.add_arguments, calls=["hipMalloc", "hipFree"])
    names = {row["event_id"]: row["name"] for row in read.rows("api_calls")}
    assert [(names[a["event_id"]], a["position"], a["name"]) for a in read.rows("api_args")] == [
        (call, position, name)
        for call in ("hipMalloc", "hipFree")
        for position, name in enumerate(("ptr", "kname"))
    ]


def test_counter_instances_are_numbered_by_position(tmp_path):
    counted = [Kernel("a", counters={"X": 4, "Y": 8}), Kernel("b", counters={"X": 40})]
    read = read_json(Process(tmp_path), counters=counted)
    columns = ("kernel_name", "counter_name", "instance", "value")
    assert [tuple(row[name] for name in columns) for row in read.rows("counters")] == [
        ("a", "X", 0, 1),
        ("a", "Y", 0, 2),
        ("a", "X", 1, 3),
        ("a", "Y", 1, 6),
        ("b", "X", 0, 10),
        ("b", "X", 1, 30),
    ]
    assert read.column("dispatches", "kernel_name") == ["a", "b"]
    assert read.column("counter_info", "counter_name") == ["X", "Y"]


@pytest.mark.parametrize("collections", [2, 1001])
def test_streamed_counters_get_their_place_from_the_list_or_the_id(tmp_path, collections):
    read = read_json(Process(tmp_path), lambda t: results.add_streamed_counters(t, collections))
    columns = ("agent", "dispatch_id", "xcc", "shader_engine", "instance", "scope", "value")
    assert [tuple(row[name] for name in columns) for row in read.rows("counter_samples")] == [
        (1, dispatch, *sample)
        for dispatch in range(1, collections + 1)
        for sample in ((5, 6, 7, None, 10), (1, 2, 3, "SA: 1", 20), (5, 6, 7, None, None))
    ]
    assert "counters" not in read.batches


def test_a_renamed_kernel_keeps_its_own_name_too(tmp_path):
    def rename(tool):
        tool["strings"]["correlation_id"] = {"external": [{"key": 2**63 + 1, "value": "step"}]}
        tool["buffer_records"]["kernel_dispatch"][1]["correlation_id"]["external"] = 2**63 + 1

    read = read_json(Process(tmp_path), rename, kernels=["a", "b"])
    assert read.column("dispatches", "region_name") == [None, "step"]
    assert read.column("dispatches", "kernel_name") == ["a", "b"]


def test_the_summary_gives_the_profilers_statistics(tmp_path):
    read = read_json(Process(tmp_path), results.add_summary, kernels=["gemm"])
    assert {(r["kind"], r.get("name"), r["total_ns"]) for r in read.rows("profiler_stats")} == {
        ("dispatches", None, 1000),
        ("dispatches", "gemm", 1000),
        ("api_calls", None, 50),
        ("api_calls", "hipMalloc", 30),
        ("api_calls", "hsa_init", 20),
    }


def test_each_process_of_a_document_is_a_capture(tmp_path):
    first, second = Process(tmp_path, pid=1), Process(tmp_path, pid=2)
    write_results(first, [tool_json(first, kernels=["a"]), tool_json(second, kernels=["b"])])
    assert [
        (read.capture.facts.pid, read.column("dispatches", "kernel_name"))
        for read in read_folder(tmp_path, READERS)
    ] == [(1, ["a"]), (2, ["b"])]


def test_a_document_that_was_sorted_and_indented_reads_the_same(tmp_path):
    process = Process(tmp_path)
    expected = read_json(process, kernels=["a", "b"]).rows("dispatches")
    path = process.path("results.json")
    path.write_text(json.dumps(json.loads(path.read_text()), indent=2, sort_keys=True), "utf-16")
    [read] = read_folder(tmp_path, READERS)
    assert read.rows("dispatches") == expected


def test_records_of_an_unknown_kind_are_reported(tmp_path):
    def add(tool):
        tool["buffer_records"]["kfd"] = [{}, {}]

    read = read_json(Process(tmp_path), add, kernels=["gemm"])
    assert read.capture.warnings == ["Its 2 kfd records are only in the raw copy."]


def test_a_record_without_its_time_is_refused_with_its_byte(tmp_path):
    def spoil(tool):
        del tool["buffer_records"]["kernel_dispatch"][0]["end_timestamp"]

    with pytest.raises(CaptureRefused, match=r"at byte \d+, a record has no end_timestamp"):
        read_json(Process(tmp_path), spoil, kernels=["gemm"])


def test_other_programs_results_are_not_taken_for_rocprofv3s(tmp_path):
    (tmp_path / "bench_results.json").write_text('{"note": "rocprofiler-sdk-tool", "score": 1}')
    assert read_folder(tmp_path, READERS) == []
