"""Captures are packed into volumes, and a refresh touches only what changed."""

import random

import pytest

from roclake.analysis.fleet.refresh import refresh
from roclake.report.dashboard import volumes
from roclake.settings import Settings
from tests.support.browser import Reader
from tests.support.fleet import Fleet, draw_site
from tests.support.sites import read_site


@pytest.fixture(autouse=True)
def small_volumes(monkeypatch):
    monkeypatch.setattr(volumes, "VOLUME_CAPTURES", 16)
    monkeypatch.setattr(volumes, "PACK_CAPTURES", 8)
    monkeypatch.setattr(volumes, "PACK_BYTES", 2**14)


def add_nights(fleet, nights, workloads="abcd"):
    for night in nights:
        for workload in workloads:
            fleet.add(workload, night, {"gemm": 1000}, host=f"{workload}-node", revision=1)
    return fleet.publish()


def draw(fleet, site):
    draw_site(fleet.catalog, site, 60)
    return read_site(site)


def files(site):
    return set((site / "roclake-data").rglob("*.*"))


def ids_of(shards):
    return {key.removeprefix("capture/") for key in shards if key.startswith("capture/")}


@pytest.mark.parametrize("seed", [1, 2])
def test_after_any_changes_a_refreshed_site_equals_a_fresh_one(tmp_path, seed):
    chance, fleet = random.Random(seed), add_nights(Fleet(), range(9))
    changes = [
        "DELETE FROM captures WHERE capture_id IN ?",
        "UPDATE captures SET workload = 'e/f', revision = revision + 1 WHERE capture_id IN ?",
        "UPDATE captures SET host = 'moved', revision = revision + 1 WHERE capture_id IN ?",
    ]
    draw(fleet, tmp_path / "site")
    for step, change in enumerate(chance.sample(changes, 3)):
        ids = [row["capture_id"] for row in fleet.rows("FROM captures ORDER BY capture_id")]
        whole_volume = ids[:16] if step == seed else []
        fleet.catalog.execute(change, [chance.sample(ids, 3) + whole_volume])
        refresh(fleet.catalog, Settings(), [], None)
        add_nights(fleet, [chance.randrange(20 + 10 * step, 30 + 10 * step)], "abg"[: step + 1])
        shards = draw(fleet, tmp_path / "site")
        assert shards == draw(fleet, tmp_path / str(step))
        assert ids_of(shards) == {row["capture_id"] for row in fleet.rows("FROM captures")}


def test_a_night_rewrites_only_its_workload_its_host_and_the_last_volume(tmp_path):
    fleet = add_nights(Fleet(), range(19))
    draw(fleet, tmp_path)
    before = files(tmp_path)
    draw(add_nights(fleet, [40], "a"), tmp_path)
    written = files(tmp_path) - before
    assert len({path.parent for path in written}) == 4  # with the top folder
    assert not [path for path in written if b'"night-3"' in path.read_bytes()]


def test_frequent_refreshes_leave_few_packs_and_large_pages_fill_one_sooner(tmp_path):
    fleet = Fleet()
    for night in range(4):
        draw(add_nights(fleet, [night], "a"), tmp_path)
    fleet.add("a", 4, {f"{'long' * 200}{n}": 1000 for n in range(30)})
    draw(add_nights(fleet, [5], "a"), tmp_path)
    draw(fleet, tmp_path)
    counts = [path.read_bytes().count(b'"not_collected"') for path in files(tmp_path)]
    assert sorted(filter(None, counts)) == [1, 1, 2, 2]


def test_lost_or_damaged_files_are_written_again(tmp_path):
    fleet = add_nights(Fleet(), range(9))
    expected = draw(fleet, tmp_path)
    for path in files(tmp_path):
        if b'"night-2"' in path.read_bytes():
            path.unlink()
    assert draw(fleet, tmp_path) == expected
    for pattern in ("*.parquet", "*/*.parquet"):
        for path in (tmp_path / "roclake-data").glob(pattern):
            path.write_bytes(b"")
        assert draw(fleet, tmp_path) == expected


def test_the_files_of_the_first_release_go(tmp_path):
    old = tmp_path / "roclake-data" / "captures" / "0123456789abcdef.js"
    old.parent.mkdir(parents=True)
    old.write_text("roclakeData({});")
    old.parent.with_name("generation.json").write_text('{"captures": {"0123456789abcdef": "0"}}')
    assert len(ids_of(draw(add_nights(Fleet(), [0]), tmp_path))) == 4
    assert not old.parent.exists()


def test_a_capture_of_any_volume_is_found_and_only_recent_runs_are_searched(browser, tmp_path):
    fleet = add_nights(Fleet(), range(36))
    with Reader(browser, draw_site(fleet.catalog, tmp_path, 36)) as reader:
        reader.open(f"capture/{143:016x}")
        assert reader.text(".trail").endswith("d / night-35")
        for_newest = len(reader.requests)
        reader.open(f"capture/{0:016x}")
        assert reader.text(".trail").endswith("a / night-0")
        assert for_newest < 16 < len(reader.requests) - for_newest
        assert "Several captures have" in reader.open("capture/0000")
        *found, remark = reader.search("night-34")
        assert (len(found), remark[:30]) == (4, "Only recent runs are searched.")
