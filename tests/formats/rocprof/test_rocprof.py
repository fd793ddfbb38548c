import csv
from datetime import UTC, datetime

import pytest

from roclake.formats.registry import readers
from roclake.support.errors import CaptureRefused
from tests.support import other_profilers as write
from tests.support.other_profilers import GPU, KERNELS, PID, span
from tests.support.reading import read_folder


@pytest.fixture
def read(tmp_path):
    return lambda: read_folder(tmp_path, readers().values())


def counters_of(capture, dispatch_id):
    rows = (row for row in capture.rows("counters") if row["dispatch_id"] == dispatch_id)
    return sorted((row["counter_name"], row.get("instance") or 0, row["value"]) for row in rows)


def edit(path, change, **dialect):
    rows = [row for row in csv.reader(path.read_text().splitlines()) if row]
    with path.open("w", newline="") as stream:
        csv.writer(stream, **dialect).writerows(change(rows))


@pytest.mark.parametrize(
    "writer", [write.write_v1_csv, write.write_v1_database, write.write_v2_results]
)
def test_every_other_column_is_a_counter_with_its_instance(tmp_path, read, writer):
    counters = {"TCC_HIT[0]": 1, "TCC_HIT[3]": 2, "TCC_HIT_sum": 3, "VALUBusy": 0.5, "SQ_GONE": ""}
    writer(tmp_path / "renamed", counters=counters)
    [capture] = read()
    assert counters_of(capture, 1) == [
        ("TCC_HIT", 0, 1),
        ("TCC_HIT", 3, 2),
        ("TCC_HIT_sum", 0, 3),
        ("VALUBusy", 0, 0.5),
    ]
    row = capture.rows("dispatches")[0]
    assert (row["grid_size"], row["workgroup_size"], row["vgpr_count"]) == (2048, 256, 24)
    assert row.get("correlation_id") is None


def test_v1_files_of_one_stem_are_one_capture_read_once(tmp_path, read):
    write.write_v1_csv(tmp_path / "run.1.csv")
    write.write_v1_database(tmp_path / "run.1.db")
    write.write_rocminfo(tmp_path / "run.1.sysinfo.txt")
    (tmp_path / "run.1.json").write_text('{ "traceEvents":[{}\n,{"args":{"name":"COPY"},"ph":"M"}')
    (tmp_path / "run.1.stats.csv").write_text("Name,Calls,TotalDurationNs,AverageNs,Percentage\n")
    [capture] = read()
    assert len(capture.rows("dispatches")) == len(KERNELS)
    assert capture.column("dispatches", "kernel_name")[1] == "softmax [clone .kd]"
    assert [(a["agent"], a["type"], a["arch"], a["wave_size"]) for a in capture.rows("agents")] == [
        (0, "CPU", None, 64),
        (GPU, "GPU", "gfx90a", 64),
    ]


def test_v1_a_database_left_by_an_earlier_run_is_another_capture(tmp_path, read):
    write.write_v1_database(tmp_path / "results.db", ["old"], pid=10)
    write.write_v1_csv(
        tmp_path / "results.csv", ["new"], pid=20, counters={"SQ_WAVES": 4}, timed=False
    )
    old, new = read()
    assert (old.capture.facts.pid, "counters" in old.batches) == (10, False)
    assert (new.capture.facts.pid, new.column("counters", "value")) == (20, [4])
    assert new.column("dispatches", "start_ns") == [None]


def test_v1_a_hip_trace_has_its_kernels_copies_and_markers_in_the_database(tmp_path, read):
    write.write_v1_hip_trace(tmp_path / "results.db")
    [capture] = read()
    assert capture.column("dispatches", "kernel_name") == list(KERNELS)
    assert capture.column("dispatches", "correlation_id") == [1, 2, 3]
    [copy] = capture.rows("memory_copies")
    assert (copy["direction"], copy["bytes"]) == ("HOST_TO_DEVICE", 4096)
    lengths = [(m["name"], m["end_ns"] - m["start_ns"]) for m in capture.rows("markers")]
    assert lengths == [("step", 1001), ("tick", 0)]


