import csv
import json
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from roclake.formats.rocprofv3 import READERS
from roclake.formats.rocprofv3.file_names import split_name
from roclake.formats.toolkit.csv import csv_file
from roclake.support.errors import CaptureRefused
from tests.support.reading import read_folder
from tests.support.rocprofv3 import (
    ORIGIN_NS,
    Call,
    Kernel,
    Process,
    as_converted,
    write_csv,
    write_pc_samples,
)


def read_one(folder):
    [read] = read_folder(folder, READERS)
    return read


def edit_columns(path, edit, **dialect):
    rows = [edit(row) for row in csv.DictReader(path.read_text().splitlines())]
    with path.open("w") as stream:
        writer = csv.DictWriter(stream, rows[0], **dialect)
        writer.writeheader()
        writer.writerows(rows)


def without(*names):
    return lambda row: {key: value for key, value in row.items() if key not in names}


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        ("12_kernel_trace.csv", ("12", "kernel_trace")),
        ("a_b_HIP_API_TRACE.CSV", ("a_b", "hip_api_trace")),
        ("marker_api_trace", ("", "marker_api_trace")),
        ("out_spm_counter_collection_trace.csv", ("out", "spm_counter_collection_trace")),
        ("kernel_trace_kernel_stats.tsv", ("kernel_trace", "kernel_stats")),
        ("my_kernels.csv", None),
    ],
)
def test_the_longest_known_suffix_is_split_off(name, parts):
    assert split_name(name) == parts


def test_the_files_of_one_prefix_fill_the_views_of_one_capture(tmp_path):
    process = Process(tmp_path, origin_ns=ORIGIN_NS)
    process.agents()
    process.kernels([Kernel("gemm", agent=2, grid=(8, 4, 2), workgroup=(2, 2, 1))])
    process.api_calls(["hipMalloc"])
    process.api_calls(["hsa_init"], "hsa")
    process.markers([Call("mark", duration=0), Call("pause", domain="MARKER_CONTROL_API"), "step"])
    process.copies(["HOST_TO_DEVICE"])
    process.allocations(["VMEM_ALLOCATE", "FREE"])

    read = read_one(tmp_path)

    [dispatch] = read.rows("dispatches")
    assert dispatch.items() >= {"agent": 2, "grid_y": 4, "pid": 4242, "start_ns": ORIGIN_NS}.items()
    assert read.column("api_calls", "name") == ["hipMalloc", "hsa_init", "pause"]
    assert [(m["name"], m["instant"]) for m in read.rows("markers")] == [
        ("mark", True),
        ("step", False),
    ]
    assert read.column("memory_copies", "direction") == ["HOST_TO_DEVICE"]
    assert [
        (row["operation"], row["level"], row["bytes"], row["agent"], row["address"])
        for row in read.rows("memory_allocations")
    ] == [
        ("ALLOC", "VIRTUAL", 4096, 1, 0xFFFF7A01E8600000),
        ("FREE", "REAL", None, None, 0xFFFF7A01E8600000),
    ]
    assert [(a["type_index"], a["arch"], a["max_clock_mhz"]) for a in read.rows("agents")] == [
        (0, None, 3000),
        (0, "gfx942", 2100),
        (1, "gfx942", 2100),
    ]


def test_the_oldest_kernel_trace_has_whole_lds_and_no_dispatch_id(tmp_path):
    old = without("Dispatch_Id", "Thread_Id", "Stream_Id", "LDS_Block_Size", "Scratch_Size")
    sizes = {"Private_Segment_Size": 24, "Group_Segment_Size": 640}
    edit_columns(Process(tmp_path).kernels(["gemm"]), lambda row: old(row) | sizes)
    [row] = read_one(tmp_path).rows("dispatches")
    assert (row["scratch_bytes"], row["lds_bytes"]) == (24, 640)
    assert not row.keys() & {"dispatch_id", "static_lds_bytes"}


def test_counters_alone_give_each_dispatch_once_across_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(csv_file, "BLOCK_BYTES", 400)
    values = {f"C{n}": n for n in range(5)}
    Process(tmp_path).counters([Kernel(name, counters=values) for name in "abc"])
    read = read_one(tmp_path)
    assert read.column("dispatches", "kernel_name") == ["a", "b", "c"]
    assert read.column("dispatches", "grid_size") == [1024] * 3
    assert read.column("counters", "value") == [0, 1, 2, 3, 4] * 3
    assert len(read.batches["counters"]) > 3


def test_counters_beside_a_kernel_trace_add_no_dispatches(tmp_path):
    process = Process(tmp_path)
    process.kernels(["a", "b"])
    process.counters(["a", "b"])
    read = read_one(tmp_path)
    assert read.column("dispatches", "dispatch_id") == read.column("counters", "dispatch_id")


