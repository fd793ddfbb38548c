import pytest

from roclake.schema.tables.fleet import TABLES
from tests.support.fleet import Fleet, night_of

KERNELS = {"gemm": 100_000, "softmax": 40_000, "ncclAllReduce": 30_000}


def nights(change, count=26, since=20, before=KERNELS):
    """Twenty usual nights on two hosts in turn, and then `change`."""
    fleet = Fleet()
    for night in range(count):
        kernels = before if night < since else change
        fleet.add("train", night, kernels, host="ab"[night % 2])
    return fleet.publish()


def test_a_slower_kernel_is_one_finding_though_its_class_and_the_total_moved_too():
    fleet = nights(KERNELS | {"gemm": 130_000})
    [row] = fleet.rows("FROM regressions WHERE state != 'suspect'")
    assert (row["kernel_name"], row["scope"], row["change"]) == ("gemm", "fleet", "speed")
    assert (row["started_at"], row["confirmed_at"]) == (night_of(20), night_of(22))
    assert row["ratio"] == pytest.approx(1.3, abs=0.04)
    assert row["lost_ns"] == pytest.approx(10 * 30_000, rel=0.15)


def test_changes_that_began_together_share_a_group_and_are_ranked_by_time_lost():
    fleet = nights(KERNELS | {"gemm": 120_000, "softmax": 80_000})
    rows = fleet.rows("FROM regressions WHERE state != 'suspect'")
    assert [row["name"] for row in rows] == ["softmax", "gemm"]
    assert rows[0]["group_id"] == rows[1]["group_id"]


def test_a_changed_shape_is_reported_as_that():
    fleet = nights({("gemm", "2048/256"): 200_000, "softmax": 40_000, "ncclAllReduce": 30_000})
    [(name, change, what)] = fleet.found("name, change, what_changed[1]")
    assert (name, change) == ("gemm", "shape")
    assert what == {"what": "shape", "before": "1024/256", "after": "2048/256"}


def test_one_slower_shape_among_several_is_found_once():
    shapes = {("gemm", "1/1"): (1_000, 50), ("gemm", "8/1"): (80_000, 5)}
    fleet = nights(shapes | {("gemm", "8/1"): (120_000, 5)}, before=shapes)
    assert fleet.found("kind, shape, change") == [("shape", "8/1", "speed")]


def test_a_kernel_is_tracked_across_shapes_that_never_recur():
    fleet = Fleet()
    for night in range(26):
        fleet.add("serve", night, {("attn", f"{night}/64"): 1000 if night < 20 else 1300})
    assert fleet.publish().found("kind, change") == [("kernel", "speed")]


def test_a_replaced_kernel_comes_with_the_vanished_one_and_their_net_time():
    before = KERNELS | {"tile_a": 2_000}
    fleet = nights(KERNELS | {"tile_b": 5_000}, before=before)
    [row] = fleet.rows("FROM regressions WHERE state != 'suspect'")
    assert (row["vanished_kernels"], row["new_kernels"]) == (["tile_a"], ["tile_b"])
    assert row["change"] == "kernels"
    assert row["lost_ns"] == pytest.approx(10 * 3_000, rel=0.1)


def test_renaming_a_kernel_at_the_same_speed_is_no_change():
    assert nights(KERNELS | {"b": 50_000}, before=KERNELS | {"a": 50_000}).found() == []


def test_more_calls_at_the_same_speed_show_in_the_class():
    fleet = nights(KERNELS | {"gemm": (100_000, 15)})
    assert fleet.found("name, change") == [("compute kernels", "calls")]


def test_a_slower_step_is_found_when_no_kernel_is_slower():
    fleet = Fleet()
    for night in range(24):
        fleet.add("train", night, KERNELS, step_ns=500_000 + night + 100_000 * (night >= 20))
    assert fleet.publish().found("kind, name") == [("step", "step #")]


def test_a_kernel_with_a_negligible_share_raises_nothing():
    assert nights(KERNELS | {"tiny": 100}, before=KERNELS | {"tiny": 50}).found() == []


def test_a_recovery_closes_the_regression_and_is_no_improvement():
    fleet = Fleet()
    for night in range(32):
        fleet.add("train", night, KERNELS | {"gemm": 130_000 if 20 <= night < 26 else 100_000})
    found = fleet.publish().found("name, state, open, recovered_at")
    assert found == [("gemm", "recovered", False, night_of(26))]


