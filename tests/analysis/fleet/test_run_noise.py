"""What the kernels of a run tell about each other. Each planted case has a silent twin."""

import numpy as np
import pytest

from roclake.analysis.check import check
from roclake.settings.analysis import AnalysisSettings
from tests.support.fleet import Fleet

KERNELS = [f"k{number:02}" for number in range(20)]


def fleet_of(nights, factor, noise=0.005, seed=0, order=iter, **analysis):
    """`factor(night, kernel)` scales a kernel's time."""
    fleet = Fleet(seed, noise)
    for night in order(range(nights)):
        fleet.add("train", night, {name: 100_000 * factor(night, name) for name in KERNELS})
    return fleet.publish(**analysis)


def slowdowns(fleet, state="confirmed"):
    return fleet.found("name, run", f"ratio > 1 AND state = '{state}'")


def spells(*nights):
    """Every kernel is slower on those nights, some by 12% and some by 30%."""
    return lambda night, name: 1 + (night in nights) * (0.12 + KERNELS.index(name) / 105)


def test_two_slow_nights_and_one_outlier_confirm_nothing():
    def factor(night, name):
        return 1.2 if night in (21, 22) or (night, name) == (20, "k07") else 1

    assert fleet_of(30, factor).found() == []


@pytest.mark.parametrize("start", [18, 20, 21])
def test_a_kernel_that_slows_near_two_slow_nights_is_found_alone(start):
    def factor(night, name):
        return (1.2 if night in (20, 21) else 1) * (1.1 if name == "k07" and night >= start else 1)

    fleet = fleet_of(27, factor)
    assert fleet.found("name, run") == [("k07", f"night-{start}")]
    assert fleet.found("round(ratio, 1)") == [(1.1,)]


def test_a_slow_night_is_one_suspect_and_a_kernel_that_stands_out_is_another():
    def factor(night, name):
        return spells(20)(night, name) * (2 if (night, name) == (20, "k07") else 1)

    suspects = slowdowns(fleet_of(21, factor), "suspect")
    assert suspects == [("GPU time", "night-20"), ("k07", "night-20")]


def test_a_lasting_slowdown_of_the_whole_run_is_confirmed_by_its_third_night():
    fleet = fleet_of(23, spells(20, 21, 22))
    assert slowdowns(fleet) == [(name, "night-20") for name in KERNELS]
    assert len(set(fleet.found("group_id"))) == 1


def test_where_slow_spells_recur_a_whole_run_must_stay_slow_for_longer():
    assert fleet_of(45, spells(10, 18, 19, *range(30, 34))).found() == []
    lasting = fleet_of(36, spells(10, 18, 19, *range(30, 36)))
    assert slowdowns(lasting) == [(name, "night-30") for name in KERNELS]


@pytest.mark.parametrize(("slowed", "ratio"), [(20, 1.07), (10, 1.035)])
def test_many_small_slowdowns_that_begin_together_are_one_finding(slowed, ratio):
    fleet = fleet_of(32, lambda n, name: 1.07 if n >= 20 and name in KERNELS[:slowed] else 1, 0.01)
    [(name, run, found, summary)] = fleet.found("name, run, ratio, summary")
    assert (name, run, found) == ("GPU time", "night-20", pytest.approx(ratio, abs=0.005))
    assert f"spread over {slowed} kernels" in summary


def test_a_large_slowdown_among_small_ones_keeps_its_finding():
    fleet = fleet_of(26, lambda night, name: 1 if night < 20 else 1.5 if name == "k07" else 1.07)
    assert slowdowns(fleet) == [("GPU time", "night-20"), ("k07", "night-20")]


def test_slowdowns_under_the_floor_stay_silent_however_many_they_are():
    assert fleet_of(32, lambda night, _: 1.03 if night >= 20 else 1).found() == []


def test_small_slowdowns_on_different_nights_stay_apart():
    starts = {name: 12 + 6 * number for number, name in enumerate(KERNELS[:5])}
    fleet = fleet_of(44, lambda night, name: 1.07 if night >= starts.get(name, 99) else 1)
    assert slowdowns(fleet) == [(name, f"night-{night}") for name, night in starts.items()]


@pytest.mark.parametrize("seed", range(2))
def test_later_nights_withdraw_nothing_and_arrival_order_does_not_matter(seed):
    random = np.random.default_rng(seed)
    factors = 1 + np.outer(random.random(36) < 0.25, random.uniform(0, 0.3, 20))
    factors *= 1 + 0.01 * random.standard_normal(factors.shape)
    for kernel, start in enumerate(random.integers(8, 30, 6)):
        factors[start:, kernel] *= 1.25
    fleet, seen = Fleet(noise=0), set()
    for night, row in enumerate(factors):
        fleet.add("train", night, dict(zip(KERNELS, 100_000 * row, strict=True)))
        if night > 12 and night % 2:
            now = set(fleet.publish().found("name, run", "state != 'suspect' AND name LIKE 'k%'"))
            assert now >= seen
            seen = now
    assert {name for name, _ in seen} >= set(KERNELS[:6])
    late = fleet_of(36, lambda n, name: factors[n, KERNELS.index(name)], 0, order=reversed)
    assert late.found("name, run, state") == fleet.found("name, run, state")


def measured(levels, calls=4000, spread=0.1):
    """One kernel, whose calls vary by `spread`. These defaults measure it to 0.2%."""
    fleet = Fleet(noise=0)
    fleet.captures = 1000 * len(levels)
    for night, level in enumerate(levels):
        fleet.add("train", night, {"gemm": (100_000 * level, calls)})
    fleet.flush()
    fleet.catalog.execute(
        "UPDATE kernel_summary SET stddev_ns = median_ns * $1, p95_ns = median_ns * (1 + 2 * $1)",
        [spread],
    )
    return fleet.publish(afresh=True, min_change_percent=1)


QUIET = [1.002, 0.998, 1.0, 1.003, 0.997]


def test_calls_that_explain_the_noise_make_a_short_baseline_enough():
    levels = [*QUIET, 1.015, 1.014, 1.016]
    assert slowdowns(measured(levels)) == [("gemm", "night-5")]
    assert slowdowns(measured(levels, spread=0.001)) == []


@pytest.mark.parametrize("seed", range(3))
def test_tight_calls_prove_nothing_where_nights_differ_by_two_percent(seed):
    levels = 1 + 0.02 * np.random.default_rng(seed).standard_normal(40)
    assert measured(levels, spread=0.001).found() == []


def test_ranks_that_explain_the_noise_make_a_short_baseline_enough():
    def found(apart):
        fleet = Fleet(noise=0)
        for night, level in enumerate([*QUIET, 1.015, 1.014, 1.016]):
            for rank, offset in enumerate((-apart, 0, 0, apart)):
                kernels = {"gemm": 100_000 * (level + offset)}
                fleet.add("train", night, kernels, rank=rank, world_size=4)
        return slowdowns(fleet.publish(min_change_percent=1))

    assert (found(0.004), found(0)) == ([("gemm", "night-5")], [])


def test_check_judges_a_quiet_kernel_closely_but_not_one_whose_nights_differ():
    def verdict(levels, spread):
        lake, trial = measured(levels, spread=spread).catalog, measured([1.012]).catalog
        return check(lake, trial, "train", AnalysisSettings(), 0.01).verdict

    assert verdict(QUIET, 0.1) == "slower"
    assert verdict([1.02, 0.98, 1.0, 1.03, 0.97], 0.001) == "passed"
