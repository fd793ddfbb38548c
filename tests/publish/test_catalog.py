import dataclasses
import json
import shutil

import pyarrow.parquet as pq
import pytest

from roclake.analysis import rollup_registry as rollups
from roclake.analysis.rollup_registry import ROLLUPS
from roclake.ingest.run import Ingestion
from roclake.lake.catalog import Draft
from roclake.lake.layout import open_lake
from roclake.lake.manifests import Manifests
from roclake.publish import catalog as publish
from roclake.publish.rederive import plan
from roclake.schema.tables import TABLES
from roclake.settings import Settings
from tests.support.rocpd import training_step
from tests.support.rocprofv3 import Process, write_kernel_trace
from tests.support.warehouse import with_plain_duckdb

COUNT = "SELECT count(*) FROM dispatches"


@pytest.fixture
def filled(roclake, inbox):
    write_kernel_trace(inbox / "first", ["a", "b"])
    roclake.ingest(inbox)
    return Settings(lake=str(roclake.lake), workers=0)


def commit_without_publishing(folder, settings):
    write_kernel_trace(folder, ["c"])
    ingestion = Ingestion([folder], settings)
    ingestion.discover()
    assert ingestion.execute().ingested == 1


def test_an_empty_lake_has_every_view_with_its_declared_columns(lake, inbox):
    lake.ingest(inbox)
    with lake.connect() as catalog:
        for name, table in TABLES.items():
            assert catalog.sql(f"FROM {name}").columns == table.schema.names, name
            assert catalog.sql(f"FROM {name}").fetchall() == []


def test_not_collected_is_null_and_not_zero(roclake, filled):
    query = "SELECT collected, rows FROM evidence WHERE kind = '{}'"
    assert roclake.rows(query.format("dispatches")) == [{"collected": True, "rows": 2}]
    assert roclake.rows(query.format("counters")) == [{"collected": False, "rows": None}]


def test_plain_duckdb_reads_the_catalog_from_any_folder(roclake, filled):
    assert with_plain_duckdb(roclake.lake, COUNT) == 2


def test_a_moved_lake_works_at_once_and_in_plain_duckdb_after_a_publish(roclake, filled, inbox):
    roclake.lake = roclake.lake.rename(roclake.lake.with_name("moved"))
    assert roclake.value(COUNT) == 2
    assert roclake("publish").exit_code == 0
    assert with_plain_duckdb(roclake.lake, COUNT) == 2
    assert roclake.ingest(inbox)["duplicate"] == 1


def test_a_copied_lake_reads_its_own_files(roclake, filled):
    original = roclake.lake
    roclake.lake = shutil.copytree(original, original.with_name("copy"))
    next((original / "tables/dispatches").rglob("*.parquet")).write_bytes(b"spoilt")
    assert roclake.value(COUNT) == 2


@pytest.mark.parametrize("damage", [b"", b"junk" * 5000, None])
def test_losing_the_catalog_loses_nothing(roclake, filled, damage):
    catalog = roclake.lake / "catalog.duckdb"
    catalog.unlink() if damage is None else catalog.write_bytes(damage)
    (roclake.lake / "catalog.duckdb.wal").write_bytes(b"stale")
    assert roclake.value("SELECT sum(calls) FROM kernel_summary") == 2
    assert with_plain_duckdb(roclake.lake, COUNT) == 2


def test_files_that_no_manifest_lists_are_invisible(roclake, filled):
    [file] = (roclake.lake / "tables/dispatches").rglob("*.parquet")
    shutil.copy(file, file.with_name("orphan.parquet"))
    roclake("publish", "--rebuild")
    assert roclake.value(COUNT) == 2


def test_a_column_that_an_older_file_lacks_is_null(roclake, filled):
    [file] = (roclake.lake / "tables/dispatches").rglob("*.parquet")
    pq.write_table(pq.ParquetFile(file).read().drop_columns(["stream"]), file)
    assert roclake.column("SELECT stream FROM dispatches") == [None, None]


def test_an_open_reader_neither_blocks_a_publish_nor_hides_it(lake, filled, inbox):
    with lake.connect() as before:
        write_kernel_trace(inbox / "second", ["c"])
        lake.ingest(inbox)
        assert before.sql(COUNT).fetchall() == [(2,)]
        assert lake.sql(COUNT)[0].to_pylist() == [3]


