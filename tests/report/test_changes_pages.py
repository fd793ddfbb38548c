"""The pages of a fleet in which every kind of change happens."""

import re

import pytest

from tests.support.browser import Reader
from tests.support.fleet import Fleet, draw_site

NIGHTS = 60
HISTORIES = {
    "replaced": lambda night: {"old_gemm": 400_000} if night < 50 else {"new_gemm": 520_000},
    "more-calls": lambda night: {"gemm": (400_000, 10 if night < 48 else 14)},
    "reshaped": lambda night: (
        {("gemm", "1024/256"): 400_000} if night < 45 else {("gemm", "2048/256"): 700_000}
    ),
    "drifting": lambda night: {"gemm": 400_000 * (1 + 0.003 * night)},
    "spiking": lambda night: {"gemm": 400_000 if night < NIGHTS - 1 else 4_800_000},
    "stopped": lambda night: {"gemm": 400_000} if night < 55 else None,
}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    fleet = Fleet(noise=0.01)
    for night in range(NIGHTS):
        for workload, kernels_on in HISTORIES.items():
            if kernels := kernels_on(night):
                fleet.add(workload, night, kernels | {"norm": 50_000}, host="ab"[night % 2])
        step_ns = 5_000_000 if night < 52 else 7_000_000
        fleet.add("slow-loader", night, {"gemm": 400_000}, step_ns=step_ns, host=None)
    entry = draw_site(fleet.publish().catalog, tmp_path_factory.mktemp("site"), NIGHTS, "my lake")
    return entry, fleet.rows("FROM regressions")


def test_each_change_has_a_page_that_says_what_happened(browser, site):
    entry, changes = site
    assert {change["change"] for change in changes} == {
        "kernels",
        "calls",
        "shape",
        "drift",
        "speed",
    }
    with Reader(browser, entry) as reader:
        pages = {c["workload"]: reader.open(f"regression/{c['regression_id']}") for c in changes}
    for workload, text in pages.items():
        assert not re.search(r"Not found|NaN|undefined|null|\[object", text), workload
        assert "--lake 'my lake'" in text
    assert "new_gemm replaced old_gemm" in pages["replaced"]
    assert "change in call counts" in pages["more-calls"]
    assert "from 1024/256 to 2048/256" in pages["reshaped"]
    assert "has drifted" in pages["drifting"]
    assert "suspect" in pages["spiking"]
    assert "These captures record no host" in pages["slow-loader"]


def test_the_overview_tells_of_silence_and_of_its_own_age(browser, site):
    with Reader(browser, site[0]) as reader:
        overview = reader.open()
    assert "stopped ran daily, but nothing has arrived since 24 Apr 2025" in overview
    assert "6 of 7 regular workloads" in overview
    assert "This dashboard was last refreshed on 29 Apr 2025" in overview
