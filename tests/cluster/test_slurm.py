"""Scaling on Slurm, with stand-ins for its three commands that run the real job script."""

import os
import signal
import sys
from contextlib import suppress

import pytest
from distributed import Security

from roclake.cluster import slurm
from roclake.settings.load import load_settings
from tests.support.needs import ROOT
from tests.support.rocprofv3 import Process

# A job is a file in queue/ for as long as Slurm would list it. Only `STARTS` of them ever start.
COMMANDS = {
    "sbatch": """
        cat > script
        if grep -q -- '-p absent' script; then
            echo 'sbatch: error: invalid partition specified: absent' >&2; exit 1
        fi
        [ "$1" = --test-only ] && exit
        id=$(($(ls jobs | wc -l) + 1)); mv script jobs/$id; touch queue/$id
        if [ $id -le $STARTS ]; then
            setsid sh -c "(cd /; bash) < jobs/$id; rm queue/$id" >> log 2>&1 &
            echo $! > pids/$id
        fi
        echo "$id;cluster"
    """,
    "squeue": "ls queue",
    "scancel": """
        for id; do
            [ -e queue/$id -a -e pids/$id ] && kill -9 -$(cat pids/$id)
            rm -f queue/$id
        done
    """,
}


@pytest.fixture
def controller(tmp_path, monkeypatch):
    folder = tmp_path / "slurm"
    for name in ("bin", "jobs", "pids", "queue"):
        (folder / name).mkdir(parents=True)
    for name, body in COMMANDS.items():
        (folder / "bin" / name).write_text(f"#!/bin/sh\ncd {folder}\n{body}")
        (folder / "bin" / name).chmod(0o755)
    monkeypatch.setattr(slurm, "_ASK_SLURM_EVERY_SECONDS", 0)
    monkeypatch.setenv("PATH", f"{folder}/bin{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("ROCLAKE_SCHEDULER", "slurm")
    for name, value in {"HOST": "127.0.0.1", "CORES": "1", "MAX_JOBS": "3"}.items():
        monkeypatch.setenv(f"ROCLAKE_CLUSTER__SLURM__{name}", value)
    yield folder
    for job in (folder / "queue").iterdir():
        with suppress(OSError):
            os.killpg(int((folder / "pids" / job.name).read_text()), signal.SIGKILL)


def captures(inbox, count):
    for number in range(count):
        Process(inbox / str(number)).kernels(["gemm"])
    return inbox


def test_jobs_follow_the_work_and_none_is_left(controller, roclake, inbox):
    report = roclake.ingest(captures(inbox, 2), env={"STARTS": "1"})

    assert report["ingested"] == 2, (controller / "log").read_text()
    assert sorted(job.name for job in (controller / "jobs").iterdir()) == ["1", "2"]
    assert list((controller / "queue").iterdir()) == []
    assert "tls://127.0.0.1" in (log := (controller / "log").read_text())
    assert "PRIVATE KEY" not in log

    assert roclake.ingest(inbox)["duplicate"] == 2
    assert len(list((controller / "jobs").iterdir())) == 2


def test_queued_jobs_are_given_up_as_the_work_runs_out(controller, monkeypatch):
    monkeypatch.setenv("STARTS", "0")
    with slurm.slurm_cluster(load_settings()) as cluster:
        for remaining, jobs in [(100, 3), (2, 2), (1, 1), (2, 2)]:
            cluster.scale(remaining)
            assert len(list((controller / "queue").iterdir())) == jobs


def test_jobs_that_die_at_once_are_not_submitted_for_ever(controller, roclake, inbox):
    env = {"STARTS": "99", "ROCLAKE_CLUSTER__SLURM__PYTHON": "/no/such/python"}

    [capture] = roclake.ingest(captures(inbox, 1), env=env)["captures"]

    assert capture["status"] == "deferred"
    assert "3 jobs ended before a worker of theirs connected" in capture["reason"]
    assert list((controller / "queue").iterdir()) == []


def test_a_job_that_slurm_refuses_stops_the_run_with_its_words(controller, roclake, inbox):
    env = {"ROCLAKE_CLUSTER__SLURM__PARTITION": "absent"}

    result = roclake("ingest", captures(inbox, 1), env=env)

    assert result.exit_code == 1
    assert "invalid partition specified: absent" in result.stderr


def test_the_job_script_asks_for_what_the_settings_say(tmp_path):
    asked = {"partition": "cpu", "account": "perf", "cores": 4, "memory_gib": 16}
    asked |= {
        "directives": ["--qos=low"],
        "prologue": ["module load rocm"],
        "log_dir": str(tmp_path),
    }

    script = slurm.job_script(load_settings(cluster={"slurm": asked}), "a", "tls://h:1", Security())

    lines = script.splitlines()
    options = ["-p cpu", "-A perf", "--cpus-per-task=4", "--mem=16G", "-t 02:00:00", "--qos=low"]
    options.append(f"--output={tmp_path}/roclake-%j.log")
    assert {f"#SBATCH {o}" for o in options} <= set(lines[: lines.index("module load rocm")])
    assert lines[-1].startswith(sys.executable)
    assert "--nthreads 1 --memory-limit 4.00GiB --nworkers 4 --nanny" in lines[-1]
