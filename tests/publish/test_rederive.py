"""An old lake catches up with new readers and rollups."""

import json
import shutil
from dataclasses import replace

import pytest

from roclake import Lake
from roclake.analysis.rollup_registry import ROLLUPS, compute_rollups
from roclake.api import ingest as api
from roclake.formats.registry import readers
from roclake.lake.layout import open_lake
from roclake.lake.manifests import Manifests
from roclake.lake.parquet import fetch_tables
from roclake.publish.rederive import plan, rollups
from roclake.settings import Settings
from tests.support.rocprofv3 import Process
from tests.support.torch_jobs import Trace, label_night, write_json


def settings_of(roclake, **more):
    return Settings(lake=str(roclake.lake), **more)


def backlog(roclake):
    return json.loads(roclake("status", "--json").stdout)["rederivation"]


@pytest.fixture
def newer_reader(monkeypatch):
    reader = type(readers()["rocprofv3-csv"])
    return lambda: monkeypatch.setattr(reader, "version", reader.version + 1)


def test_a_budget_takes_the_latest_workload_first_and_the_rest_later(roclake, inbox, newer_reader):
    for night, workload in enumerate(["old", "new", "new"]):
        Process(label_night(inbox / str(night), night, workload)).kernels(["gemm"])
    roclake.ingest(inbox)
    before = roclake.rows("SELECT capture_id, labels, ingested_at FROM captures ORDER BY 1")
    newer_reader()
    assert "3 captures to re-derive" in roclake("status").stdout

    assert api.rederive(settings_of(roclake, rederive_minutes=1e-9)) == 1
    assert roclake.column("SELECT run FROM captures WHERE revision = 2") == ["night-2"]
    assert backlog(roclake)["pending"] == 2
    assert [api.rederive(settings_of(roclake)) for _ in range(2)] == [2, 0]
    assert roclake.rows("SELECT capture_id, labels, ingested_at FROM captures ORDER BY 1") == before


def test_a_capture_without_its_files_is_listed_and_not_tried_again(roclake, inbox, newer_reader):
    source = Process(inbox).kernels(["gemm"])
    roclake.ingest(inbox)
    shutil.rmtree(roclake.lake / "raw")
    kept = source.rename(source.with_suffix(".elsewhere"))
    newer_reader()

    assert [api.rederive(settings_of(roclake)) for _ in range(2)] == [0, 0]
    left = backlog(roclake)
    assert (left["pending"], [row["source"] for row in left["needs_source"]]) == (0, [str(source)])
    assert roclake.column("SELECT revision FROM captures") == [2]
    kept.rename(source)
    assert roclake("reingest", "--outdated").exit_code == 0
    assert backlog(roclake)["needs_source"] == []


def test_only_an_outdated_rollup_and_its_readers_are_recomputed(roclake, inbox, monkeypatch):
    process = Process(inbox)
    process.kernels(["a", "b"])
    process.api_calls(["hipLaunchKernel"] * 2)
    roclake.ingest(inbox)
    manifests, fetched = Manifests(open_lake(settings_of(roclake))), []
    [old] = manifests.live()

    def fetch(store, manifest, views, folder):
        fetched.extend(views)
        return fetch_tables(store, manifest, views, folder)

    newer = [replace(r, version=99) if r.table.name == "kernel_shapes" else r for r in ROLLUPS]
    monkeypatch.setattr(plan, "ROLLUPS", newer)
    monkeypatch.setattr(rollups, "fetch_tables", fetch)
    roclake("publish")
    [new] = manifests.live()
    assert [view for view in new.tables if new.tables[view] != old.tables[view]] == [
        "kernel_shapes"
    ]
    assert fetched == ["dispatches"]


def test_values_under_old_and_new_settings_never_share_a_series(roclake, inbox):
    for night in range(4):
        Process(label_night(inbox / str(night), night)).kernels(["gemm", "exchange"])
    roclake.ingest(inbox)
    changed = settings_of(roclake, analysis={"communication_kernels": "exchange"})
    query = "SELECT basis, runs FROM series WHERE kind = 'gpu_time' ORDER BY 1"
    api.publish(changed, rederive_minutes=1e-9)
    assert roclake.rows(query) == [{"basis": "run", "runs": 1}, {"basis": "superseded", "runs": 3}]
    api.publish(changed)
    assert roclake.rows(query) == [{"basis": "run", "runs": 4}]


def test_each_rollup_needs_only_its_declared_inputs(shared, tmp_path):
    captures = shared / "captures"
    sources = [shared / "workloads" / name for name in ("resnet-train", "vllm-mixed", "qwen-h100")]
    sources += [captures / "rocprofv3-csv", captures / "rocpd-synthetic", captures / "att-decoded"]
    settings = Settings(lake=str(tmp_path / "lake"), counters={"definitions": {"w": "SQ_WAVES"}})
    run = api.IngestRun(sources, settings.model_copy(update={"workers": 0}))
    run.load(lambda done, total: None)
    store, compared = open_lake(settings), set()
    for manifest in Manifests(store).live():
        for rollup in (one for one in ROLLUPS if manifest.counts.get(one.table.name)):
            view, names = rollup.table.name, rollup.table.file_schema.names
            files = fetch_tables(store, manifest, rollup.inputs, tmp_path)
            compute_rollups(files, manifest.facts, settings, tmp_path, [rollup])
            stored = fetch_tables(store, manifest, [view], tmp_path)[view]
            alone, whole = (
                sorted(map(repr, file.read(names).to_pylist())) for file in (files[view], stored)
            )
            assert alone == whole, (view, manifest.source)
            compared.add(view)
    assert {rollup.table.name for rollup in ROLLUPS} - compared <= {"activity_summary"}


