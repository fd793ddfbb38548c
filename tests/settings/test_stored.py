"""The lake stores `[analysis]` and `[counters]`, and every command inherits them."""

import pytest

from roclake.api import archive, regressions, report, upkeep
from roclake.api.ingest import ingest, publish
from roclake.api.stored_settings import stored_settings
from roclake.lake.layout import open_lake
from roclake.lake.stored_settings import StoredSettings, Value, store_settings
from roclake.settings import Settings
from roclake.support.errors import LakeError, UsageError
from tests.support.fleet import write_capture

EXCHANGE = {"communication_kernels": "exchange"}
CLASSES = "SELECT DISTINCT kernel_class FROM kernel_summary WHERE kernel_name = 'exchange'"


@pytest.fixture
def given(lake, roclake):
    return lambda **keys: Settings(**{"lake": str(roclake.lake), "workers": 0} | keys)


def night(folder, number, gemm=1000):
    kernels = {"gemm": gemm + number, "exchange": 500}
    write_capture(folder / f"n{number}", kernels, number, workload="train")


def values(settings):
    return {row["key"]: row["value"] for row in stored_settings(settings)}


def query(settings, sql):
    with regressions.connect(settings) as catalog:
        return catalog.sql(sql).fetchall()


def test_writers_without_the_config_inherit_it(given, inbox, roclake):
    night(inbox, 0)
    ingest([inbox], given(analysis=EXCHANGE))
    publish(given())
    night(inbox, 1)
    ingest([inbox], given(analysis={"min_change_percent": 9}))
    assert len(list((roclake.lake / "manifests").iterdir())) == 2
    upkeep.reingest(given())
    assert query(given(), CLASSES) == [("communication",)]
    assert values(given()) == {
        "analysis.communication_kernels": "exchange",
        "analysis.min_change_percent": 9,
    }


def test_status_shows_them_and_unset_restores_the_default(given, inbox, roclake):
    night(inbox, 0)
    ingest([inbox], given(analysis=EXCHANGE))
    [row] = stored_settings(given())
    publish(given(analysis=EXCHANGE))
    assert stored_settings(given()) == [row]
    line = f'communication_kernels = "exchange"  (changed {row["changed_at"]:%Y-%m-%d %H:%M} UTC)'
    assert line in roclake("status").stdout
    assert "analysis.communication_kernels" in roclake("status", "--json").stdout
    assert roclake("settings", "--unset", "analysis.typo").exit_code == 2
    roclake("settings", "--unset", "analysis.communication_kernels")
    assert (values(given()), query(given(), CLASSES)) == ({}, [("compute",)])


def test_a_reader_that_rebuilds_the_catalog_ignores_its_own_settings(given, inbox, roclake):
    for number in range(16):
        night(inbox, number, gemm=1000 if number < 12 else 1300)
    ingest([inbox], given())
    (roclake.lake / "catalog.duckdb").unlink()
    for settings in (given(analysis={"min_change_percent": 80}), given()):
        assert [row["name"] for row in regressions.regressions(settings)] == ["gemm"]
    assert values(given()) == {}


def test_check_classes_kernels_as_the_baseline_did(given, inbox, tmp_path):
    for number in range(8):
        night(inbox, number)
    ingest([inbox], given(analysis=EXCHANGE | {"min_change_percent": 50}))
    night(tmp_path / "new", 8, gemm=1300)

    def verdict(**analysis):
        return regressions.check(given(analysis=analysis), [tmp_path / "new"], "train").verdict

    assert verdict(min_change_percent=5) == "slower"
    assert verdict(min_change_percent=5, communication_kernels="gemm") == "slower"
    assert verdict() == verdict(communication_kernels="gemm") != "slower"
    assert values(given())["analysis.min_change_percent"] == 50


def test_definition_files_are_stored_by_content(given, tmp_path):
    store, path = open_lake(given(), create=True), tmp_path / "mine.txt"
    assert not store_settings(store, given()).counters.is_configured
    for formula in ("SQ_WAVES * 2", "SQ_WAVES * 3"):
        path.write_text(f"Scaled := {formula}")
        store_settings(store, given(counters={"files": [str(path)]}))
        path.unlink()
        inherited = store_settings(store, given()).counters
        assert [one.formula for one in inherited.parsed] == [formula]
    with pytest.raises(UsageError, match="already defined"):
        store_settings(store, given(counters={"definitions": {"Scaled": "1"}}))
    assert list(values(given())) == ["counters.files"]
    StoredSettings(store).append({"counters.files": None})
    emptied = store_settings(store, given()).counters
    assert (emptied.is_configured, emptied.parsed) == (True, ())


def test_a_slow_writer_does_not_undo_a_change_to_a_key_it_inherited(given):
    store = open_lake(given(), create=True)
    store_settings(store, given(analysis={"warmup_steps": 3}))
    slow, stale = store_settings(store, given()), StoredSettings(store)
    store_settings(store, given(analysis={"warmup_steps": 4}))
    assert not stale.append({"analysis.warmup_steps": Value(value=5)})
    assert store_settings(store, slow).analysis.warmup_steps == 4


@pytest.mark.parametrize(
    "text",
    [
        "{",
        '{"changes": 3}',
        '{"changed_at": "2025-01-01T00:00Z", "changes": {"analysis.warmup_steps": {"value": -1}}}',
    ],
)
def test_a_damaged_record_is_an_error(given, roclake, text):
    store_settings(open_lake(given(), create=True), given())
    (roclake.lake / "state/settings/00000001.json").write_text(text)
    with pytest.raises(LakeError, match="state/settings"):
        publish(given())


def test_an_archive_gives_its_settings_only_to_a_new_lake(given, inbox, tmp_path):
    night(inbox, 0)
    ingest([inbox], given(analysis=EXCHANGE))
    archive.create(given(), str(tmp_path / "a.tar"))
    new, used = given(lake=str(tmp_path / "new")), given(lake=str(tmp_path / "used"))
    ingest([inbox], used)
    for settings in (new, used):
        archive.restore(settings, str(tmp_path / "a.tar"))
    assert (values(new), query(new, CLASSES)) == (values(given()), [("communication",)])
    assert (values(used), query(used, CLASSES)) == ({}, [("compute",)])


def test_status_and_the_dashboard_inherit_them(given, inbox, roclake, tmp_path, monkeypatch):
    night(inbox, 0)
    ingest([inbox], given(analysis=EXCHANGE | {"min_change_percent": 9}))
    assert "to re-derive" not in roclake("status").stdout
    used, write_site = [], report.write_site

    def recording(*arguments):
        used.append(arguments[-1].analysis.min_change_percent)
        return write_site(*arguments)

    monkeypatch.setattr(report, "write_site", recording)
    report.write_dashboard(given(), str(tmp_path / "site"))
    assert used == [9]
