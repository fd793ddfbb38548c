"""Real schedulers, workers and submitters, killed with a capture's files stored but uncommitted."""

import json
import os
import signal

import psutil
import pytest

from tests.faults.night import require_whole
from tests.support.cli import Roclake
from tests.support.contents import contents
from tests.support.processes import wait_until
from tests.support.rocprofv3 import Process

CAPTURES = 6


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, remote_cluster):
    with remote_cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.add_worker()
        cluster.wait_for_workers(1)
        yield cluster


@pytest.fixture
def fault_free(inbox, tmp_path):
    """The second largest, and so the second to run, is the one in the folder `cued`."""
    for size, name in enumerate([*range(CAPTURES - 2), "cued", "first"], 1):
        Process(inbox / "2026-03-14" / str(name)).kernels(["gemm"] * size)
    Roclake(tmp_path / "fault-free").ingest(inbox)
    return contents(tmp_path / "fault-free")


@pytest.fixture
def cue(inbox, fault_free):
    return inbox / "2026-03-14" / "cued"


def start_and_hold(roclake, inbox, cue, cluster):
    (cue / "hold").touch()
    run = roclake.spawn("ingest", inbox, "--json", env=cluster.env)
    wait_until(lambda: run.poll() is not None or (cue / "held").exists(), "the cue")
    assert run.poll() is None, run.communicate()
    return run


def check_recovery(roclake, inbox, fault_free):
    assert roclake("publish").exit_code == 0
    require_whole(contents(roclake.lake), {}, fault_free)
    assert roclake.ingest(inbox)["deferred"] == 0
    assert contents(roclake.lake) == fault_free


def test_a_killed_worker_costs_no_capture(cluster, roclake, inbox, cue, fault_free):
    run = start_and_hold(roclake, inbox, cue, cluster)
    worker = psutil.Process(int((cue / "held").read_text()))
    assert worker in psutil.Process().children(recursive=True)

    worker.kill()

    stdout, stderr = run.communicate()
    assert (run.returncode, json.loads(stdout)["ingested"]) == (0, CAPTURES), stderr
    assert contents(roclake.lake) == fault_free


def test_a_capture_that_kills_its_worker_is_named_and_takes_no_other_with_it(
    cluster, roclake, inbox, cue, fault_free, tmp_path
):
    (cue / "poison").touch()
    scratch = tmp_path / "scratch"

    report = roclake.ingest(inbox, env=cluster.env | {"ROCLAKE_SCRATCH": str(scratch)})

    assert report["ingested"] == CAPTURES - 1
    [named] = [capture for capture in report["captures"] if capture["status"] == "deferred"]
    assert named["source"].startswith(str(cue))
    assert "killed its worker" in named["reason"]
    assert list(scratch.iterdir()) == []
    check_recovery(roclake, inbox, fault_free)


def test_a_killed_submitter_leaves_a_worker_that_races_the_rerun(
    cluster, roclake, inbox, cue, fault_free
):
    run = start_and_hold(roclake, inbox, cue, cluster)

    run.kill()
    run.communicate()

    check_recovery(roclake, inbox, fault_free)
    (cue / "held").unlink()
    cluster.client.submit(os.getpid, pure=False).result()  # its one thread is free again
    check_recovery(roclake, inbox, fault_free)


def test_a_killed_scheduler_defers_what_is_left(
    roclake, inbox, cue, fault_free, remote_cluster, tmp_path
):
    with remote_cluster(tmp_path / "cluster") as cluster:
        cluster.add_worker("--no-nanny")
        run = start_and_hold(roclake, inbox, cue, cluster)
        cluster.client.close()

        cluster.scheduler.send_signal(signal.SIGKILL)

        stdout, stderr = run.communicate()
    assert (run.returncode, "Traceback" in stderr) == (3, False), stderr
    reasons = [c["reason"] for c in json.loads(stdout)["captures"] if c["status"] == "deferred"]
    assert len(reasons) >= CAPTURES - 1
    assert all("the scheduler was lost" in reason for reason in reasons)
    check_recovery(roclake, inbox, fault_free)
