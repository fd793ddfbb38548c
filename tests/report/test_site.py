"""The dashboard's folder, and its pages for small lakes and real captures."""

import re
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from roclake.api.report import refresh_reports
from roclake.report.dashboard import folder
from roclake.settings import Settings
from tests.support.browser import Reader
from tests.support.fleet import write_capture
from tests.support.sites import read_site


@pytest.fixture
def site(tmp_path):
    return tmp_path / "site"


@pytest.fixture
def refresh(roclake, inbox, site):
    def ingest_and_write(out=site):
        roclake.ingest(inbox)
        result = roclake("dashboard", "--out", out)
        assert (result.exit_code, result.stdout) == (0, f"{out / 'index.html'}\n"), result.output
        return out / "index.html"

    return ingest_and_write


def add(inbox, workload, night, **labels):
    kernels = {"gemm": 400_000 + night, "norm": 50_000}
    write_capture(inbox / f"{workload}{night}", kernels, night, workload=workload, **labels)


def test_a_refresh_writes_only_what_changed_and_equals_a_fresh_site(refresh, roclake, inbox, site):
    for workload, night in (("train", 0), ("train", 40), ("serve", 0), ("serve", 40)):
        add(inbox, workload, night, host=f"{workload}-node")
    refresh()
    before = {path: path.stat().st_ino for path in site.rglob("*.js")}

    add(inbox, "train", 41, host="train-node")
    refresh()

    written = [p.read_text() for p in site.rglob("*.js") if before.get(p) != p.stat().st_ino]
    assert sum("night-41" in text for text in written) == 5  # capture, runs, search, points, host
    assert not [text for text in written if "Bokeh" in text]
    histories = [text for text in written if '"series"' in text or '"gpu_time_ns"' in text]
    assert not [text for text in histories if "night-0" in text]
    assert not [text for text in histories if '"serve"' in text and "built_at" not in text]

    removed = roclake.value("SELECT capture_id FROM captures WHERE run = 'night-41'")
    for number, change in enumerate(
        [
            ("relabel", "--where", "run = 'night-0'", "--set", "workload=warm-up"),
            ("relabel", "--where", "workload = 'serve'", "--set", "commit=abc"),
            ("remove", removed, "--yes"),
        ]
    ):
        assert roclake(*change).exit_code == 0
        assert read_site(refresh().parent) == read_site(refresh(site.parent / str(number)).parent)
    assert not [path for path in refresh().parent.rglob("*.js") if removed in path.read_text()]


def test_a_refresh_that_fails_at_any_write_leaves_a_whole_site(
    refresh, roclake, inbox, site, monkeypatch
):
    add(inbox, "train", 0)
    refresh()
    add(inbox, "train", 1)
    roclake.ingest(inbox)
    write_atomically, budget = folder.write_atomically, []

    def fill_up(path, data):
        if not budget:
            raise OSError(28, "No space left on device")
        budget.pop()
        write_atomically(path, data)

    monkeypatch.setattr(folder, "write_atomically", fill_up)
    for allowed in range(30):
        budget[:] = range(allowed)
        result = roclake("dashboard", "--out", site)
        assert len(read_site(site)) > 8
        if result.exit_code == 0:
            break
        assert "No space left on device" in result.stderr
    assert 2 < allowed < 29


def test_old_files_go_and_other_peoples_stay(refresh, inbox, site):
    add(inbox, "train", 0)
    refresh()
    (site / "notes.txt").write_text("mine")
    counts = [len(list(refresh().parent.rglob("*"))) for _ in range(3)]
    assert counts[0] == counts[2]
    assert (site / "notes.txt").read_text() == "mine"


def test_somebody_elses_page_is_never_overwritten(roclake, inbox, site):
    roclake.ingest(inbox)
    site.mkdir()
    (site / "index.html").write_text("<h1>Our team</h1>")
    for out, cause in (
        (site, "not a roclake dashboard"),
        (site / "index.html", "it is a file"),
        ("s3://bucket/site", "must be a local path"),
    ):
        result = roclake("dashboard", "--out", out)
        assert (result.exit_code, cause in result.stderr) == (2, True)
    assert [path.read_text() for path in site.iterdir()] == ["<h1>Our team</h1>"]


