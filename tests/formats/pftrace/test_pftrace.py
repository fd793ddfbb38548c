import json
import shutil

import pytest

from roclake.formats import pftrace
from roclake.formats.toolkit.protobuf import stream
from roclake.support.errors import CaptureRefused
from tests.support.pftrace import LAYOUTS, Pftrace
from tests.support.reading import read_folder
from tests.support.rocprofv3 import Kernel, Process

CAPTURE = "SELECT format, workload, run, captured_at::DATE AS day, warnings FROM captures"


def read(trace, folder):
    trace.write(folder / "out_results.pftrace")
    return read_folder(folder, pftrace.READERS)


def picked(found, view, *columns):
    return [tuple(row[name] for name in columns) for row in found.rows(view)]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_the_same_rows(tmp_path, layout):
    trace = Pftrace(layout)
    trace.call("hipLaunchKernel", (100, 150), 9)
    trace.marker("step 1", (90, 900))
    trace.copy((20, 60), 4096)
    trace.kernel("b", (200, 300), 9, agent=2, SQ_WAVES=4.0)
    trace.kernel("a", (400, 450), 8, agent=2, SQ_WAVES=6.0)
    trace.sample("ALLOCATE BYTES on Agent [2] (GPU)", 10, 3)
    trace.sample("COPY BYTES to Agent [2] (GPU)", 20, 4)

    [found] = read(trace, tmp_path)

    columns = ("dispatch_id", "start_ns", "end_ns", "agent", "queue", "grid_size", "lds_bytes")
    assert picked(found, "dispatches", *columns, "pid", "stream") == [
        (2, 200, 300, 2, 1, 1024, 512, 4242, None if layout == "old" else 3),
        (1, 400, 450, 2, 1, 1024, 512, 4242, None if layout == "old" else 3),
    ]
    assert picked(found, "counters", "dispatch_id", "counter_name", "value") == [
        (2, "SQ_WAVES", 4),
        (1, "SQ_WAVES", 6),
    ]
    assert picked(found, "api_calls", "name", "correlation_id", "category") == [
        ("hipLaunchKernel", 9, "HIP_API" if layout == "new" else "HIP_RUNTIME_API")
    ]
    assert picked(found, "markers", "name", "end_ns") == [("step 1", 900)]
    assert picked(found, "memory_copies", "direction", "bytes", "src_agent", "dst_agent") == [
        ("HOST_TO_DEVICE", 4096, 0, 1)
    ]
    assert picked(found, "counter_samples", "counter_name", "agent", "value") == [
        ("ALLOCATE BYTES", 2, 3072)
    ]
    facts = found.capture.facts
    assert (facts.command, found.capture.warnings) == ("./train --fast", [])
    assert (facts.wall_clock is None) == (layout == "converted")


@pytest.mark.parametrize("piece_bytes", [200, 2**20])
def test_names_hold_for_one_sequence_until_it_clears_them(tmp_path, monkeypatch, piece_bytes):
    monkeypatch.setattr(stream, "PIECE_BYTES", piece_bytes)
    one, other = Pftrace(), Pftrace()
    other.sequence = 3
    other.data.clear()
    other.clear_names(first=True)
    for trace, name in (
        (one, "a"),
        (other, "x"),
        (one, "a"),
        (one, None),
        (one, "b"),
        (other, "x"),
    ):
        if name:
            trace.call(name, (10, 20))
        else:
            trace.clear_names()
        one.data += other.data
        other.data.clear()
    [found] = read(one, tmp_path)
    assert (found.column("api_calls", "name"), found.capture.warnings) == (list("axabx"), [])


def test_a_converted_file_of_several_processes_is_split(tmp_path):
    trace = Pftrace("converted", pid=10)
    trace.kernel("a", (10, 20))
    trace.process(11)
    trace.kernel("b", (20, 30))
    assert [
        (one.capture.part, one.column("dispatches", "start_ns"), one.capture.warnings)
        for one in read(trace, tmp_path)
    ] == [("pid 10", [10], []), ("pid 11", [20], [])]


def test_cuts_losses_totals_and_unknown_slices_are_reported(tmp_path):
    trace = Pftrace("converted")
    for times, queue in (((10, 20), 1), ((20, 30), 1), ((30, 40), 2)):
        trace.kernel("a", times, queue=queue, SQ_WAVES=12.0)
    trace.slice("thread_trace", "x", (1, 2))
    trace.discarded = 3

    [found] = read(trace, tmp_path)

    expected = ("buffer was full", "'thread_trace'", "1 kernels end just as", "total of all")
    assert len(found.capture.warnings) == len(expected)
    assert all(map(str.__contains__, found.capture.warnings, expected))
    assert "counters" not in found.batches


def test_every_cut_after_the_header_is_refused(tmp_path):
    trace = Pftrace()
    header = len(trace.data)
    trace.kernel("a", (10, 20))
    whole = trace.encode()
    for size in (*range(header, len(whole), 7), len(trace.data)):
        (tmp_path / "a.pftrace").write_bytes(whole[:size])
        with pytest.raises(CaptureRefused, match="cut short"):
            read_folder(tmp_path, pftrace.READERS)


