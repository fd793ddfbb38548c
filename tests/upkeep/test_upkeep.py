import json
import shutil

import pytest

from roclake.api import archive as archives
from roclake.api import upkeep
from roclake.formats.registry import readers
from roclake.ingest import commit
from tests.support.archives import age, files_under, flip_bit, hours_later, settings_of, views_of
from tests.support.rocprofv3 import Process, as_converted, write_kernel_trace


def table_file(roclake, capture_id, view="dispatches"):
    return next(roclake.lake.glob(f"tables/{view}/*/*/*{capture_id}/*"))


def report(roclake, *args):
    result = roclake(*args, "--json")
    return result.exit_code, json.loads(result.stdout)


def without_captures(views):
    """`captures` shows the revision, which upkeep raises."""
    return {view: rows for view, rows in views.items() if view != "captures"}


def test_verify_names_damage_and_the_reingest_that_it_suggests_repairs_it(filled, model):
    assert filled("verify").exit_code == 0
    flip_bit(table_file(filled, model.ids["n1"]))
    table_file(filled, model.ids["t1"], "waves").unlink()

    result = filled("verify")

    assert result.exit_code == 1
    assert "changed: tables/dispatches/" in result.stdout
    assert "missing: tables/waves/" in result.stdout
    assert filled(*result.stdout.partition("run: roclake ")[2].split()).exit_code == 0
    assert filled("verify").exit_code == 0
    assert without_captures(views_of(filled.lake)) == without_captures(model.views)


def test_a_raw_copy_is_repaired_only_while_its_source_is_unchanged(roclake, inbox):
    kept, edited = (write_kernel_trace(inbox / name) for name in ("kept", "edited"))
    ids = {c["source"]: c["capture_id"] for c in roclake.ingest(inbox)["captures"]}
    for copy in (roclake.lake / "raw").iterdir():
        flip_bit(copy)
    flip_bit(edited, at=-3)

    assert report(roclake, "verify")[1]["repairable"] == [ids[str(kept)]]
    status, rebuilt = report(roclake, "reingest")

    assert (status, rebuilt["rebuilt"], rebuilt["failed"]) == (3, 1, 1)
    assert [d["capture_id"] for d in report(roclake, "verify")[1]["damage"]] == [ids[str(edited)]]


def test_a_lost_or_damaged_manifest_fails_verify_and_stops_vacuum(filled, model):
    manifest = filled.lake / f"manifests/{model.ids['n1']}.1.json"
    before = files_under(filled.lake / "tables")

    for hurt in (lambda: manifest.write_text("{"), manifest.unlink):
        hurt()
        assert manifest.name in filled("verify").stdout
        with hours_later(100):
            assert filled("vacuum", "--delete").exit_code == 1
    assert files_under(filled.lake / "tables") == before


def test_reingest_takes_a_new_readers_rows_and_keeps_ids_and_labels(roclake, inbox, monkeypatch):
    as_converted(Process(inbox).kernels(["gemm", "softmax"]), ["a-1", "b-2"])
    roclake.ingest(inbox, "--label", "commit=abc", env={"ROCPROF_MAX_RECORDS": "5"})
    roclake("relabel", "--where", "true", "--set", "owner=ml")
    query = "SELECT capture_id, labels, ingested_at, start_ns "
    query += "FROM captures JOIN dispatches USING (capture_id)"
    before = roclake.rows(f"{query} ORDER BY ALL")
    shutil.rmtree(inbox)
    monkeypatch.setattr("roclake.ingest.load.derived_columns._canonical_name", str.upper)
    monkeypatch.setattr(
        type(readers()[roclake.column("SELECT format FROM captures")[0]]), "version", 9
    )

    result = roclake("reingest", env={"ROCPROF_MAX_RECORDS": "1"})

    assert result.exit_code == 0, result.output
    assert roclake.rows(f"{query} ORDER BY ALL") == before
    assert len({row["capture_id"] for row in before}) == 2
    assert roclake.column("SELECT kernel_name FROM kernel_summary ORDER BY 1") == [
        "GEMM",
        "SOFTMAX",
    ]


def test_reingest_keeps_what_each_of_two_sources_added(roclake, inbox):
    for folder, more in (("a", Process.api_calls), ("b", Process.markers)):
        process = Process(inbox / folder, origin_ns=10**15)
        process.kernels(["gemm"])
        more(process, [f"from {folder}"])
        roclake.ingest(inbox / folder)
    shutil.rmtree(inbox)

    assert roclake("reingest").exit_code == 0

    assert roclake.column(
        "SELECT name FROM api_calls UNION SELECT name FROM markers ORDER BY 1"
    ) == [
        "from a",
        "from b",
    ]


def test_remove_asks_before_it_takes_more_than_was_named(filled, model):
    assert filled("remove").exit_code == 2
    assert filled("remove", "--workload", "train").exit_code == 2
    assert "Would remove 2" in filled("remove", "--workload", "train", "--dry-run").stdout
    assert filled.value("SELECT count(*) FROM captures") == 3

    assert filled("remove", "--workload", "train", "--yes").exit_code == 0

    assert filled.column("SELECT run FROM captures") == ["t1"]
    assert filled.ingest(model.sources)["ingested"] == 0


