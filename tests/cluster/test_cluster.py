"""Ingestion on Dask workers: local ones, and remote ones that share nothing with the submitter."""

import json
import pickle
from collections import defaultdict
from importlib import metadata
from types import SimpleNamespace

import pytest
from distributed import get_worker

from roclake.cluster import remote, scheduling
from roclake.cluster.client import Cluster, own_scheduler
from roclake.cluster.connect import check_cluster, settings_for_workers
from roclake.ingest import worker
from roclake.ingest.run import Ingestion
from roclake.settings import Settings
from roclake.settings.load import load_settings
from tests.support.cli import Roclake
from tests.support.contents import contents
from tests.support.dask import write_certificate
from tests.support.processes import free_ports
from tests.support.rocprofv3 import Process
from tests.support.s3 import KEY, SECRET

ONE_THREAD = {
    "n_workers": 1,
    "threads_per_worker": 1,
    "processes": False,
    "protocol": "tcp",
    "host": "127.0.0.1",
}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, remote_cluster):
    with remote_cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.add_worker("--no-nanny")
        cluster.wait_for_workers(1)
        yield cluster


@pytest.fixture
def own_cluster():
    """Starts the local cluster that a run with `--workers` has."""
    return own_scheduler


@pytest.fixture
def night(inbox):
    for size in (2, 9, 1, 5, 7, 3, 8, 4):
        Process(inbox / "2026-03-14" / f"job{size}").kernels(["gemm"] * size)
    return inbox


def jobs_of(source, settings):
    ingestion = Ingestion([source], settings)
    ingestion.discover()
    return ingestion.jobs


def reasons(report):
    return {capture["reason"].split(": ", 1)[1] for capture in report["captures"]}


@pytest.mark.usefixtures("own_cluster")
def test_local_workers_give_the_lake_that_one_process_gives(roclake, night, tmp_path):
    Roclake(tmp_path / "reference").ingest(night)

    result = roclake.run("ingest", night, "--workers", 2, "--json")

    assert (result.returncode, result.stderr) == (0, "")
    assert contents(roclake.lake) == contents(tmp_path / "reference")


