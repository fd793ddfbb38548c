"""Which files are the same capture, and what a second sight of one does."""

import os
import shutil
import sys
import time

import pytest

from roclake.formats.rocprofv3 import READERS
from roclake.ingest.run import Ingestion
from roclake.settings import Settings
from tests.support.rocprofv3 import ORIGIN_NS, Kernel, Process, as_converted, write_kernel_trace

_opened = []
sys.addaudithook(lambda event, args: event == "open" and _opened and _opened.append(str(args[0])))


def statuses(report):
    return [capture["status"] for capture in report["captures"]]


def trace(folder, kernels, **process):
    return write_kernel_trace(folder, kernels, origin_ns=ORIGIN_NS, **process)


def test_a_second_run_ingests_nothing_and_opens_no_source(roclake, inbox):
    write_kernel_trace(inbox / "good")
    cut = write_kernel_trace(inbox / "cut")
    cut.write_bytes(cut.read_bytes()[:-20])
    (inbox / "job.log").write_text("done")
    (inbox / "roclake.toml").write_text('workload = "w"')

    def opened_by_a_run():
        _opened[:] = ["listening"]
        report = roclake.ingest(inbox)
        paths = {path for path in _opened if path.startswith(str(inbox))}
        _opened.clear()
        return statuses(report), report["ignored"], len(paths)

    assert opened_by_a_run() == (["quarantined", "ingested"], 1, 4)
    assert opened_by_a_run() == (["quarantined", "duplicate"], 1, 0)


def test_a_copy_under_another_name_or_in_another_order_is_a_duplicate(roclake, inbox):
    original = trace(inbox / "a", ["a", "b", "c"])
    first = roclake.ingest(inbox)["captures"][0]["capture_id"]
    header, *rows = original.read_text().splitlines(keepends=True)
    (inbox / "renamed.csv").write_text("".join([header, *reversed(rows)]))

    report = roclake.ingest(inbox)

    assert {(c["status"], c["capture_id"]) for c in report["captures"]} == {("duplicate", first)}
    assert roclake.value("SELECT count(*) FROM dispatches") == 3
    assert len(list((roclake.lake / "raw").iterdir())) == 1


def test_the_id_of_a_known_capture_never_changes(roclake, inbox):
    # Lakes depend on this value: if it moved, every source would be ingested a second time.
    trace(inbox, ["gemm", "softmax"])
    assert roclake.ingest(inbox)["captures"][0]["capture_id"] == "d014b247879e71da"


def test_a_source_that_grew_or_gained_a_file_is_a_revision(roclake, inbox):
    process = Process(inbox)
    process.kernels(["a", "b"])
    roclake.ingest(inbox, "--label", "commit=abc")
    process.kernels(["a", "b", "c"])
    assert statuses(roclake.ingest(inbox)) == ["ingested"]
    process.api_calls(["hipLaunchKernel"] * 3)
    assert statuses(roclake.ingest(inbox)) == ["ingested"]

    assert roclake.rows("SELECT revision, labels['commit'] AS c FROM captures") == [
        {"revision": 3, "c": "abc"}
    ]
    assert roclake.column("SELECT kernel_name FROM dispatches ORDER BY 1") == ["a", "b", "c"]
    assert roclake.value("SELECT sum(calls) FROM kernel_summary") == 3


def test_two_partial_copies_of_a_process_add_up(roclake, inbox):
    one, other = (Process(inbox / name, origin_ns=ORIGIN_NS) for name in "ab")
    one.kernels(["a", "b"])
    one.api_calls(["hipLaunchKernel"] * 2)
    other.kernels(["a", "b"])
    other.markers(["step"])

    roclake.ingest(inbox)

    collected = roclake.rows("SELECT kind, rows FROM evidence WHERE collected ORDER BY kind")
    assert [tuple(row.values()) for row in collected] == [
        ("api_calls", 2),
        ("dispatches", 2),
        ("markers", 1),
        ("operators", 1),
    ]
    assert roclake.value("SELECT count(*) FROM api_calls") == 2


