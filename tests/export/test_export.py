import csv
import json
import sqlite3
import uuid
from collections import defaultdict
from contextlib import closing
from decimal import Decimal

import fsspec
import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from roclake.export.perfetto.lanes import Lanes
from tests.support import viewer
from tests.support.archives import FORMULA, files_under, flip_bit, views_of
from tests.support.rocprofv3 import Call, Kernel, Process, write_pc_samples

TRACE_VIEWS = ["waves", "wave_instructions", "wave_states", "occupancy", "instruction_listing"]
TRACE_VIEWS += ["instruction_stats", "trace_counters", "trace_clocks", "other_simd_instructions"]


def export(roclake, capture_id, format, out, *flags):
    result = roclake("export", capture_id[:8], "--format", format, "--out", out, *flags)
    assert result.exit_code == 0, result.output
    return result


def only_capture(roclake, inbox):
    [capture] = roclake.ingest(inbox)["captures"]
    return capture["capture_id"]


def test_raw_gives_every_original_file_back(filled, model, tmp_path):
    export(filled, model.ids["n1"], "raw", tmp_path / "out")

    originals = files_under(model.sources / "n1")
    del originals["roclake.toml"]
    assert files_under(tmp_path / "out") == originals


@pytest.mark.parametrize(("format", "victim"), [("perfetto", "out"), ("csv", "out/dispatches.csv")])
def test_only_force_overwrites_and_it_spares_other_files(filled, model, tmp_path, format, victim):
    work = tmp_path / "work"
    (work / victim).parent.mkdir(parents=True)
    mine = {victim: b"mine", f"{victim}.bak": b"mine too"}
    for name, data in mine.items():
        (work / name).write_bytes(data)

    refused = filled("export", model.ids["n1"], "--format", format, "--out", work / "out")

    assert (refused.exit_code, files_under(work)) == (2, mine)
    assert "--force" in refused.stderr
    export(filled, model.ids["n1"], format, work / "out", "--force")
    assert b"gemm" in (work / victim).read_bytes()
    assert (work / f"{victim}.bak").read_bytes() == b"mine too"


def test_a_dash_is_not_taken_for_the_name_of_a_folder(filled, model, inbox, monkeypatch):
    monkeypatch.chdir(inbox)

    for command in (("archive", "create"), ("export", model.ids["n1"], "--format", "csv")):
        assert filled(*command, "--out", "-").exit_code == 2
    assert not list(inbox.iterdir())


@pytest.mark.parametrize("format", ["raw", "parquet"])
def test_damage_in_the_lake_is_not_exported(filled, model, tmp_path, format):
    for path in (*filled.lake.glob("raw/*"), *filled.lake.glob("tables/dispatches/*/*/*/*")):
        flip_bit(path)

    result = filled("export", model.ids["n1"], "--format", format, "--out", tmp_path / "to/out")

    assert result.exit_code == 1
    assert not list((tmp_path / "to").iterdir())


def test_parquet_has_each_views_rows_and_can_go_to_a_url(filled, model):
    url = f"memory://{uuid.uuid4().hex}"

    export(filled, model.ids["n2"], "parquet", url)

    with fsspec.open(f"{url}/dispatches.parquet") as stream:
        rows = pq.read_table(stream).to_pylist()
    assert rows == filled.rows(f"FROM dispatches WHERE capture_id = '{model.ids['n2']}'")


def test_in_csv_a_name_that_starts_like_a_formula_stays_text(roclake, inbox, tmp_path):
    Process(inbox).markers([FORMULA, "@a", "-1", "a=b,\nc"])
    [capture] = roclake.ingest(inbox, "--label", "workload=+w")["captures"]

    export(roclake, capture["capture_id"], "csv", tmp_path / "out")

    def column(view, name):
        with (tmp_path / f"out/{view}.csv").open(newline="") as stream:
            return [row[name] for row in csv.DictReader(stream)]

    assert column("markers", "name") == [f"'{FORMULA}", "'@a", "'-1", "a=b,\nc"]
    assert column("captures", "workload") == ["'+w"]
    assert json.loads(column("captures", "labels")[0])["workload"] == "+w"


def test_a_csv_capture_becomes_a_database_of_either_version(filled, model, tmp_path):
    for version in (3, 4):
        export(filled, model.ids["n1"], f"rocpd{version}", tmp_path / f"{version}.db")

        with closing(sqlite3.connect(tmp_path / f"{version}.db")) as db:
            kernels = db.execute("SELECT name, duration FROM kernels ORDER BY start").fetchall()
            schema = "SELECT value FROM rocpd_metadata WHERE tag = 'schema_version'"
            assert kernels == [("gemm", 1000), ("softmax", 250), ("gemm", 1000)]
            assert db.execute(schema).fetchone()[0].startswith(str(version))


@pytest.mark.parametrize("format", ["rocpd3", "rocpd4", "viewer"])
def test_an_export_that_is_ingested_never_replaces_its_original(filled, model, inbox, format):
    export(filled, model.ids["n1"], format, inbox / "export")

    [capture] = filled.ingest(inbox)["captures"]

    assert (capture["status"], capture["capture_id"]) == ("duplicate", model.ids["n1"])
    assert views_of(filled.lake) == model.views