def write_servers(inbox):
    """What the first release grouped wrongly: companions, merged files and a newer API's trace."""

    def trace(rank=None, kernels=1):
        one = Trace(rank, 2)
        for _ in range(kernels):
            one.kernel("gemm", 100)
        return one

    trace().write(inbox / "vllm/graph_execution.json.gz")
    trace(kernels=5).write(inbox / "vllm/capture_traces/graph_capture_rank_0.1.pt.trace.json.gz")
    for folder in ("both", "merged"):
        ranks = [trace(rank, 2 + rank) for rank in range(2)]
        merged = [
            event | {"pid": f"[TP0{rank}] {event['pid']}"}
            for rank, one in enumerate(ranks)
            for event in one.events
        ]
        write_json(inbox / folder / "merged-17.5.trace.json.gz", {"traceEvents": merged})
        for rank, one in enumerate(ranks if folder == "both" else ()):
            one.write(inbox / folder / f"17.5-TP-{rank}.trace.json.gz")
    process = Process(inbox / "csv", "7001")
    process.kernels(["gemm"])
    process.api_calls(["hipFileRead"]).rename(process.path("hipfile_api_trace.csv"))


CAPTURES = """
SELECT workload, rank, (SELECT count(*) FROM dispatches d WHERE d.capture_id = c.capture_id) AS n,
    (SELECT count(*) FROM api_calls a WHERE a.capture_id = c.capture_id) AS calls
FROM captures c ORDER BY ALL
"""


@pytest.mark.parametrize("sources", ["purged", "ingested again"])
def test_companions_and_merged_files_are_regrouped_and_old_ids_resolve(
    roclake, inbox, tmp_path, release, sources
):
    write_servers(inbox)
    release(roclake.lake, "ingest", inbox, "--workers", 0, "--label", "owner=ml")
    query = "SELECT capture_id FROM captures WHERE workload = '{}'"
    companion, trace = (roclake.value(query.format(name)) for name in ("capture_traces", "vllm"))
    fresh = Lake(tmp_path / "fresh")
    fresh.ingest(inbox, workers=0)
    shutil.rmtree(inbox) if sources == "purged" else roclake.ingest(inbox)

    api.rederive(settings_of(roclake))

    assert roclake.rows(CAPTURES) == fresh.sql(CAPTURES).to_pylist()
    assert roclake.column("SELECT DISTINCT labels['owner'] FROM captures") == ["ml"]
    assert backlog(roclake) == {"pending": 0, "needs_source": [], "failed": [], "archived": []}
    assert roclake("compare", companion, trace).exit_code == 0
    assert (
        roclake("export", companion[:8], "--format", "raw", "--out", tmp_path / "raw").exit_code
        == 0
    )
    assert len(list((tmp_path / "raw").rglob("*.json.gz"))) == 2
    relabelled = json.loads(roclake("relabel", companion, "--set", "a=b", "--json").stdout)
    assert [capture["capture_id"] for capture in relabelled["captures"]] == [trace]
    assert roclake("verify").exit_code == 0


@pytest.mark.parametrize("damage", ["deleted", "overwritten"])
def test_a_failing_rollup_is_listed_and_goes_last(roclake, inbox, damage):
    for night in range(3):
        Process(label_night(inbox / str(night), night)).kernels(["gemm", "exchange"])
    roclake.ingest(inbox)
    changed = settings_of(roclake, analysis={"communication_kernels": "exchange"})
    newest = max(Manifests(open_lake(changed)).live(), key=lambda one: one.captured_at)
    file = roclake.lake / newest.tables["dispatches"].path
    intact = file.read_bytes()
    file.unlink()
    if damage == "overwritten":
        file.write_bytes(b"x" * len(intact))

    done = [api.publish(changed, rederive_minutes=1e-9).backfilled for _ in range(3)]

    assert done == [0, 1, 1]
    assert [row["capture_id"] for row in backlog(roclake)["failed"]] == [newest.capture_id]
    file.write_bytes(intact)
    assert api.publish(changed).backfilled == 1
    assert (backlog(roclake)["pending"], backlog(roclake)["failed"]) == (0, [])


def test_a_damaged_input_does_not_cost_a_capture_its_rollups(roclake, inbox):
    trace = Trace()
    with trace.range("ProfilerStep#1"):
        trace.kernel("gemm", 100)
    trace.write(inbox / "trace.json")
    roclake.ingest(inbox)
    changed = settings_of(roclake, analysis={"warmup_steps": 3})
    [stored] = Manifests(open_lake(changed)).live()
    file = roclake.lake / stored.tables["markers"].path
    file.unlink()
    file.write_bytes(b"x" * stored.tables["markers"].size)

    assert api.publish(changed).backfilled == 0
    assert roclake.column("SELECT kernels FROM steps") == [1]
    assert file.name in backlog(roclake)["failed"][0]["reason"]
