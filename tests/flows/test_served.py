"""The flows as they are deployed: every part is a process of its own."""

import json
import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import ExitStack, closing, suppress

import psutil
import pytest

from tests.support.cli import Roclake
from tests.support.needs import ROOT
from tests.support.prefect import PREFECT
from tests.support.processes import free_ports, running, wait_until
from tests.support.rocprofv3 import write_kernel_trace
from tests.support.s3 import SECRET

pytestmark = pytest.mark.timeout(1800)

KERNELS = """
SELECT source, kernel_name, count(*) AS calls, sum(duration_ns) AS total_ns
FROM dispatches JOIN captures USING (capture_id) WHERE format = 'rocpd' GROUP BY ALL
"""


def assert_holds_the_real_kernels(roclake, shared):
    expected = json.loads((shared / "captures/rocpd/expected.json").read_text())
    found = {name: {} for name in expected}
    for row in roclake.rows(KERNELS):
        name = "/".join(row.pop("source").split("/")[-2:])
        found[name][row.pop("kernel_name")] = row
    assert found == {name: figures["kernels"] for name, figures in expected.items()}


def start_dask(stack, folder):
    """A scheduler and two workers, with no credentials and a working folder of their own."""
    from distributed import Client

    folder.mkdir()
    [port] = free_ports(1)
    address, dask = f"tcp://127.0.0.1:{port}", [sys.executable, "-m", "dask"]
    env = {"PATH": os.environ["PATH"], "PYTHONPATH": ROOT, "AWS_EC2_METADATA_DISABLED": "true"}
    loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    worker = [*dask, "worker", address, "--nthreads", 1, "--no-nanny", *loopback]
    for command in ([*dask, "scheduler", "--port", port, *loopback], worker, worker):
        stack.enter_context(
            running(command, folder / "log", env=env | {"HOME": folder}, cwd=folder)
        )
    client = stack.enter_context(Client(address, timeout=600, set_as_default=False))
    client.wait_for_workers(2, timeout=600)
    return client


def cut_short_by_a_reboot(server, name):
    """Leave what a reboot leaves: a run that stays Running, and any slot that it took."""
    path = f"/deployments/{server.deployment(name)['id']}/create_flow_run"
    run = server.post(path, state={"type": "PENDING"})
    state = server.post(f"/flow_runs/{run['id']}/set_state", state={"type": "RUNNING"})["state"]
    assert state["type"] == "RUNNING"


def blocked_by_the_first_release(server, name):
    """A deployment with a limit of one run, whose slot is taken and has no lease to expire."""
    flow, _, deployment = name.partition("/")
    flow_id = server.post("/flows/", name=flow)["id"]
    made = server.post("/deployments/", name=deployment, flow_id=flow_id, concurrency_limit=1)
    limit = f"/v2/concurrency_limits/{made['global_concurrency_limit']['id']}"
    server.request("PATCH", limit, {"active_slots": 1}).raise_for_status()


def test_a_served_deployment_ingests_real_captures_from_s3_to_s3(
    server, s3_server, s3, shared, tmp_path
):
    source, roclake = s3_server.upload(shared / "captures/rocpd"), Roclake(s3_server.url())
    name, log = "roclake-nightly/fleet", tmp_path / "serve.log"
    blocked_by_the_first_release(server, name)
    with ExitStack() as stack:
        dask = start_dask(stack, tmp_path / "dask")
        (tmp_path / "settings.toml").write_text(
            f'lake = "{roclake.lake}"\nsources = ["{source}"]\nsettle_seconds = 0\n'
            f'scheduler = "{dask.scheduler.address}"\n[report]\ndashboard_dir = "site"\n'
        )
        # A leap day, so that the schedule starts no run during the test.
        schedule = ["--cron", "0 3 29 2 *", "--timezone", "Europe/Helsinki", "--name", "fleet"]
        serve = [sys.executable, "-m", "roclake", "serve", "--config", "settings.toml", *schedule]
        env = os.environ | server.env | {"PREFECT_RUNNER_POLL_FREQUENCY": "2"}
        process = stack.enter_context(running(serve, log, env=env, cwd=tmp_path))

        def registered():
            assert process.poll() is None, log.read_text()
            return server.deployment("roclake-archive/fleet")

        archiving = wait_until(registered, "the deployments", 600, pause=1)
        assert server.deployment(name)["global_concurrency_limit"] is None
        cut_short_by_a_reboot(server, name)
        runs = [server.trigger(name), server.trigger(name)]
        first, second = sorted(map(server.finished, runs), key=lambda run: run["end_time"])
        tasks_run = dask.run(lambda dask_worker: dask_worker.state.executed_count)
        process.terminate()
        assert process.wait(300) == 0

    assert [first["state_name"], second["state_name"]] == ["Completed"] * 2, log.read_text()
    assert first["state"]["message"].startswith("7 ingested, 0 duplicate")
    assert second["state"]["message"].startswith("0 ingested, 7 duplicate")
    assert first["end_time"] <= second["start_time"]
    assert len(tasks_run) == 2
    assert all(tasks_run.values())
    assert_holds_the_real_kernels(roclake, shared)
    assert (tmp_path / "site/index.html").exists()
    assert "| 2025-11-21 | rocpd | 1 | 301 |" in server.artifacts(first)["markdown"]

    deployment = server.deployment(name)
    [scheduled] = deployment["schedules"]
    assert scheduled["schedule"]["cron"] == "0 3 29 2 *"
    assert scheduled["schedule"]["timezone"] == "Europe/Helsinki"
    assert scheduled["active"]
    assert not deployment["paused"]
    assert archiving["schedules"] == []
    for wrong in ({"sources": 7}, {"settle_seconds": -1}):
        path = f"/deployments/{deployment['id']}/create_flow_run"
        assert server.request("POST", path, {"parameters": wrong}).is_client_error
    for file in (log, *server.home.glob("prefect.db*")):
        assert SECRET.encode() not in file.read_bytes()


