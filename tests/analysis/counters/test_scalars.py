import pytest

from roclake.settings.formulas.limits import CounterLimits
from roclake.support.errors import AnalysisRefused, UsageError
from tests.support.counters import Recorded, columns, samples


@pytest.fixture(scope="module")
def capture():
    return Recorded(
        counter_samples=[
            *samples("A", [(10, 8), (20, 3), (30, 9)]),
            *samples("B", [(10, 4), (30, 0), (40, 5)]),
            *samples("Late", [(50, 1), (60, None), (50, 7)]),
            *samples("Twice", [(10, 1)], shader_engine=0),
            *samples("Twice", [(10, 2)], shader_engine=1),
        ]
    )


def points(table):
    return columns(table, "timestamp_ns", "value")


def test_the_worked_example_keeps_the_common_times(capture):
    result = capture.scalars("C0 / max(C1, 1)")

    assert points(result) == [(10, 2), (30, 9)]
    assert columns(result, "scope", "unit")[0] == ("sampled · C0 / max(C1, 1)", "user-defined")


def test_the_worked_example_costs_90(capture):
    assert capture.scalars("C0 / max(C1, 1)", limits=CounterLimits(max_scalar_cost=90))
    with pytest.raises(AnalysisRefused, match="90 points times characters"):
        capture.scalars("C0 / max(C1, 1)", limits=CounterLimits(max_scalar_cost=89))


@pytest.mark.parametrize(
    ("formula", "values"),
    [
        ("A - B - 1", [3, 8]),
        ("A / 2 / 2 + 0 * B", [2, 2.25]),
        ("-A * -2 + +B", [20, 18]),
        ("abs(B - A) * .5", [2, 4.5]),
        ("min(A, B) + 1. + 2e-1", [5.2, 1.2]),
        ("Named := (A + B) * 2  ", [24, 18]),
    ],
)
def test_arithmetic(capture, formula, values):
    assert capture.scalars(formula)["value"].to_pylist() == values


def test_a_repeated_time_has_its_last_value_and_a_missed_sample_is_no_point(capture):
    assert points(capture.scalars("Late")) == [(50, 7)]


@pytest.mark.parametrize(
    ("formula", "column", "cause"),
    [
        ("C0 / C1", 4, "divides by zero at 1 of 2 points, the first being 30"),
        ("min(C0 / C1, 1)", 8, "divides by zero"),
        ("C0 * 1e308", 4, "not finite"),
        ("A + Late", 1, "no time in common"),
        ("1 + 2", 1, "uses no counter"),
        ("C0 + C5", 6, "no series C5. This capture has C0 to C4"),
        ("C0 + C3", 6, "has the scope 'sampled · SE 0'"),
        ("Twice", 1, "2 series are named Twice. Choose one, such as C3"),
        ("x := late", 6, "no counter late. Write Late"),
        ("C0 > 1", 4, "need a definition file"),
        ("sum[C0]", 1, "no function sum"),
        ("max(C0, 1, 2)", 1, "cannot take 3 arguments"),
        ("__import__('os')", 1, "no function __import__"),
    ],
)
def test_a_fault_fails_the_whole_and_gives_its_column(capture, formula, column, cause):
    with pytest.raises(UsageError, match=f"line 1, column {column}: .*{cause}"):
        capture.scalars(formula)


def test_a_dispatch_counts_as_the_sum_of_its_instances():
    rows = [
        {"dispatch_id": d, "kernel_name": k, "counter_name": "W", "instance": i, "value": v}
        for d, k, i, v in [(7, "b", 0, 1), (7, "b", 1, 2), (3, "a", 0, 10)]
    ]

    result = Recorded(counters=rows).scalars("W * 2")

    assert columns(result, "dispatch_id", "kernel_name", "value") == [(3, "a", 20), (7, "b", 6)]
