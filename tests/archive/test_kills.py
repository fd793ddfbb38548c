"""Each operation dies at every one of its changes to storage, and then nothing may be lost."""

import shutil

import pytest

from roclake.api import archive as api
from roclake.api import upkeep
from roclake.archive.selection import Selection
from roclake.lake.checksums import fault_of
from roclake.lake.layout import open_lake
from roclake.lake.manifests import Manifests
from tests.support.archives import hours_later, killed_at_each_call, settings_of


def intact_files(lake):
    """The checksums of all that live manifests list, none of which may be missing or changed."""
    if not (lake / "lake.json").exists():
        return set()
    store = open_lake(settings_of(lake))
    files = [file for manifest in Manifests(store).live() for file in manifest.files()]
    assert not [file for file in files if fault_of(store, file)]
    return {file.sha256 for file in files}


@pytest.fixture(scope="module")
def small(model, tmp_path_factory):
    """A folder with a lake of one capture, and its archive."""
    top = tmp_path_factory.mktemp("small")
    api.create(settings_of(model.lake), str(top / "a.tar"), Selection(runs=["n2"]))
    api.restore(settings_of(top / "lake"), str(top / "a.tar"))
    return top


@pytest.fixture
def no_publishing(monkeypatch):
    """The catalog is slow to build and can always be built again."""
    monkeypatch.setattr(api, "publish", lambda *_, **__: None)


@pytest.mark.parametrize("name", ["new.tar", "new"])
def test_create_leaves_a_whole_archive_or_none(small, tmp_path, name):
    work = tmp_path / "work"
    settings, out = settings_of(work / "lake"), work / "cold" / name

    for _ in killed_at_each_call(small, work, lambda: api.create(settings, str(out))):
        if not out.exists():
            api.create(settings, str(out))
        assert not api.verify(settings, str(out)).problems
        assert intact_files(work / "lake") == intact_files(small / "lake")


@pytest.mark.usefixtures("no_publishing")
def test_restore_shows_a_capture_whole_or_not_at_all_and_can_be_repeated(small, tmp_path):
    work, everything = tmp_path / "work", intact_files(small / "lake")
    (tmp_path / "empty").mkdir()

    def restore():
        api.restore(settings_of(work / "lake"), str(small / "a.tar"))

    for _ in killed_at_each_call(tmp_path / "empty", work, restore):
        assert intact_files(work / "lake") in (set(), everything)
        restore()
        assert intact_files(work / "lake") == everything


def test_vacuum_never_takes_what_is_listed(small, tmp_path):
    template, work = shutil.copytree(small, tmp_path / "template"), tmp_path / "work"
    upkeep.reingest(settings_of(template / "lake"))
    everything = intact_files(template / "lake")

    def vacuum():
        with hours_later(25):
            return upkeep.vacuum(settings_of(work / "lake"), delete=True)

    for _ in killed_at_each_call(template, work, vacuum):
        assert intact_files(work / "lake") == everything


def test_retiring_keeps_every_file_in_the_lake_or_in_its_archive(small, tmp_path):
    work, everything = tmp_path / "work", intact_files(small / "lake")
    settings, cold = settings_of(work / "lake"), str(work / "cold")

    def retire():
        for batch in api.plan_retirement(settings, cold, 30):
            api.retire_batch(settings, cold, batch, api.Retired())

    def reachable():
        [manifest] = Manifests(open_lake(settings)).live()
        copies = (
            api.retire.read_back(manifest.archived_to, settings) if manifest.archived_to else []
        )
        return intact_files(work / "lake") | {f.sha256 for copy in copies for f in copy.files()}

    for _ in killed_at_each_call(small, work, retire):
        assert reachable() == everything
        retire()
        assert reachable() == everything > intact_files(work / "lake")
        assert len(list((work / "cold").glob("*.tar"))) == 1
