"""What the pages say about a change's cause, its reach, and why a workload is not tracked."""

import pytest

from tests.analysis.fleet.test_operators import ADDMM, MUL, USUAL, add
from tests.support.browser import Reader
from tests.support.fleet import Fleet, draw_site

NIGHTS, ONSET = 14, 10
SMALL, MIDDLE, LARGE = (("aten::mm", size) for size in (128, 256, 512))


def read(browser, fleet, folder):
    return Reader(browser, draw_site(fleet.publish().catalog, folder, NIGHTS))


def open_change(reader, fleet, where):
    [(regression_id,)] = fleet.found("regression_id", where)
    return reader.open(f"regression/{regression_id}")


def test_a_change_names_its_likely_cause_and_its_commits(browser, tmp_path):
    fleet = Fleet(noise=0.005)
    for night in range(NIGHTS):
        late = night >= ONSET
        facts = {"rocm_version": "7.2" if late else "7.1", "labels": {"commit": f"c{night}"}}
        fleet.add("train", night, {"gemm": 1300 if late else 1000}, **facts)
        fleet.add("other", night, {"gemm": 1000}, **facts | {"rocm_version": "7.1"})
    cause = "Likely cause · ROCm version: 1 other workload without that change stayed level."
    with read(browser, fleet, tmp_path) as reader:
        assert cause in reader.open()
        page = open_change(reader, fleet, "true")
    assert cause in page
    assert "git log --oneline --end-of-options c9..c10" in page


def test_workloads_pinned_to_a_slow_host_are_compared_with_their_past(browser, tmp_path):
    fleet = Fleet(noise=0.005)
    for night in range(NIGHTS):
        for workload, host in {"w": "a", "x": "a", "y": "b"}.items():
            slow = night >= ONSET and host == "a"
            fleet.add(workload, night, {f"gemm_{workload}": 1300 if slow else 1000}, host=host)
    with read(browser, fleet, tmp_path) as reader:
        assert "peers" not in reader.open()
        assert reader.text("a.cause h3") == "a has slowed down"
        assert reader.main.locator("a.cause .sparkline").count() == 1
        assert "peer" not in open_change(reader, fleet, "workload = 'w' AND scope = 'host'")
        assert list(reader.figures())[:2] == ["Before", "After"]


def test_a_single_slow_rank_is_compared_with_its_peers(browser, tmp_path):
    fleet = Fleet(noise=0.005)
    for night in range(NIGHTS):
        for rank, host in enumerate("abcd"):
            slow = night == NIGHTS - 1 and host == "c"
            fleet.add("train", night, {"gemm": 1500 if slow else 1000}, host=host, rank=rank)
    with read(browser, fleet, tmp_path) as reader:
        open_change(reader, fleet, "scope = 'unknown' AND peer_capture_id NOTNULL")
        assert reader.text("h1").endswith("slower on c")
        assert list(reader.figures())[:2] == ["Its peers", "This host"]


def red_rows(reader, title):
    return sorted(" ".join(row[:2]) for row in reader.rows(title) if "confirmed" in row[-1])


def test_every_shape_of_a_merged_change_is_red_and_no_other(browser, tmp_path):
    fleet = Fleet(noise=0)
    for night in range(NIGHTS):
        scale = 1.4 if night >= ONSET else 1
        slowed = {LARGE: {"gemm": 400 * scale}, MIDDLE: {"gemm": 200 * scale}}
        add(fleet, night, slowed | {SMALL: {"gemm": 100}, MUL: {"mul": 50}})
    with read(browser, fleet, tmp_path) as reader:
        assert fleet.found("kind") == [("operator",)]
        reader.open("workload/job")
        operators = red_rows(reader, "Operators")
        reader.section("Kernels").get_by_role("link", name="gemm").click()
        reader.arrive("kernel/")
        kernels = red_rows(reader, "Where it runs")
        reader.open("operator/aten::mm")
        assert len(red_rows(reader, "Where it runs")) == 2
    assert [row.split()[1] for row in operators] == ["256x8", "512x8"]
    assert [row.split()[-1] for row in kernels] == ["MI300X", "256", "512"]


def test_a_cost_shift_is_shown_as_no_regression(browser, tmp_path):
    fleet = Fleet(noise=0)
    for night in range(NIGHTS):
        moved = 40 * (night >= ONSET)
        add(fleet, night, USUAL | {ADDMM: {"pack": 40 + moved, "gemm_a": 200 - moved}})
    with read(browser, fleet, tmp_path) as reader:
        assert reader.open().count("No open regressions") == 1
        reader.open("regressions")
        assert reader.main.locator("tbody .badge:visible").all_text_contents() == ["○cost shift"]
        assert "moved from gemm_a to pack" in open_change(reader, fleet, "true")
        assert reader.main.locator(".heading .bad").count() == 0
        assert [is_red for _, is_red in reader.chart_marks()] == [False]
        reader.open("workload/job")
        assert reader.main.locator(".bad").count() == 0


@pytest.mark.parametrize(
    ("facts", "serves", "reason"),
    [
        ({}, True, "the same kind has occurred in 3 runs"),
        ({"labels": {"baseline": "No"}}, True, "labelled baseline=false"),
        ({"verdict": "gap"}, False, "kernels are missing"),
    ],
)
def test_an_untracked_workload_is_told_why(browser, tmp_path, facts, serves, reason):
    fleet = Fleet()
    capture = fleet.add("job", 0, {"gemm": 1000}, **facts)
    if serves:
        step = {"step_kind": "decode, 2 requests", "phase": "decode", "requests": 2, "steps": 1}
        fleet.add_rows("step_kinds", capture, step | {"gpu_ns": 1e4, "non_attention_ns": 1e4})
    with read(browser, fleet, tmp_path) as reader:
        reader.open("workload/job")
        badge = reader.main.locator(".heading .badge", has_text="not tracked")
        assert reason in badge.get_attribute("data-tip")