def test_counter_files_without_times_are_told_apart_by_content(tmp_path):
    for name in "ab":
        path = Process(tmp_path / name).counters([name])
        edit_columns(path, without("Start_Timestamp", "End_Timestamp", "Kernel_Id"))
    assert len({read.capture.facts.identity for read in read_folder(tmp_path, READERS)}) == 2


@pytest.mark.parametrize(("spelling", "numbers"), [("Agent {}", (9, 8)), ("GPU {}", (1, 0))])
def test_absolute_and_type_relative_agents_become_logical_ones(tmp_path, spelling, numbers):
    process = Process(tmp_path, agent_format=spelling)
    process.agents(first_gpu_node=8)
    process.kernels([Kernel("gemm", agent=number) for number in numbers])
    assert read_one(tmp_path).column("dispatches", "agent") == [2, 1]


def test_a_conversion_of_several_databases_is_split_by_guid(tmp_path):
    process = Process(tmp_path)
    as_converted(process.kernels(["a1", "b1", "a2"]), ["guid-a", "guid-b"])
    as_converted(process.counters(["a1"]), ["guid-a"], column="Pid")
    regions = as_converted(process.api_calls(["hipFree"]), ["guid-b"])
    regions.rename(process.path("regions_trace.csv"))

    a, b = read_folder(tmp_path, READERS)

    assert (a.capture.facts.guid, b.capture.facts.guid) == ("guid-a", "guid-b")
    assert a.column("dispatches", "kernel_name") == ["a1", "a2"]
    assert (set(a.batches), set(b.batches)) == (
        {"dispatches", "counters"},
        {"dispatches", "api_calls"},
    )


def test_scratch_memory_that_the_converter_lists_twice_counts_once(tmp_path):
    process = Process(tmp_path)
    path = as_converted(process.allocations(["ALLOCATE", "ALLOC"]), ["guid-a"])
    text = path.read_text().replace('"MEMORY_ALLOCATION_ALLOC"', '"SCRATCH_MEMORY_ALLOC"')
    header, _, scratch = text.splitlines(keepends=True)
    path.write_text(text)
    process.path("scratch_memory_trace.csv").write_text(header + scratch)
    assert read_one(tmp_path).column("memory_allocations", "level") == ["REAL", "SCRATCH"]


def test_the_converters_graph_launches_and_hip_events_get_their_views(tmp_path):
    span = {"Guid": "a", "Agent_Id": "Agent 1", "Start_Timestamp": 5, "End_Timestamp": 9}
    launch = {"Kind": "Graph Launch", "Graph_Exec_Id": 2, "Kernel_Dispatch_Count": 50}
    event = {"Kind": "HIP_EVENT", "Operation": "RECORD", "Event_Handle": 77}
    write_csv(tmp_path / "out_graph_launch_trace.csv", [span | launch])
    write_csv(tmp_path / "out_hip_event_trace.csv", [span | event])
    read = read_one(tmp_path)
    assert read.column("graph_launches", "dispatch_count") == [50]
    assert read.column("hip_events", "handle") == [77]


def test_files_left_by_an_earlier_run_under_one_prefix_are_read_apart(tmp_path):
    earlier, later = Process(tmp_path, pid=100), Process(tmp_path, pid=200)
    earlier.kernels(["old"])
    earlier.copies(["HOST_TO_DEVICE"])
    earlier.stats(["old"])
    later.counters(["new"])

    new, old = read_folder(tmp_path, READERS)

    assert (new.capture.facts.pid, new.column("dispatches", "kernel_name")) == (200, ["new"])
    assert set(old.batches) == {"dispatches", "memory_copies", "profiler_stats"}
    assert "%pid%" in old.capture.warnings[0]


def test_kernels_of_another_thread_stay_with_their_process(tmp_path):
    process = Process(tmp_path)
    process.api_calls(["hipInit"])
    process.kernels([Kernel("gemm", tid=9999, start=5000)])
    assert read_one(tmp_path).column("dispatches", "pid") == [4242]


def test_a_file_beside_its_own_copy_counts_once(tmp_path):
    path = Process(tmp_path).kernels(["gemm"])
    shutil.copy(path, path.with_suffix(".txt"))
    assert read_one(tmp_path).column("dispatches", "kernel_name") == ["gemm"]


@pytest.mark.parametrize(
    ("folder", "prefix", "pid", "host"),
    [
        ("node7", "4242", 4242, "node7"),
        ("results", "4242", 4242, None),
        ("pmc_1", "4242", 4242, None),
        ("node7", "3", None, None),
        ("node7", "20251225", None, None),
        ("node7", "out", None, None),
    ],
)
def test_pid_and_host_come_only_from_the_default_layout(tmp_path, folder, prefix, pid, host):
    Process(tmp_path / folder, prefix).kernels(["gemm"])
    facts = read_one(tmp_path).capture.facts
    assert (facts.pid, facts.host) == (pid, host)


