"""Exports under the views of a real rocprofv3 database, which AMD's converter reads through."""

import json
import sqlite3
from contextlib import closing

import pytest

from tests.export.test_rocpd import both_versions, events_of, query, rows, write
from tests.support import rocprofv3
from tests.support.cli import Roclake
from tests.support.torch_jobs import Trace

REAL = "captures/rocpd/gemm-1230a/results.db"
SOURCES = (
    *("rocprofv3-csv/sys-trace", "rocprofv3-csv/docs-markers", "rocprof-v1/matmult-hip-hsa"),
    *("rocprof-compute/mi300x-vcopy", "rocpd-synthetic/v3.1.0.db", "../workloads/mi250-minitoy"),
)
# AMD's view, and the rows of the lake that it shows.
SHOWN = {
    "kernels": "dispatches",
    "memory_copies": "memory_copies",
    "memory_allocations": "memory_allocations",
    "code_objects": "code_objects",
}


@pytest.fixture(scope="module")
def amds(shared):
    """Opens an export with the real file's views in place of its own, as AMD's importer does."""
    listed = "SELECT sql FROM sqlite_master WHERE type = 'view' AND name NOT LIKE 'rocpd_%'"
    views = [sql.replace("CREATE", "CREATE TEMP", 1) for (sql,) in query(shared / REAL, listed)]

    def opened(path):
        db = sqlite3.connect(path)
        db.executescript(";".join(views))
        return closing(db)

    return opened


def fields(value, path=""):
    """The paths and types of a JSON object's members."""
    if not isinstance(value, dict):
        return {(path, type(value))}
    return {one for key, member in value.items() for one in fields(member, f"{path}.{key}")}


def count(db, rows):
    return db.execute(f"SELECT count(*) FROM {rows}").fetchone()[0]


@pytest.mark.parametrize("source", SOURCES)
def test_every_record_shows_and_has_what_the_converter_looks_up(shared, amds, tmp_path, source):
    roclake, path = Roclake(tmp_path / "lake"), tmp_path / "out.db"
    capture_id = roclake.ingest(shared / "captures" / source)["captures"][0]["capture_id"]
    assert roclake("export", capture_id, "--format", "rocpd3", "--out", path).exit_code == 0
    [(real_agent,)] = query(shared / REAL, "SELECT extdata FROM rocpd_info_agent LIMIT 1")
    stored = {
        "regions": "rocpd_region",
        "samples": "rocpd_sample",
        "pmc_info": "rocpd_info_pmc",
        "counters_collection": """(SELECT DISTINCT dispatch_id, name FROM rocpd_pmc_event
            JOIN rocpd_kernel_dispatch USING (event_id) JOIN rocpd_info_pmc p ON p.id = pmc_id)""",
    }

    with amds(path) as db:
        for view, own in SHOWN.items():
            expected = f"SELECT count(*) FROM {own} WHERE capture_id = '{capture_id}'"
            assert count(db, view) == roclake.value(expected), view
        assert {view: count(db, view) for view in stored} == {
            view: count(db, table) for view, table in stored.items()
        }
        assert count(db, "regions_and_samples") + count(db, "kernels") > 0
        assert count(db, "processes WHERE coalesce(trim(command), '') = ''") == 0
        assert count(db, "memory_allocations WHERE type = 'ALLOC' AND agent_name IS NULL") == 0
        agents = db.execute("SELECT absolute_index, extdata FROM rocpd_info_agent").fetchall()
    assert len({index for index, _ in agents} - {None}) == len(agents)
    for index, extdata in agents:
        assert fields(json.loads(extdata)) >= fields(json.loads(real_agent))
        assert json.loads(extdata)["node_id"] == index


@both_versions
def test_a_copy_without_a_thread_gets_that_of_its_call(shared, tmp_path, version):
    events = events_of(shared / "captures/rocprofv3-csv/sys-trace", tmp_path / "lake")
    write(path := tmp_path / "out.db", version, events)
    callers = {call["correlation_id"]: call["tid"] for call in events["api_calls"].to_pylist()}
    for view, size in (("memory_copies", 3), ("memory_allocations", 18)):
        found = query(path, f"SELECT stack_id, tid FROM {view}")
        assert len(found) == size
        assert found == [(id, callers.get(id, 0)) for id, _ in found]
        assert any(tid for _, tid in found)


@both_versions
def test_what_is_filled_in_for_amd_reads_back_as_not_recorded(inbox, tmp_path, version):
    trace = Trace()
    trace.kernel("gemm", 10)
    trace.event("gpu_memcpy", "Memcpy HtoD (Host -> Device)", 500, 5, device=0, stream=0, bytes=8)
    trace.write(inbox / "trace.json")
    original = events_of(inbox, tmp_path / "lake")
    assert original["memory_copies"]["src_agent"].to_pylist() == [None]

    write(path := tmp_path / "out.db", version, original)

    again = events_of(path, tmp_path / "again")
    before, after = (rows(events, "capture_id", "memory_bytes") for events in (original, again))
    assert before["agents"] == after["agents"] != []
    for column in ("src_agent", "dst_agent", "tid"):
        assert again["memory_copies"][column].equals(original["memory_copies"][column])
    assert Roclake(tmp_path / "again").value("SELECT command FROM captures") is None


@pytest.mark.parametrize("format", ["rocpd3", "rocpd4", "viewer", "raw"])
@pytest.mark.parametrize("label", ["synthetic=true", "baseline=false"])
def test_an_export_keeps_its_labels_in_another_lake(roclake, inbox, tmp_path, format, label):
    rocprofv3.Process(inbox).kernels([rocprofv3.Kernel("gemm")])
    workload = 'it\'s "é" \\ 😀'
    report = roclake.ingest(inbox, "--label", f"workload={workload}", "--label", label)
    out = tmp_path / "sent" / {"viewer": "a.rocprof-capture", "raw": "a"}.get(format, "a.db")
    result = roclake(
        "export", report["captures"][0]["capture_id"], "--format", format, "--out", out
    )
    assert result.exit_code == 0, result.output

    other = Roclake(tmp_path / "other")
    other.ingest(out)

    kept = "SELECT workload, synthetic, labels['baseline'] AS baseline FROM captures"
    assert other.rows(kept) == roclake.rows(kept)
    assert other.value("SELECT workload FROM captures") == workload
