"""What the dashboard says about planted changes, and how it is navigated."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.browser import Reader
from tests.support.figures import number, shown
from tests.support.fleet import Fleet, draw_site

NIGHTS, ONSET = 24, 16
HOSTS = ("a", "b", "c", "slow")


def add_night(fleet, night):
    def add(workload, kernels, owner="training", labels=None, **facts):
        labels = {"owner": owner, **(labels or {})}
        fleet.add(workload, night, kernels, labels=labels, **{"host": None} | facts)

    late = night >= ONSET
    for index in range(7):
        add(f"old-{index}", {f"k{index}": 130_000 if late else 100_000, "attn": 100_000})
    add("group", {"attn": 600_000 if late else 400_000, "mlp": 400_000 if late else 300_000})
    add(
        "mixed",
        {"up": 130_000 if late else 100_000, "down": 500_000 if night >= ONSET + 2 else 900_000},
    )
    add("fresh", {"spike": 9_000_000 if night == NIGHTS - 1 else 900_000}, owner="inference")
    add("mended", {"fixed": 150_000 if 8 <= night < ONSET else 100_000}, owner="inference")
    add("trial", {"tuned_attn": 100_000, "attn": 50_000}, labels={"baseline": "false"})
    for workload in ("ddp-1", "ddp-2"):
        for rank, host in enumerate(HOSTS):
            gemm = 1_000_000 * (1.25 if late and host == "slow" else 1)
            kernels = {f"gemm_{workload}": gemm, "ncclDevKernel": 250_000}
            add(workload, kernels, host=host, rank=rank, world_size=len(HOSTS))


@pytest.fixture(scope="module")
def fleet():
    fleet = Fleet(noise=0.003)
    for night in range(NIGHTS):
        add_night(fleet, night)
    fleet.add("cut", 0, {"gemm": 1000}, host=None, rank=0, world_size=2, verdict="consistent")
    return fleet.publish()


@pytest.fixture(scope="module")
def entry(fleet, tmp_path_factory):
    return draw_site(fleet.catalog, tmp_path_factory.mktemp("site"), NIGHTS)


@pytest.fixture(scope="module")
def reader(browser, entry):
    with Reader(browser, entry) as opened:
        yield opened


def change_of(fleet, workload, name):
    [change] = fleet.rows(f"FROM regressions WHERE workload = '{workload}' AND name = '{name}'")
    return change


def open_change(reader, fleet, workload, name):
    change = change_of(fleet, workload, name)
    reader.open(f"regression/{change['regression_id']}")
    return change


def card(reader, text):
    reader.open()
    return reader.main.locator("a.cause", has_text=text)


def test_a_slow_hosts_peer_is_another_host_in_the_same_run(reader, fleet):
    change = open_change(reader, fleet, "ddp-1", "gemm_ddp-1")
    sides = {row[0]: row[1:] for row in reader.rows("Side by side")}
    times = [number(time) for time in sides["Kernel time"][:2]]
    assert times == pytest.approx([12.5e6, 15e6], rel=0.01)

    reader.main.locator(".figures > div", has_text="Its peers").get_by_role("link").click()
    reader.arrive("capture/")
    assert reader.text(".trail").endswith(change["run"])
    assert reader.text(".lede a") in {"a", "b", "c"}


def test_a_changes_captures_are_compared_on_its_page(reader, fleet):
    change = open_change(reader, fleet, "group", "attn")
    expected = fleet.rows(f"""
        SELECT kernel_name, a.total_ns AS a, b.total_ns AS b
        FROM kernel_summary a JOIN kernel_summary b USING (kernel_name)
        WHERE a.capture_id = '{change["before_capture_id"]}'
            AND b.capture_id = '{change["after_capture_id"]}'
        ORDER BY b.total_ns - a.total_ns DESC""")
    found = [
        (row[0], number(row[1]), number(row[2])) for row in reader.rows("Kernels side by side")
    ]
    assert found == [(row["kernel_name"], shown(row["a"]), shown(row["b"])) for row in expected]
    assert not [command for command in reader.commands() if " compare " in command]


@pytest.mark.parametrize(("workload", "marks"), [("group", 1), ("old-3", 0)])
def test_a_kernel_opens_on_the_series_of_the_workload_it_was_clicked_in(reader, workload, marks):
    reader.open(f"workload/{workload}")
    reader.section("Kernels").get_by_role("link", name="attn").click()
    reader.arrive("kernel/")
    assert reader.text("select[name=series] :checked").startswith(f"{workload} ·")
    assert len(reader.chart_marks()) == marks


def test_the_overview_shows_a_new_suspect_and_one_card_for_a_slow_host(reader):
    assert card(reader, "slow is slower than its peers").count() == 1
    assert "Also slows 1 other workload: ddp-" in reader.text()
    assert reader.text("h1") == "10 regressions need attention, and 1 new slowdown to watch"
    assert reader.text("a.cause h3") == "spikenew"
    assert "2 more confirmed" in reader.text()


def test_a_groups_cost_and_each_members_are_named(reader, fleet):
    attn, mlp = (change_of(fleet, "group", name)["lost_ns"] for name in ("attn", "mlp"))
    assert (attn, mlp) == pytest.approx((2e6, 1e6), rel=0.03)
    text = " ".join(card(reader, "mlp").inner_text().split())
    costs = re.search(
        r"attn: ([\d.]+ ms) · mlp: (\S+ \S+) .*?(\S+ ms) lost per run by all 2", text
    ).groups()
    assert list(map(number, costs)) == [shown(attn), shown(mlp), shown(attn + mlp)]

    open_change(reader, fleet, "group", "mlp")
    figures = reader.figures()
    assert number(figures["Lost per run, this change"][0]) == shown(mlp)
    assert number(figures["Lost per run, its group of 2"][0]) == shown(attn + mlp)
    [row] = reader.rows("Began together")
    assert (number(row[2]), number(row[3])) == (shown(attn), shown(attn + mlp))


@pytest.mark.parametrize(
    ("workload", "name", "share"), [("group", "attn", 200 / 700), ("ddp-1", "gemm_ddp-1", 0.2)]
)
def test_a_share_is_of_the_gpu_time_without_the_change(reader, fleet, workload, name, share):
    change = open_change(reader, fleet, workload, name)
    assert change["lost_share"] == pytest.approx(share, rel=0.03)
    assert f"{change['lost_share']:.1%} of usual GPU time" in reader.text(".figures")


def test_a_total_is_marked_red_only_if_it_rose(reader):
    reader.open("workload/mixed")
    assert reader.chart_marks() == [["one kernel slowed", False], ["an improvement", False]]
    reader.open("workload/group")
    assert reader.chart_marks() == [["a regression", True]]


def test_an_id_opens_its_page_by_prefix_in_any_case(reader, fleet):
    change = change_of(fleet, "group", "attn")
    own, group = change["regression_id"], change["group_id"]
    for name in (group, group[:6].upper(), own[:6], own.upper()):
        reader.open(f"regression/{name}")
        assert reader.text("h1").startswith("attn is ")
    ids = [row["regression_id"] for row in fleet.rows("FROM regressions")]
    ids += {row["group_id"] for row in fleet.rows("FROM regressions")}
    shared = max("0123456789abcdef", key=lambda digit: sum(id[0] == digit for id in ids))
    assert f"Several ids start with {shared}" in reader.open(f"regression/{shared}")
    assert "Capture 00000000" in reader.open(f"capture/{0xAB:016X}")


@pytest.mark.parametrize("page", ["", "regressions", "workloads", "opportunities"])
@pytest.mark.parametrize("label", ["owner", "team"])
def test_a_filter_that_matches_nothing_says_so(reader, page, label):
    reader.open(f"{page}?label.{label}=nobody")
    assert reader.text("h1") == f"No workload has {label}=nobody"
    assert reader.text(f"select[name='label.{label}'] :checked") == "nobody (unknown)"


def test_the_team_filter_follows_the_tabs_and_back_undoes_it(reader):
    page = reader.page
    reader.open()
    page.evaluate("scrollTo(0, 40)")
    reader.main.get_by_label("owner").select_option("training")
    expect(page).to_have_url(re.compile("owner=training"))
    reader.arrive("")
    page.evaluate("scrollTo(0, 600)")
    reader.main.locator("a.cause").last.evaluate("link => link.click()")
    reader.arrive("regression/")
    page.locator("nav").get_by_role("link", name="Workloads").click()
    assert "mended" not in reader.arrive("workloads")

    for start, top in (("regression/", 0), ("?label", 600), ("", 40)):
        page.go_back()
        text = reader.arrive(start)
        assert page.evaluate("scrollY") == top
    assert "mended" in text
    expect(reader.main.get_by_label("owner")).to_have_value("")


def test_a_kernel_without_a_history_is_found_and_has_a_page(reader):
    reader.open()
    assert reader.search("tuned_attn") == ["tuned_attn in trial kernel"]
    reader.open("workload/trial")
    reader.section("Runs").get_by_role("link").first.click()
    reader.arrive("capture/")
    reader.section("Top kernels").get_by_role("link", name="attn", exact=True).click()
    assert "It has no history in trial" in reader.arrive("kernel/")
    assert reader.rows("Captures without a history")[0][:2] == ["trial", str(NIGHTS)]


def test_a_rank_of_an_incomplete_run_is_never_green(reader):
    reader.open("workload/cut")
    assert "A rank or some kernels are missing" in reader.figures()["GPU time, latest run"][1]
    assert reader.main.locator(".good").count() == 0
    reader.section("Runs").get_by_role("link").first.click()
    reader.arrive("capture/")
    assert "its run is incomplete" in reader.figures()["Coverage"][1]
    assert reader.main.locator(".good").count() == 0


def test_a_charts_line_stays_under_the_pointer(reader):
    count_line_pixels = """() => {
        const { ctx, canvas } = Bokeh.index.roots.find((view) => view.model.center).export("png");
        const { data } = ctx.getImageData(0, 0, canvas.width, canvas.height);
        return data.filter((red, i) => i % 4 === 0 && data[i + 2] - red > 100 && data[i + 3] > 200)
            .length;
    }"""
    reader.open("workload/group")
    at_rest = reader.page.evaluate(count_line_pixels)
    box = reader.main.locator(".canvas").bounding_box()
    reader.page.mouse.move(box["x"] + 200, box["y"] + 150)
    reader.page.mouse.move(box["x"] + box["width"] / 2, box["y"] + 150, steps=5)
    expect(reader.page.get_by_text("night-").locator("visible=true").first).to_be_visible()
    reader.page.evaluate(
        "new Promise((done) => setTimeout(() => requestAnimationFrame(done), 200))"
    )
    assert reader.page.evaluate(count_line_pixels) >= at_rest > 500


def test_a_state_shows_on_a_phone_without_scrolling(browser, entry):
    with Reader(browser, entry, viewport={"width": 375, "height": 800}) as phone:
        phone.open("regressions?state=recovered")
        badge = phone.main.locator("tr", has_text="fixed").locator(".badge:visible")
        expect(badge).to_contain_text("recovered")
        expect(badge).to_be_in_viewport(ratio=1)