def test_statistics_are_kept_by_name_with_one_total_per_view(tmp_path):
    process = Process(tmp_path)
    process.kernels(["gemm"])
    process.stats(["gemm", "gemm"])
    process.stats(["HIP_API", "HSA_API", "COUNTER_COLLECTION"], "domain")
    rows = read_one(tmp_path).rows("profiler_stats")
    assert {(r["kind"], r.get("name"), r["calls"], r["total_ns"]) for r in rows} == {
        ("dispatches", "gemm", 2, 2000),
        ("api_calls", None, 2, 2000),
    }


def test_a_script_or_log_that_quotes_a_header_is_no_capture(tmp_path):
    path = Process(tmp_path).kernels(["gemm"])
    for name in ("plot.py", "slurm-7.out"):
        (tmp_path / name).write_text(f"The first rows:\n{path.read_text()}done\n")
    assert read_one(tmp_path).column("dispatches", "kernel_name") == ["gemm"]


def test_agents_alone_are_no_capture(tmp_path):
    Process(tmp_path).agents()
    assert read_folder(tmp_path, READERS) == []


@pytest.mark.parametrize(
    "environment", [{"RANK": "3"}, [{"key": "RANK", "value": "3"}], ["RANK=3"]]
)
def test_the_config_file_gives_host_command_and_environment(tmp_path, environment):
    process = Process(tmp_path)
    process.kernels(["gemm"])
    recorded = {"node": {"hostname": "n1"}, "command": ["a", "b c"], "environment": environment}
    config = {"rocprofiler-sdk-tool": [{"metadata": recorded}]}
    process.path("config.json").write_text(json.dumps(config))
    facts = read_one(tmp_path).capture.facts
    assert (facts.host, facts.command, facts.environment) == ("n1", "a 'b c'", {"RANK": "3"})


def test_pc_samples_have_a_stall_reason_only_where_the_wave_stalled(tmp_path):
    write_pc_samples(Process(tmp_path))
    rows = read_one(tmp_path).rows("pc_samples")
    assert [(r["instruction"], r["source"], r["stall_reason"]) for r in rows] == [
        ("s_waitcnt vmcnt(0)", "a.cpp:7", "WAITCNT"),
        ("v_add_f32 v1, v2", None, None),
        (None, None, "WAITCNT"),
    ]
    assert (rows[2]["code_object_offset"], rows[2]["exec_mask"]) == (4096, 2**64 - 1)


def test_streamed_counters_keep_their_place_and_stay_out_of_counters(tmp_path):
    Process(tmp_path).streamed_counters({"SQ_WAVES[XCC: 1, Instance: 3, SE: 2, SA: 1, WGP: ]": 4})
    read = read_one(tmp_path)
    [row] = read.rows("counter_samples")
    names = ("counter_name", "xcc", "shader_engine", "instance", "scope", "value")
    assert [row[name] for name in names] == ["SQ_WAVES", 1, 2, 3, "SA: 1", 4]
    assert set(read.batches) == {"counter_samples"}


def test_a_header_with_no_rows_says_that_the_kind_was_collected(tmp_path):
    path = Process(tmp_path).markers(["step"])
    write_csv(path, [], header=next(csv.reader(path.read_text().splitlines())))
    assert read_one(tmp_path).rows("markers") == []


@pytest.mark.parametrize("column", ["Counter_Name", "Counter_Value", "Kernel_Name"])
def test_a_deleted_column_is_named(tmp_path, column):
    edit_columns(Process(tmp_path).counters(["gemm"]), without(column))
    with pytest.raises(CaptureRefused, match=f"lacks {column}"):
        read_one(tmp_path)


def test_timestamps_that_a_spreadsheet_cut_to_15_digits_are_refused(tmp_path):
    path = Process(tmp_path).kernels([Kernel("gemm", duration=1237)] * 10)
    edit_columns(path, dict)
    assert len(read_one(tmp_path).rows("dispatches")) == 10

    edit_columns(path, lambda row: {k: v[:15] + "0" if "Time" in k else v for k, v in row.items()})
    with pytest.raises(CaptureRefused, match="cut its timestamps to 15 digits"):
        read_one(tmp_path)


@settings(max_examples=40)
@given(st.data())
def test_a_cut_trace_is_refused_or_gives_only_whole_rows(tmp_path_factory, data):
    folder = tmp_path_factory.mktemp("cut")
    path = Process(folder).api_calls(["hipMalloc", "hipLaunchKernel", "hipFree"])
    whole, content = read_one(folder).rows("api_calls"), path.read_bytes()
    kept = content[: data.draw(st.integers(0, len(content)))]
    path.write_bytes(kept)
    rows_ended = content[: len(kept) + 1].count(b"\n") - 1
    if kept.endswith(b"\n") or (rows_ended > 0 and content[len(kept) :].startswith(b"\n")):
        assert read_one(folder).rows("api_calls") == whole[: len(kept.splitlines()) - 1]
    else:
        with pytest.raises(CaptureRefused):
            read_one(folder)
