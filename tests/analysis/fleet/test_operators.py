"""Series by operator and of memory: one finding for a cause, whatever its kernels are called."""

import json
from collections import defaultdict

import pytest

from roclake.analysis.check import check
from roclake.analysis.fleet.refresh import refresh
from roclake.settings import Settings
from tests.support.fleet import Fleet, night_of

CALLS = 10
ADDMM, MM, MUL = ("aten::addmm", 512), ("aten::mm", 256), ("aten::mul", 64)
USUAL = {ADDMM: {"gemm_a": 100}, MM: {"gemm_b": 300}, MUL: {"mul": 50}}
RENAMED = USUAL | {ADDMM: {"new_a": 100}, MM: {"new_b": 300}}
SLOWER = USUAL | {ADDMM: {"new_a": 140}, MM: {"new_b": 260}}
GIB = 2**30


def inputs(size):
    return json.dumps([[size, 8]], separators=(",", ":")), '["float"]'


def add(fleet, night, operators, *, parents=None, record="shapes", peak=None, **facts):
    """`operators` maps a name and a size to its kernels' microseconds in one call."""
    noisy = {
        key: {k: round(us * 1000 * fleet.random.normal(1, 0.005)) for k, us in kernels.items()}
        for key, kernels in operators.items()
    }
    launches = {
        (kernel, f"{name} {size}"): (ns, CALLS)
        for (name, size), kernels in noisy.items()
        for kernel, ns in kernels.items()
    }
    capture = fleet.add("job", night, launches, **facts)
    rows = defaultdict(list)
    for (name, size), kernels in noisy.items() if record else ():
        dims, types = inputs(size) if record == "shapes" else (None, None)
        for kernel, ns in kernels.items():
            work = {"kernel_name": kernel, "calls": CALLS, "total_ns": ns * CALLS}
            own = {"name": name, "input_dims": dims, "input_types": types}
            steady = {"steady_calls": CALLS, "steady_ns": ns * CALLS}
            rows["operator_kernels"].append(own | work | steady)
            if parent := (parents or {}).get((name, size)):
                around = dict(zip(own, (parent[0], *inputs(parent[1])), strict=True))
                child = {"child_name": name, "child_dims": dims, "child_types": types}
                rows["operator_children"].append(around | child | work)
    rows["memory_peaks"] = [{"device": 0, "peak_allocated_bytes": peak}] if peak else []
    for view, some in rows.items():
        fleet.add_rows(view, capture, *some)


def history(after, before=USUAL, **options):
    fleet = Fleet(noise=0)
    for night in range(14):
        add(fleet, night, after if night >= 10 else before, **options)
    return fleet.publish()


def checked(fleet, operators, **options):
    trial = Fleet(seed=1, noise=0)
    trial.captures = 1000
    add(trial, 50, operators, **options)
    return check(fleet.catalog, trial.publish().catalog, "job", Settings().analysis, 0.05)


def slower(result):
    return {(one.kind, one.name) for one in result.judgements if one.verdict == "slower"}


@pytest.fixture(scope="module")
def level():
    return history(USUAL, peak=GIB)


def test_a_slower_operator_is_found_behind_renamed_kernels():
    [found] = history(SLOWER).rows("FROM regressions WHERE open")
    assert (found["kind"], found["name"], found["shape"]) == ("operator", ADDMM[0], "512x8 fp32")
    assert (found["state"], found["run"], found["input_dims"]) == (
        "confirmed",
        "night-10",
        "[[512,8]]",
    )
    assert (found["kernels_before"], found["kernels_after"]) == (["gemm_a"], ["new_a"])
    assert found["lost_ns"] == pytest.approx(400_000, rel=0.05)
    assert found["summary"].endswith("new_a replaced gemm_a.")


def test_new_names_alone_raise_nothing():
    assert history(RENAMED).found(where="true") == []


@pytest.mark.parametrize("record", [None, "names"])
@pytest.mark.parametrize("nights", [range(8), range(8, 16), range(0, 16, 2)])
def test_captures_without_operators_or_shapes_make_no_change(record, nights):
    fleet = Fleet(noise=0)
    for night in range(16):
        add(fleet, night, USUAL, record=record if night in nights else "shapes")
    assert fleet.publish().found(where="true") == []


def test_a_shape_that_varies_gets_no_series():
    fleet = Fleet(noise=0)
    for night in range(12):
        add(fleet, night, USUAL | {("aten::bmm", night % 3): {"bmm": 100}})
    rows = fleet.publish().rows("SELECT name FROM series WHERE kind = 'operator'")
    assert {row["name"] for row in rows} == {ADDMM[0], MM[0], MUL[0]}


