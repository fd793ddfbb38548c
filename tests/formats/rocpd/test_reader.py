import gzip
import shutil
import sqlite3
from contextlib import closing

import pytest

from roclake.formats.rocpd import READERS
from roclake.formats.toolkit.sqlite import database
from roclake.formats.toolkit.sqlite import database as sqlite_database
from roclake.support.errors import CaptureRefused
from tests.support.reading import read_folder
from tests.support.rocpd import LAYOUTS, ORIGIN_NS, Process, training_step, with_later_records

KERNEL_TRACE = {"ROCPROF_KERNEL_TRACE": "1"}


def read(process, folder):
    [found] = read_folder(process.save(folder / "out_results.db").parent, READERS)
    return found


def picked(found, view, *names):
    return [tuple(row[name] for name in names) for row in found.rows(view)]


def write_index(path, files, base="."):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"rocprofiler-sdk:\n  rocpd:\n    path: {base}\n    files: {files}\n")


@pytest.mark.parametrize("threshold", [0, float("inf")], ids=["compiled", "plain"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_r07_every_layout_gives_the_same_rows(inbox, monkeypatch, layout, threshold):
    monkeypatch.setattr(sqlite_database, "WORTHWHILE_BYTES", threshold)
    found = read(training_step(layout), inbox)

    assert picked(found, "dispatches", "kernel_name", "agent", "tid", "queue", "end_ns") == [
        ("gemm", 1, 701, 3, ORIGIN_NS + 2_000),
        (None, 2, 701, 3, ORIGIN_NS + 3_500),
    ]
    assert picked(found, "api_calls", "name", "category", "pid", "parent_id") == [
        ("hipLaunchKernel", "HIP_RUNTIME_API", 700, 100)
    ]
    assert picked(found, "markers", "name", "instant") == [("step", False), ("saved", True)]
    assert picked(found, "memory_copies", "direction", "dst_address") == [
        ("HOST_TO_DEVICE", 2**64 - 4096)
    ]
    assert picked(found, "counters", "instance", "value") == [(0, 10), (1, 20)]
    assert picked(found, "counter_samples", "kind", "timestamp_ns", "agent") == [
        ("polled", ORIGIN_NS + 6_000, 1)
    ]
    assert picked(found, "call_stacks", "event_id", "depth", "function") == [(2, 0, "main")]


def test_the_records_of_later_versions_are_read(inbox):
    found = read(with_later_records(), inbox)

    assert picked(found, "dispatches", "graph_exec_id", "graph_node_id")[1:] == [
        (None, None),
        (4, 0),
    ]
    assert picked(found, "graph_launches", "graph_exec_id", "dispatch_count") == [(4, 1)]
    assert picked(found, "hip_events", "name", "handle") == [("record", 2**64 - 1)]
    assert ("streamed", 3, 2, "wgp=3") in picked(
        found, "counter_samples", "kind", "dispatch_id", "xcc", "scope"
    )
    assert picked(found, "pc_samples", "instruction", "stall_reason", "exec_mask") == [
        ("s_waitcnt", "WAITCNT", 2**64 - 1)
    ]


def test_r02_s2_a_graphs_kernels_all_link_to_its_one_call_and_marker(roclake, inbox):
    process = Process()
    call = process.call("hipGraphLaunch", 200, 300, parent=process.marker("step", 100, 400))
    for node in range(50):
        process.kernel("node", 1_000 + 10 * node, 1_005 + 10 * node, call=call)
    roclake.ingest(process.save(inbox / "results.db"))

    linked = "SELECT name FROM dispatches JOIN api_calls USING (capture_id, correlation_id)"
    assert roclake.column(linked) == ["hipGraphLaunch"] * 50
    assert roclake.value("SELECT sum(duration_ns) FROM api_calls") == 100
    assert roclake.value("SELECT exclusive_ns FROM marker_time WHERE name = 'step'") == 250


def test_r05_a_database_written_over_another_is_a_second_capture(roclake, inbox):
    for pid in (700, 800):
        (inbox / "out_results.db").unlink(missing_ok=True)
        training_step(pid=pid).save(inbox / "out_results.db")
        assert roclake.ingest(inbox)["ingested"] == 1
    assert roclake.column("SELECT pid FROM captures ORDER BY pid") == [700, 800]


def test_r06_an_unfinished_process_is_quarantined_and_the_rest_of_a_merge_loads(roclake, inbox):
    aborted = Process(pid=1)
    aborted.tables["info_process"].clear()
    for process in (aborted, Process(pid=2), training_step()):
        process.save(inbox / "merged.db")

    assert roclake.ingest(inbox)["ingested"] == 1
    reasons = roclake.column("SELECT reason FROM quarantine")
    assert ["unfinished" in reason for reason in reasons] == [True, True]


def test_r07_an_unknown_version_is_refused_by_name(inbox):
    with pytest.raises(CaptureRefused, match=r"'5\.0\.0', and roclake reads 3\.x and 4\.x"):
        read(training_step("5.0.0"), inbox)


def test_r08_streamed_samples_are_not_added_to_a_dispatchs_counter(inbox):
    process = Process("3.0.3")
    event = process.kernel("gemm", 1_000, 2_000)
    for value in (10, 20):
        process.counter("SQ_WAVES", event, value)
    for time in (1_100, 1_200, 1_300):
        process.counter("SQ_WAVES", event, 7, sample_id=process.sample("SPM", time, event))
    found = read(process, inbox)

    assert sum(found.column("counters", "value")) == 30
    assert found.column("counter_samples", "value") == [7, 7, 7]


def test_counter_instances_are_numbered_across_batches(inbox, monkeypatch):
    monkeypatch.setattr(sqlite_database, "WORTHWHILE_BYTES", float("inf"))
    monkeypatch.setattr(database, "PLAIN_BATCH_ROWS", 3)
    process = Process()
    for event in [process.kernel("gemm", start, start + 5) for start in range(10, 60, 10)]:
        for name in "ABABABAB":
            process.counter(name, event, 1)

    assert picked(read(process, inbox), "counters", "dispatch_id", "instance") == [
        (dispatch, place // 2) for dispatch in range(1, 6) for place in range(8)
    ]


@pytest.mark.parametrize("region_name", ["roctxThreadRangeA", "step"])
def test_r09_a_marker_has_its_text_in_older_and_newer_files(inbox, region_name):
    process = Process()
    process.marker("step", 100, 200, name=region_name)
    assert read(process, inbox).column("markers", "name") == ["step"]


def test_r11_ids_never_cross_between_processes(roclake, inbox):
    for pid, kernel, path in [
        (1, "a", "results.db"),
        (2, "b", "_results.db"),
        (3, "c", "results.db"),
    ]:
        process = Process(pid=pid)
        process.counter("SQ_WAVES", process.kernel(kernel, 100, 200), pid)
        process.save(inbox / path)
    roclake.ingest(inbox)

    joined = """SELECT d.kernel_name || value::INT FROM dispatches d
        JOIN counters USING (capture_id, dispatch_id) ORDER BY 1"""
    assert roclake.column(joined) == ["a1", "b2", "c3"]


def test_r13_zero_times_are_kept_and_flagged(roclake, inbox):
    process = Process()
    for start, end in [(100, 200), (None, None), (300, None)]:
        process.kernel("gemm", start, end)
    roclake.ingest(process.save(inbox / "results.db"))

    durations = roclake.column("SELECT duration_ns FROM dispatches ORDER BY dispatch_id")
    assert durations == [100, None, None]
    assert roclake.value("SELECT span_ns FROM gpu_time") == 100


@pytest.mark.parametrize("named_alone", [False, True])
def test_s1_rows_in_a_viewers_wal_are_read_and_the_source_is_untouched(
    roclake, inbox, tmp_path, named_alone
):
    process = training_step()
    original, table = process.save(tmp_path / "results.db"), process.stored("kernel_dispatch")
    with closing(sqlite3.connect(original, isolation_level=None)) as viewer:
        viewer.executescript(
            f"""CREATE TABLE roc_optiq_held AS SELECT * FROM {table}; DELETE FROM {table};
            PRAGMA journal_mode = WAL; CREATE INDEX by_start ON {table} (start);
            INSERT INTO {table} SELECT * FROM roc_optiq_held"""
        )
        for ending in ("", "-wal"):
            shutil.copy(f"{original}{ending}", inbox)
    before = {path: path.read_bytes() for path in inbox.iterdir()}

    assert roclake.ingest(inbox / "results.db" if named_alone else inbox)["ingested"] == 1
    assert roclake.ingest(process.save(tmp_path / "unviewed.db"))["duplicate"] == 1
    assert roclake.value("SELECT count(*) FROM dispatches") == 2
    assert {path: path.read_bytes() for path in inbox.iterdir()} == before


@pytest.mark.parametrize("kept", [0, 50, 4096, -1])
def test_a_truncated_database_is_refused_with_the_byte_of_the_cut(inbox, kept):
    path = training_step().save(inbox / "out_results.db")
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(CaptureRefused, match=f"truncated at byte {path.stat().st_size}"):
        read_folder(inbox, READERS)


def test_bad_text_and_bad_json_load_with_warnings(inbox):
    process = Process()
    process.call("hipModuleGetFunction", 1, 2, args=[("kname", b"k\xc0")], call_stack="LZ4")
    found = read(process, inbox)

    assert found.column("api_args", "value") == ["k\ufffd"]
    assert ["UTF-8" in text for text in found.capture.warnings] == [True, False]


@pytest.mark.parametrize(
    ("call", "environment", "collected"),
    [
        ("hipMalloc", KERNEL_TRACE, True),
        ("hipMalloc", {}, False),
        ("hipLaunchKernel", KERNEL_TRACE, False),
    ],
)
def test_no_dispatches_counts_as_none_only_if_the_file_bears_it_out(
    inbox, call, environment, collected
):
    process = Process(environment=environment)
    process.call(call, 1, 2)
    assert ("dispatches" in read(process, inbox).batches) == collected


def test_the_record_cap_is_inclusive_and_a_refusal_gives_the_whole_count(roclake, inbox):
    process = Process()
    for start in range(10, 60, 10):
        process.kernel("gemm", start, start + 5)
    path = process.save(inbox / "plain.db")
    (inbox / "renamed.gz").write_bytes(gzip.compress(path.read_bytes()))
    path.unlink()

    [refused] = roclake.ingest(inbox, env={"ROCPROF_MAX_RECORDS": "4"})["captures"]
    assert "5 dispatches are over the 4 record limit" in refused["reason"]
    assert roclake.ingest(inbox, env={"ROCPROF_MAX_RECORDS": "5"})["ingested"] == 1


@pytest.mark.parametrize("files", ["[a.db]", "a.db", "'*.db'"])
def test_an_index_gives_a_list_one_name_or_a_glob(inbox, files):
    training_step().save(inbox / "data/a.db")
    write_index(inbox / "index.yaml", files, base="data")
    assert [found.capture.facts.pid for found in read_folder(inbox, READERS)] == [700]


@pytest.mark.parametrize(
    ("files", "reason"),
    [("[gone.db]", "is missing"), ("[../../other.db]", "leads outside"), ("[a.db", "not YAML")],
)
def test_a_faulty_index_is_quarantined_and_its_databases_load(roclake, inbox, files, reason):
    training_step(pid=1).save(inbox.parent / "other.db")
    training_step().save(inbox / "job.rpdb/a.db")
    write_index(inbox / "job.rpdb/index.yaml", files)

    assert roclake.ingest(inbox)["ingested"] == 1
    assert reason in roclake.value("SELECT reason FROM quarantine")
