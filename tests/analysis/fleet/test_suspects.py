"""What changed is ranked by what other workloads and hosts did, and a slow host has a peer."""

import pytest

from tests.support.fleet import Fleet


def upgrade(other_is_upgraded, other_slows):
    """`train` slows on the night on which its commit and its ROCm version change."""
    fleet = Fleet(noise=0.005)
    for night in range(14):
        late = night >= 10
        for workload, upgraded, slows in (
            ("train", True, True),
            ("other", other_is_upgraded, other_slows),
        ):
            fleet.add(
                workload,
                night,
                {"gemm": 1300 if late and slows else 1000},
                hours=workload == "other",
                rocm_version="7.2" if late and upgraded else "7.1",
                labels={"commit": f"{workload}{night}"},
            )
    [found] = fleet.publish().rows("FROM regressions WHERE workload = 'train'")
    return found


@pytest.mark.parametrize(
    ("upgraded", "slows", "first", "cause"),
    [
        (False, False, "ROCm version", "1 other workload without that change stayed level."),
        (True, True, "ROCm version", "1 other workload with it slowed too."),
        (True, False, "commit", None),
    ],
)
def test_other_workloads_rank_what_changed(upgraded, slows, first, cause):
    found = upgrade(upgraded, slows)
    assert found["what_changed"][0]["what"] == first
    assert len(found["what_changed"]) == 2
    assert found["likely_cause"] == (cause and f"{first}: {cause}")
    assert found["commit_range"] == "train9..train10"
    assert found["peer_capture_id"] is None


@pytest.mark.parametrize("own_kernel", [True, False])
def test_a_slow_host_has_a_peer_in_its_run_and_only_clues_that_peers_lack(own_kernel):
    fleet, captures = Fleet(noise=0.005), {}
    for night in range(14):
        for rank, host in enumerate("abcd"):
            slow = host == "c" and night >= 10
            captures[host, night] = fleet.add(
                "train",
                night,
                {"gemm": 1300 if slow else 1000},
                host=host,
                rank=rank,
                os_kernel="6.9" if night >= 10 and (slow or not own_kernel) else "6.8",
                labels={"commit": f"c{night}"},
            )
    [found] = fleet.publish().rows("FROM regressions")
    assert (found["host"], found["after_capture_id"]) == ("c", captures["c", 10])
    assert found["before_capture_id"] == captures["c", 9]
    assert found["peer_capture_id"] in {captures[host, 10] for host in "abd"}
    assert [one["what"] for one in found["what_changed"]] == ["OS kernel"] * own_kernel
    assert found["commit_range"] is None
    cause = "OS kernel: 3 healthy peers without it stayed level."
    assert found["likely_cause"] == (cause if own_kernel else None)
