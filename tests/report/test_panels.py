"""The analysis panels of real captures, read in Chromium and checked against SQL."""

import re
import shutil

import pytest

from tests.support.browser import Reader
from tests.support.cli import Roclake
from tests.support.figures import number, shown
from tests.support.sites import read_site

SOURCES = {
    "qwen": "workloads/qwen-mi300",
    "server": "workloads/sglang-prefill",
    "ddp": "captures/kineto/ddp-4rank-fused",
    "copy": "captures/rocprof-compute/mi300x-vcopy",
    "samples": "captures/rocprofv3-csv/docs-pc-sampling",
}


@pytest.fixture(scope="module")
def real(shared, tmp_path_factory):
    roclake = Roclake(tmp_path_factory.mktemp("panels") / "lake")
    for workload, source in SOURCES.items():
        roclake.ingest(shared / source, "--label", f"workload={workload}")
    assert roclake("dashboard").exit_code == 0
    return roclake


@pytest.fixture(scope="module")
def reader(browser, real):
    with Reader(browser, real.lake / "dashboard" / "index.html") as opened:
        yield opened


def open_capture(reader, real, workload):
    """Returns the SQL condition for the capture, which is the workload's first rank."""
    id = real.value(f"SELECT arg_min(capture_id, coalesce(rank, 0)) {of(workload)}")
    reader.open(f"capture/{id}")
    return f"capture_id = '{id}'"


def of(workload):
    return f"FROM captures WHERE workload = '{workload}'"


def drill_rows(parent):
    """The cells of the rows directly under a node of the tree."""
    rows = parent.locator(":scope > details > summary, :scope > .drill-row:not(summary, .heads)")
    return rows.evaluate_all("all => all.map((row) => [...row.children].map((c) => c.innerText))")


def test_gpu_time_drills_from_category_to_kernel(reader, real):
    own = open_capture(reader, real, "qwen")
    node = reader.section("GPU time by category").locator(".drill")
    for column in ("category", "name", "input_dims"):
        expected = real.rows(f"""SELECT {column} AS key, sum(direct_ns) AS ns FROM operator_time
            WHERE {own} AND direct_ns > 0 GROUP BY key ORDER BY ns DESC""")
        rows = drill_rows(node)
        assert [number(row[2]) for row in rows] == [shown(row["ns"]) for row in expected]
        key = "gemm" if column == "category" else expected[0]["key"]
        own += f" AND {column} = '{key}'"
        node = node.locator(":scope > details").nth([row["key"] for row in expected].index(key))
        node.locator("summary").first.click()

    reached = real.value(f"SELECT roofline_ns / modelled_ns FROM operator_time WHERE {own}")
    assert rows[0][4] == f"{reached:.1%}"
    launches = real.column(f"SELECT launches FROM operator_kernels WHERE {own} ORDER BY total_ns")
    assert [int(row[3]) for row in drill_rows(node)] == launches[::-1]


def test_rows_that_are_cut_off_still_add_up(reader, real):
    own = open_capture(reader, real, "ddp")
    section = reader.section("GPU time by category")
    section.locator("details").evaluate_all("all => all.forEach((one) => (one.open = true))")
    assert re.search(r"\d+ other shapes", section.inner_text())
    leaves = section.locator("div.drill-row:not(.heads) > :nth-child(4)").all_inner_texts()
    launches = real.value(f"SELECT sum(launches) FROM operator_kernels WHERE {own}")
    assert sum(map(number, leaves)) == launches
    found = real.value(f"SELECT operator_share FROM operator_coverage WHERE {own}")
    assert re.search(rf"{found:.1%} of .* found an operator", section.inner_text())


def test_the_roofline_names_its_peaks_and_places_each_shape(reader, real):
    own = open_capture(reader, real, "qwen")
    section = reader.section("Roofline")
    text = " ".join(section.inner_text().split())
    assert "An estimate" in text
    assert "bf16 1.31 PFLOP/s (AMD datasheet); memory 5.3 TB/s (AMD datasheet)" in text

    [longest] = real.rows(f"""SELECT flops / bytes AS x, 1e9 * flops / modelled_ns AS y
        FROM operator_time WHERE {own} ORDER BY modelled_ns DESC NULLS LAST LIMIT 1""")
    dot = section.locator(".dot").first.bounding_box()
    centre = {"x": dot["x"] + dot["width"] / 2, "y": dot["y"] + dot["height"] / 2}
    for axis in "xy":
        ticks = section.locator(f".{axis}-tick").all()[:2]
        (low, start), (high, end) = (
            (number(t.inner_text()), t.bounding_box()[axis]) for t in ticks
        )
        read = low * (high / low) ** ((centre[axis] - start) / (end - start))
        assert read == pytest.approx(longest[axis], rel=0.1)


def test_a_gpu_without_peaks_gets_no_roof(reader, real):
    open_capture(reader, real, "ddp")
    assert "this GPU's peaks are unknown" in reader.section("Roofline").inner_text()
    assert reader.section("Roofline").locator("polyline").count() == 0