def test_v1_times_rounded_by_a_spreadsheet_are_refused_unless_the_database_is_there(tmp_path, read):
    path = write.write_v1_csv(tmp_path / "results.csv")
    path.write_text(path.read_text().replace(str(span(1)[0]), "7.51623E+15"))
    with pytest.raises(CaptureRefused, match=r"line 3: BeginNs .* spreadsheet"):
        read()
    write.write_v1_database(tmp_path / "results.db")
    [capture] = read()
    assert capture.column("dispatches", "start_ns") == [span(n)[0] for n in range(3)]
    assert "results.csv is damaged" in capture.capture.warnings[0]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("results.csv", "Index,KernelName\n", "recorded no events"),
        ("results_1.csv", "Dispatch_ID,Kernel_Name\n", "recorded no events"),
        ("a.stats.csv", "Name,Calls,TotalDurationNs,AverageNs,Percentage\n", "records are missing"),
        ("a.json", '{ "traceEvents":[{}\n,{"args":{"name":"GPU0"}}]}', "records are missing"),
        ("a.csv", "Index,gpu-id,queue-id\n0,1,0\n", "no column KernelName"),
        ("sysinfo.csv", "workload_name,gpu_arch\na,gfx942\n", "no pmc_perf.csv"),
    ],
)
def test_what_holds_no_records_is_refused(tmp_path, read, name, content, cause):
    (tmp_path / name).write_text(content)
    with pytest.raises(CaptureRefused, match=cause):
        read()


def test_a_table_with_implausibly_many_processes_is_refused(tmp_path, read):
    rows = (row for pid in range(4097) for row in write.v1_rows(["k"], pid, timed=False))
    write.write_csv(tmp_path / "results.csv", write.V1_HEADER, rows)
    with pytest.raises(CaptureRefused, match="over 4096 processes"):
        read()


def test_a_benchmarks_own_table_is_not_taken_for_a_capture(tmp_path, read):
    (tmp_path / "results.csv").write_text("index,kernel_name,tflops\n0,gemm,80\n")
    assert read() == []


@pytest.mark.parametrize("writer", [write.write_v1_csv, write.write_v2_results])
def test_a_table_that_was_reordered_and_annotated_reads_alike(tmp_path, read, writer):
    path = writer(tmp_path / "results.csv", counters={"SQ_WAVES": 32, "VALUBusy": 0.25})
    [clean] = read()

    def annotated(rows):
        yield ["Counters of last night"]
        yield ["Notes", "my ratio", "row", *reversed(rows[0])]
        for row in rows[1:]:
            yield ["fine", 2, 3, *(cell.replace("0.25", "0,25") for cell in reversed(row))]

    edit(path, annotated, delimiter=";")
    [again] = read()
    assert again.rows("dispatches") == clean.rows("dispatches")
    assert counters_of(again, 1) == counters_of(clean, 1)
    assert "'Notes'" in again.capture.warnings[0]


@pytest.mark.parametrize("respell", [str.lower, str.upper, lambda n: n.replace("_", " ").title()])
def test_hardware_counters_keep_their_names_under_a_respelt_header(tmp_path, read, respell):
    path = write.write_v2_results(tmp_path / "a.csv", counters={"TCC_HIT_sum": 3, "TA_BUSY[2]": 1})
    edit(path, lambda rows: [map(respell, rows[0]), *rows[1:]])
    [capture] = read()
    assert counters_of(capture, 1) == [("TA_BUSY", 2, 1), ("TCC_HIT_sum", 0, 3)]


def test_v2_files_of_one_suffix_count_each_kernel_and_copy_once(tmp_path, read):
    write.write_v2_traces(tmp_path)
    [traced] = read()
    assert traced.column("dispatches", "kernel_name") == list(KERNELS)
    assert traced.capture.facts.pid == PID

    write.write_v2_results(tmp_path / f"results_{PID}.csv")
    write.write_v2_results(tmp_path / "results_other.csv", ["other"])
    both, other = read()
    assert both.column("dispatches", "grid_size") == [2048] * 3
    assert both.column("memory_copies", "direction") == ["DEVICE_TO_HOST"]
    assert both.column("api_calls", "correlation_id") == [1, 2, 3]
    assert both.column("markers", "name") == ["a, b"]
    assert set(other.batches) == {"dispatches"}


