"""One suite for both kinds of storage. Sources, the lake and archives are all of that kind."""

import hashlib
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import fsspec
import pytest

from roclake.lake.catalog import Draft
from roclake.lake.layout import open_lake
from roclake.publish.catalog import publish, update
from roclake.settings import Settings
from tests.support.cli import Roclake
from tests.support.contents import contents
from tests.support.rocprofv3 import Kernel, Process


class Site:
    def __init__(self, root, fs):
        self.root, self.fs = root, fs
        self.inbox, self.lake = f"{root}/in box", f"{root}/lake"
        self.roclake = Roclake(self.lake)
        self.settings = Settings(lake=self.lake)

    def deliver(self, folder, to=None):
        for file in filter(Path.is_file, folder.rglob("*")):
            self.fs.pipe_file(f"{to or self.inbox}/{file.relative_to(folder)}", file.read_bytes())

    def ingest(self, *options):
        report = self.roclake.ingest(self.inbox, *options)
        return {k: report[k] for k in ("ingested", "duplicate", "quarantined") if report[k]}

    def succeed(self, *args, **options):
        result = self.roclake(*args, **options)
        assert result.exit_code == 0, result.output
        return result.stdout


@pytest.fixture(params=["local", "s3"])
def site(request, tmp_path):
    if request.param == "local":
        return Site(str(tmp_path / "site"), fsspec.filesystem("file", auto_mkdir=True))
    s3 = request.getfixturevalue("s3")
    return Site(s3.url(), s3.fs)


@pytest.fixture
def store(site):
    return open_lake(site.settings, create=True)


@pytest.fixture
def filled(site, inbox):
    Process(inbox / "train").kernels([Kernel("gemm", duration=700), Kernel("norm", duration=50)])
    Process(inbox / "serve").kernels([Kernel("attention", duration=300)])
    site.deliver(inbox)
    assert site.ingest() == {"ingested": 2}
    return site


def at_once(function, count=8):
    barrier = threading.Barrier(count)

    def run(number):
        barrier.wait()
        return function(number)

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(run, range(count)))


def test_keys_read_back_as_written_and_a_missing_one_is_missing(store, tmp_path):
    key = "tables/a b/workload=%2F+é/x"
    (tmp_path / "file").write_bytes(b"content")
    store.put({key: tmp_path / "file"})
    store.replace("state/kind/b", b"first")
    store.replace("state/kind/b", b"")
    store.create("state/kind/a", b"1")
    store.create("state/kindred/c", b"2")

    assert store.fetch(key, tmp_path / "copy").read_bytes() == store.read(key) == b"content"
    assert store.read("state/kind/b") == b""
    assert store.names("state/kind") == ["a", "b"]
    assert {k: (s.size, s.version) for k, s in store.walk("tables").items()} == {
        key: (7, store.stat(key).version)
    }
    assert abs(store.stat(key).modified - time.time()) < 600
    store.delete(key)
    store.delete(key)
    assert (store.stat(key), store.walk("tables"), store.names("absent")) == (None, {}, [])
    with pytest.raises(FileNotFoundError):
        store.read(key)


def test_of_writers_that_create_one_key_exactly_one_wins(store):
    for key in (f"manifests/{number}" for number in range(5)):

        def create(number, key=key):
            try:
                store.create(key, b"%d" % number)
            except FileExistsError:
                return None
            return b"%d" % number

        assert list(filter(None, at_once(create))) == [store.read(key)]


def test_of_writers_that_swap_one_version_exactly_one_wins(store, tmp_path):
    version = None
    for turn in range(5):

        def swap(number, turn=turn, version=version):
            (file := tmp_path / str(number)).write_bytes(b"%d %d" % (turn, number))
            return store.swap("catalog", file, version) and file.read_bytes()

        assert list(filter(None, at_once(swap))) == [store.read("catalog")]
        version = store.stat("catalog").version
    store.delete("catalog")
    assert not store.swap("catalog", tmp_path / "0", version)


def test_of_two_publishers_the_older_never_wins(filled, inbox, tmp_path):
    store = open_lake(filled.settings)
    older = Draft(store, tmp_path, rebuild=True)
    update(older, filled.settings)
    Process(inbox / "late").kernels(["late"])
    filled.deliver(inbox / "late", f"{filled.inbox}/late")
    filled.ingest()

    assert not older.swap_in()
    assert filled.roclake.value("SELECT count(*) FROM captures") == 3
    assert publish(store, filled.settings).revisions == 0


