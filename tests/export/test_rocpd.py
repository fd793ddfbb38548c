import json
import sqlite3
from collections import Counter
from contextlib import closing

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from roclake import Lake
from roclake.export.rocpd import write_rocpd
from roclake.formats.rocpd import READERS, overflow
from roclake.formats.toolkit.sqlite import Kind
from roclake.schema.facts import Facts
from roclake.schema.tables import TABLES
from roclake.schema.tables.table import READ_ROLES
from roclake.support.errors import RoclakeError
from tests.support import rocprofv3
from tests.support.reading import read_folder
from tests.support.rocpd import ORIGIN_NS, training_step, with_later_records

VIEWS = [name for name, table in TABLES.items() if table.role in READ_ROLES]
TEXTS = st.text() | st.sampled_from([',"n":7,', "\\", '"}', "a,"])
both_versions = pytest.mark.parametrize("version", [3, 4])


def events_of(source, folder):
    lake = Lake(folder)
    assert lake.ingest(source, workers=0).ingested == 1
    with closing(lake.connect()) as connection:
        return {view: connection.sql(f"FROM {view}").to_arrow_table() for view in VIEWS}


def write(path, version, events, facts=None):
    return write_rocpd(path, version, facts or Facts(pid=700), lambda v: events[v].to_batches())


def query(path, sql):
    with closing(sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)) as db:
        return db.execute(sql).fetchall()


def names(path, kind):
    listed = query(path, f"SELECT name FROM sqlite_master WHERE type = '{kind}'")
    return {name for (name,) in listed if not name.startswith("sqlite_")}


def rows(events, *without):
    return {
        view: sorted(
            table.drop_columns([n for n in without if n in table.schema.names]).to_pylist(),
            key=repr,
        )
        for view, table in events.items()
    }


@pytest.fixture(scope="module")
def step(tmp_path_factory):
    folder = tmp_path_factory.mktemp("step")
    return events_of(training_step().save(folder / "results.db"), folder / "lake")


def test_version_3_to_4_to_3_keeps_every_event(tmp_path):
    original = events = events_of(with_later_records().save(tmp_path / "a.db"), tmp_path / "lake")
    for version in (4, 3):
        write(path := tmp_path / f"{version}.db", version, events)
        events = events_of(path, tmp_path / f"lake{version}")
        assert query(path, "PRAGMA foreign_key_check") == []
        assert rows(events, "capture_id") == rows(original, "capture_id")


def test_version_4_keeps_its_own_tables_and_columns_whatever_it_carries(step, tmp_path):
    later = events_of(with_later_records().save(tmp_path / "a.db"), tmp_path / "lake")
    write(plain := tmp_path / "plain.db", 4, step)

    notes = write(path := tmp_path / "later.db", 4, later)

    layout = "SELECT c.name FROM sqlite_master t, pragma_table_info(t.name) c WHERE t.type='table'"
    assert (len(names(path, "table")), query(path, layout)) == (27, query(plain, layout))
    assert any("PC samples" in note for note in notes)
    assert query(
        path,
        "SELECT timestamp, exec_mask, instruction FROM rocpd_gpu_pc_sample "
        "JOIN rocpd_disassembly_data USING (code_object_id, code_object_offset)",
    ) == [(ORIGIN_NS + 7_060, str(2**64 - 1), "s_waitcnt")]
    assert query(path, "SELECT graph_exec_id FROM rocpd_graph_launch") == [(4,)]
    assert query(path, "SELECT counter_name FROM counters_collection") == [("SQ_WAVES",)]


@given(st.lists(st.tuples(st.none() | st.integers(0, 2**64 - 1), st.none() | TEXTS), min_size=1))
def test_any_number_and_text_comes_back_out_of_extdata(records):
    numbers, texts = zip(*records, strict=True)
    columns = {"text": pa.array(texts, pa.string()), "n": pa.array(numbers, pa.uint64())}

    extdata = overflow.packed(columns, pa.array(['{"own":true}'] * len(records)))

    assert [json.loads(text).get("text") for text in extdata.to_pylist()] == list(texts)
    assert overflow.unpacked(extdata, "text", Kind.TEXT).to_pylist() == list(texts)
    assert overflow.unpacked(extdata, "n", Kind.UNSIGNED).to_pylist() == list(numbers)


@both_versions
def test_a_capture_without_events_is_refused_and_not_written_empty(step, inbox, version):
    only_agents = {view: rows if view == "agents" else rows[:0] for view, rows in step.items()}

    with pytest.raises(RoclakeError, match="no event"):
        write(inbox / "out.db", version, only_agents)
    assert list(inbox.iterdir()) == []