def test_other_writers_traces_and_exports_are_refused(roclake, inbox, tmp_path):
    trace = Pftrace()
    trace.slice("rocm_hip_api", "hipMalloc", (1, 2))
    for name in ("system.pftrace", "perfetto-trace-0.proto"):
        trace.write(inbox / name)
    [capture] = roclake.ingest(Process(tmp_path / "csv").kernels(["a"]))["captures"]
    for name in ("export.json", "export.pftrace"):
        roclake("export", capture["capture_id"], "--format", "perfetto", "--out", inbox / name)

    reasons = [one["reason"] for one in roclake.ingest(inbox)["captures"]]

    assert ["`roclake export` wrote" in reason for reason in reasons] == [True, True, False, False]
    assert all("rocprofv3 did not write" in reason for reason in reasons[2:])


def cut_and_whole(timeline_folder, csv_folder):
    """The first two kernels overlap, so only the first one's start is the same in both forms."""
    process = Process(csv_folder, origin_ns=10**12)
    trace = Pftrace("new")
    trace.kernel("a", (10**12, 10**12 + 900), 1)
    trace.kernel("b", (10**12 + 900, 10**12 + 1800), 2)
    trace.sample("ALLOCATE BYTES on Agent [1] (GPU)", 10**12, 3)
    return [
        lambda: trace.write(timeline_folder / "out_results.pftrace"),
        lambda: process.kernels([Kernel("a", start=0), Kernel("b", start=800)]),
    ]


@pytest.mark.parametrize("folder", ["csv", "timeline"])
@pytest.mark.parametrize("order", [1, -1])
def test_beside_its_csv_it_is_one_capture_in_any_order(roclake, other, inbox, folder, order):
    for write in cut_and_whole(inbox / folder, inbox / "csv")[::order]:
        write()
        assert roclake.ingest(inbox)["quarantined"] == 0
    other.ingest(inbox / "csv")

    assert roclake.rows(CAPTURE) == other.rows(CAPTURE)
    assert roclake("reingest", roclake.value("SELECT capture_id FROM captures")).exit_code == 0
    assert roclake.rows(CAPTURE) == other.rows(CAPTURE)
    assert roclake.column("SELECT duration_ns FROM dispatches") == [1000, 1000]
    assert roclake.rows("FROM counter_samples") == []


def test_it_adds_what_an_incomplete_csv_copy_lacks(roclake, inbox):
    trace = Pftrace()
    trace.kernel("a", (10**12, 10**12 + 1000), 1)
    trace.call("hipLaunchKernel", (10**12 - 50, 10**12), 1)
    roclake.ingest(Process(inbox / "csv", origin_ns=10**12).kernels(["a"]))
    roclake.ingest(trace.write(inbox / "a.pftrace"))
    assert roclake.column("SELECT format FROM captures JOIN api_calls USING (capture_id)") == [
        "rocprofv3-csv"
    ]


@pytest.mark.parametrize("name", ["pftrace-hip-only", "pftrace-sys-trace"])
def test_real_traces_give_the_expected_figures(roclake, shared, inbox, name):
    expected = json.loads((shared / "workloads/expected.json").read_text())[name]
    [file] = (shared / "workloads" / name).iterdir()
    roclake.ingest(shutil.copy(file, inbox / "renamed.bin"))
    counts = (f"(SELECT count(*) FROM {v}) AS {v}" for v in ("api_calls", "memory_copies"))
    assert roclake.rows(
        "SELECT count(*) AS dispatches, coalesce(sum(duration_ns), 0)::BIGINT AS dispatch_total_ns,"
        f" {', '.join(counts)} FROM dispatches"
    ) == [{key: value for key, value in expected.items() if key != "source"}]


def test_a_real_trace_has_the_rows_of_its_csv_and_gives_way_to_it(roclake, other, shared):
    timeline, csv = (
        shared / "workloads/pftrace-sys-trace",
        shared / "captures/rocprofv3-csv/sys-trace",
    )
    roclake.ingest(timeline)
    other.ingest(csv)
    for view, columns in {
        "api_calls": "name, category, pid, tid",
        "dispatches": "kernel_name, dispatch_id, agent, queue, kernel_id, grid_size, lds_bytes",
        "memory_copies": "direction, src_agent, dst_agent",
    }.items():
        query = f"SELECT start_ns, end_ns, correlation_id, {columns} FROM {view} ORDER BY ALL"
        assert roclake.rows(query) == other.rows(query)

    assert (roclake.ingest(csv)["ingested"], other.ingest(timeline)["duplicate"]) == (1, 1)
    assert roclake.rows(CAPTURE) == other.rows(CAPTURE)
    assert roclake.column("SELECT format FROM captures") == ["rocprofv3-csv"]
