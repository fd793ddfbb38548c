"""Detection and compaction as tasks, and what a publish does not do again."""

import shutil

import duckdb
import pytest

from roclake.analysis.fleet import refresh
from roclake.lake import catalog, file_views, memory_limit
from roclake.lake.layout import open_lake
from roclake.publish import catalog as publishing
from roclake.publish import detection, tasks
from roclake.publish.warehouse import compaction
from roclake.settings import Settings
from tests.support.archives import views_of
from tests.support.cli import Roclake
from tests.support.fleet import write_capture
from tests.support.rocprofv3 import write_kernel_trace
from tests.support.torch_jobs import Trace, label_night
from tests.support.warehouse import by_pyiceberg, require_same_rows

EVENTS = {"events": True}


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """A lake with a regression, jobs that share a run label, a straggler and a refusal."""
    top = tmp_path_factory.mktemp("fleet")
    for night in range(12):
        kernels = {"gemm": 1000 + 400 * (night > 7) + night % 2, "norm": 50}
        write_capture(top / f"in/a{night}", kernels, night, workload="a")
    for night in range(3):
        write_capture(
            top / f"in/b{night}", {"conv": 70}, night, workload="b", run="nightly", rank=0
        )
    for rank in range(2):
        trace = Trace(rank, 2, origin=10**9 + 7 * rank)
        for _ in range(8):
            trace.kernel("gemm", 100 + 300 * rank)
            trace.collective(350 - 300 * rank)
        trace.write(label_night(top / "in/c", 0, "c") / f"rank{rank}.json")
    cut = write_kernel_trace(label_night(top / "in/cut", 1, "c"))
    cut.write_bytes(cut.read_bytes()[:-20])
    roclake = Roclake(top / "lake")
    roclake.ingest(top / "in")
    views = views_of(roclake.lake)
    assert min(views[name][0] for name in ("regressions", "stragglers", "collective_summary")) > 0
    assert roclake.value("SELECT count(DISTINCT run) FROM captures WHERE workload = 'b'") == 3
    return roclake.lake, views


@pytest.fixture
def copied(fleet, roclake, monkeypatch):
    """Settings for a copy of that lake, in which each workload is a task."""
    shutil.copytree(fleet[0], roclake.lake)
    monkeypatch.setattr(refresh, "_CAPTURES_AT_ONCE", 2)
    monkeypatch.setattr(tasks, "MIN_CLUSTER_BYTES", 0)
    return Settings(lake=str(roclake.lake), workers=0, warehouse=EVENTS)


def rebuild(settings, **changes):
    publishing.publish(open_lake(settings), settings.model_copy(update=changes), rebuild=True)


def calls_of(monkeypatch, module, name):
    calls, original = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *args: (calls.append(args), original(*args))[1])
    return calls


def test_dask_workers_give_the_same_lake(fleet, copied, dask_cluster, monkeypatch):
    here = calls_of(monkeypatch, detection, "refresh_workloads")
    written_here = calls_of(monkeypatch, compaction, "write_part")

    with dask_cluster(n_workers=1, threads_per_worker=1) as client:
        rebuild(copied, scheduler=client.scheduler.address)

    assert here == written_here == []
    assert views_of(copied.lake) == fleet[1]
    require_same_rows(copied.lake, [by_pyiceberg], only=["dispatches", "collective_calls"])


def test_without_its_cluster_a_publish_does_the_work_itself(fleet, copied, monkeypatch, caplog):
    here = calls_of(monkeypatch, detection, "refresh_workloads")

    rebuild(copied, scheduler="no address://")

    assert "publishing goes on without the cluster" in caplog.text
    assert [workloads for _, workloads, _ in here] == [["a"], ["b"], ["c"]]
    assert views_of(copied.lake) == fleet[1]


def test_after_a_lost_swap_only_what_changed_meanwhile_is_done_again(copied, inbox, monkeypatch):
    detected = calls_of(monkeypatch, detection, "refresh_workloads")
    compacted = calls_of(monkeypatch, compaction, "compact_in_task")
    swap_in, rival = catalog.Draft.swap_in, Roclake(copied.lake)

    def lose_once(draft):
        monkeypatch.setattr(catalog.Draft, "swap_in", swap_in)
        write_capture(inbox, {"conv": 70}, 45, workload="b")
        rival.ingest(inbox)
        detected.clear()
        compacted.clear()
        return swap_in(draft)

    monkeypatch.setattr(catalog.Draft, "swap_in", lose_once)
    rebuild(copied)

    assert [workloads for _, workloads, _ in detected] == [["b"]]
    assert {task.batch[:7] for task, _ in compacted} == {"2025-04"}
    after_the_retry = views_of(copied.lake)
    require_same_rows(copied.lake, [by_pyiceberg], only=["dispatches", "kernel_summary", "runs"])
    rebuild(copied)
    assert views_of(copied.lake) == after_the_retry


def test_a_publish_lists_again_only_the_files_beside_those_that_changed(
    roclake, inbox, monkeypatch
):
    monkeypatch.setattr(catalog, "CAPTURES_IN_A_LIST", 2)
    for night in range(5):
        write_kernel_trace(inbox / str(night), [f"kernel{night}"])
        roclake.ingest(inbox)
    written = calls_of(monkeypatch, file_views, "_write_macros")

    third = roclake.value("SELECT capture_id FROM dispatches WHERE kernel_name = 'kernel2'")
    assert roclake("remove", third, "--yes").exit_code == 0

    assert [lists for _, lists, _ in written] == [[1]]
    with duckdb.connect(roclake.lake / "catalog.duckdb", read_only=True) as plain:
        names = plain.sql("SELECT kernel_name FROM dispatches ORDER BY ALL").fetchall()
    assert names == [(f"kernel{night}",) for night in (0, 1, 3, 4)]


@pytest.mark.parametrize(("mib", "retries"), [(1, 2), (128, 0)])
def test_a_memory_limit_changes_no_result_even_if_it_is_too_low(
    fleet, roclake, monkeypatch, caplog, mib, retries
):
    shutil.copytree(fleet[0], roclake.lake)
    monkeypatch.setattr(memory_limit, "LARGE_CATALOG_BYTES", 0)
    monkeypatch.setattr(memory_limit, "_MIB_A_THREAD", mib)
    monkeypatch.setattr(memory_limit, "_MAX_THREADS", 2)
    errors = calls_of(monkeypatch, memory_limit, "is_out_of_memory")

    rebuild(Settings(lake=str(roclake.lake), workers=0))
    assert roclake("dashboard").exit_code == 0

    assert len(errors) == retries
    assert views_of(roclake.lake) == fleet[1]
    assert not caplog.records
