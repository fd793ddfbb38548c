import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from roclake import find_changes
from tests.support.timings import confirmed, false_alarms, noisy, score, steps_confirmed


def levels(*parts, seed=0):
    """Each part is a factor and a length."""
    factors = np.concatenate([np.full(length, factor) for factor, length in parts])
    return noisy(len(factors), seed) * factors


@pytest.mark.parametrize(("runs", "share"), [(3, 0.9), (6, 0.98)])
def test_a_ten_percent_step_is_confirmed_promptly(runs, share):
    assert steps_confirmed(runs, trials=2000) >= share


def test_unchanged_series_are_hardly_ever_confirmed():
    assert false_alarms(3000) <= 9


@pytest.mark.parametrize("factor", [0.01, 0.7, 1.3, 2, 1000])
def test_a_single_outlier_is_never_confirmed(factor):
    series = noisy((400, 40), seed=2)
    series[np.arange(400), np.arange(400) % 40] *= factor
    assert not any(map(confirmed, series))


def test_real_series_meet_their_labels(shared):
    labelled = [json.loads(path.read_text()) for path in (shared / "series").glob("*.json")]
    found, unlabelled = score(labelled)
    assert found >= 15
    assert unlabelled <= 8


def test_a_change_goes_from_suspect_to_confirmed_to_recovered():
    values = levels((1, 20), (1.3, 5), (1, 4))
    states = [[c.state for c in find_changes(values[:n]) if c.ratio > 1] for n in (20, 22, 23, 29)]
    assert states == [[], ["suspect"], ["confirmed"], ["recovered"]]
    slowdown, undoing = find_changes(values)
    assert (slowdown.index, slowdown.recovered_index, undoing.is_recovery) == (20, 25, True)


def test_an_improvement_has_a_ratio_under_one_and_losing_it_is_a_regression():
    changes = find_changes(levels((1, 20), (0.7, 10), (1, 10)))
    assert [(c.index, c.state) for c in changes] == [(20, "confirmed"), (30, "confirmed")]
    assert [c.ratio for c in changes] == pytest.approx([0.7, 1 / 0.7], rel=0.03)


def test_a_slow_drift_is_one_change():
    [change] = find_changes(noisy(90) * np.exp(0.002 * np.maximum(0, np.arange(90) - 20)))
    assert (change.state, change.drift) == ("confirmed", True)
    assert change.ratio == pytest.approx(1.14, abs=0.03)


def test_a_series_with_two_modes_stays_quiet():
    slow = np.random.default_rng(0).random(500) < 0.3
    assert confirmed(noisy(500) * np.where(slow, 1.5, 1)) == []


def skewed(seed, size=40):
    """A floor with 0.3% of noise, and every fifth value 4 to 8% above it."""
    random = np.random.default_rng(seed)
    outliers = random.permutation(np.arange(size) % 5 == 0) * random.uniform(0.04, 0.08, size)
    return 100 * (1 + 0.003 * random.standard_normal(size) + outliers)


@pytest.mark.parametrize("step", [1.03, 1])
def test_a_step_smaller_than_the_outliers_is_found_by_the_floor_it_moves(step):
    def is_found(seed):
        values = skewed(seed) * np.repeat([1, step], [30, 10])
        changes = [c for c in find_changes(values, 0.02) if c.state == "confirmed"]
        return any(abs(change.index - 30) <= 2 for change in changes)

    share = np.mean([is_found(seed) for seed in range(100)])
    assert share >= 0.9 if step > 1 else share <= 0.01


def test_a_step_in_a_series_with_two_modes_is_found():
    modes = np.where(np.arange(48) % 3 == 2, 1.5, 1)
    values = modes * np.repeat([100, 110], [39, 9]) + noisy(48) / 10
    assert [(c.index, c.ratio > 1) for c in confirmed(values)] == [(39, True)]


def test_a_step_after_a_noisy_past_is_found():
    values = np.concatenate([noisy(40) ** 5 / 100**4, noisy(15, seed=1), noisy(5, seed=2) * 1.15])
    assert [change.index for change in confirmed(values)] == [55]


def test_the_end_of_a_few_fast_runs_is_no_regression_unless_they_had_ended_one():
    [dip] = find_changes(levels((1, 20), (0.7, 4), (1, 10)))
    assert (dip.index, dip.recovered_index, dip.state) == (20, 24, "recovered")
    relapse = find_changes(levels((1, 20), (1.3, 10), (1, 4), (1.3, 10)))
    slowdowns = [(change.index, change.state) for change in relapse if change.ratio > 1]
    assert slowdowns == [(20, "recovered"), (34, "confirmed")]


def test_missing_points_keep_their_places():
    values = [10, None, 10, 0, 10, float("nan"), 10, 10, 10, None, 20, 20, float("inf"), 20]
    [change] = find_changes(iter(values))
    assert (change.index, change.confirmed_index, change.ratio) == (10, 13, pytest.approx(2))


@pytest.mark.parametrize("values", [[], [1], [5] * 50, [1, 1, 1, 9, 9]])
def test_a_short_or_constant_series_has_no_change(values):
    assert find_changes(values) == []


def test_negative_values_are_refused():
    with pytest.raises(ValueError, match="negative"):
        find_changes([1, -1])


@given(
    st.lists(st.tuples(st.floats(0.7, 1.4), st.integers(1, 25)), min_size=2, max_size=5),
    st.integers(0, 1000),
)
def test_later_points_never_withdraw_a_confirmed_change(parts, seed):
    values, seen = levels(*parts, seed=seed), []
    for length in range(len(values) + 1):
        now = [(change.index, change.ratio > 1) for change in confirmed(values[:length])]
        assert now[: len(seen)] == seen
        seen = now
