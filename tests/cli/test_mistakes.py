"""What a newcomer, or a script with an unset variable, gets wrong."""

import shutil

import pytest

from tests.support.cli import Roclake
from tests.support.rocprofv3 import write_kernel_trace


@pytest.mark.parametrize(
    "command",
    [
        ("ingest", ""),
        ("ingest", "inbox", "--lake", ""),
        ("verify", "--sources", ""),
        ("archive", "create", "--out", ""),
    ],
)
def test_an_empty_path_is_not_the_working_folder(roclake, inbox, tmp_path, monkeypatch, command):
    write_kernel_trace(inbox, ["gemm"])
    roclake.ingest(inbox)
    monkeypatch.chdir(tmp_path)

    result = roclake(*command)

    assert (result.exit_code, result.stdout) == (2, "")
    assert result.stderr.startswith("Error: '': the path is empty")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["inbox", "lake"]


def test_the_catalog_is_not_the_lake(roclake, inbox):
    roclake.ingest(inbox)
    result = roclake("status", "--lake", roclake.lake / "catalog.duckdb")
    assert "catalog.duckdb: it is not a folder" in result.stderr


def test_a_label_that_comes_too_late_points_to_relabel(roclake, inbox):
    write_kernel_trace(inbox, ["gemm"])
    assert roclake.ingest(inbox, "--label", "commit=a")["notes"] == []
    assert roclake.ingest(inbox)["notes"] == []

    [note] = roclake.ingest(inbox, "--label", "commit=b")["notes"]

    assert "roclake relabel" in note
    assert roclake.value("SELECT labels['commit'] FROM captures") == "a"


@pytest.mark.parametrize("name", ["handed-over", "handed-over.tar"])
def test_an_archive_is_restored_and_not_ingested(roclake, inbox, tmp_path, name):
    write_kernel_trace(inbox, ["gemm"])
    roclake.ingest(inbox)
    write_kernel_trace(tmp_path / "downloads/data", ["softmax"])
    roclake("archive", "create", "--out", tmp_path / "downloads" / name)
    colleague = Roclake(tmp_path / "other")

    colleague.ingest(tmp_path / "downloads")

    assert colleague.column("SELECT kernel_name FROM dispatches") == ["softmax"]
    assert "roclake archive restore" in colleague.value("SELECT remedy FROM quarantine")


def test_a_packed_lake_is_not_ingested(roclake, inbox, tmp_path):
    write_kernel_trace(inbox)
    roclake.ingest(inbox)
    backup = shutil.make_archive(tmp_path / "backup", "zip", roclake.lake)

    [outcome] = Roclake(tmp_path / "other").ingest(backup)["captures"]

    assert outcome["status"] == "quarantined"
    assert "packed lake" in outcome["reason"]


@pytest.mark.parametrize("name", ["inbox/roclake.toml", "settings.toml"])
def test_labels_without_quotes_keep_their_spelling(roclake, inbox, tmp_path, name):
    write_kernel_trace(inbox)
    (tmp_path / "settings.toml").touch()
    (tmp_path / name).write_text("[labels]\nrocm = 6.10\ncommit = 1234e56\nbaseline = false")

    roclake.ingest(inbox, "--config", tmp_path / "settings.toml")

    labels = roclake.value("SELECT labels FROM captures")
    assert [labels[key] for key in ("rocm", "commit", "baseline")] == ["6.10", "1234e56", "false"]


def test_one_source_in_the_settings_is_still_a_list(roclake, tmp_path):
    (tmp_path / "settings.toml").write_text('sources = "/data"')
    assert (
        "sources must be a list" in roclake("status", "--config", tmp_path / "settings.toml").stderr
    )
