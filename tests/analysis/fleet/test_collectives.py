"""Collectives matched across ranks, and the stragglers that they show."""

import pytest

from roclake import Lake
from tests.support.torch_jobs import Trace, label_night

US = 1000
QUICK_REDUCE = "void quickreduce::allreduce_prototype_twoshot<__half>(__half const*)"


class Job:
    """Ranks on one clock. A collective ends for its whole group once the last rank has joined."""

    def __init__(self, ranks):
        first = Trace(0, ranks)
        self.ranks = [first, *(Trace(rank, ranks, first.now + rank) for rank in range(1, ranks))]

    def compute(self, *lengths):
        for trace, length in zip(self.ranks, lengths, strict=True):
            trace.kernel("gemm", length)

    def reduce(self, latency, ranks=None, kernel=None, **facts):
        ranks = ranks or range(len(self.ranks))
        end = max(self.ranks[rank].now for rank in ranks) + latency
        for trace in (self.ranks[rank] for rank in ranks):
            if kernel:
                trace.kernel(kernel, end - trace.now)
            else:
                trace.collective(end - trace.now, ranks=ranks, **facts)

    def write(self, folder, name="rank{}.json", skip=()):
        for rank, trace in enumerate(self.ranks):
            if rank not in skip:
                trace.write(folder / name.format(rank))


def two_groups(job, **options):
    for _ in range(4):
        job.compute(200, 200, 200, 200)
        job.reduce(400, (0, 1), group="1", elements=4000, **options)
        job.reduce(100, (2, 3), group="2", elements=1000, **options)


def write_runs(inbox):
    def folder(workload):
        return label_night(inbox / workload, 0, workload)

    job = Job(4)
    two_groups(job)
    job.write(folder("groups"))

    job = Job(4)
    two_groups(job, kernel=QUICK_REDUCE)
    job.write(folder("unnamed groups"), "node1_90{}.1772189312000000000.pt.trace.json")

    job = Job(2)
    for _ in range(3):
        job.compute(100, 500)
        job.reduce(20, kernel=QUICK_REDUCE)
    job.write(folder("quick reduce"))

    job = Job(2)
    job.ranks[1].now += 3_000_000
    for _ in range(10):
        job.compute(500, 500)
        job.reduce(15)
    job.write(folder("late profiler"))

    job = Job(4)
    for _ in range(4):
        job.compute(900, 500, 500, 500)
        job.reduce(50, (0, 1), group="tp0")
        job.reduce(50, (2, 3), group="tp1")
        job.reduce(50, (0, 2), group="dp0")
        job.reduce(50, (1, 3), group="dp1")
    job.write(folder("passed on"))

    for workload, offset, skip in (("sizes", 0, ()), ("two clocks", 7000, ()), ("part", 0, (3,))):
        job = Job(4)
        for latency in (100, 300):
            job.compute(200, 200, 260, 200)
            job.reduce(latency, elements=10**6)
            job.reduce(50, name="_allgather_base", elements=250_000, out=10**6)
        for event in job.ranks[1].events:
            event["ts"] += offset
        job.write(folder(workload), skip=skip)

    for cycle, slow in enumerate((1, 0)):
        job = Job(2)
        job.ranks[0].header["baseTimeNanoseconds"] = job.ranks[1].header["baseTimeNanoseconds"] = 0
        for _ in range(3 + cycle):
            job.compute(*(900 if rank == slow else 300 for rank in range(2)))
            job.reduce(20)
        job.write(folder("cycles"), f"node1_90{{}}.177218931{cycle}000000000.pt.trace.json")


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    folder = tmp_path_factory.mktemp("collectives")
    write_runs(folder / "inbox")
    lake = Lake(folder / "lake")
    assert not lake.ingest(folder / "inbox", workers=0).problems

    def select(columns, view, workload, order="ALL"):
        query = f"SELECT {columns} FROM {view} WHERE workload = ? ORDER BY {order}"
        return [tuple(row.values()) for row in lake.sql(query, [workload]).to_pylist()]

    return select


