"""`roclake doctor` finds each fault, and says how to mend it."""

import json
import os
from types import SimpleNamespace

import psutil
import pytest

from tests.support.cli import Roclake
from tests.support.processes import free_ports
from tests.support.rocprofv3 import write_kernel_trace
from tests.support.stand_in import using


@pytest.fixture
def doctor(roclake, inbox, tmp_path, monkeypatch):
    """Gives the exit status and the findings by check. All is well until a test spoils it."""
    write_kernel_trace(inbox / "job")
    monkeypatch.setenv(
        "ROCLAKE_TRACES__OBJDUMP", str(objdump_saying(tmp_path, "LLVM version 22.1"))
    )

    def run(*args, source=inbox, cli=roclake, **env):
        result = cli("doctor", source, *args, "--json", env=env)
        return result.exit_code, {found["check"]: found for found in json.loads(result.stdout)}

    return run


def objdump_saying(folder, version):
    program = folder / version.replace(" ", "-")
    program.write_text(f"#!/bin/sh\necho '  {version}'\n")
    program.chmod(0o755)
    return program


def trouble(findings):
    return {name: found["verdict"] for name, found in findings.items() if found["verdict"] != "ok"}


def test_a_sound_installation_passes_and_nothing_is_left_behind(doctor, roclake, inbox, tmp_path):
    before = set(tmp_path.rglob("*"))

    status, findings = doctor()

    assert (status, trouble(findings)) == (0, {})
    assert findings.keys() >= {"settings", "source", "lake", "create-if-absent", "scheduler"}
    assert findings.keys() >= {"Prefect", "decoder"}
    assert set(tmp_path.rglob("*")) == before
    roclake.ingest(inbox)
    assert doctor()[1]["lake"]["detail"].endswith(": 1 capture")


@pytest.mark.parametrize(
    ("check", "env", "remedy"),
    [
        ("settings", {"ROCLAKE_WORKERS": "many"}, "docs/settings.md"),
        ("settings", {"ROCLAKE_PATH_TEMPLATE": "{a}/{a}"}, "Name each label once"),
        ("scratch", {"ROCLAKE_SCRATCH": "/dev/null/scratch"}, "Set scratch"),
        ("dashboard", {"ROCLAKE_REPORT__DASHBOARD_DIR": "s3://a/site"}, "a local folder"),
        ("decoder", {"ROCLAKE_DECODER_LIB": "/no/such.so"}, "ROCLAKE_DECODER=builtin"),
        ("decoder", {"ROCLAKE_DECODER_LIB": __file__}, "ROCLAKE_DECODER=builtin"),
        ("disassembler", {"ROCLAKE_TRACES__OBJDUMP": "/no/such"}, "traces.objdump"),
    ],
)
def test_a_wrong_setting_fails_its_own_check_only(doctor, check, env, remedy):
    status, findings = doctor(**env)

    assert (status, trouble(findings)) == (1, {check: "failed"})
    assert remedy in findings[check]["remedy"]


def test_the_remedy_is_printed_under_the_fault(roclake):
    lines = roclake("doctor", "no-such-folder").stdout.splitlines()

    assert " ".join(lines[1].split()).startswith("failed source no-such-folder: there is no such")
    assert lines[2].strip() == "Check the path."


def test_doubts_are_warnings(doctor, tmp_path):
    (tmp_path / "empty").mkdir()
    config = tmp_path / "settings.toml"
    config.write_text('[report]\nwebhook_url = "http://127.0.0.1/made-up-token"')
    config.chmod(0o644)
    old = {"ROCLAKE_TRACES__OBJDUMP": str(objdump_saying(tmp_path, "LLVM version 14.0.6"))}

    status, findings = doctor("--config", config, source=tmp_path / "empty", **old)

    assert status == 3
    assert trouble(findings) == dict.fromkeys(("settings", "source", "disassembler"), "warning")
    assert "made-up-token" not in str(findings)
    config.chmod(0o640)
    assert doctor("--config", config)[0] == 0


def test_a_newer_lake_fails(doctor, roclake):
    roclake.lake.mkdir()
    (roclake.lake / "lake.json").write_text('{"format_version": 99}')

    _, findings = doctor()

    assert trouble(findings) == {"lake": "failed", "create-if-absent": "skipped"}
    assert findings["lake"]["remedy"] == "Upgrade roclake"


