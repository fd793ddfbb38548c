import pytest

from tests.support.fleet import Fleet, night_of


def kernels(factor=1):
    return {"gemm": 100_000 * factor, "softmax": 20_000}


@pytest.mark.parametrize("hosts", ["ab", "abcd", "abcdefgh"])
@pytest.mark.parametrize("one_job", [True, False], ids=["as ranks", "as separate runs"])
def test_a_slow_host_and_a_fleet_regression_are_told_apart(hosts, one_job):
    fleet = Fleet()
    for night in range(26):
        for rank, host in enumerate(hosts):
            late = night >= 20
            place = {"rank": rank} if one_job else {"run": f"{night}-{host}", "hours": rank}
            fleet.add("all", night, kernels(1.25 if late else 1), host=host, **place)
            fleet.add(
                "one", night, kernels(1.25 if late and host == "b" else 1), host=host, **place
            )
            fleet.add("quiet", night, kernels(), host=host, **place)
    assert fleet.publish().found("workload, name, scope, host") == [
        ("all", "gemm", "fleet", None),
        ("one", "gemm", "host", "b"),
    ]
    assert [ratio for (ratio,) in fleet.found("ratio")] == pytest.approx([1.25] * 2, abs=0.05)


def test_the_waiting_that_a_slow_host_causes_is_no_second_finding():
    fleet = Fleet()
    for night in range(26):
        for rank, host in enumerate("abcd"):
            late, slow = night >= 20, host == "c"
            waited = 20_000 + 30_000 * (late and not slow)
            work = {"gemm": 130_000 if late and slow else 100_000, "ncclAllReduce": waited}
            fleet.add("train", night, work, host=host, rank=rank, world_size=4)
    assert fleet.publish().found("name, scope, host") == [("gemm", "host", "c")]


@pytest.mark.parametrize("hosts", ["a", "abc"])
def test_one_slow_gpu_is_named(hosts):
    fleet = Fleet()
    for night in range(16):
        for host in hosts:
            for gpu in range(8):
                slow = night >= 10 and (host, gpu) == ("a", 5)
                fleet.add("train", night, kernels(1.3 if slow else 1), host=host, gpu=gpu)
    assert fleet.publish().found("name, scope, host, gpu") == [("gemm", "host", "a", 5)]
    assert fleet.rows("SELECT host, gpu FROM host_scores WHERE verdict = 'slow'") == [
        {"host": "a", "gpu": 5}
    ]


def test_a_slow_peer_does_not_make_the_others_look_fast():
    fleet = Fleet(noise=0)
    for night in range(8):
        for host in "abc":
            fleet.add("w", night, {"gemm": 1300 if host == "c" else 1000}, host=host)
    scores = fleet.publish().rows("FROM host_scores WHERE gpu IS NULL ORDER BY host")
    assert [score["ratio"] for score in scores] == pytest.approx([1, 1, 1.3])


def test_a_repaired_host_recovers():
    fleet = Fleet()
    for night in range(24):
        for host in "abcd":
            fleet.add(
                "w", night, kernels(1.3 if host == "d" and 10 <= night < 17 else 1), host=host
            )
    found = fleet.publish().found("state, host, started_at, recovered_at")
    assert found == [("recovered", "d", night_of(10), night_of(17))]
    assert fleet.rows("SELECT DISTINCT verdict FROM host_scores") == [{"verdict": "normal"}]


@pytest.mark.parametrize("later_host", ["a", "b"])
def test_one_host_at_a_time_is_too_little_evidence(later_host):
    fleet = Fleet()
    for night in range(26):
        late = night >= 20
        fleet.add("w", night, kernels(1.3 if late else 1), host=later_host if late else "a")
    assert fleet.publish().found() == [("gemm", "confirmed", "unknown")]


@pytest.mark.parametrize(("slowed", "scope"), [("a", "host"), ("ab", "fleet")])
def test_workloads_that_never_move_are_judged_by_each_other(slowed, scope):
    fleet = Fleet()
    for night in range(26):
        for workload, host in {"w": "a", "x": "a", "y": "b"}.items():
            fleet.add(
                workload, night, kernels(1.3 if night >= 20 and host in slowed else 1), host=host
            )
    assert set(fleet.publish().found("scope")) == {(scope,)}
    assert len(set(fleet.found("group_id"))) == 1


@pytest.mark.parametrize(("workloads", "ranks"), [(15, 4), (60, 1)])
def test_a_slow_host_is_found_under_random_placement_on_200_nodes(workloads, ranks):
    fleet = Fleet(seed=7)
    speed = 1 + 0.01 * fleet.random.standard_normal(200)
    for night in range(40):
        nodes = iter(fleet.random.permutation(200))
        for workload in range(workloads):
            for rank in range(ranks):
                node = next(nodes)
                factor = speed[node] * (1.2 if node == 137 and night >= 15 else 1)
                work = {"gemm": 100_000 * factor, "softmax": 20_000 * factor}
                fleet.add(f"w{workload}", night, work, host=f"n{node}", rank=rank)
    assert set(fleet.publish().found("scope, host, state")) == {("host", "n137", "confirmed")}
    assert len(set(fleet.found("group_id"))) == 1
    [score] = fleet.rows("FROM host_scores WHERE verdict = 'slow' AND gpu IS NULL")
    assert (score["host"], score["ratio"]) == ("n137", pytest.approx(1.2, abs=0.05))
