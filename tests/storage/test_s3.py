"""What only an object store does: throttle, drop, page, and lack conditional writes."""

import itertools
import os
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from roclake.lake.layout import open_lake
from roclake.lake.manifests import create_or_read
from roclake.settings import Settings
from roclake.settings.load import load_settings
from roclake.storage import duckdb_filesystem as table_files
from roclake.storage import s3 as s3_module
from roclake.storage.locations import filesystem
from tests.support.cli import Roclake
from tests.support.rocprofv3 import Process
from tests.support.s3 import KEY, SECRET
from tests.support.s3_nights import requests_of_a_night

ONE_ATTEMPT = {"ROCLAKE_S3__ATTEMPTS": "1"}


@pytest.fixture
def roclake(s3):
    return Roclake(s3.url())


@pytest.fixture
def store(proxy, roclake):
    return open_lake(Settings(lake=roclake.lake), create=True)


@pytest.fixture
def source(s3, inbox):
    Process(inbox / "job").kernels(["gemm", "norm"])
    return s3.upload(inbox)


def first(*actions):
    left = iter(actions)
    return lambda request: next(left, None)


@pytest.mark.parametrize("action", ["ignore if-none-match", "ignore if-match", "not implemented"])
def test_a_store_without_conditional_writes_is_refused_untouched(
    proxy, s3, roclake, source, action
):
    proxy.decide = lambda request: action if request.conditions else None

    result = roclake("ingest", source)

    assert result.exit_code == 1
    assert "lacks conditional writes" in result.stderr
    # SeaweedFS goes on showing a folder for a while after its last file is gone.
    assert {f["type"] for f in s3.fs.find(roclake.lake, detail=True).values()} <= {"directory"}


@pytest.mark.parametrize("action", ["throttle", "fail", "drop", "cut"])
def test_a_spoiled_request_is_tried_again(proxy, store, tmp_path, action):
    store.replace("key", content := os.urandom(100_000))
    for read in (
        lambda: store.read("key"),
        lambda: store.fetch("key", tmp_path / "copy").read_bytes(),
        lambda: store.open("key").read(),
    ):
        gets = itertools.count()
        proxy.decide = lambda r, gets=gets: action if r.method == "GET" and not next(gets) else None
        assert read() == content
        assert next(gets) == 2


@pytest.mark.parametrize("action", ["throttle", "drop", "cut"])
def test_retries_end_in_an_os_error_after_the_attempts_that_were_set(proxy, store, action):
    store.replace("key", b"content")
    impatient = open_lake(load_settings(lake=store.root, s3={"attempts": 2}))
    proxy.requests.clear()
    proxy.decide = lambda request: action

    with pytest.raises(OSError, match=r"SlowDown|[Cc]onnect|broke off"):
        impatient.read("key")
    # aiohttp repeats a request once by itself when a kept connection turns out to be closed.
    assert 2 <= len(proxy.requests) <= (4 if action == "drop" else 2)


def test_a_commit_whose_reply_was_lost_is_read_back(proxy, store):
    proxy.decide = first("lose reply")
    assert create_or_read(store, "manifests/a", b"ours") == b"ours"
    proxy.decide = first("lose reply")
    assert create_or_read(store, "manifests/a", b"theirs") == b"ours"


def test_a_listing_goes_past_its_first_page_though_a_page_is_throttled(proxy, s3, store):
    names = [f"{number:04}" for number in range(1010)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda name, fs=s3.fs: fs.pipe_file(store.url(f"many/{name}"), b""), names))
    proxy.requests.clear()
    proxy.decide = first(None, "throttle")

    assert store.names("many") == names
    assert [request.method for request in proxy.requests] == ["LIST"] * 3


def test_a_swap_in_several_parts_is_conditional_too(store, tmp_path, monkeypatch):
    monkeypatch.setattr(s3_module, "_PART_BYTES", 5 * 2**20)
    (file := tmp_path / "large").write_bytes(content := os.urandom(6 * 2**20))
    store.replace("catalog", b"old")
    stale = store.stat("catalog").version
    store.replace("catalog", b"newer")

    assert not store.swap("catalog", file, stale)
    assert not store.swap("catalog", file, None)
    assert store.read("catalog") == b"newer"
    assert store.swap("catalog", file, store.stat("catalog").version)
    assert store.read("catalog") == content


