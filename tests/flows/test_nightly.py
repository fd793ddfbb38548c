"""`roclake nightly` and the archive flow, against a real Prefect server."""

import json
import os
import sys
from datetime import UTC, datetime

import pytest

from roclake.ingest import run as ingest_run
from tests.support.fleet import write_capture
from tests.support.processes import free_ports, wait_until
from tests.support.rocprofv3 import write_kernel_trace

NO_PAUSES = {"ROCLAKE_FLOWS__RETRY_SECONDS": "[0, 0]"}


@pytest.fixture
def nightly(roclake, inbox, connected):
    """Gives the command's result, and the run as Prefect recorded it."""

    def run(*args, env=None, settle=0):
        flags = ("--settle", settle, "--workers", 0, "--json")
        result = roclake("nightly", inbox, *flags, *args, env=NO_PAUSES | (env or {}))
        return result, connected.last_run()

    return run


def cut_short(path):
    path.write_bytes(path.read_bytes()[:-20])


def fail_after_one_capture(monkeypatch, times):
    """The cluster is lost in mid-run. Returns a list that gets an entry for each try."""
    real, tries = ingest_run.run_tasks, []

    def run_tasks(function, jobs, settings):
        tries.append(len(jobs))
        for finished in real(function, jobs, settings):
            yield finished
            if len(tries) <= times:
                raise ConnectionResetError("the cluster went away")

    monkeypatch.setattr(ingest_run, "run_tasks", run_tasks)
    return tries


def test_a_good_night_completes_and_its_summary_names_runs_and_regressions(nightly, inbox, server):
    for night in range(14):
        kernels = {"gemm": (3e6 if night >= 10 else 2e6) + night % 3 * 1000, "softmax": 1e6}
        write_capture(inbox / f"{night}", kernels, night, workload="llama")

    result, run = nightly()

    assert result.exit_code == 0
    assert run["state_name"] == "Completed"
    assert run["state"]["message"].startswith("14 ingested, 0 duplicate, 0 quarantined")
    artifacts = server.artifacts(run)
    assert artifacts["progress"] == 100
    assert "| llama | night-13 | 2025-03-14 | rocprofv3-csv | 1 | 6 |" in artifacts["markdown"]
    [regression] = [line for line in artifacts["markdown"].splitlines() if "| gemm |" in line]
    assert "| confirmed | +50." in regression or "| confirmed | +49." in regression
    assert "Needs attention" not in artifacts["markdown"]

    def stages():
        found = server.post("/task_runs/filter", flow_runs={"id": {"any_": [run["id"]]}})
        names = {task["name"].split("-")[0] for task in found}
        return names >= {"discover", "ingest", "publish", "report", "notify"}

    wait_until(stages, "the stages' task runs", pause=0.5)


def test_a_refused_capture_needs_attention_and_its_name_stays_text(nightly, inbox, server):
    write_kernel_trace(inbox / "good")
    cut_short(write_kernel_trace(inbox / "<img src=x>|[a](b)"))

    result, run = nightly()
    _, again = nightly()

    assert result.exit_code == 3
    assert (run["state_type"], run["state_name"]) == ("COMPLETED", "NeedsAttention")
    summary = server.artifacts(run)["markdown"]
    [row] = [line for line in summary.splitlines() if line.startswith("| quarantined |")]
    assert r"&lt;img src=x&gt;\|\[a\](b)" in row
    assert "line 3" in row
    assert "| quarantined earlier |" in server.artifacts(again)["markdown"]


def test_a_file_still_being_written_is_deferred(nightly, inbox):
    write_kernel_trace(inbox / "fresh")

    result, run = nightly(settle=3600)

    assert (json.loads(result.stdout)["deferred"], run["state_name"]) == (1, "NeedsAttention")


def test_failures_of_the_later_stages_leave_the_data_and_show_no_secret(
    nightly, inbox, roclake, server, tmp_path, monkeypatch
):
    from roclake.api import report

    def notify(settings):
        raise KeyError("a bug")

    monkeypatch.setattr(report, "notify", notify)
    write_kernel_trace(inbox / "job")
    (tmp_path / "a-file").touch()
    env = {
        "ROCLAKE_REPORT__DASHBOARD_DIR": str(tmp_path / "a-file" / "site"),
        "ROCLAKE_REPORT__WEBHOOK_URL": f"http://127.0.0.1:{free_ports(1)[0]}/made-up-token",
    }

    result, run = nightly(env=env)

    assert (result.exit_code, run["state_name"]) == (3, "NeedsAttention")
    assert roclake.value("SELECT count(*) FROM dispatches") == 2
    summary = server.artifacts(run)["markdown"]
    for text in (result.stderr, run["state"]["message"], summary):
        assert "The report stage failed" in text
        assert "The notify stage failed" in text
    assert "made-up-token" not in f"{run} {summary} {result.output}"


def test_a_passing_fault_is_retried_and_nothing_is_read_or_counted_twice(
    nightly, inbox, monkeypatch
):
    for job in "abc":
        write_kernel_trace(inbox / job)
    tries = fail_after_one_capture(monkeypatch, times=1)

    result, run = nightly()

    assert tries == [3, 2]
    report = json.loads(result.stdout)
    assert (report["ingested"], report["duplicate"], run["state_name"]) == (3, 0, "Completed")