def test_v2_a_row_per_die_is_one_dispatch_with_an_instance_per_die(tmp_path, read):
    rows = [[*row, xcc, 10 + xcc] for xcc in (0, 1) for row in write.v2_rows(KERNELS)]
    write.write_csv(tmp_path / "results_1.csv", [*write.V2_HEADER, "XCC_Index", "SQ_WAVES"], rows)
    [capture] = read()
    assert capture.column("dispatches", "dispatch_id") == [1, 2, 3]
    assert counters_of(capture, 2) == [("SQ_WAVES", 0, 10), ("SQ_WAVES", 1, 11)]


def test_compute_a_folder_is_one_capture_in_which_no_counter_counts_twice(tmp_path, read):
    joined = {"SQ_WAVES": 32, "SQ_WAVES_13": 31, "SQ_WAVES_LT_64": 1, "Wave_Size_3": 64}
    write.write_compute(tmp_path, counters=joined)
    level = {"SQ_WAVES": 30, "SQ_LEVEL_WAVES": 0, "SQ_ACCUM_PREV_HIRES": 700}
    write.write_v2_results(tmp_path / "SQ_LEVEL_WAVES.csv", counters=level, first_id=0)
    [capture] = read()
    assert len(capture.rows("dispatches")) == len(KERNELS)
    assert counters_of(capture, 0) == [
        ("SQ_LEVEL_WAVES", 0, 0),
        ("SQ_LEVEL_WAVES_ACCUM", 0, 700),
        ("SQ_WAVES", 0, 32),
        ("SQ_WAVES_LT_64", 0, 1),
    ]
    facts = capture.capture.facts
    assert (facts.host, facts.labels, facts.rocm_version) == (
        "node-a",
        {"workload": "mlp"},
        "6.2.0",
    )
    [agent] = capture.rows("agents")
    assert (agent["agent"], agent["arch"], agent["cu_count"]) == (GPU, "gfx942", 304)


def test_compute_leaves_another_capture_in_its_folder_alone(tmp_path, read):
    write.write_compute(tmp_path)
    write.write_v1_csv(tmp_path / "results.csv", ["other"])
    assert [len(capture.rows("dispatches")) for capture in read()] == [3, 1]


def test_compute_the_long_layout_gives_each_dispatch_and_counter_once(tmp_path, read):
    write.write_long_pass(tmp_path / "results_pmc_perf_0.csv", {"SQ_WAVES": 32, "GRBM_COUNT": 5})
    write.write_long_pass(tmp_path / "results_pmc_perf_1.csv", {"SQ_WAVES": 31, "TCC_HIT_sum": 7})
    [capture] = read()
    assert capture.column("dispatches", "dispatch_id") == [0, 1, 2]
    assert counters_of(capture, 2) == [
        ("GRBM_COUNT", 0, 5),
        ("SQ_WAVES", 0, 32),
        ("TCC_HIT_sum", 0, 7),
    ]


def test_compute_takes_missing_times_from_the_run_without_counters(tmp_path, read):
    write.write_v1_csv(tmp_path / "pmc_perf.csv", counters={"SQ_WAVES": 32}, timed=False)
    write.write_v2_results(tmp_path / "timestamps.csv", first_id=1)
    [capture] = read()
    timed = [(row["dispatch_id"], row["start_ns"]) for row in capture.rows("dispatches")]
    assert timed == [(n, span(n)[0]) for n in range(3)]


@pytest.mark.parametrize(
    ("written", "expected", "warned"),
    [
        ("Wed 29 May 2024 11:59:34 PM  (CDT)", datetime(2024, 5, 30, 4, 59, 34, tzinfo=UTC), False),
        ("Mon 30 Sep 2024 12:04:38 AM  (UTC)", datetime(2024, 9, 30, 0, 4, 38, tzinfo=UTC), False),
        ("Thu Sep  1 10:44:24 2022 ()", datetime(2022, 9, 1, 10, 44, 24, tzinfo=UTC), True),
        ("01/02/2024 10:44:24 (CET)", None, True),
    ],
)
def test_compute_reads_the_date_in_each_form(tmp_path, read, written, expected, warned):
    write.write_sysinfo(write.write_compute(tmp_path), written)
    [folder] = read()
    assert (folder.capture.facts.wall_clock, bool(folder.capture.warnings)) == (expected, warned)
