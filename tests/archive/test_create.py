import json
import re
import shutil
import subprocess
import tarfile
import uuid

import bagit
import duckdb
import pytest

from roclake.api import archive as api
from roclake.archive.bag.tags import ArchiveRefused
from roclake.archive.selection import Selection
from roclake.settings.archive import ArchiveSettings
from tests.support.archives import files_under, flip_bit, settings_of, views_of


def ids_in(bag):
    return {path.name[:16] for path in (bag / "data/manifests").iterdir()}


def test_the_bagit_package_validates_a_folder_and_an_unpacked_tar(model, tmp_path):
    with tarfile.open(model.tar) as tar:
        tar.extractall(tmp_path, filter="data")

    for folder in (model.bag, tmp_path / "bag"):
        bag = bagit.Bag(str(folder))
        bag.validate()
        assert len(list(bag.payload_files())) == len(files_under(folder / "data")) > 20


def test_the_note_inside_works_without_roclake(model, monkeypatch):
    note = (model.bag / "data/README.txt").read_text()
    kernels, captures = re.findall(r"SELECT .*?;", note, re.DOTALL)
    monkeypatch.chdir(model.bag)

    assert (model.ids["n1"], "gemm", 2, 2000) in duckdb.connect().sql(kernels).fetchall()
    assert {row[0] for row in duckdb.connect().sql(captures).fetchall()} == {*model.ids.values()}
    subprocess.run(re.search("sha256sum .*", note)[0].split(), check=True)


@pytest.mark.parametrize(
    ("flags", "runs"),
    [
        (["--workload", "train"], ["n1", "n2"]),
        (["--run", "n2", "--run", "t1"], ["n2", "t1"]),
        (["--since", "2025-02-01", "--before", "1 March 2025"], ["n2"]),
        (["--where", "time_unit = 'cycles'"], ["t1"]),
    ],
)
def test_captures_are_chosen_and_only_their_decisions_go_along(
    model, roclake, tmp_path, flags, runs
):
    result = roclake("archive", "create", "--out", tmp_path / "a", "--lake", model.lake, *flags)

    assert result.exit_code == 0, result.output
    assert ids_in(tmp_path / "a") == {model.ids[run] for run in runs}
    assert (tmp_path / "a/data/triage/0001-a.json").exists() == ("n1" in runs)


@pytest.mark.parametrize(
    "flags",
    [["--run", "n1", "--run", "typo"], ["--since", "soon"], ["--where", ""], ["0123456789abcdef"]],
)
def test_a_wrong_choice_writes_nothing(model, roclake, tmp_path, flags):
    result = roclake("archive", "create", "--out", tmp_path / "a", "--lake", model.lake, *flags)

    assert result.exit_code == 2
    assert not list(tmp_path.iterdir())


def test_raw_copies_come_with_a_warning_and_can_be_left_out(model, roclake, tmp_path):
    create = ("archive", "create", model.ids["n1"][:6], "--lake", model.lake, "--out")

    assert "secrets" in roclake(*create, tmp_path / "with.tar").stderr
    assert not (tmp_path / "with.tar").stat().st_mode & 0o007
    assert "secrets" not in roclake(*create, tmp_path / "without", "--no-raw").stderr
    assert not (tmp_path / "without/data/raw").exists()
    assert roclake("archive", "verify", tmp_path / "without").exit_code == 0


@pytest.mark.parametrize("name", ["a.tar", "a"])
def test_nothing_is_overwritten(model, roclake, tmp_path, name):
    (tmp_path / name).write_text("mine")

    result = roclake("archive", "create", "--out", tmp_path / name, "--lake", model.lake)

    assert result.exit_code == 2
    assert files_under(tmp_path) == {name: b"mine"}


@pytest.mark.parametrize("name", ["a.tar", "a"])
def test_damage_in_the_lake_never_becomes_an_archive(filled, tmp_path, name):
    flip_bit(next((filled.lake / "raw").iterdir()))

    result = filled("archive", "create", "--out", tmp_path / "cold" / name)

    assert result.exit_code == 1
    assert "roclake verify" in result.stderr
    assert not list((tmp_path / "cold").iterdir())


@pytest.mark.parametrize("name", ["a.tar", "a"])
def test_an_archive_works_at_a_url(model, other, name):
    url = f"memory://{uuid.uuid4().hex}/{name}"
    create = ("archive", "create", "--out", url, "--lake", model.lake)

    assert other(*create).exit_code == 0
    assert other(*create).exit_code == 2
    assert other("archive", "restore", url).exit_code == 0
    assert views_of(other.lake) == model.views


def test_the_file_cap_is_inclusive_on_writing_and_on_reading(model, tmp_path):
    count = len(files_under(model.bag))
    enough, short = (
        settings_of(model.lake, archive=ArchiveSettings(max_files=n)) for n in (count, count - 1)
    )

    with pytest.raises(ArchiveRefused, match=f"{count} files .* 2 archives .*--before 2025-03-01"):
        api.create(short, str(tmp_path / "a"))
    assert not list(tmp_path.iterdir())
    api.create(short, str(tmp_path / "part"), Selection(before="2025-03-01"))
    api.create(enough, str(tmp_path / "a"))
    assert not api.verify(enough, str(tmp_path / "a")).problems
    for archive in (model.bag, model.tar):
        with pytest.raises(ArchiveRefused, match=r"archive\.max_files"):
            api.verify(short, str(archive))


@pytest.mark.parametrize(("cap", "unit"), [("max_gib", 2**30), ("max_manifest_mib", 2**20)])
def test_the_size_caps_are_inclusive_on_writing_and_on_reading(model, tmp_path, cap, unit):
    sizes = {name: len(data) for name, data in files_under(model.bag).items()}
    largest_manifest = max(size for name, size in sizes.items() if "manifest" in name)
    size = sum(sizes.values()) if cap == "max_gib" else largest_manifest
    enough, short = (
        settings_of(model.lake, archive=ArchiveSettings(**{cap: n / unit}))
        for n in (size, size - 1)
    )

    with pytest.raises(ArchiveRefused, match=f"{size} bytes .*Split it .*archive.{cap}"):
        api.create(short, str(tmp_path / "a"))
    assert not list(tmp_path.iterdir())
    api.create(enough, str(tmp_path / "a"))
    for archive in (model.bag, model.tar):
        assert not api.verify(enough, str(archive)).problems
        with pytest.raises(ArchiveRefused, match=f"archive.{cap}"):
            api.verify(short, str(archive))


def test_the_caps_are_those_of_the_viewer():
    caps = ArchiveSettings()
    assert (caps.max_files, caps.max_manifest_mib, caps.max_gib) == (100_000, 128, 128)


def test_a_choice_goes_by_the_newest_labels_even_before_they_are_published(filled, model, tmp_path):
    filled("relabel", "--where", "run = 'n2'", "--set", "run=renamed")
    shutil.copy(model.lake / "catalog.duckdb", filled.lake)

    result = filled(
        "archive", "create", "--where", "run = 'renamed'", "--out", tmp_path / "a", "--json"
    )

    assert json.loads(result.stdout)["captures"] == 1
    assert ids_in(tmp_path / "a") == {model.ids["n2"]}