def test_a_lasting_fault_fails_the_run_and_what_was_read_is_published(
    nightly, inbox, roclake, server, monkeypatch
):
    for job in "abcde":
        write_kernel_trace(inbox / job)
    tries = fail_after_one_capture(monkeypatch, times=99)

    result, run = nightly()

    assert tries == [5, 4, 3]
    assert (result.exit_code, run["state_type"]) == (1, "FAILED")
    assert "the cluster went away" in run["state"]["message"]
    assert "the cluster went away" in server.artifacts(run)["markdown"]
    assert json.loads(roclake("status", "--json").stdout)["unpublished"] == 0
    assert roclake.value("SELECT count(*) FROM captures") == 3


def test_a_wrong_setting_is_not_retried(nightly, inbox):
    write_kernel_trace(inbox / "job")
    slow_retries = {"ROCLAKE_FLOWS__RETRY_SECONDS": "[3600]"}

    result, run = nightly(env={"ROCLAKE_PATH_TEMPLATE": "{a}/{a}"} | slow_retries)

    assert (result.exit_code, run["state_type"]) == (2, "FAILED")


def test_a_backfill_takes_only_its_dates_and_leaves_the_rest_alone(nightly, inbox, roclake):
    cut_short(write_kernel_trace(inbox / "2025-01-01" / "broken"))
    roclake.ingest(inbox)
    for day in ("02-28", "03-01", "03-03", "03-04"):
        write_kernel_trace(inbox / f"2025-{day}" / f"path{day}")
    write_capture(inbox / "2024-01-01", {"gemm": 1000}, night=1, workload="label")
    second_of_march = datetime(2025, 3, 2, tzinfo=UTC).timestamp()
    os.utime(write_kernel_trace(inbox / "filetime"), (second_of_march, second_of_march))
    write_kernel_trace(inbox / "still-being-written")

    result, run = nightly("--since", "2025-03-01", "--before", "2025-03-04")

    assert run["state_name"] == "Completed"
    taken = roclake.column("SELECT workload FROM captures ORDER BY 1")
    assert taken == ["filetime", "label", "path03-01", "path03-03"]
    assert json.loads(result.stdout)["notes"] == [
        "Passed over 4 sources not dated since 2025-03-01 and before 2025-03-04."
    ]
    assert roclake.value("SELECT count(*) FROM quarantine") == 1


def test_the_archive_flow_retires_old_captures_and_frees_their_space(
    connected, roclake, inbox, tmp_path, monkeypatch
):
    from roclake_flows.archive import archive

    write_capture(inbox / "old", {"gemm": 1000})
    roclake.ingest(inbox)
    monkeypatch.setenv("ROCLAKE_GRACE_HOURS", "1e-9")

    archive(cold_storage=str(tmp_path / "cold"), lake=str(roclake.lake), vacuum=True)

    run = connected.last_run()
    assert run["state"]["message"].startswith("Retired 1 capture. Freed ")
    assert "| 1 |" in connected.artifacts(run)["markdown"]
    assert not list((roclake.lake / "raw").glob("*.zst"))
    assert roclake.value("SELECT sum(calls) FROM kernel_summary") == 3


@pytest.mark.parametrize(
    ("args", "said"),
    [
        (["nightly", "no-such-folder"], "no such file or folder"),
        (["nightly", ".", "--since", "last spring"], "is not a date"),
        (["nightly", ".", "--since", "2025-03-02", "--before", "2025-03-01"], "Give a later end"),
        (["serve"], "set sources"),
        (["serve", ".", "--cron", "every night"], "not a cron expression"),
        (["serve", ".", "--archive-cron", "61 * * * *"], "--archive-cron"),
        (["serve", ".", "--timezone", "Mars/Olympus"], "not a time zone"),
        (["serve", ".", "--name", "a/b"], "--name"),
    ],
)
def test_wrong_usage_is_explained(connected, roclake, args, said):
    result = roclake(*args)

    assert result.exit_code == 2
    assert said in result.stderr


@pytest.mark.parametrize("command", ["nightly", "serve", "doctor"])
@pytest.mark.parametrize("fault", ["password", "path", "port"])
def test_a_server_that_cannot_be_used_is_explained(connected, roclake, inbox, command, fault):
    from prefect.settings import PREFECT_API_AUTH_STRING, PREFECT_API_URL, temporary_settings

    setting, value, said = {
        "password": (PREFECT_API_AUTH_STRING, "tests:wrong", "Set PREFECT_API_AUTH_STRING"),
        "path": (PREFECT_API_URL, connected.url.removesuffix("/api"), "ends in /api"),
        "port": (PREFECT_API_URL, f"http://127.0.0.1:{free_ports(1)[0]}/api", "Start it"),
    }[fault]
    with temporary_settings({setting: value}):
        result = roclake(command, inbox)

    assert result.exit_code == 1
    assert said in result.output


def test_serving_needs_a_server(connected, roclake, inbox):
    from prefect.settings import PREFECT_API_URL, temporary_settings

    with temporary_settings({PREFECT_API_URL: None}):
        result = roclake("serve", inbox)

    assert result.exit_code == 2
    assert "prefect server start" in result.stderr


def test_a_night_with_nothing_new_starts_no_cluster(roclake, inbox, connected, monkeypatch):
    write_kernel_trace(inbox)
    roclake.ingest(inbox)
    monkeypatch.setitem(sys.modules, "roclake.cluster.connect", None)  # importing it would fail

    result = roclake("nightly", inbox, "--settle", 0, "--workers", 2, "--json", env=NO_PAUSES)

    assert result.exit_code == 0
    assert json.loads(result.stdout)["duplicate"] == 1
    write_kernel_trace(inbox / "new", ["other"])
    with pytest.raises(ModuleNotFoundError, match=r"cluster\.connect"):
        roclake("nightly", inbox, "--settle", 0, "--workers", 2, env=NO_PAUSES)