@pytest.mark.parametrize(
    ("before", "after", "summary"),
    [
        (USUAL, {ADDMM: {"gemm_a": 150}}, "aten::addmm at 512x8 fp32 is"),
        (USUAL, {ADDMM: {"new_a": 150}}, "aten::addmm at 512x8 fp32 is"),
        (
            USUAL | {ADDMM: {"gemm_b": 100}},
            {ADDMM: {"gemm_b": 150}, MM: {"gemm_b": 450}},
            "aten::mm at 256x8 fp32 and aten::addmm is",
        ),
    ],
)
def test_one_cause_is_one_row_with_the_id_and_decision_of_its_kernel(before, after, summary):
    [old] = history(before | after, before, record=None).rows("FROM regressions")
    fleet = history(before | after, before)
    decision = {key: old[key] for key in ("regression_id", "name", "host")}
    decision |= {"action": "accepted", "slower": True, "decided_at": night_of(14)}
    refresh(fleet.catalog, Settings(), [decision | {"capture_ids": [f"{10:016x}"]}], None)

    [new] = fleet.rows("FROM regressions")
    assert (old["kind"] != "operator", new["kind"]) == (True, "operator")
    assert (new["regression_id"], new["triage"]) == (old["regression_id"], "accepted")
    assert new["summary"].startswith(summary)


def test_two_kernels_that_an_earlier_release_reported_both_keep_their_ids():
    before, after = (USUAL | {ADDMM: {"pack": us, "gemm_a": 2 * us}} for us in (100, 150))
    old = history(after, before, record=None).found("regression_id")
    fleet = history(after, before)
    assert (len(old), fleet.found("name")) == (2, [(ADDMM[0],)])
    fleet.catalog.executemany("INSERT INTO _judged_regressions VALUES (?, 'confirmed')", old)
    assert fleet.publish(afresh=True).found("regression_id") == old


def test_a_kernel_that_runs_mostly_at_varying_shapes_stays_a_kernel():
    fleet = Fleet(noise=0)
    for night in range(14):
        us = 150 if night >= 10 else 100
        varying = {("aten::bmm", 10 * night + n): {"gemm_a": us} for n in range(4)}
        add(fleet, night, USUAL | {ADDMM: {"gemm_a": us}} | varying)
    assert fleet.publish().found("name, kind = 'operator'") == [("gemm_a", False)]


@pytest.mark.parametrize("gemm", [160, 200])
def test_time_that_moves_between_the_kernels_of_an_operator_is_a_cost_shift(gemm):
    before = USUAL | {ADDMM: {"pack": 40, "gemm_a": 200}}
    after = USUAL | {ADDMM: {"pack": 80, "gemm_a": gemm}}
    [found] = history(after, before).rows("FROM regressions")
    result = checked(history(before, before), after)
    if gemm == 200:
        assert (found["name"], found["open"], result.verdict) == (ADDMM[0], True, "slower")
    else:
        assert (found["change"], found["open"], result.verdict) == ("shift", False, "passed")
        for text in (found["summary"], *result.cost_shifts):
            assert "moved from gemm_a to pack within aten::addmm at 512x8 fp32" in text


@pytest.mark.parametrize(("size", "is_open"), [(1, False), (2, True)])
def test_time_that_moves_between_operators_is_a_shift_only_within_the_same_calls(size, is_open):
    fleet = history(SLOWER, parents={ADDMM: ("aten::linear", 1), MM: ("aten::linear", size)})
    [(name, found_open, summary)] = fleet.found("name, open, summary", "ratio > 1")
    assert (name, found_open) == (ADDMM[0], is_open)
    assert ("moved from aten::mm to aten::addmm within aten::linear" in summary) != is_open


def test_a_small_slowdown_in_a_large_operator_is_no_shift():
    before = USUAL | {ADDMM: {"pack": 10, "gemm_a": 1000}}
    fleet = history(USUAL | {ADDMM: {"pack": 20, "new_a": 1000}}, before)
    assert fleet.found("name, open") == [("pack", True)]


def test_check_gates_operators_whatever_the_kernels_names(level):
    assert slower(checked(level, SLOWER)) == {("operator", ADDMM[0])}
    assert checked(level, RENAMED).verdict == "passed"
    assert checked(level, USUAL, record="names").verdict == "passed"


def test_peak_memory_is_a_series_that_check_gates(level):
    assert slower(checked(level, USUAL, peak=1.25 * GIB)) == {("memory", "peak GPU memory")}
    assert checked(level, USUAL, peak=GIB + 2**20).verdict == "passed"
    fleet = Fleet(noise=0)
    for night in range(14):
        add(fleet, night, USUAL, peak=4 * GIB if night < 10 else 5 * GIB)
    assert fleet.publish().found("unit, lost_ns, summary") == [
        ("bytes", 0, "peak GPU memory is 25.0% higher: 4.00 GiB to 5.00 GiB.")
    ]


def test_a_change_in_nights_without_shapes_is_not_found_again_when_they_return():
    fleet, after = Fleet(noise=0), USUAL | {ADDMM: {"gemm_a": 150}}
    for night in range(20):
        add(
            fleet, night, after if night >= 12 else USUAL, record="names" if night > 7 else "shapes"
        )
    assert checked(fleet.publish(), after).verdict == "passed"
    for night in range(20, 25):
        add(fleet, night, after)
    assert fleet.publish().found("name, run", "true") == [("gemm_a", "night-12")]