def test_prefect_yaml_deploys_to_a_work_pool_whose_worker_runs_a_backfill(
    server, roclake, inbox, tmp_path
):
    for day in ("2025-03-01", "2025-03-02"):
        write_kernel_trace(inbox / day)
    settings = tmp_path / "settings.toml"
    settings.write_text(f'lake = "{roclake.lake}"\nsources = ["{inbox}"]\nworkers = 0\n')

    def prefect(*args):
        env = os.environ | server.env | {"ROCLAKE_CONFIG": str(settings)}
        done = subprocess.run(
            [*PREFECT, "--no-prompt", *args], env=env, cwd=tmp_path, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr

    blocked_by_the_first_release(server, "roclake-nightly/pool")
    prefect("work-pool", "create", "roclake", "--type", "process")
    prefect("deploy", "--prefect-file", ROOT / "deploy/prefect.yaml", "--all")
    deployment = server.deployment("roclake-nightly/pool")
    [schedule] = deployment["schedules"]
    path = f"/deployments/{deployment['id']}/schedules/{schedule['id']}"
    server.request("DELETE", path).raise_for_status()  # it may be six o'clock
    assert deployment["global_concurrency_limit"] is None
    cut_short_by_a_reboot(server, "roclake-nightly/pool")
    run = server.trigger("roclake-nightly/pool", since="2025-03-02", settle_seconds=0)
    prefect("worker", "start", "--pool", "roclake", "--limit", "1", "--run-once")

    assert server.finished(run)["state_name"] == "Completed"
    assert roclake.column("SELECT captured_at::DATE FROM captures") == ["2025-03-02"]
    assert schedule["schedule"]["cron"] == "0 6 * * *"
    assert server.deployment("roclake-archive/pool")["global_concurrency_limit"] is None


def test_by_default_it_runs_on_a_temporary_server_and_a_local_cluster(
    roclake, shared, prefect_home, tmp_path
):
    sources = [shared / "captures" / name for name in ("rocpd", "rocprofv3-csv")]
    home = prefect_home(migrated=False)
    env = {"PREFECT_HOME": str(home)}

    result = roclake.run("nightly", *sources, "--settle", 0, env=env, cwd=tmp_path)

    assert result.returncode == 0, result.stderr
    assert result.stderr == f"Dashboard: {roclake.lake}/dashboard/index.html\n"
    assert_holds_the_real_kernels(roclake, shared)
    with closing(sqlite3.connect(home / "prefect.db")) as history:
        [(summary,)] = history.execute("SELECT data FROM artifact WHERE key = 'roclake-nightly'")
    assert "0 quarantined, 0 deferred" in summary


@pytest.mark.parametrize(("ending", "when"), [("SIGTERM", "serving"), ("SIGKILL", "starting")])
def test_the_temporary_server_ends_with_nightly(roclake, inbox, prefect_home, ending, when):
    write_kernel_trace(inbox / "job")
    env = {"PREFECT_HOME": str(prefect_home())}

    def alive(processes):
        found = []
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                found += [process] * (process.status() != psutil.STATUS_ZOMBIE)
        return found

    with roclake.spawn("nightly", inbox, "--workers", 0, "--settle", 0, env=env) as run:

        def started():
            assert run.poll() is None, run.communicate()
            with suppress(psutil.Error):
                children = psutil.Process(run.pid).children()
                for child in children:
                    if "uvicorn" in child.cmdline() and len(children) > 1:
                        listens = any(c.status == "LISTEN" for c in child.net_connections())
                        return (listens or when == "starting") and children
            return None

        children = wait_until(started, "the temporary server")
        try:
            run.send_signal(getattr(signal, ending))
            run.wait()
            wait_until(lambda: not alive(children), "the temporary server's end", 60)
        finally:
            for child in alive(children):
                child.kill()