def test_relative_paths_and_caps_reach_remote_workers(cluster, night, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    report = Roclake("lake").ingest("inbox", env=cluster.env | {"ROCPROF_MAX_RECORDS": "8"})

    assert (report["ingested"], report["quarantined"]) == (7, 1)
    assert Roclake(tmp_path / "lake").value("SELECT count(*) FROM dispatches") == 30


def test_credentials_reach_workers_and_nothing_else(cluster, s3, night):
    roclake, source = Roclake(s3.url()), s3.upload(night)

    result = roclake("ingest", source, "--json", env=cluster.env)

    assert json.loads(result.stdout)["ingested"] == 8, result.output
    written = [result.output.encode(), cluster.log.read_bytes()]
    written += s3.fs.cat(s3.fs.find(roclake.lake)).values()
    assert not any(secret.encode() in text for text in written for secret in (KEY, SECRET))


def test_credentials_can_be_withheld(cluster, s3, night):
    env = cluster.env | {"ROCLAKE_CLUSTER__SEND_CREDENTIALS": "false"}

    report = Roclake(s3.url()).ingest(night, env=env)

    assert report["deferred"] == 8
    assert all("no S3 credentials" in reason for reason in reasons(report))


def test_a_task_neither_shows_a_secret_nor_carries_one_that_it_does_not_need():
    keys = {"access_key_id": KEY, "secret_access_key": SECRET}
    settings = load_settings(s3=keys, report={"webhook_url": f"http://127.0.0.1/{SECRET}"})

    assert SECRET not in repr(remote.PickledCall("", pickle.dumps(settings), b""))
    assert SECRET.encode() not in pickle.dumps(settings_for_workers(settings))


def test_another_version_is_reported_before_any_work(cluster, roclake, night, tmp_path):
    (tmp_path / "roclake-0.0.1.dist-info").mkdir()
    (tmp_path / "roclake-0.0.1.dist-info/METADATA").write_text("Name: roclake\nVersion: 0.0.1\n")
    old = cluster.add_worker("--no-nanny", path=[tmp_path])
    try:
        cluster.wait_for_workers(2)
        result = roclake("ingest", night, env=cluster.env)
    finally:
        old.kill()
        cluster.wait_for_workers(1)

    assert result.exit_code == 1
    assert "roclake 0.0.1" in result.stderr
    assert f"roclake {metadata.version('roclake')}" in result.stderr
    assert not (roclake.lake / "manifests").exists()


def test_a_worker_that_joins_later_with_another_version_unpacks_nothing():
    assert remote.run(remote.PickledCall("roclake 0.0.1", b"?", b"?")) == remote.own_versions()


def test_the_check_describes_a_sound_cluster(cluster, monkeypatch):
    for name, value in cluster.env.items():
        monkeypatch.setenv(name, value)
    assert "has 1 worker threads" in check_cluster(load_settings())


def test_a_scheduler_that_cannot_be_used_gets_one_line(cluster, roclake, night, tmp_path):
    stranger = write_certificate(tmp_path / "stranger.pem")
    no_tls = dict.fromkeys(cluster.env)
    for env, status, message in [
        ({"ROCLAKE_CLUSTER__TLS_CA_FILE": stranger}, 1, "cannot be reached"),
        ({"ROCLAKE_CLUSTER__TLS_CERT": str(tmp_path / "absent")}, 2, "cannot be loaded"),
        (no_tls | {"ROCLAKE_SCHEDULER": cluster.address}, 2, "no certificate"),
        ({"ROCLAKE_SCHEDULER": cluster.address.replace("tls", "tcp")}, 2, "tls://"),
        (no_tls | {"ROCLAKE_SCHEDULER": f"127.0.0.1:{free_ports(1)[0]}"}, 1, "cannot be reached"),
        (no_tls | {"ROCLAKE_SCHEDULER": "htp://127.0.0.1"}, 2, "not a scheduler's address"),
    ]:
        quick = {"ROCLAKE_CLUSTER__CONNECT_SECONDS": "1"}
        result = roclake("ingest", night, env=cluster.env | quick | env)
        [line] = result.stderr.splitlines()
        assert (result.exit_code, message in line) == (status, True), line


def test_a_worker_that_does_not_see_the_lake_or_a_source_defers_and_makes_nothing(night, tmp_path):
    first, second, *_ = jobs_of(night, Settings(lake=str(tmp_path / "lake")))
    unmounted = Settings(lake=str(tmp_path / "unmounted"))
    (night / second.location).unlink()

    outcomes = [outcome for job in (first, second) for outcome in worker.ingest_job(job, unmounted)]

    assert [outcome.status for outcome in outcomes] == ["deferred"] * 2
    assert "is it mounted?" in outcomes[0].reason
    assert "mount the sources" in outcomes[1].reason
    assert not (tmp_path / "unmounted").exists()


def test_the_largest_go_first_and_few_are_in_flight(own_cluster, night, tmp_path, monkeypatch):
    monkeypatch.setattr(scheduling, "BATCH_TASKS", 1)
    settings = Settings(lake=str(tmp_path / "lake"))
    jobs, sizes, in_flight = jobs_of(night, settings), [], []
    with own_cluster(**ONE_THREAD) as own:

        def note(attempt, job, settings):
            sizes.append(job.size)
            in_flight.append(len(own.futures))
            return []

        monkeypatch.setattr(worker, "_with_retry", note)
        list(scheduling.TaskQueue(Cluster(own, "test"), worker.ingest_job, jobs, settings).run())

    assert sizes == sorted((job.size for job in jobs), reverse=True)
    assert max(in_flight) <= scheduling.IN_FLIGHT_PER_THREAD + 1 < len(jobs)


def future_key(task, settings):
    return get_worker().get_current_task()


def futures_of(own, sizes):
    """The sizes of the tasks that each future ran."""
    tasks = [SimpleNamespace(location=str(number), size=size) for number, size in enumerate(sizes)]
    futures = defaultdict(list)
    for task, key in scheduling.TaskQueue(
        Cluster(own, "test"), future_key, tasks, Settings()
    ).run():
        futures[key].append(task.size)
    return sorted(futures.values(), reverse=True)


def test_small_tasks_share_a_future_unless_they_take_long(own_cluster, monkeypatch):
    large, half = scheduling.BATCH_BYTES + 1, scheduling.BATCH_BYTES // 2
    with own_cluster(**ONE_THREAD | {"threads_per_worker": 2}) as own:
        mixed = futures_of(own, [1] * 40 + [large] * 2 + [half] * 2)
        few = futures_of(own, [1] * 4)
        monkeypatch.setattr(remote, "BATCH_SECONDS", -1)
        slow = futures_of(own, [4, 3, 2, 1])

    assert mixed == [[large], [large], [half, half], [1] * 16, [1] * 16, [1] * 8]
    assert few == [[1, 1], [1, 1]], "each thread gets a share"
    assert slow == [[4], [3], [2], [1]]


def test_a_job_whose_result_was_lost_reports_it_again(night, tmp_path):
    settings = Settings(lake=str(tmp_path / "lake"))
    job, of_another_run = jobs_of(night, settings)[0], jobs_of(night, settings)[0]

    first, again, other = (worker.ingest_job(one, settings) for one in (job, job, of_another_run))

    assert (first[0].status, other[0].status) == ("ingested", "duplicate")
    assert again == first


def test_with_no_worker_everything_is_deferred_in_the_end(own_cluster, roclake, night):
    with own_cluster(n_workers=0, host="127.0.0.1") as own:
        env = {"ROCLAKE_SCHEDULER": own.scheduler.address, "ROCLAKE_CLUSTER__WAIT_SECONDS": "0.5"}
        report = roclake.ingest(night, env=env)

    assert report["deferred"] == 8
    [reason] = reasons(report)
    assert "no worker for 0.5 s" in reason


def test_an_error_on_a_worker_defers_that_capture_alone(own_cluster, night, tmp_path, monkeypatch):
    settings = Settings(lake=str(tmp_path / "lake"))
    jobs = jobs_of(night, settings)

    def fail_once(attempt, job, settings):
        if job == jobs[3]:
            raise OSError("stale file handle")
        return []

    monkeypatch.setattr(worker, "_with_retry", fail_once)
    with own_cluster(**ONE_THREAD) as own:
        finished = list(
            scheduling.TaskQueue(Cluster(own, "test"), worker.ingest_job, jobs, settings).run()
        )

    [error] = [result for _, result in finished if result]
    assert (len(finished), error.source) == (8, jobs[3].location)
    assert "OSError: stale file handle" in error.cause


@pytest.mark.parametrize(
    ("address", "warned"),
    [("tcp://dask:8786", True), ("tls://dask:8786", False), ("tcp://127.0.0.1:8786", False)],
)
def test_credentials_over_an_open_network_draw_a_warning(address, warned, caplog):
    unconnected = SimpleNamespace(scheduler=SimpleNamespace(address=address))

    list(
        scheduling.TaskQueue(
            Cluster(unconnected, address), worker.ingest_job, [], Settings(lake="s3://b/l")
        ).run()
    )

    assert ("unencrypted" in caplog.text) == warned