def test_a_filesystem_without_hard_links_fails(doctor, monkeypatch):
    def link(*args, **options):
        raise PermissionError(1, "Operation not permitted")

    monkeypatch.setattr(os, "link", link)

    assert trouble(doctor()[1]) == {"create-if-absent": "failed"}


def test_amds_decoder_is_really_loaded(doctor):
    status, findings = doctor(**using())

    assert status == 0
    assert findings["decoder"]["detail"].startswith("AMD's, version ")


def test_on_s3(doctor, s3, inbox, tmp_path):
    cli, source = Roclake(s3.url()), s3.upload(inbox)

    sound = doctor(source=source, cli=cli)[1]
    wrong_key = doctor(source=source, cli=cli, AWS_SECRET_ACCESS_KEY="made-up-and-wrong")[1]
    no_bucket = doctor(source=source, cli=Roclake("s3://no-such-bucket/lake"))[1]

    assert trouble(sound) == {"dashboard": "warning"}
    left = s3.fs.find(cli.lake, detail=True).values()  # SeaweedFS keeps empty folders for a while
    assert [found for found in left if found["type"] == "file"] == []
    assert (wrong_key["source"]["verdict"], wrong_key["lake"]["verdict"]) == ("failed", "failed")
    assert "AWS_" in wrong_key["lake"]["remedy"]
    assert "there is no bucket" in no_bucket["lake"]["detail"]
    assert not s3.fs.exists("no-such-bucket")


def test_a_scheduler_that_is_down_fails(doctor):
    address = f"tcp://127.0.0.1:{free_ports(1)[0]}"

    _, findings = doctor("--scheduler", address, ROCLAKE_CLUSTER__CONNECT_SECONDS="0.5")

    assert trouble(findings) == {"scheduler": "failed"}


def test_workers_must_exist_and_see_the_sources(doctor, inbox, dask_cluster):
    with dask_cluster(n_workers=0, threads_per_worker=1) as client:
        cluster = client.cluster
        flag = ("--scheduler", cluster.scheduler_address)
        assert trouble(doctor(*flag)[1]) == {"scheduler": "warning"}
        cluster.scale(1)
        client.wait_for_workers(1)
        assert trouble(doctor(*flag)[1]) == {}

        def limit_memory(dask_worker, limit):
            dask_worker.memory_manager.memory_limit = limit
            dask_worker.memory_manager.memory_pause_fraction = False

        client.run(limit_memory, limit=2**29)
        assert "--memory-limit" in doctor(*flag)[1]["scheduler"]["remedy"]

        def unmount():
            from fsspec.implementations.local import LocalFileSystem

            LocalFileSystem.info = lambda self, path: os.stat(f"/not-mounted{path}")

        client.run(unmount)
        assert f"cannot reach {inbox}" in doctor(*flag)[1]["scheduler"]["detail"]


@pytest.mark.parametrize(
    ("kind", "options", "named"),
    [
        ("lustre", "rw,localflock,lazystatfs", "localflock"),
        ("nfs", "rw,vers=3,nolock,local_lock=all", "nolock"),
        ("nfs4", "rw,vers=4.2,local_lock=flock", "local_lock=flock"),
        ("lustre", "rw,flock", None),
        ("nfs4", "rw,vers=4.2,local_lock=posix", None),
    ],
)
def test_locks_that_stay_on_one_node_are_a_warning(
    doctor, tmp_path, monkeypatch, kind, options, named
):
    (tmp_path / "mount").mkdir()
    (tmp_path / "link").symlink_to("mount")
    table = [
        ("/", "nfs", "nolock"),
        (tmp_path / "mount", "autofs", "rw"),
        (tmp_path / "mount", kind, options),
        (tmp_path / "mount/la", "lustre", "localflock"),
    ]
    mounts = [SimpleNamespace(mountpoint=str(at), fstype=fs, opts=opts) for at, fs, opts in table]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: mounts)
    site = str(tmp_path / "mount/site")

    status, findings = doctor(
        cli=Roclake(tmp_path / "link/lake"), ROCLAKE_REPORT__DASHBOARD_DIR=site
    )

    warned = ("create-if-absent", "dashboard") if named else ()
    assert (status, trouble(findings)) == (3 if named else 0, dict.fromkeys(warned, "warning"))
    assert all(f"mounted with {named}," in findings[check]["detail"] for check in warned)