def test_perfetto_keeps_nanoseconds_and_overlapping_kernels(roclake, inbox, tmp_path):
    process = Process(inbox)
    overlapping = [Kernel("a", 1001, 1000), Kernel('b"', 1950, 1050), Kernel("c", 2100, 100)]
    process.kernels([*overlapping, Kernel("untimed", raw_times=(0, 0))])
    process.api_calls([Call("outer", 0, 500), Call("inner", 100, 7, correlation=9)])
    process.streamed_counters({"SQ_WAVES": 4})
    process.agents(gpus=1)

    result = export(roclake, only_capture(roclake, inbox), "perfetto", tmp_path / "t.json")

    trace = json.loads((tmp_path / "t.json").read_text(), parse_float=Decimal)
    slices = {event["name"]: event for event in trace["traceEvents"] if event["ph"] == "X"}
    times = {name: (event["ts"] * 1000, event["dur"] * 1000) for name, event in slices.items()}
    assert times == {k.name: (k.start, k.duration) for k in overlapping} | {
        "outer": (0, 500),
        "inner": (100, 7),
    }
    assert int(trace["otherData"]["origin"]) == process.origin_ns
    assert slices["a"]["tid"] == slices["c"]["tid"] != slices['b"']["tid"]
    assert slices["outer"]["tid"] == slices["inner"]["tid"] == process.pid
    assert slices["outer"]["bind_id"] == slices["a"]["bind_id"]
    assert [e["args"]["value"] for e in trace["traceEvents"] if e["ph"] == "C"] == [4]
    assert "without a sound time or value (1)" in result.stderr
    assert "agents (2 rows)" in result.stderr


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 30), st.integers(0, 20)), min_size=2))
def test_no_two_slices_of_a_lane_overlap_in_part(slices):
    rows = np.array(sorted((track, start, -start - n) for track, start, n in slices)) * [1, 1, -1]
    lanes, by_lane = Lanes(), defaultdict(list)
    for part in np.array_split(rows, 2):
        track, start, end = (column.copy() for column in part.T)
        for row, lane in zip(part, lanes.assign(track, start, end, track > 0), strict=True):
            by_lane[row[0], lane].append(row[1:])

    for (track, _), spans in by_lane.items():
        for n, (start, end) in enumerate(spans):
            assert all(e <= start or (track and e >= end) for _, e in spans[:n])


def test_a_thread_trace_survives_the_viewers_archive(filled, model, other, tmp_path):
    path = tmp_path / "t.rocprof-capture"
    assert "shader_data (1 row)" in export(filled, model.ids["t1"], "viewer", path).stderr

    assert only_capture(other, path) == model.ids["t1"]

    views = [*TRACE_VIEWS, "source_files", "hidden_latency", "trace_summary"]
    assert views_of(other.lake, views) == {view: model.views[view] for view in views}
    assert other.rows("SELECT workload, run FROM captures") == [
        {"workload": "tune:a/b", "run": "t1"}
    ]
    assert filled.ingest(path)["duplicate"] == 1


def test_a_dispatch_capture_survives_the_viewers_archive(roclake, inbox, other, tmp_path):
    process = Process(inbox)
    kernels = [Kernel("gemm<é, 2>", grid=(8, 4, 2), counters={"SQ_WAVES": 0.5}), Kernel("norm")]
    process.kernels(kernels)
    process.counters(kernels)
    process.api_calls(["hipLaunchKernel"] * 2)
    process.markers(["step"])
    process.streamed_counters({"SQ_WAVES[XCC: 1, SE: 2, Instance: 3]": 4})
    write_pc_samples(process)
    capture_id, path = only_capture(roclake, inbox), tmp_path / "d.rocprof-capture"
    export(roclake, capture_id, "viewer", path)

    assert only_capture(other, path) == capture_id

    for query in (
        "SELECT * EXCLUDE (accum_vgpr_count, kernel_id) FROM dispatches",
        "SELECT * EXCLUDE (code_object_offset) FROM pc_samples",
        *(f"FROM {view}" for view in ("api_calls", "markers", "counters", "counter_samples")),
    ):
        assert other.rows(query) == roclake.rows(query) != []
    version, manifest, _ = viewer.unpack(path.read_bytes())
    [first, _], [call, *_] = (manifest["capture"][key] for key in ("dispatches", "hostCalls"))
    assert (version, manifest["observation_count"]) == (3, 3)
    assert (first["start"], first["grid"], call["operations"]) == (0, "8 × 4 × 2", [first["id"]])
    assert manifest["capture"]["origin"] == str(process.origin_ns)


def test_a_capture_over_the_viewers_manifest_cap_leaves_no_file(filled, model, tmp_path):
    out, env = tmp_path / "to/a.rocprof-capture", {"ROCLAKE_ARCHIVE__MAX_MANIFEST_MIB": "0.001"}

    result = filled("export", model.ids["n1"], "--format", "viewer", "--out", out, env=env)

    assert result.exit_code == 1
    assert "rocpd3" in result.stderr
    assert not list(out.parent.iterdir())