@both_versions
def test_the_views_answer_in_sqlite_with_the_oss_ids(step, tmp_path, version):
    write(path := tmp_path / "out.db", version, step)

    assert len(names(path, "table")) == {3: 20, 4: 27}[version]
    # A sampled counter has no thread.
    assert query(path, "SELECT id, tid FROM rocpd_info_thread") == [(1, 701), (2, 0)]
    counts = {view: len(query(path, f"SELECT * FROM {view}")) for view in names(path, "view")}
    assert {view: n for view, n in counts.items() if not view.startswith("rocpd_")} == {
        **dict.fromkeys(("code_objects", "stream_args", "scratch_memory"), 0),
        **dict.fromkeys(("processes", "region_args", "events_args"), 1),
        **dict.fromkeys(("memory_copies", "memory_allocations", "counters_collection"), 1),
        **dict.fromkeys(("kernels", "kernel_symbols", "top_kernels", "busy", "pmc_events"), 2),
        **dict.fromkeys(("threads", "regions", "samples", "sample_regions"), 2),
        "regions_and_samples": 4,
        "top": 5,
        "pmc_info": 3,
    }
    assert query(path, "SELECT name, pid, tid, agent_log_index, start, duration FROM kernels") == [
        ("gemm", 700, 701, 1, ORIGIN_NS + 1_000, 1_000),
        (None, 700, 701, 2, ORIGIN_NS + 3_000, 500),
    ]
    assert query(path, "SELECT counter_name, value, tid FROM counters_collection") == [
        ("SQ_WAVES", 30, 701)
    ]
    assert query(path, "SELECT size, pid, tid FROM memory_copies") == [(1024, 700, 701)]
    [(stack,)] = query(path, "SELECT call_stack FROM regions WHERE category = 'HIP_RUNTIME_API'")
    assert json.loads(stack)["frames"][0]["program_counter"]["function"] == "main"


@both_versions
def test_a_csv_capture_becomes_a_database_and_unknown_sizes_stay_unknown(inbox, tmp_path, version):
    process = rocprofv3.Process(inbox)
    kernels = [rocprofv3.Kernel(name, counters={"SQ_WAVES": 4}) for name in ("gemm", "it's")]
    process.agents()
    process.kernels(kernels)
    process.counters(kernels)
    process.copies(["HOST_TO_DEVICE"])
    process.streamed_counters({"SQ_WAVES[XCC: 1, SE: 2, Instance: 3]": 4})
    original = events_of(inbox, tmp_path / "lake")

    notes = write(path := tmp_path / "out.db", version, original)

    assert any("memory_copies" in note for note in notes)
    assert query(path, "PRAGMA foreign_key_check") == []
    before, after = (
        rows(events, "capture_id", "event_id", "instance", "pid")
        for events in (original, events_of(path, tmp_path / "again"))
    )
    for view in ("dispatches", "memory_copies", "counters"):
        assert before[view] == after[view] != []


@pytest.mark.parametrize("run", ["1121", "1126", "1211", "1215", "1219", "1223", "1230a"])
def test_a_written_file_has_a_real_ones_tables_columns_and_rows(shared, tmp_path, run):
    real = shared / f"captures/rocpd/gemm-{run}/results.db"
    [found] = read_folder(real.parent, READERS)
    for version in (4, 3):
        path = tmp_path / f"{version}.db"
        assert (
            write_rocpd(path, version, found.capture.facts, lambda v: found.batches.get(v, []))
            == []
        )
        # The plain views show row ids, which mean something only within one file.
        for view in (view for view in names(real, "view") if not view.startswith("rocpd_")):
            ours, theirs = (Counter(query(db, f"SELECT * FROM {view}")) for db in (path, real))
            assert ours == theirs, view
    for kind in ("table", "view"):
        assert names(path, kind) == names(real, kind)
        for name in names(real, kind):
            detail = ", type, `notnull`" if kind == "table" else ""
            columns = f"SELECT lower(name){detail} FROM pragma_table_info('{name}')"
            assert query(path, columns) == query(real, columns)


def test_a_failed_write_leaves_nothing(step, inbox):
    asked = set()

    def failing_on_the_second_pass(view):
        if view == "counters" and view in asked:
            raise OSError("the lake went away")
        asked.add(view)
        return step[view].to_batches()

    with pytest.raises(OSError, match="went away"):
        write_rocpd(inbox / "out.db", 3, Facts(), failing_on_the_second_pass)
    assert list(inbox.iterdir()) == []
