import json
from pathlib import Path

import pytest

from roclake.api import archive as api
from roclake.api.ingest import publish
from roclake.archive import retire
from roclake.archive.selection import Selection
from roclake.lake.layout import open_lake
from roclake.schema.tables import TABLES
from roclake.schema.tables.table import ROLLUP_ROLES, Role
from roclake.settings.archive import ArchiveSettings
from tests.support.archives import files_under, flip_bit, hours_later, settings_of, views_of
from tests.support.rocprofv3 import Kernel, Process

HISTORY = [
    name
    for name, table in TABLES.items()
    if table.role in (*ROLLUP_ROLES, Role.CATALOG) and name not in ("captures", "evidence")
]


def retire_all(lake, cold, days=30, **settings):
    settings, report = settings_of(lake, **settings), api.Retired()
    for batch in api.plan_retirement(settings, str(cold), days):
        api.retire_batch(settings, str(cold), batch, report)
    publish(settings)
    return report


def test_archive_drop_relabel_then_restore_one_run(filled, model, tmp_path):
    [archive] = retire_all(filled.lake, tmp_path / "cold").archives
    with hours_later(25):
        filled("vacuum", "--delete")
    assert not list((filled.lake / "raw").iterdir())
    assert filled.value("SELECT count(*) FROM dispatches") == 0
    assert filled.column("SELECT archived_to FROM captures") == [archive] * 3
    assert filled.ingest(model.sources)["ingested"] == 0
    filled("relabel", "--where", "run = 'n1'", "--set", "run=renamed", "--set", "owner=ml")

    assert filled("archive", "restore", archive, "--run", "renamed").exit_code == 0

    assert filled.rows(
        "SELECT run, labels['owner'] AS owner, archived_to, count(*) AS n "
        "FROM dispatches JOIN captures USING (capture_id) GROUP BY ALL"
    ) == [{"run": "renamed", "owner": "ml", "archived_to": None, "n": 3}]
    assert filled("verify").exit_code == 0
    assert not retire_all(filled.lake, tmp_path / "cold").archives


def test_history_and_regressions_stay_whole(roclake, inbox, tmp_path):
    for night in range(1, 15):
        duration = (2_000_000 if night > 10 else 1_000_000) + night % 3 * 1000
        process = Process(inbox / f"2025-01-{night:02}")
        process.kernels([Kernel("gemm", duration=duration)] * 30)
        process.agents(gpus=1)
    roclake.ingest(inbox, "--label", "workload=train")
    before = views_of(roclake.lake, HISTORY)
    assert before["regressions"][0] > 0

    retire_all(roclake.lake, tmp_path / "cold")
    with hours_later(25):
        roclake("vacuum", "--delete")
    roclake("publish", "--rebuild")

    assert roclake.value("SELECT count(archived_to) FROM captures") == 14
    assert views_of(roclake.lake, HISTORY) == before


def test_archives_are_split_at_the_caps_and_young_captures_stay(filled, model, other, tmp_path):
    filled("relabel", "--where", "run = 'n2'", "--set", "captured_at=yesterday")
    alone = (
        api.create(settings_of(filled.lake), str(tmp_path / run), Selection([model.ids[run]]))
        for run in ("n1", "t1")
    )
    caps = ArchiveSettings(max_files=max(archive.files for archive in alone))

    report = retire_all(filled.lake, tmp_path / "cold", archive=caps)

    assert list(report.archives.values()) == [[model.ids["n1"]], [model.ids["t1"]]]
    assert filled.column("SELECT run FROM captures WHERE archived_to ISNULL") == ["n2"]
    assert all(api.verify(settings_of("", archive=caps), a).captures == 1 for a in report.archives)


def test_nothing_is_dropped_if_the_copy_reads_back_wrong(filled, tmp_path, monkeypatch):
    read_back = retire.read_back

    def after_the_disk_failed(location, settings):
        flip_bit(Path(location), at=-2500)
        flip_bit(Path(location), at=600)
        return read_back(location, settings)

    monkeypatch.setattr(retire, "read_back", after_the_disk_failed)

    report = retire_all(filled.lake, tmp_path / "cold")

    assert (report.archives, len(report.problems)) == ({}, 1)
    assert filled.value("SELECT count(archived_to) FROM captures") == 0


@pytest.mark.parametrize("dropped", [0, 1])
def test_a_killed_run_is_taken_up_though_other_captures_are_due_now(filled, tmp_path, dropped):
    settings, cold = settings_of(filled.lake), tmp_path / "cold"
    [batch] = api.plan_retirement(settings, str(cold), 30)
    location, _ = retire.place_for(batch[:2], str(cold), settings)
    api.Packer(open_lake(settings), settings).write(location, batch[:2])
    for manifest in batch[:dropped]:
        assert retire.drop(open_lake(settings), manifest, location)

    report = retire_all(filled.lake, cold)

    assert report.archives.pop(location) == [m.capture_id for m in batch[dropped:2]]
    assert list(report.archives.values()) == [[batch[2].capture_id]]
    assert sum(api.verify(settings, str(path)).captures for path in cold.iterdir()) == 3


def test_verify_says_when_a_cold_archive_is_gone(filled, tmp_path):
    [archive] = retire_all(filled.lake, tmp_path / "cold").archives
    assert filled("verify").exit_code == 0
    Path(archive).unlink()

    result = filled("verify")

    assert result.exit_code == 1
    assert f"{archive} is gone. It holds the events of 3 captures" in result.stdout


def test_a_damaged_capture_stays_and_the_others_go(filled, model, tmp_path):
    flip_bit(next(filled.lake.glob(f"tables/dispatches/*/*/*{model.ids['n2']}/*")))

    report = retire_all(filled.lake, tmp_path / "cold")

    assert len(report.problems) == 1
    assert filled.column("SELECT run FROM captures WHERE archived_to ISNULL") == ["n2"]


def test_a_capture_that_grew_after_it_was_copied_is_not_dropped(roclake, inbox, tmp_path):
    process = Process(inbox)
    process.kernels(["gemm"])
    roclake.ingest(inbox)
    settings = settings_of(roclake.lake)
    archive = api.create(settings, str(tmp_path / "a.tar")).archive
    process.kernels(["gemm", "softmax"])
    roclake.ingest(inbox)

    [verified] = retire.read_back(archive, settings)

    assert not retire.drop(open_lake(settings), verified, archive)


def test_the_command_runs_the_flow(filled, prefect_home, tmp_path):
    command = ("archive", "retire", "--older-than", 30, "--out", tmp_path / "cold")
    assert "Would move 3 captures" in filled(*command, "--dry-run").stdout
    assert not files_under(tmp_path / "cold")

    result = filled.run(*command, "--json", env={"PREFECT_HOME": str(prefect_home())})

    assert result.returncode == 0, result.stderr
    [(archive, capture_ids)] = json.loads(result.stdout)["archives"].items()
    assert filled.column("SELECT archived_to FROM captures") == [archive] * len(capture_ids)
