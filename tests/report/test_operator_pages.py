"""An operator's history, and the pages of changes that are not a kernel's."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import Reader
from tests.support.cli import Roclake
from tests.support.figures import number, shown
from tests.support.queued_jobs import Job, save

NIGHTS, UPGRADE = 9, 6
GIB = 2**30


def job(night):
    """An upgrade gives the large GEMM a slower kernel, and the job needs more memory."""
    job, jitter = Job(), night % 3
    kernel, length = ("new_gemm", 2600) if night >= UPGRADE else ("old_gemm", 2000)
    for _ in job.steps():
        dims = {"Input Dims": [[8192, 8192]] * 2, "Input type": ["c10::BFloat16"] * 2}
        with job.span("cpu_op", "aten::mm", **dims):
            job.launch("transpose", 100)
            job.launch(kernel, length + jitter)
        job.mm(300 + jitter, size=512)
        held = {"Total Allocated": (3 if night >= UPGRADE else 2) * GIB + jitter, "Bytes": 1024}
        held |= {"Device Type": 1, "Device Id": 0, "Addr": 4096}
        place = {"pid": job.pid, "tid": job.pid, "ts": job.now - 1, "args": held}
        job.events.append({"ph": "i", "cat": "cpu_instant_event", "name": "[memory]"} | place)
    return job


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    top = tmp_path_factory.mktemp("operators")
    for night in range(NIGHTS):
        save(top / "in", "train", job(night), night=night)
    roclake = Roclake(top / "lake")
    roclake.ingest(top / "in")
    assert roclake("dashboard").exit_code == 0
    return roclake


@pytest.fixture(scope="module")
def reader(browser, fleet):
    with Reader(browser, fleet.lake / "dashboard" / "index.html") as opened:
        yield opened


def points(reader):
    reader.main.get_by_text("These points as a table").click()
    return [number(row[2]) for row in reader.rows("History")][::-1]


def test_an_operators_regression_shows_its_kernels_and_leads_to_its_history(reader, fleet):
    [change] = fleet.rows("FROM regressions WHERE kind = 'operator'")
    text = reader.open(f"regression/{change['regression_id']}")
    assert "aten::mm at 8192x8192 bf16 is 28.6% slower" in text
    assert reader.rows("Its kernels") == [
        ["new_gemm", "–", "2.60 ms", "–", "◆new"],
        ["old_gemm", "2.00 ms", "–", "–", "○gone"],
        ["transpose", "100 µs", "100 µs", "0.0%", "kept"],
    ]

    reader.main.get_by_role("link", name="This operator's history").click()
    reader.arrive("operator/aten%3A%3Amm")
    values = fleet.column(f"""SELECT value_ns FROM series_points
        WHERE series_id = '{change["series_id"]}' ORDER BY captured_at""")
    assert points(reader) == [shown(value) for value in values]
    assert len(reader.rows("Changes")) == 1


def test_each_shape_of_a_workload_leads_to_its_own_series(reader):
    reader.open("workload/train")
    assert "aten::mm" not in reader.section("History").inner_text()
    reader.section("Operators").locator("tr", has_text="512x512").get_by_role("link").click()
    reader.arrive("operator/")
    assert points(reader) == [shown(1000 * (300 + night % 3)) for night in range(NIGHTS)]


def test_search_finds_an_operator_and_an_unknown_one_is_explained(reader):
    assert "has no history" in reader.open("operator/aten::absent")
    reader.page.keyboard.press("/")
    reader.page.keyboard.type("aten::mm")
    reader.page.get_by_role("option", name="aten::mm in train operator").click()
    expect(reader.main.locator("h1")).to_have_text("aten::mm")


def test_peak_memory_is_shown_in_bytes(reader, fleet):
    id = fleet.value("SELECT regression_id FROM regressions WHERE kind = 'memory'")
    text = reader.open(f"regression/{id}")
    assert ("is 50.0% higher" in text, "Before 2.00 GiB" in text) == (True, True)
    assert points(reader) == [2 * GIB] * UPGRADE + [3 * GIB] * (NIGHTS - UPGRADE)
