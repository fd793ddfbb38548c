"""What a newcomer, or a script with an unset variable, gets wrong."""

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
