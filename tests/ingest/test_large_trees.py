"""A large source tree is searched in parts, which must give what one search gives."""

import random
import shutil

import pytest

from roclake.ingest.discover import parts, segments, sources
from roclake.ingest.discover.segments import Segment, encode_segment, merged
from roclake.ingest.run import Ingestion
from roclake.lake.layout import open_lake
from roclake.lake.manifests import Manifests
from roclake.settings import Settings
from tests.support import traces
from tests.support.rocpd import training_step
from tests.support.rocprofv3 import write_kernel_trace


@pytest.fixture
def cut_everywhere(monkeypatch):
    monkeypatch.setattr(parts, "FIRST_PART_FILES", 1)
    monkeypatch.setattr(parts, "FOLDERS_PER_PART", 1)
    monkeypatch.setattr(segments, "_BLOCK_KEYS", 3)


@pytest.fixture
def grouped(monkeypatch):
    """The paths of the files that were handed to the readers for grouping."""
    paths, jobs_of = [], sources.jobs_of

    def noting(entries, *rest):
        paths.extend(entry.path for entry in entries)
        return jobs_of(entries, *rest)

    monkeypatch.setattr(sources, "jobs_of", noting)
    return paths


def discovered(inbox, lake):
    ingestion = Ingestion([inbox], Settings(lake=str(lake), workers=0))
    ingestion.discover()
    return ingestion


def test_captures_that_span_folders_are_grouped_as_in_one_search(inbox, tmp_path, request):
    for name in ("a", "a/below", "a.b", "z"):
        write_kernel_trace(inbox / name)
    (inbox / "a/roclake.toml").write_text('workload = "llm"')
    training_step().save(inbox / "package/data/a.db")
    (inbox / "package/index").mkdir()
    index = "rocprofiler-sdk:\n  rocpd:\n    path: ../data\n    files: '*.db'\n"
    (inbox / "package/index/index.yaml").write_text(index)
    traces.write_folder(inbox / "att")
    traces.write_raw(inbox / "att/host")
    whole = discovered(inbox, tmp_path / "whole")

    request.getfixturevalue("cut_everywhere")
    cut = discovered(inbox, tmp_path / "cut")

    def described(ingestion):
        return {job.location: (job.groups, job.labels) for job in ingestion.jobs}

    assert sum(len({file.folder for file in job.files}) > 1 for job in whole.jobs) == 2
    assert described(cut) == described(whole)
    assert (cut.report.ignored, cut.report.outcomes) == (whole.report.ignored, [])


@pytest.mark.usefixtures("cut_everywhere")
def test_only_the_parts_that_changed_are_grouped_again(inbox, tmp_path, grouped):
    first, *others = (str(write_kernel_trace(inbox / f"job{number}")) for number in range(4))
    (inbox / "job2/notes.txt").touch()
    ids = [one.capture_id for one in discovered(inbox, tmp_path / "lake").execute().captures]
    discovered(inbox, tmp_path / "lake").execute()
    new = str(write_kernel_trace(inbox / "job9"))
    grouped.clear()

    report = discovered(inbox, tmp_path / "lake").execute()

    assert set(others).isdisjoint(grouped)
    assert (report.ingested, report.duplicate, report.ignored) == (1, 4, 1)
    assert [one.source for one in report.captures] == [first, *others, new]
    assert [one.capture_id for one in report.captures[:4]] == ids


@pytest.mark.parametrize("seed", range(3))
def test_any_history_gives_the_reports_and_labels_of_one_search(inbox, tmp_path, monkeypatch, seed):
    monkeypatch.setattr(parts, "FOLDERS_PER_PART", 1)
    monkeypatch.setattr("roclake.ingest.discover.source_cache._MAX_SEGMENTS", 3)
    choose = random.Random(seed).choice
    folders = [inbox / name for name in ("a", "b/x", "b/y", "c/x")]
    for folder in folders:
        write_kernel_trace(folder)

    def night(lake, first_part_files):
        monkeypatch.setattr(parts, "FIRST_PART_FILES", first_part_files)
        report = discovered(inbox, lake).execute()
        store = open_lake(Settings(lake=str(lake)))
        labels = {m.capture_id: m.labels.file for m in Manifests(store).live()}
        return report.to_json(), labels, store.names("quarantine")

    for step in range(12):
        folder, change = choose(folders), choose(["none", "none", "write", "cut", "label", "drop"])
        if change == "drop":
            shutil.rmtree(folder, ignore_errors=True)
        elif change == "label":
            folder.parent.mkdir(exist_ok=True)
            (folder.parent / "roclake.toml").write_text(choose([f"step = {step}", "[broken"]))
        elif change != "none":
            trace = write_kernel_trace(folder)
            trace.write_bytes(trace.read_bytes()[: -20 if change == "cut" else None])
        assert night(tmp_path / "cut", 1) == night(tmp_path / "whole", 1000), (step, change)


def test_the_first_releases_cache_is_read_and_replaced(release, inbox, tmp_path):
    write_kernel_trace(inbox / "old")
    release(tmp_path / "lake", "ingest", inbox)
    write_kernel_trace(inbox / "new")

    for _ in range(2):
        report = discovered(inbox, tmp_path / "lake").execute()
        assert report.captures[1].skipped
    assert [path.suffix for path in (tmp_path / "lake/state/sources").iterdir()] == [".zip"]


@pytest.mark.parametrize("damage", [lambda data: data[:-9], lambda data: data[:40] + data[45:]])
def test_a_damaged_cache_only_costs_reading_again(inbox, tmp_path, damage):
    write_kernel_trace(inbox)
    discovered(inbox, tmp_path / "lake").execute()
    [segment] = (tmp_path / "lake/state/sources").iterdir()
    segment.write_bytes(damage(segment.read_bytes()))

    [outcome] = discovered(inbox, tmp_path / "lake").execute().captures

    assert (outcome.status, outcome.skipped) == ("duplicate", False)


@pytest.mark.usefixtures("cut_everywhere")
@pytest.mark.parametrize("seed", range(20))
def test_segments_answer_as_dictionaries_do(seed):
    draw = random.Random(seed)
    keys = ["".join(draw.choices("ab/é", k=draw.randrange(1, 5))) for _ in range(60)]
    old, new = ({key: [age] for key in draw.sample(keys, 30)} for age in ("old", "new"))
    saved = [Segment(encode_segment(sorted(known.items()), "")) for known in (new, old)]

    for key in keys:
        assert saved[0].get(key) == new.get(key)
        expected = sorted(item for item in (old | new).items() if item[0].startswith(key))
        assert list(merged([segment.items(key) for segment in saved])) == expected
