"""A quarantine entry goes when its source is deleted, and stays while that is out of reach."""

import json
import os
import shutil

import pytest

from roclake.ingest.run import Ingestion
from roclake.settings import Settings


@pytest.fixture
def ingest(tmp_path):
    """Ingests without publishing, and returns the quarantine's files."""

    def run(*sources):
        ingestion = Ingestion(sources, Settings(lake=str(tmp_path / "lake"), workers=0))
        ingestion.discover()
        ingestion.execute()
        return list(tmp_path.glob("lake/quarantine/*.json"))

    return run


@pytest.fixture
def night(inbox):
    """A folder with a file that is refused, beside an empty one."""
    for name in ("n1", "n2"):
        (inbox / name).mkdir()
    (inbox / "n1" / "a#1_kernel_trace.csv").touch()
    return inbox / "n1"


@pytest.mark.parametrize("keep_cache", [True, False])
@pytest.mark.parametrize(("first", "later"), [(".", "."), ("n1", "n2"), ("n1", ".")])
def test_an_entry_goes_with_its_folder(ingest, night, inbox, tmp_path, first, later, keep_cache):
    assert len(ingest(inbox / first)) == 1
    assert len(ingest(inbox / later)) == 1
    shutil.rmtree(night)
    if not keep_cache:
        shutil.rmtree(tmp_path / "lake/state/sources")
    assert not ingest(inbox / later)


@pytest.mark.parametrize("later", [".", "n2"])
def test_an_entry_stays_while_its_mount_is_missing(ingest, night, inbox, monkeypatch, later):
    mounts = {"/", str(night)}
    monkeypatch.setattr(os.path, "ismount", mounts.__contains__)
    ingest(inbox)
    next(night.iterdir()).unlink()
    mounts.remove(str(night))
    assert len(ingest(inbox / later)) == 1
    mounts.add(str(night))
    assert not ingest(inbox / later)


def test_another_host_does_not_judge_a_disk_that_it_was_not_given(
    ingest, night, inbox, monkeypatch
):
    ingest(night)
    shutil.rmtree(night)
    monkeypatch.setattr("socket.gethostname", lambda: "another")
    assert len(ingest(inbox / "n2")) == 1


def test_an_entry_of_the_first_release_stays_while_its_folder_may_be_unmounted(
    ingest, night, inbox
):
    [entry] = ingest(inbox)
    record = json.loads(entry.read_text())
    entry.write_text(json.dumps({k: v for k, v in record.items() if k not in ("host", "mount")}))
    next(night.iterdir()).unlink()
    assert ingest(inbox) == [entry]
    night.rmdir()
    assert not ingest(inbox)