def test_of_two_publishers_the_older_view_never_wins(roclake, filled, inbox, tmp_path):
    store = open_lake(filled)
    commit_without_publishing(inbox / "second", filled)
    slow = Draft(store, tmp_path)
    publish.update(slow, filled)
    commit_without_publishing(inbox / "third", filled)
    publish.publish(store, filled)

    assert not slow.swap_in()
    assert roclake.value(COUNT) == 4


def test_publish_reads_only_the_manifests_that_are_new(roclake, filled, inbox):
    [first] = (roclake.lake / "manifests").iterdir()
    first.write_text("unreadable")
    commit_without_publishing(inbox / "second", filled)

    assert json.loads(roclake("status", "--json").stdout)["unpublished"] == 1
    assert roclake("publish").exit_code == 0
    assert roclake.value(COUNT) == 3
    assert f"{first.name}: the manifest is damaged" in roclake("publish", "--rebuild").stderr


def test_publish_fills_in_rollups_for_captures_ingested_before_them(roclake, inbox, monkeypatch):
    process = Process(inbox)
    process.kernels(["a", "b"])
    process.api_calls(["hipLaunchKernel"] * 2)
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(rollups, "applies", lambda rollup, counts: False)
        earlier_release.setattr(plan, "ROLLUPS", ())
        roclake.ingest(inbox)
        assert roclake.rows("FROM kernel_summary") == []

    assert "filled in for 1" in roclake("publish").stdout
    assert roclake.value("SELECT sum(total_ns) FROM kernel_summary") == 2000
    assert roclake.value("SELECT verdict FROM coverage") == "consistent"
    assert "filled in" not in roclake("publish").stdout

    newer = tuple(dataclasses.replace(rollup, version=99) for rollup in ROLLUPS)
    monkeypatch.setattr(plan, "ROLLUPS", newer)
    assert "filled in for 1" in roclake("publish").stdout
    assert roclake.value("SELECT sum(total_ns) FROM kernel_summary") == 2000


def test_a_commit_that_loses_a_race_decides_again(filled):
    manifests = Manifests(open_lake(filled))
    [capture_id], asked = manifests.revisions(), []

    def decide(latest):
        asked.append(latest.revision)
        if len(asked) == 1:
            manifests.commit(capture_id, lambda other: other.revised("rival", warnings=("won",)))
        return latest.revised("mine")

    committed = manifests.commit(capture_id, decide)

    assert (asked, committed.revision, committed.warnings) == ([1, 2], 3, ("won",))


def test_a_lake_of_a_newer_format_is_refused(roclake, filled, inbox):
    (roclake.lake / "lake.json").write_text('{"format_version": 99}')
    for command in (["sql", "SELECT 1"], ["ingest", inbox]):
        result = roclake(*command)
        assert result.exit_code == 1
        assert "format version 99" in result.stderr


def test_a_captures_files_are_named_once_however_many_views_it_has(roclake, inbox, lake):
    for pid in (1, 2):
        training_step(pid=pid, seed=pid).save(inbox / f"{pid}.db")
    write_kernel_trace(inbox / "csv", ["a", "b", "c"])
    roclake.ingest(inbox)

    with lake.connect() as catalog:
        macros = catalog.sql("SELECT name FROM _macros").fetchall()
        lists = [catalog.sql(f"SELECT {macro}()") for (macro,) in macros]
        sizes = sorted(len(names.fetchall()[0][0].split("\n")) for names in lists)
    assert sizes == [1, 2]
    for view in ("dispatches", "api_calls"):
        stored = (roclake.lake / "tables" / view).rglob("*.parquet")
        rows = sum(pq.read_metadata(path).num_rows for path in stored)
        assert with_plain_duckdb(roclake.lake, f"SELECT count(*) FROM {view}") == rows > 0


def test_an_old_file_that_is_lost_does_not_keep_new_captures_out(roclake, inbox, filled):
    [old] = (roclake.lake / "tables/dispatches").rglob("*.parquet")
    old.unlink()
    write_kernel_trace(inbox / "second", ["c"])

    [new] = [c for c in roclake.ingest(inbox)["captures"] if c["status"] == "ingested"]

    assert roclake.value(f"{COUNT} WHERE capture_id = '{new['capture_id']}'") == 1
    assert "roclake verify" in roclake("sql", COUNT).stderr