def test_a_servers_steps_are_split_by_phase(reader, real):
    own = open_capture(reader, real, "server")
    kinds = real.rows(f"FROM step_kinds WHERE {own} ORDER BY steps * gpu_ns DESC")
    assert [(row[0], int(row[1]), number(row[2])) for row in reader.rows("Steps by phase")] == [
        (kind["step_kind"], kind["steps"], shown(kind["gpu_ns"])) for kind in kinds[:6]
    ]
    legend = " ".join(reader.section("Steps by phase").locator(".legend").inner_text().split())
    for phase in real.rows(f"SELECT phase, count(*) AS n FROM steps WHERE {own} GROUP BY ALL"):
        assert re.search(rf"{phase['phase']} \S+% {phase['n']} step", legend)


def test_collectives_and_ranks(reader, real):
    open_capture(reader, real, "ddp")
    sizes = real.rows("FROM collective_summary WHERE workload = 'ddp' ORDER BY total_ns DESC")
    assert [(row[0], *map(number, row[1:4])) for row in reader.rows("Collectives")] == [
        (one["name"], *(shown(one[name]) for name in ("bytes", "bus_bytes_per_s", "latency_ns")))
        for one in sizes[:6]
    ]
    assert reader.section("Collectives").locator(".dot").count() == len(sizes)

    ranks = real.rows("FROM stragglers WHERE workload = 'ddp' ORDER BY rank")
    heat = reader.section("Heat map of ranks")
    assert [number(text) for text in heat.locator("a").all_inner_texts()] == [
        shown(rank[name])
        for name in ("compute_ns", "communication_ns", "wait_ns")
        for rank in ranks
    ]
    heat.locator("a.late").first.click()
    [late] = [rank for rank in ranks if rank["straggler"]]
    assert f"· rank {late['rank']} ·" in reader.arrive(f"capture/{late['capture_id']}")


def test_speed_of_light_bars(reader, real):
    open_capture(reader, real, "copy")
    metrics = {row["metric"]: row for row in real.rows("FROM kernel_metrics")}
    section = reader.section("Speed of light")
    for bar in section.locator(".limit-bars > div").all():
        metric = metrics[bar.get_attribute("data-tip").split("\n")[0]]
        filled, track = (bar.locator(part).bounding_box()["width"] for part in ("i", ".track"))
        assert filled / track == pytest.approx(metric["peak_share"], abs=0.002)
    hbm = metrics["hbm_bytes_per_s"]
    text = " ".join(section.inner_text().split())
    assert f"HBM {hbm['peak_share']:.1%} {hbm['value'] / 1e12:.2f} TB/s" in text
    assert (f"{hbm['bound']}-bound" in text, "AMD datasheet" in text) == (True, True)


def test_the_hottest_places_of_pc_samples(reader, real):
    open_capture(reader, real, "samples")
    places = real.rows("""
        SELECT instruction, count(*) AS n, n / (SELECT count(*) FROM pc_samples) AS share, source
        FROM pc_samples GROUP BY instruction, source ORDER BY n DESC LIMIT 5""")
    assert [(*row[:3], row[-1]) for row in reader.rows("Hottest places")[:5]] == [
        (one["instruction"], f"{one['share']:.1%}", str(one["n"]), one["source"].split("/")[-1])
        for one in places
    ]


@pytest.mark.parametrize(
    ("workload", "title"),
    [
        ("qwen", "Roofline"),
        ("server", "Steps by phase"),
        ("ddp", "Collectives"),
        ("copy", "Speed of light"),
        ("samples", "Hottest places"),
    ],
)
def test_a_workload_shows_the_panels_of_its_latest_capture_on_a_phone(
    reader, real, workload, title
):
    reader.page.set_viewport_size({"width": 375, "height": 700})
    try:
        text = reader.open(f"workload/{workload}")
        id = real.value(f"SELECT arg_min(capture_id, coalesce(rank, 0)) {of(workload)}")
        assert f"From {id[:8]}" in reader.section(title).inner_text()
        assert not re.search(r"NaN|undefined|null|false|\[object", text)
        assert reader.page.evaluate("document.documentElement.scrollWidth") == 375
    finally:
        reader.page.set_viewport_size({"width": 1280, "height": 720})


def test_damaged_samples_do_not_stop_a_refresh(real, tmp_path):
    roclake = Roclake(shutil.copytree(real.lake, tmp_path / "lake"))
    assert roclake("publish").exit_code == 0
    [file] = roclake.lake.glob("tables/pc_samples/**/*.parquet")
    file.write_bytes(b"damaged")
    assert roclake("dashboard", "--out", tmp_path / "site").exit_code == 0
    id = real.value(f"SELECT capture_id {of('samples')}")
    page = read_site(tmp_path / "site")[f"capture/{id}"]
    assert "The samples could not be read" in page["pc_samples"]["refused"]