@pytest.mark.parametrize(
    "apart",
    [
        {"synthetic": True},
        {"model": "MI250"},
        {"world_size": 8},
        {"counters": True},
        {"labels": {"batch": "64"}},
        {"labels": {"baseline": "False"}},
    ],
    ids=str,
)
def test_unlike_captures_share_no_series(apart):
    fleet = Fleet()
    for night in range(24):
        late = night >= 20
        fleet.add("train", night, {"gemm": 2000 if late else 1000}, **(apart if late else {}))
    assert fleet.publish(series_labels=["batch"]).found(where="true") == []
    assert fleet.rows("SELECT max(runs) AS runs FROM series") == [{"runs": 20}]


def test_a_run_is_the_median_of_its_ranks_with_the_slowest_apart():
    fleet = Fleet(noise=0)
    ids = [fleet.add("w", 0, {"k": ns}, rank=r) for r, ns in enumerate([10, 90, 20, 30])]
    points = fleet.publish().rows(
        "SELECT value_ns, slowest_ns, slowest_capture_id AS id FROM series_points "
        "JOIN series USING (series_id) WHERE kind = 'kernel'"
    )
    assert points == [{"value_ns": 25, "slowest_ns": 90, "id": ids[1]}]


def test_a_gap_never_produces_an_improvement_or_a_recovery():
    fleet = Fleet()
    for night in range(40):
        gemm = 100_000 if night < 20 else 150_000
        kernels = KERNELS | {"gemm": gemm} if night < 28 else {"gemm": 60_000}
        fleet.add("train", night, kernels, verdict="gap" if night >= 28 else "consistent")
    assert fleet.publish().found("name, state", where="true") == [("gemm", "confirmed")]


def test_captures_with_a_gap_still_show_a_slowdown():
    fleet = Fleet()
    for night in range(24):
        fleet.add("train", night, {"gemm": 1000 if night < 20 else 1500}, verdict="gap")
    assert fleet.publish().found("name, state") == [("gemm", "confirmed")]


def test_late_captures_and_partial_refreshes_end_as_a_rebuild_does():
    fleet = Fleet()
    for batch in ([*range(10, 24)], [*range(10)], [25, 24]):
        for night in batch:
            for host in "abc":
                slow = 1.3 if host == "c" and night >= 15 else 1
                fleet.add("train", night, {"gemm": 1000 * slow}, host=host)
            if batch[0]:
                fleet.add("serve", night, {"attn": 1000 if night < 20 else 1400})
        fleet.publish()

    def tables():
        return {t.name: fleet.rows(f"FROM {t.name} ORDER BY ALL") for t in TABLES}

    stepwise = tables()
    assert fleet.found("name, started_at") == [("attn", night_of(20)), ("gemm", night_of(15))]
    fleet.publish(afresh=True)
    assert tables() == stepwise


def test_a_short_baseline_gives_a_run_no_ratio():
    rows = nights({"gemm": 340_000}, count=7, since=6).rows("FROM runs ORDER BY captured_at")
    assert [(row["baseline_runs"], row["ratio"]) for row in rows[3:5]] == [(3, None), (4, None)]
    assert rows[6]["ratio"] == pytest.approx(2, rel=0.08)


def test_what_else_changed_is_named_and_what_always_changes_is_not():
    fleet = Fleet()
    for night in range(24):
        late = night >= 20
        fleet.add(
            "train",
            night,
            {"gemm": 1300 if late else 1000},
            vgpr=128 if late else 96,
            rocm_version="7.2" if late else "7.1",
            os_kernel="6.8",
            labels={"date": str(night), "commit": f"c{night}"},
            environment={"SLURM_JOB_ID": str(night)} | ({"HSA_XNACK": "1"} if late else {}),
        )
    [(changed,)] = fleet.publish().found("what_changed")
    assert [tuple(pair.values()) for pair in changed] == [
        ("vector registers", "96", "128"),
        ("commit", "c19", "c20"),
        ("ROCm version", "7.1", "7.2"),
        ("$HSA_XNACK", None, "1"),
    ]


def test_a_drift_is_one_finding():
    fleet = Fleet()
    for night in range(80):
        fleet.add("train", night, KERNELS | {"gemm": 100_000 * 1.003 ** max(0, night - 20)})
    assert fleet.publish().found("name, change") == [("gemm", "drift")]


def test_a_slowest_rank_that_falls_behind_is_found_though_it_is_never_the_same():
    fleet = Fleet()
    for night in range(25):
        for rank in range(8):
            behind = night >= 20 and rank == night % 8
            fleet.add("train", night, {"gemm": (1000, 15 if behind else 10)}, rank=rank)
    assert fleet.publish().found("kind, state") == [("slowest_rank", "confirmed")]
