"""Which run speaks for a workload, how gains are ranked, and that no time counts twice."""

from collections import defaultdict
from random import Random

import pytest

from tests.support.fleet import write_capture
from tests.support.queued_jobs import ELEMENTWISE, Job, save
from tests.support.rocprofv3 import Kernel


def slow_gemms(share, steps=4):
    """A run whose GEMMs take that share of the window."""
    job = Job()
    for _ in job.steps(steps):
        job.mm(4000)
        job.launch("work", 4000 / share - 4000)
    return job


def ranking(roclake):
    query = "SELECT rank, workload, gpu_hours FROM opportunities ORDER BY synthetic, rank"
    return [tuple(row.values()) for row in roclake.rows(query)]


def test_rank_follows_the_share_and_gpu_hours_and_not_the_length_of_a_trace(roclake, inbox):
    save(inbox, "long", slow_gemms(0.1, steps=40))
    save(inbox, "short", slow_gemms(0.5, steps=1))
    save(inbox, "unlabelled", slow_gemms(0.25))
    roclake.ingest(inbox)
    assert ranking(roclake) == [(1, "short", None), (2, "unlabelled", None), (3, "long", None)]

    save(inbox, "long", slow_gemms(0.1, steps=40), night=1, gpu_hours=1000)
    save(inbox, "short", slow_gemms(0.5, steps=1), night=1, gpu_hours=10)
    save(inbox, "invented", slow_gemms(0.5), gpu_hours=1e6, synthetic="true")
    roclake.ingest(inbox)
    expected = [(1, "unlabelled", 505), (2, "long", 1000), (3, "short", 10), (1, "invented", 1e6)]
    assert ranking(roclake) == expected
    before = roclake.rows("FROM opportunities")
    assert roclake("publish", "--rebuild").exit_code == 0
    assert roclake.rows("FROM opportunities") == before


def test_only_the_latest_run_in_the_baseline_counts(roclake, inbox):
    clean = Job()
    clean.mm(1600, strides=[[1, 8192]] * 2)
    save(inbox, "fixed", slow_gemms(0.5))
    save(inbox, "fixed", clean, night=1)
    save(inbox, "fixed", slow_gemms(0.5), night=2, baseline="false")
    save(inbox, "slow", slow_gemms(0.5), owner="ml")
    roclake.ingest(inbox)
    [row] = roclake.rows("FROM opportunities")
    assert (row["workload"], row["run"], row["owner"]) == ("slow", "night-0", "ml")
    assert roclake("remove", row["capture_id"], "--yes").exit_code == 0
    assert roclake.rows("FROM opportunities") == []


def test_a_counter_pass_is_left_out(roclake, inbox):
    kernels = [Kernel("Cijk_Ailk_Bljk_SB_MT64x64x16", counters={"SQ_WAVES": 4})] * 3
    write_capture(inbox / "traced", kernels, workload="traced")
    write_capture(inbox / "counted", kernels, workload="counted").counters(kernels)
    roclake.ingest(inbox)
    assert roclake.column("SELECT workload FROM opportunities") == ["traced"]


@pytest.mark.parametrize("hours", ["lots", "-3", "nan", "inf"])
def test_gpu_hours_must_be_a_number(roclake, inbox, hours):
    result = roclake("ingest", inbox, "--label", f"gpu_hours={hours}")
    assert result.exit_code == 2
    assert "gpu_hours must be a number of hours" in result.stderr


def random_job(seed, rank, origin):
    """Every kind of work, on several streams. Ranks differ only in how long it takes."""
    plan, noise, job = Random(seed), Random(f"{seed} {rank}"), Job(rank, 2, origin=origin + rank)

    def act():
        length, choice = noise.choice([3, 40, 900, 5000]), plan.randrange(9)
        if choice == 0:
            job.mm(
                length,
                size=plan.choice([64, 512 + seed]),
                dtype=plan.choice(["float", "c10::Half"]),
            )
        elif choice == 1:
            for _ in range(plan.randint(1, 5)):
                job.operator("aten::mul", [[64, 64]] * 2, ELEMENTWISE.format("Mul"), length % 70)
        elif choice == 2:
            job.all_reduce(length, plan.randrange(3))
        elif choice == 3:
            job.block(at_least=length)
        elif choice == 4:
            for _ in range(plan.choice([1, 8])):
                job.now += length
                job.launch("work", 3)
        elif choice == 5:
            job.launch("Memcpy DtoD", length, plan.randrange(3), category="gpu_memcpy")
        else:
            job.launch("Cijk_Ailk_Bljk_SB_MT64x64x16", length, plan.randrange(3))

    job.launch("work", 5)
    for _ in range(plan.randint(1, 4)):
        if seed % 2:
            with job.step():
                for _ in range(plan.randint(1, 12)):
                    act()
        for _ in range(plan.randint(0, 3 if seed % 2 else 12)):
            act()
    return job


def test_no_time_is_counted_twice(roclake, inbox):
    for seed in range(24):
        origin = Job().now
        save(inbox, f"seed-{seed}", *(random_job(seed, rank, origin) for rank in (0, 1)))
    assert roclake.ingest(inbox)["ingested"] == 48
    for row in roclake.rows("""
        SELECT workload, list(time_ns) AS parts, any_value(window_ns) AS window_ns
        FROM window_parts JOIN gpu_time USING (capture_id) JOIN captures USING (capture_id)
        GROUP BY workload, capture_id"""):
        assert min(row["parts"]) >= 0
        assert sum(row["parts"]) <= row["window_ns"]
        if int(row["workload"].removeprefix("seed-")) % 2 == 0:
            assert sum(row["parts"]) == row["window_ns"]  # it has no steps

    limits = roclake.rows("""
        SELECT workload, avg(window_ns - idle_ns) AS gpu, avg(idle_ns) AS host
        FROM gpu_time JOIN captures USING (capture_id) GROUP BY ALL""")
    gains, shares, kinds = defaultdict(float), defaultdict(float), set()
    for row in roclake.rows("FROM opportunities"):
        assert row["gain_ns"] > 0
        gains[row["workload"], row["side"]] += row["gain_ns"]
        shares[row["workload"]] += row["gain_share"]
        kinds.add(row["kind"])
    assert len(kinds) >= 8
    assert max(shares.values()) <= 1
    for limit in limits:
        for side in ("gpu", "host"):
            assert gains[limit["workload"], side] <= limit[side] + 1