def test_any_range_of_a_table_file_reads_as_it_was_written(store, monkeypatch):
    monkeypatch.setattr(table_files, "_TAIL_BYTES", 100)
    store.replace("tables/x.parquet", content := os.urandom(300))
    files = table_files.TableFiles(store.fs, store.root)

    @given(st.integers(0, 310), st.integers(0, 310))
    def check(start, count):
        with files.open(store.url("tables/x.parquet")) as stream:
            stream.seek(start)
            assert stream.read(count) == content[start : start + count]

    check()


def test_a_source_that_cannot_be_fetched_is_deferred_and_not_blamed(proxy, roclake, source):
    gets = itertools.count()
    # The first is discovery's look at the file's start.
    proxy.decide = lambda r: "cut" if r.method == "GET" and ".csv" in r.key and next(gets) else None
    report = roclake.ingest(source, env=ONE_ATTEMPT)
    assert (report["deferred"], report["quarantined"]) == (1, 0)

    proxy.decide = lambda request: None
    assert roclake.ingest(source)["ingested"] == 1


def test_a_run_stops_early_when_the_store_is_gone(proxy, roclake, inbox):
    for number in range(40):
        Process(inbox / str(number)).kernels(["gemm"])
    is_gone = []
    proxy.decide = lambda r: is_gone.append(1) or "fail" if is_gone or "raw/" in r.key else None

    result = roclake("ingest", inbox, "--workers", 0, env=ONE_ATTEMPT)

    assert result.exit_code == 1
    assert f"{roclake.lake}: it cannot be opened" in result.stderr
    assert len(is_gone) < 40


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ({"AWS_SECRET_ACCESS_KEY": "another-secret"}, "denies access"),
        ({"AWS_ACCESS_KEY_ID": None, "AWS_SECRET_ACCESS_KEY": None}, "no S3 credentials"),
        ({"ROCLAKE_S3__PROFILE": "absent"}, "absent"),
        ({"ROCLAKE_LAKE": "s3://no-such-bucket/lake"}, "no lake here"),
    ],
)
def test_wrong_access_gets_one_line_without_a_secret(roclake, env, message):
    result = roclake("sql", "SELECT 1", env=env)

    assert result.exit_code == 1
    [line] = result.stderr.splitlines()
    assert message in line
    assert KEY not in line
    assert "another-secret" not in line


def test_settings_reach_sources_lake_and_archives_with_no_variable_set(
    s3, roclake, source, tmp_path
):
    (config := tmp_path / "s3.toml").write_text(
        f'[s3]\nendpoint_url = "{s3.endpoint}"\naccess_key_id = "{KEY}"\n'
        f'secret_access_key = "{SECRET}"\n'
    )
    # A useless address on the same server, so that a setting that got lost leads nowhere else.
    env = dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"))
    env |= {"AWS_ENDPOINT_URL": f"{s3.endpoint}/nowhere/at/all", "ROCLAKE_CONFIG": str(config)}
    archive = s3.url()

    assert roclake.ingest(source, env=env)["ingested"] == 1
    assert roclake("archive", "create", "--out", archive, env=env).exit_code == 0
    assert roclake("archive", "verify", archive, env=env).exit_code == 0
    for content in s3.fs.cat([*s3.fs.find(roclake.lake), *s3.fs.find(archive)]).values():
        assert KEY.encode() not in content
        assert SECRET.encode() not in content