def test_a_group_with_smaller_messages_is_not_late(rows):
    assert rows("straggler", "stragglers", "groups") == [(False,)] * 4
    summary = rows("process_group, bytes, latency_ns", "collective_summary", "groups")
    assert summary == [("1", 16_000, 400 * US), ("2", 4000, 100 * US)]


def test_ranks_of_one_host_that_leave_apart_are_not_one_group(rows):
    [(straggler, note)] = rows("DISTINCT straggler, note", "stragglers", "unnamed groups")
    assert straggler is None
    assert "several groups" in note


def test_a_servers_own_all_reduce_shows_the_straggler(rows):
    assert rows("straggler_rank", "runs", "quick reduce") == [(1,)]
    waits = rows("communication_ns, wait_ns", "stragglers", "quick reduce", "rank")
    assert waits == [((3 * 420 + 1) * US, (3 * 400 + 1) * US), (3 * 20 * US, 0)]


def test_a_profiler_that_starts_late_makes_no_straggler(rows):
    verdicts = rows("straggler, contains(note, 'first')", "stragglers", "late profiler", "rank")
    assert verdicts == [(False, None), (False, True)]


def test_a_rank_that_passes_a_delay_on_is_not_blamed(rows):
    assert rows("straggler", "stragglers", "passed on", "rank") == [(True,), *[(False,)] * 3]


def test_latency_bandwidth_and_skew_follow_their_definitions(rows):
    columns = "name, bytes, calls, latency_ns, bus_bytes_per_s, max_start_skew_ns"
    assert rows(columns, "collective_summary", "sizes") == [
        ("all_gather", 4 * 10**6, 8, 50 * US, pytest.approx(4e6 / 50e-6 * 0.75), 0),
        ("all_reduce", 4 * 10**6, 8, 200 * US, pytest.approx(4e6 / 200e-6 * 1.5), 62 * US),
    ]


def test_skew_needs_one_clock_and_bandwidth_needs_every_rank(rows):
    columns = "latency_ns, bus_bytes_per_s IS NULL, start_skew_ns, note IS NULL"
    assert rows(columns, "collective_summary", "two clocks")[1] == (200 * US, False, None, False)
    assert rows(columns, "collective_summary", "part")[1] == (200 * US, True, None, False)


def test_each_profiler_cycle_is_matched_by_itself(rows):
    assert rows("rank, compute_ns, straggler", "stragglers", "cycles") == [
        (0, 900 * US, False),
        (0, 3600 * US, True),
        (1, 1200 * US, False),
        (1, 2700 * US, True),
    ]
    assert rows("calls, latency_ns", "collective_summary", "cycles") == [(14, 20 * US)]


def test_a_late_rank_completes_its_run_and_a_removed_run_leaves_no_row(roclake, inbox):
    job = Job(2)
    for _ in range(3):
        job.compute(100, 500)
        job.reduce(20)
    query = "SELECT ranks, latency_ns FROM collective_summary"
    job.write(label_night(inbox, 0), skip=[1])
    roclake.ingest(inbox)
    assert roclake.rows(query) == [{"ranks": 1, "latency_ns": pytest.approx(420_333, abs=1)}]
    job.ranks[1].write(inbox / "rank1.json")
    roclake.ingest(inbox)
    assert roclake.rows(query) == [{"ranks": 2, "latency_ns": 20 * US}]
    assert roclake("remove", "--workload", "job", "--yes").exit_code == 0
    assert roclake.rows(query) == roclake.rows("FROM stragglers") == []


def test_a_pipeline_that_only_sends_is_not_taken_for_an_outdated_reading(roclake, inbox):
    job = Job(3)
    job.compute(100, 100, 100)
    for group, pair in (("1", (0, 1)), ("2", (1, 2))):
        for rank, name in zip(pair, ("send", "recv"), strict=True):
            job.ranks[rank].collective(20, name, group=group, ranks=pair)
    job.write(label_night(inbox, 0))
    roclake.ingest(inbox)
    assert roclake.rows("SELECT DISTINCT straggler, note FROM stragglers") == [
        {"straggler": None, "note": "Sends and receives are not matched across ranks."}
    ]
