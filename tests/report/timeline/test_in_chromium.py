"""Timelines of real captures, opened and printed."""

import json
import re
import sqlite3
from contextlib import closing

import pytest

A4_LANDSCAPE_POINTS = (842, 595)


@pytest.fixture
def opened(roclake, browser, tmp_path):
    """Gives the page that shows a source's timeline, and checks that it prints a sheet a page."""

    def show(source, *args):
        capture = roclake.ingest(source)["captures"][0]["capture_id"]
        out = tmp_path / "timeline.html"
        pages = json.loads(roclake("timeline", capture, "--out", out, "--json", *args).stdout)[
            "pages"
        ]
        page, noticed = browser.new_page(), []
        page.on("console", lambda message: noticed.append(message.text))
        page.on("request", lambda request: noticed.append(request.url))
        page.goto(out.as_uri(), timeout=0)
        assert noticed == [out.as_uri()]
        assert page.locator("section[data-page] > svg").count() == pages
        printed = page.pdf(prefer_css_page_size=True)
        sheets = re.findall(rb"/MediaBox \[0 0 ([0-9.]+) ([0-9.]+)\]", printed)
        assert [tuple(round(float(n)) for n in sheet) for sheet in sheets] == [
            A4_LANDSCAPE_POINTS
        ] * pages
        return page

    return show


def test_a_rocpd_capture(opened, shared):
    source = shared / "captures/rocpd/gemm-1121/results.db"
    with closing(sqlite3.connect(f"{source.as_uri()}?immutable=1", uri=True)) as db:
        [(kernels,)] = db.execute("SELECT count(*) FROM rocpd_kernel_dispatch")
        [(calls, longest, span)] = db.execute(
            'SELECT count(*), max("end" - start), max("end") - min(start) FROM rocpd_region'
        )

    page = opened(source)

    assert page.locator("rect[data-key^=dispatch]").count() == kernels
    boxes = page.locator("rect[data-key^=call]").evaluate_all(
        "all => all.map(r => r.getBoundingClientRect())"
    )
    assert len(boxes) == calls
    drawn = max(box["right"] for box in boxes) - min(box["left"] for box in boxes)
    assert max(box["width"] for box in boxes) / drawn == pytest.approx(longest / span, rel=0.01)


def test_a_full_first_page_prints_on_one_sheet(opened, shared):
    page = opened(shared / "workloads/vllm-decode")

    page.emulate_media(media="print")
    first = page.locator("section").first
    assert first.locator(".longest tr").count() == 12
    assert first.evaluate("section => section.scrollHeight <= section.clientHeight")


def test_a_thread_trace(opened, shared):
    [folder] = (shared / "captures/att-decoded/gfx950-flydsl-hgemm").glob("ui_output_*")
    occupancy = json.loads((folder / "occupancy.json").read_text())
    starts = [
        (f"SE{engine} CU{cu} S{simd} slot{slot}", str(time))
        for engine in filter(str.isdigit, occupancy)
        for time, cu, simd, slot, is_start, *_ in occupancy[engine]
        if is_start
    ]

    page = opened(folder, "--lanes", 24)

    drawn = page.locator("rect").evaluate_all(
        "all => all.map(r => [r.parentNode.dataset.lane, r.textContent])"
    )
    assert len(starts) == 44
    assert sorted((lane, title.split()[-2]) for lane, title in drawn) == sorted(starts)