def test_a_source_is_ingested_skipped_revised_refused_and_mended(site, inbox):
    sound, cut = Process(inbox / "a [1]+é"), Process(inbox / "b")
    sound.kernels(["gemm", "norm"])
    whole = (file := cut.kernels(["gemm"] * 3)).read_bytes()
    file.write_bytes(whole[:-20])
    (inbox / "roclake.toml").write_text('workload = "a/b"')
    site.deliver(inbox)
    assert site.ingest() == {"ingested": 1, "quarantined": 1}
    assert site.ingest() == {"duplicate": 1, "quarantined": 1}
    assert site.roclake.column("SELECT source FROM quarantine") == [f"{site.inbox}/b/{file.name}"]

    file.write_bytes(whole)
    sound.api_calls(["hipMalloc"])
    site.deliver(inbox)

    assert site.ingest() == {"ingested": 2}
    assert site.roclake.rows(
        "SELECT workload, revision, count(*) AS n FROM captures JOIN dispatches USING (capture_id) "
        "GROUP BY ALL ORDER BY n"
    ) == [{"workload": "a/b", "revision": 2, "n": 2}, {"workload": "a/b", "revision": 1, "n": 3}]
    assert site.roclake.rows("FROM quarantine") == []


def test_a_table_of_many_blocks_is_queried_without_an_extension(site, inbox):
    names = [hashlib.sha256(b"%d" % number).hexdigest() for number in range(6000)]
    Process(inbox).kernels([Kernel(name, duration=n + 1) for n, name in enumerate(names)])
    site.deliver(inbox)
    site.ingest()

    assert site.fs.du(f"{site.lake}/tables/dispatches") > 200_000
    assert site.roclake.column("SELECT kernel_name FROM dispatches ORDER BY duration_ns") == names


def test_real_captures_give_the_rows_that_they_give_on_a_local_disk(site, shared, tmp_path):
    for format in ("rocpd-synthetic", "rocprof-v2", "rocprofv3-csv"):
        site.deliver(shared / "captures" / format, f"{site.inbox}/{format}")
    reference = Roclake(tmp_path / "reference")
    for format in ("rocpd-synthetic", "rocprof-v2", "rocprofv3-csv"):
        reference.ingest(shared / "captures" / format)
    site.ingest()

    query = (
        "SELECT capture_id, count(*) AS n, bit_xor(hash(d))::VARCHAR AS digest "
        "FROM dispatches d GROUP BY ALL ORDER BY ALL"
    )
    assert len(expected := reference.rows(query)) > 5
    assert site.roclake.rows(query) == expected


def test_the_dashboard_and_status_show_the_lake(filled, tmp_path):
    filled.succeed("dashboard", "--out", tmp_path / "pages")

    pages = b"".join(f.read_bytes() for f in (tmp_path / "pages").rglob("*") if f.is_file())
    for capture_id in filled.roclake.column("SELECT capture_id FROM captures"):
        assert capture_id.encode() in pages
    assert json.loads(filled.succeed("status", "--json"))["captures"] == 2


def test_a_lost_catalog_and_a_copied_lake_show_the_same(filled):
    expected = contents(filled.lake)
    start = len(filled.fs._strip_protocol(filled.lake))
    for path in filled.fs.find(filled.lake):
        filled.fs.pipe_file(f"{filled.root}/copy{path[start:]}", filled.fs.cat_file(path))
    filled.fs.rm_file(f"{filled.lake}/catalog.duckdb")
    assert contents(filled.lake) == expected

    filled.fs.rm(filled.lake, recursive=True)
    assert contents(f"{filled.root}/copy") == expected


@pytest.mark.parametrize("name", ["cold", "cold.tar"])
def test_an_archive_is_verified_and_restores_the_same_rows(filled, name):
    archive, restored = f"{filled.root}/{name}", f"{filled.root}/restored"
    filled.succeed("archive", "create", "--out", archive)
    filled.succeed("archive", "verify", archive)
    filled.succeed("archive", "restore", archive, "--lake", restored)

    assert contents(restored) == contents(filled.lake)
    assert filled.roclake("archive", "create", "--out", archive).exit_code == 2


def test_verify_finds_a_damaged_file_and_reingest_mends_it(filled):
    [file, _] = filled.fs.find(f"{filled.lake}/tables/dispatches")
    filled.fs.pipe_file(file, b"not Parquet")

    result = filled.roclake("verify", "--json")
    assert result.exit_code != 0
    [damage] = json.loads(result.stdout)["damage"]
    assert file.endswith(damage["path"])
    filled.succeed("reingest", damage["capture_id"])
    assert filled.roclake.value("SELECT sum(duration_ns) FROM dispatches") == 1050


def test_vacuum_clears_a_removed_capture_only_after_the_grace_period(filled):
    gone = filled.roclake.value("SELECT capture_id FROM captures WHERE workload = 'serve'")
    filled.fs.pipe_file(f"{filled.lake}/tables/notes.txt", b"not roclake's")
    filled.succeed("remove", gone)
    before = set(filled.fs.find(filled.lake))

    filled.succeed("vacuum", "--delete")
    assert set(filled.fs.find(filled.lake)) == before

    filled.succeed("vacuum", "--delete", env={"ROCLAKE_GRACE_HOURS": "1e-9"})
    cleared = before - set(filled.fs.find(filled.lake))
    [raw] = [path for path in cleared if "/raw/" in path]
    assert cleared - {raw} == {path for path in before if f"capture_id={gone}" in path}
    filled.succeed("verify")
    assert filled.roclake.value("SELECT sum(duration_ns) FROM dispatches") == 750
