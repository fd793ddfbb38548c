"""Only an explicit new value changes a stored label."""

import os
import shutil

import pytest

from roclake.ingest.run import Ingestion
from roclake.lake.layout import open_lake
from roclake.lake.manifests import Manifests
from roclake.settings import Settings
from tests.support.rocprofv3 import Process


class Site:
    """Ingests without publishing, and reads labels from the manifests."""

    def __init__(self, folder):
        self.inbox, self.lake = folder / "src", folder / "lake"
        self.pids = iter(range(100, 200))

    def capture(self, folder):
        return Process(self.inbox / folder, str(next(self.pids))).kernels(["gemm"])

    def toml(self, folder, **labels):
        (self.inbox / folder).mkdir(parents=True, exist_ok=True)
        path = self.inbox / folder / "roclake.toml"
        path.write_text("".join(f'{key} = "{value}"\n' for key, value in labels.items()))
        return path

    def ingest(self, source="", settle=0, **settings):
        ingestion = Ingestion([self.inbox / source], Settings(lake=str(self.lake), **settings))
        ingestion.discover(settle)
        return ingestion.execute()

    def labels(self, *keys):
        live = Manifests(open_lake(Settings(lake=str(self.lake)))).live()
        ordered = sorted(live, key=lambda manifest: manifest.ingested_at)
        return [tuple(map(manifest.labels.values().get, keys)) for manifest in ordered]


@pytest.fixture(params=["with the source cache", "without it"])
def site(request, tmp_path):
    site = Site(tmp_path)
    if request.param == "without it":
        ingest = site.ingest

        def forgetful(*args, **settings):
            shutil.rmtree(site.lake / "state/sources", ignore_errors=True)
            return ingest(*args, **settings)

        site.ingest = forgetful
    return site


def test_a_purged_label_file_neither_wipes_labels_nor_uncovers_those_above(site):
    site.toml("", workload="misc", owner="infra")
    own = site.toml("job", workload="llm", run="n1", date="2025-03-01", host="a", commit="abc")
    site.capture("job")
    site.ingest()
    own.unlink()
    assert site.ingest().relabelled == 0
    site.toml("", workload="other", owner="ml")
    site.ingest()
    assert site.labels("workload", "run", "captured_at", "host", "commit", "owner") == [
        ("llm", "n1", "2025-03-01T00:00:00Z", "a", "abc", "ml")
    ]


def test_naming_a_subfolder_shifts_no_label_and_a_new_template_applies_from_the_first_root(site):
    site.capture("ml/llm/n1/out")
    keys, template = ("owner", "workload", "run"), "{owner}/{workload}/{run}"
    site.ingest(path_template=template)
    assert site.ingest("ml", path_template=template).relabelled == 0
    site.ingest()
    assert site.labels(*keys) == [("ml", "llm", "n1")]
    site.ingest("ml", path_template="{owner}/{run}/{workload}")
    assert site.labels(*keys) == [("ml", "n1", "llm")]


def nights(site, source=None):
    for night in range(3):
        site.toml("job", workload="typo", commit=f"c{night}")
        path = site.capture("job")
        report = site.ingest(source(path) if source else "")
    return report, path


@pytest.mark.parametrize("source", [None, lambda path: path], ids=["the folder", "the new file"])
def test_a_label_file_that_a_job_rewrites_each_night_is_for_that_night(site, source):
    nights(site, source)
    site.ingest()
    assert site.labels("commit") == [("c0",), ("c1",), ("c2",)]

    site.toml("job", workload="llm", commit="corrected")
    site.ingest()
    assert site.labels("workload", "commit") == [("llm", "c0"), ("llm", "c1"), ("llm", "corrected")]


def test_an_edit_that_comes_with_new_captures_is_explained(site):
    [note] = nights(site)[0].notes
    assert "job/roclake.toml: its new commit came with newer captures" in note


def test_an_edit_for_a_capture_that_is_still_being_written_relabels_nothing(tmp_path):
    site = Site(tmp_path)
    nights(site)
    site.toml("job", workload="typo", commit="c3")
    new = site.capture("job")
    for other in set(new.parent.glob("*.csv")) - {new}:
        os.utime(other, (0, 10**9))
    assert site.ingest(settle=7200).deferred == 1
    site.ingest()
    assert site.labels("commit") == [("c0",), ("c1",), ("c2",), ("c3",)]


def test_the_labels_of_a_deleted_night_do_not_pass_to_the_night_before(tmp_path):
    site = Site(tmp_path)
    nights(site)[1].unlink()
    site.toml("job", workload="llm", commit="c2")
    site.ingest()
    assert site.labels("workload", "commit") == [("llm", "c0"), ("llm", "c1"), ("typo", "c2")]


def test_each_of_several_edits_reaches_captures_old_and_new(site):
    site.capture("job")
    for workload in ("first", "second", "third", "first"):
        site.toml("", workload=workload)
        site.ingest()
        site.capture(f"after {workload}")
        site.ingest()
        assert set(site.labels("workload")) == {(workload,)}


def test_labels_stored_by_the_first_release_stay(tmp_path, release, monkeypatch):
    site, template = Site(tmp_path), "{owner}/{workload}/{run}"
    site.toml("", commit="above")
    own = site.toml("ml/llm/n1/out", commit="abc")
    site.capture("ml/llm/n1/out")
    monkeypatch.setenv("ROCLAKE_PATH_TEMPLATE", template)
    release(site.lake, "ingest", site.inbox, "--workers", 0)
    own.unlink()
    site.ingest("ml", path_template=template)
    assert site.labels("owner", "workload", "run", "commit") == [("ml", "llm", "n1", "abc")]
