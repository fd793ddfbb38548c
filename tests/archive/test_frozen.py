"""A lake and an archive of every format version that was ever released must still open."""

import hashlib
import json
import tarfile

import pytest

from roclake.schema.manifest import FORMAT_VERSION
from tests.support.archives import FROZEN, files_under

VERSIONS = [str(version) for version in range(1, FORMAT_VERSION + 1)]
SHA256 = {
    "1/archive.tar": "43691278b2eb8c33ea917ddad4c785fb9f748ec93d1773f31441b3b3b361e793",
    "1/expected.json": "94a5f87d53da132f5b9dbdcfaf3e6dbc4b1f293412e435db537717e858a7e8cd",
    "1/lake.tar.xz": "f7cb2afe056fc43e4e7e02372d3b3b60d917a2ff6e6226cfd7cac88162a35dec",
    "1/sources.tar.xz": "bf999f1cb1c245ed8ddb411842987e9ca259c6dcfbd02524a3ddd933bbc4e20f",
}


def unpack(version, name, folder):
    with tarfile.open(FROZEN / version / f"{name}.tar.xz") as tar:
        tar.extractall(folder, filter="data")
    return folder


def assert_shows_what_was_frozen(roclake, version):
    """A later release may add columns, but those that were there keep their values."""
    for view, rows in json.loads((FROZEN / version / "expected.json").read_text()).items():
        names = ", ".join(f'"{name}"' + "::TEXT AS labels" * (name == "labels") for name in rows[0])
        found = roclake.rows(f"SELECT {names} FROM {view}")
        assert sorted(map(json.dumps, found)) == sorted(map(json.dumps, rows)), view
    assert roclake.value("SELECT sum(total_ns) FROM kernel_summary") == 4250
    assert roclake("verify").exit_code == 0


def test_the_frozen_files_are_the_released_ones():
    """Never regenerate them. A new format version adds a folder, and its checksums."""
    found = {name: hashlib.sha256(data).hexdigest() for name, data in files_under(FROZEN).items()}
    assert found == SHA256


@pytest.mark.parametrize("version", VERSIONS)
def test_a_frozen_lake_opens_and_still_knows_its_sources(roclake, inbox, version):
    unpack(version, "lake", roclake.lake)

    assert_shows_what_was_frozen(roclake, version)
    report = roclake.ingest(unpack(version, "sources", inbox))

    known = set(roclake.column("SELECT capture_id FROM captures"))
    assert {capture["capture_id"] for capture in report["captures"]} == known
    assert len(known) == 3


@pytest.mark.parametrize("version", VERSIONS)
def test_a_frozen_archive_restores_and_gives_its_sources_back(roclake, inbox, tmp_path, version):
    assert roclake("archive", "restore", FROZEN / version / "archive.tar").exit_code == 0

    assert_shows_what_was_frozen(roclake, version)
    capture_id = roclake.value("SELECT capture_id FROM captures WHERE run = 'n1'")
    roclake("export", capture_id, "--format", "raw", "--out", tmp_path / "out")
    originals = files_under(unpack(version, "sources", inbox) / "n1")
    assert files_under(tmp_path / "out") == {
        n: d for n, d in originals.items() if n.endswith(".csv")
    }