def test_a_removal_is_undone_with_files_that_a_vacuum_under_way_cannot_take(filled, model):
    filled("remove", model.ids["n1"][:8])
    with hours_later(25):
        doomed = upkeep.vacuum(settings_of(filled.lake)).files

    assert filled("remove", "--undo", model.ids["n1"][:8]).exit_code == 0

    for key in doomed:
        (filled.lake / key).unlink()
    assert filled("verify").exit_code == 0
    assert without_captures(views_of(filled.lake)) == without_captures(model.views)


def test_vacuum_waits_for_the_grace_period_after_the_catalog_let_go(filled, model):
    age(filled.lake, hours=1000)
    (filled.lake / "raw/notes.txt").write_text("mine")
    filled("remove", model.ids["n2"])
    before = files_under(filled.lake)

    with hours_later(23):
        assert report(filled, "vacuum", "--delete")[1]["files"] == {}
    with hours_later(25):
        listed = report(filled, "vacuum")[1]["files"]
        assert files_under(filled.lake) == before
        filled("vacuum", "--delete")

    assert before.keys() - files_under(filled.lake).keys() == listed.keys()
    assert all(model.ids["n2"] in key or key.endswith(".zst") for key in listed)
    assert not list(filled.lake.glob(f"tables/*/*/*/*{model.ids['n2']}"))
    assert (filled.lake / "raw/notes.txt").exists()
    assert filled("verify").exit_code == 0


@pytest.mark.parametrize("catalog", ["behind", "absent"])
def test_vacuum_spares_what_a_catalog_may_still_show(filled, model, catalog):
    filled("remove", model.ids["n2"])
    shutil.copy(model.lake / "catalog.duckdb", filled.lake)
    if catalog == "absent":
        (filled.lake / "catalog.duckdb").unlink()

    with hours_later(1000):
        assert report(filled, "vacuum", "--delete")[1]["files"] == {}


def test_a_shared_raw_copy_stays_while_one_capture_needs_it(roclake, inbox):
    as_converted(Process(inbox).kernels(["gemm", "softmax"]), ["a-1", "b-2"])
    first, _ = roclake.ingest(inbox)["captures"]
    roclake("remove", first["capture_id"])

    with hours_later(25):
        deleted = report(roclake, "vacuum", "--delete")[1]["files"]

    assert deleted
    assert not any(key.startswith("raw/") for key in deleted)


def test_vacuum_beside_an_ingest_takes_only_what_a_crash_left_long_ago(filled, inbox, monkeypatch):
    left = [f"raw/{'a' * 32}.zst", f"manifests/.{'b' * 32}.tmp", f".{'c' * 32}.tmp"]
    for key in left:
        (filled.lake / key).write_text("half")
    age(filled.lake, hours=25)
    write_kernel_trace(inbox)
    found, build = [], commit.build_manifest

    def vacuum_before_the_commit(*args):
        manifest = build(*args)
        found.append(upkeep.vacuum(settings_of(filled.lake), delete=True))
        return manifest

    monkeypatch.setattr(commit, "build_manifest", vacuum_before_the_commit)

    assert filled.ingest(inbox)["ingested"] == 1
    assert sorted(found[0].files) == sorted(left)
    assert found[0].waiting
    assert filled("verify").exit_code == 0


def verdicts(roclake, *args):
    status, found = report(roclake, "verify", "--sources", *args)
    return status, *({v["path"].rpartition("/")[2] for v in found[k]} for k in ("safe", "keep"))


def test_only_files_with_an_identical_copy_are_safe_to_delete(roclake, inbox):
    for name in ("same", "edited", "removed"):
        write_kernel_trace(inbox, prefix=name)
    roclake.ingest(inbox)
    assert roclake("verify", "--sources", inbox).exit_code == 0
    roclake("remove", "--where", "source LIKE '%removed_%'", "--yes")
    flip_bit(inbox / "edited_kernel_trace.csv", at=-3)
    shutil.copy(inbox / "same_kernel_trace.csv", inbox / "renamed.bak")
    (inbox / ".git").mkdir()
    (inbox / ".git/HEAD").write_text("main")

    assert verdicts(roclake, inbox) == (
        3,
        {"same_kernel_trace.csv", "renamed.bak"},
        {"edited_kernel_trace.csv", "removed_kernel_trace.csv", "HEAD"},
    )
    for copy in (roclake.lake / "raw").iterdir():
        flip_bit(copy)
    assert verdicts(roclake, inbox)[:2] == (1, set())


def test_a_copy_in_an_archive_counts_only_if_it_reads_back(roclake, inbox, tmp_path):
    name = write_kernel_trace(inbox).name
    roclake.ingest(inbox, "--label", "captured_at=2025-01-01")
    settings, cold, retired = settings_of(roclake.lake), str(tmp_path / "cold"), archives.Retired()
    archives.retire_batch(settings, cold, *archives.plan_retirement(settings, cold, 1), retired)
    [archive] = (tmp_path / "cold").iterdir()
    assert verdicts(roclake, inbox) == (0, {name}, set())

    moved = archive.rename(tmp_path / "moved.tar")
    assert verdicts(roclake, inbox) == (1, set(), {name})
    assert verdicts(roclake, inbox, "--archive", moved) == (0, {name}, set())

    flip_bit(moved, at=moved.read_bytes().rindex(b"\x28\xb5\x2f\xfd") + 20)
    assert verdicts(roclake, inbox, "--archive", moved) == (1, set(), {name})
