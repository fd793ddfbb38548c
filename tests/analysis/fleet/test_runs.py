import pytest

from tests.support.fleet import write_capture
from tests.support.rocprofv3 import Kernel


def write_job(inbox, compute_ns, ranks=8):
    """Ranks leave each collective together. `compute_ns(rank, step)` says when they reach it."""
    processes = []
    for rank in range(ranks):
        kernels = []
        for step in range(8):
            latest, own = max(compute_ns(r, step) for r in range(ranks)), compute_ns(rank, step)
            kernels += [Kernel("gemm", duration=own), Kernel("nccl", duration=100 + latest - own)]
        labels = {"workload": "train", "rank": rank, "world_size": ranks}
        processes.append(write_capture(inbox / f"rank{rank}", kernels, **labels))
    return processes


def test_the_rank_that_waits_least_is_the_straggler(roclake, inbox):
    write_job(inbox, lambda rank, step: 1300 if rank == 2 else 1000, ranks=4)
    roclake.ingest(inbox)
    rows = roclake.rows("FROM stragglers ORDER BY rank")
    assert [row["wait_ns"] for row in rows] == [2400, 2400, 0, 2400]
    assert [row["straggler"] for row in rows] == [False, False, True, False]
    assert (rows[2]["last_share"], rows[2]["compute_ratio"]) == (1, 1.3)
    assert roclake.value("SELECT straggler_rank FROM runs") == 2


@pytest.mark.parametrize(
    "compute_ns",
    [lambda rank, step: 1000 + rank, lambda rank, step: 1500 if rank == step % 4 else 1000],
    ids=["small waits", "taking turns"],
)
def test_a_healthy_job_has_no_straggler(roclake, inbox, compute_ns):
    write_job(inbox, compute_ns, ranks=4)
    roclake.ingest(inbox)
    assert roclake.column("SELECT DISTINCT straggler FROM stragglers") == [False]


@pytest.mark.parametrize(
    ("kernels", "note"),
    [
        (["ncclAllReduce", "ncclAllGather"], "different sequences"),
        (["ncclSend", "ncclRecv"], "Sends and receives are not matched"),
    ],
)
def test_different_sequences_are_not_matched(roclake, inbox, kernels, note):
    write_capture(inbox / "0", kernels, workload="w", rank=0)
    write_capture(inbox / "1", kernels[::-1], workload="w", rank=1)
    roclake.ingest(inbox)
    [row] = roclake.rows("SELECT DISTINCT communication_ns, straggler, note FROM stragglers")
    assert (row["communication_ns"], row["straggler"]) == (2000, None)
    assert note in row["note"]


def test_r14_a_killed_rank_makes_the_run_incomplete_and_names_nobody(roclake, inbox):
    cut = write_job(inbox, lambda rank, step: 1300 if rank == 2 else 1000)[5].path(
        "kernel_trace.csv"
    )
    cut.write_bytes(cut.read_bytes()[:-30])
    report = roclake.ingest(inbox)
    assert (report["ingested"], report["quarantined"]) == (7, 1)
    assert roclake.rows("SELECT complete, missing_ranks, refused, straggler_rank FROM runs") == [
        {"complete": False, "missing_ranks": [5], "refused": 1, "straggler_rank": None}
    ]
    assert roclake.rows("SELECT DISTINCT straggler, compute_ratio FROM stragglers") == [
        {"straggler": None, "compute_ratio": None}
    ]


def test_r05_ranks_that_overwrote_each_other_are_reported_with_the_remedy(roclake, inbox):
    write_capture(inbox / "job", ["k"], rank=1, world_size=3)
    roclake.ingest(inbox)
    [run] = roclake.rows("FROM runs")
    assert run["missing_ranks"] == [0, 2]
    assert "%pid%" in run["note"]