def test_the_settings_place_the_dashboard_and_the_metrics(roclake, inbox, site, tmp_path):
    roclake.ingest(inbox)
    report = {"dashboard_dir": str(site), "metrics_file": str(tmp_path / "node" / "lake.prom")}
    entry = refresh_reports(Settings(lake=str(roclake.lake), report=report))
    assert entry == str(site / "index.html")
    assert "roclake_quarantined_sources 0.0" in (tmp_path / "node" / "lake.prom").read_text()


def test_a_lake_with_no_capture_says_how_to_get_one(browser, refresh):
    with Reader(browser, refresh()) as reader:
        texts = dict(reader.crawl(most_of_a_kind=1))
        assert "Not found" in reader.open("workload/absent")
    assert "This lake has no captures yet" in texts[""]
    assert "roclake ingest captures" in texts[""]


def test_one_capture_gives_a_useful_page_that_claims_nothing(browser, refresh, inbox):
    add(inbox, "train", 0)
    with Reader(browser, refresh()) as reader:
        overview = reader.open()
        assert len(reader.requests) == 8, "the page, style, script, data, 3 indexes, a pack"
        assert "gemm takes 88.9% of the kernel time of train" in overview
        assert "baseline: 1 of 5 runs" in overview
        assert reader.main.locator(".good").count() == 0

        reader.main.locator("a[href^='#/capture']").first.click()
        assert "Exposed copy not collected" in reader.arrive("capture/")
        assert reader.rows("Top kernels")[0][:5] == ["gemm", "88.9%", "1.20 ms", "3", "400 µs"]


def test_synthetic_data_is_marked_beside_measurements(browser, refresh, inbox):
    add(inbox, "real", 0)
    add(inbox, "invented", 0, synthetic="true")
    with Reader(browser, refresh()) as reader:
        assert "Every figure here is invented" not in reader.open("workloads")
        assert [row[0] for row in reader.rows("All workloads")] == ["inventedsynthetic", "real"]


def test_a_page_on_a_web_server_outlives_a_refresh(browser, refresh, inbox, site):
    add(inbox, "train", 0)
    refresh()
    handler = partial(SimpleHTTPRequestHandler, directory=site.parent)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            with Reader(browser, f"http://127.0.0.1:{server.server_port}/site/index.html") as one:
                one.open()
                add(inbox, "train", 1)
                refresh()
                one.open("workload/train")
                assert len(one.rows("Runs")) == 1
                one.page.reload()
                one.arrive("workload/train")
                assert len(one.rows("Runs")) == 2
        finally:
            server.shutdown()


def test_real_captures_of_each_kind_have_their_pages(browser, roclake, shared, site):
    folders = ("att-decoded/gfx950-flydsl-hgemm", "att-decoded/gfx9-pc-sampling", "rocprof-v2")
    folders += ("rocprofv3-csv/docs-markers", "kineto/mi300x-vllm-graph", "rocpd/gemm-1121")
    roclake.ingest(*(shared / "captures" / name for name in folders))
    roclake("dashboard", "--out", site)
    with Reader(browser, site / "index.html") as reader:
        pages = {
            row["workload"]: reader.open(f"capture/{row['capture_id']}")
            for row in roclake.rows("SELECT workload, capture_id FROM captures")
        }
    for workload, text in pages.items():
        assert not re.search(r"Not found|NaN|undefined|\[object", text), workload
    assert re.search(r"Hotspots .* s_waitcnt vmcnt\(0\) 0x1fd0", pages["gfx950-flydsl-hgemm"])
    assert "PC samples are statistical" in pages["gfx9-pc-sampling"]
    assert "Kernel launches were not collected" in pages["docs-markers"]
    assert "ck_tile::kentry<Rmsnorm2dFwd…>" in pages["mi300x-vllm-graph"]
    assert "vectorized_elementwise_kernel<…>" not in pages["mi300x-vllm-graph"]
    assert "Launches 301" in pages["batched_gemm"]