@pytest.mark.parametrize(
    ("kernels", "status"),
    [
        (["a", "b"], "duplicate"),
        (["a", "x"], "quarantined"),
        (["a", "b", Kernel("c", duration=5)], "quarantined"),
        (["a", "x", "c", "d"], "quarantined"),
    ],
)
def test_fewer_events_are_a_duplicate_and_other_events_a_conflict(roclake, inbox, kernels, status):
    trace(inbox / "first", ["a", "b", "c"])
    roclake.ingest(inbox)
    trace(inbox / "second", kernels)

    second = roclake.ingest(inbox)["captures"][1]

    assert second["status"] == status
    assert ("conflict" in second["reason"]) == (status == "quarantined")
    assert roclake.column("SELECT kernel_name FROM dispatches ORDER BY 1") == ["a", "b", "c"]


def test_two_guids_or_two_threads_are_two_captures_whatever_their_times(roclake, inbox):
    as_converted(trace(inbox / "a", ["k"]), ["guid-a"])
    as_converted(trace(inbox / "b", ["k"]), ["guid-b"])
    trace(inbox / "c", ["k"], pid=7)

    assert statuses(roclake.ingest(inbox)) == ["ingested"] * 3


def test_a_form_with_a_guid_finds_the_capture_that_came_without_one(roclake, inbox):
    trace(inbox / "a", ["k"])
    first = roclake.ingest(inbox)["captures"][0]["capture_id"]
    as_converted(trace(inbox / "b", ["k", "more"]), ["guid-b"])
    roclake.ingest(inbox)

    assert roclake.rows("SELECT capture_id, guid FROM captures") == [
        {"capture_id": first, "guid": "guid-b"}
    ]


def test_r05_a_new_run_over_the_same_path_and_time_is_a_new_capture(roclake, inbox):
    path = write_kernel_trace(inbox, ["old"])
    before = path.stat()
    roclake.ingest(inbox)
    write_kernel_trace(inbox, ["new"])
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    assert statuses(roclake.ingest(inbox)) == ["ingested"]
    assert roclake.column("SELECT kernel_name FROM dispatches ORDER BY 1") == ["new", "old"]


@pytest.mark.parametrize("tail", [b"", b'"KERNEL_DISP'])
def test_r05_a_file_that_changes_while_read_is_deferred(roclake, inbox, monkeypatch, tail):
    path = trace(inbox, ["a"])
    path.write_bytes(path.read_bytes() + tail)
    [reader] = [type(reader) for reader in READERS if reader.format == "rocprofv3-csv"]
    read = reader.read

    def read_while_the_job_writes(self, source):
        os.utime(path, (1, 1))
        return read(self, source)

    with monkeypatch.context() as patch:
        patch.setattr(reader, "read", read_while_the_job_writes)
        assert statuses(roclake.ingest(inbox)) == ["deferred"]
    assert roclake.value("SELECT (SELECT count(*) FROM captures) + count(*) FROM quarantine") == 0

    trace(inbox, ["a", "b"])
    assert statuses(roclake.ingest(inbox)) == ["ingested"]


def test_a_source_is_deferred_until_it_has_settled(roclake, inbox):
    write_kernel_trace(inbox / "fresh")
    old = time.time() - 301
    os.utime(write_kernel_trace(inbox / "settled"), (old, old))

    ingestion = Ingestion([inbox], Settings(lake=str(roclake.lake), workers=0))
    ingestion.discover(settle_seconds=300)

    assert [outcome.status for outcome in ingestion.execute().captures] == ["deferred", "ingested"]


def test_an_ingest_older_than_the_grace_period_commits_nothing(roclake, inbox):
    write_kernel_trace(inbox)
    assert statuses(roclake.ingest(inbox, env={"ROCLAKE_GRACE_HOURS": "1e-12"})) == ["deferred"]
    assert roclake.rows("FROM captures") == []


def test_without_its_memory_of_sources_a_run_finds_duplicates(roclake, inbox):
    for night in range(20):  # enough to have the segments merged
        write_kernel_trace(inbox / f"night{night}")
        ingestion = Ingestion([inbox], Settings(lake=str(roclake.lake), workers=0))
        ingestion.discover()
        assert len(ingestion.jobs) == 1
        ingestion.execute()
    assert len(list((roclake.lake / "state/sources").iterdir())) < 10
    shutil.rmtree(roclake.lake / "state/sources")

    assert statuses(roclake.ingest(inbox)) == ["duplicate"] * 20