def test_a_profile_is_resolved_for_workers_that_have_none(s3, tmp_path, monkeypatch):
    (tmp_path / "config").write_text(
        f"[profile night]\nendpoint_url = {s3.endpoint}\nregion = eu-west-1\n"
        f"aws_access_key_id = {KEY}\naws_secret_access_key = {SECRET}\n"
    )
    for name in ("ENDPOINT_URL", "ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "DEFAULT_REGION"):
        monkeypatch.delenv(f"AWS_{name}")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    fs = filesystem(s3.url(), load_settings(s3={"profile": "night"}))

    sent, withheld = (fs.portable_settings(credentials=send) for send in (True, False))

    assert (sent.endpoint_url, sent.region, sent.profile) == (s3.endpoint, "eu-west-1", None)
    assert sent.secret_access_key.get_secret_value() == SECRET
    assert SECRET not in repr(sent) + sent.model_dump_json()
    assert (withheld.endpoint_url, withheld.access_key_id) == (s3.endpoint, None)


def test_requests_grow_with_the_new_captures_and_not_with_the_lake(proxy, s3, tmp_path):
    small, large = (
        requests_of_a_night(s3, proxy, tmp_path / str(old), old=old, new=2) for old in (2, 7)
    )

    assert large == small
    assert large["nothing new"].keys() <= {"LIST", "GET", "HEAD"}
    assert large["new captures"]["PUT"] > 2
    assert large["one capture's dispatches"] == Counter(GET=2, HEAD=1)  # lake.json and one file


def test_a_query_downloads_the_catalog_only_after_it_changed(proxy, s3, inbox, tmp_path):
    roclake = Roclake(s3.url())

    def downloads(expected_dispatches, **env):
        proxy.requests.clear()
        result = roclake("sql", "SELECT sum(calls) FROM kernel_summary", "--format", "csv", env=env)
        assert result.stdout.split()[-1] == str(expected_dispatches)
        return sum(r.method == "GET" and "catalog.duckdb" in r.key for r in proxy.requests)

    for night in range(1, 4):
        Process(inbox / str(night)).kernels(["gemm"])
        roclake.ingest(inbox)
        assert [downloads(night, XDG_CACHE_HOME=str(tmp_path)) for _ in range(2)] == [1, 0]

    assert len(list(tmp_path.glob("roclake/catalogs/*/*"))) == 2
    assert downloads(3, XDG_CACHE_HOME="/dev/null/unusable") == 1


def test_a_bucket_with_object_lock_takes_a_lake_and_an_archive(proxy, s3, source):
    bucket = f"locked-{os.urandom(4).hex()}"
    s3.fs.call_s3("create_bucket", Bucket=bucket, ObjectLockEnabledForBucket=True)
    rule = {"DefaultRetention": {"Mode": "GOVERNANCE", "Days": 1}}
    lock = {"ObjectLockEnabled": "Enabled", "Rule": rule}
    s3.fs.call_s3("put_object_lock_configuration", Bucket=bucket, ObjectLockConfiguration=lock)
    # Amazon's rule, which SeaweedFS does not enforce.
    proxy.decide = lambda r: "no checksum" if r.method == "PUT" and not r.has_checksum else None
    roclake = Roclake(f"s3://{bucket}/lake")

    roclake.ingest(source)
    archived = roclake("archive", "create", "--out", f"s3://{bucket}/all.tar")

    assert archived.exit_code == 0, archived.stderr
    assert roclake.value("SELECT count(*) FROM dispatches") == 2
    assert s3.fs.call_s3("head_object", Bucket=bucket, Key="all.tar")["ObjectLockMode"]


def test_a_conflict_is_retried_and_never_taken_for_an_existing_key(
    proxy, store, tmp_path, monkeypatch
):
    monkeypatch.setattr(s3_module, "time", SimpleNamespace(sleep=lambda seconds: None))
    monkeypatch.setattr(s3_module, "_PART_BYTES", 5 * 2**20)
    (file := tmp_path / "large").write_bytes(content := os.urandom(6 * 2**20))
    conflicts = itertools.cycle(["conflict", "conflict", None])
    proxy.decide = lambda request: next(conflicts) if request.conditions else None

    store.create("new", b"first")
    proxy.requests.clear()
    assert store.swap("new", file, store.stat("new").version)

    parts = [request for request in proxy.requests if request.method == "PUT"]
    assert [part.has_checksum for part in parts] == [True] * 6, "two parts, uploaded three times"
    assert store.read("new") == content
    with pytest.raises(FileExistsError):
        store.create("new", b"second")
    proxy.decide = lambda request: "conflict"
    with pytest.raises(OSError, match="ConditionalRequestConflict") as failure:
        store.create("other", b"")
    assert not isinstance(failure.value, FileExistsError)
