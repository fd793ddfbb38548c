"""`roclake demo`, run once on Prefect and Dask, and its dashboard read in Chromium."""

import json
import re
from collections import Counter
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from playwright.sync_api import expect

from roclake.demo.captures import write_fleet
from tests.support.browser import Reader, words_in_shell
from tests.support.links import MAIN_PAGES, follow_links, page_of


@pytest.fixture
def reader(browser, demo):
    with Reader(browser, demo.entry) as opened:
        yield opened


def open_planted(reader):
    reader.open()
    cards = reader.section("Open regressions")
    cards.get_by_role("link", name="paged_attention_decode_kernel").click()
    return reader.arrive("regression/")


def test_it_finds_what_was_planted_and_nothing_else(demo):
    query = """SELECT DISTINCT workload, state, coalesce(host, scope) AS place, ratio > 1 AS slower
        FROM regressions WHERE state <> 'suspect' ORDER BY ALL"""
    assert [tuple(row.values()) for row in demo.roclake.rows(query)] == [
        ("chat-serve", "confirmed", "fleet", True),
        ("diffusion-sample", "recovered", "fleet", True),
        ("llm-decode", "confirmed", "fleet", True),
        ("llm-pretrain", "confirmed", "gpu-node-03", True),
        ("recommender-train", "confirmed", "fleet", False),
    ]
    assert demo.roclake.column("SELECT workload FROM quarantine") == ["vision-train"]
    assert demo.roclake.column("SELECT DISTINCT synthetic FROM captures") == [True]
    assert demo.roclake.value("SELECT count(DISTINCT captured_at::DATE) FROM captures") == 30


def test_the_server_is_slower_only_in_decode_and_from_the_planted_night(demo):
    found = demo.roclake.rows("FROM regressions WHERE workload = 'chat-serve'")
    assert {row["run"] for row in found} == {"job-49095"}  # the 25th night's
    assert [row["ratio"] for row in found] == pytest.approx([1.1] * len(found), abs=0.03)
    assert all("decode, " in (row["shape"] or row["name"]) for row in found)
    ratios = demo.roclake.column("""
        SELECT median(value_ns) FILTER (run >= 'job-49095')
            / median(value_ns) FILTER (run < 'job-49095')
        FROM series_points JOIN (SELECT series_id, kind, name FROM series) USING (series_id)
        WHERE workload = 'chat-serve' AND kind = 'step' AND name LIKE 'decode%' GROUP BY name""")
    assert ratios == pytest.approx([1.1] * 3, abs=0.02)

    mixes = demo.roclake.rows("""
        SELECT list(DISTINCT requests) FILTER (phase = 'decode') AS batches,
            sum(tokens) FILTER (phase = 'prefill') AS prompt_tokens
        FROM steps JOIN captures USING (capture_id) WHERE workload = 'chat-serve' GROUP BY run""")
    assert {batch for night in mixes for batch in night["batches"]} == {8, 16, 32}
    assert len({night["prompt_tokens"] for night in mixes}) == len(mixes) == 20


def test_the_training_steps_hold_the_backward_pass_and_no_leftovers(demo):
    own = "JOIN captures USING (capture_id) WHERE workload = 'gpt-ddp-train'"
    captures = demo.roclake.rows(f"""
        SELECT count(*) AS steps, sum(gpu_ns) AS gpu_ns, any_value(source) AS source
        FROM steps {own} AND gpu_ns > 0 GROUP BY capture_id""")
    assert len(captures) == 8 * 4
    for capture in captures:
        events = json.loads(Path(capture["source"]).read_text())["traceEvents"]
        work = [event for event in events if event["cat"] in ("kernel", "gpu_memset")]
        launched = [event["dur"] for event in work if "External id" in event["args"]]
        assert len(launched) < len(work)
        assert capture["steps"] == 4
        assert float(capture["gpu_ns"]) == pytest.approx(1000 * sum(launched), rel=1e-3)
    assert demo.roclake.rows("FROM regressions WHERE workload = 'gpt-ddp-train'") == []


def test_the_training_jobs_all_reduces_have_the_planted_bandwidth(demo):
    found = demo.roclake.rows("FROM collective_summary WHERE workload = 'gpt-ddp-train'")
    assert Counter((row["name"], row["bytes"], row["group_size"]) for row in found) == {
        ("broadcast", 16 * 2**10, 4): 8,
        ("all_reduce", 128 * 2**20, 4): 8,
        ("all_reduce", 256 * 2**20, 4): 8,
    }
    rates = [row["bus_bytes_per_s"] for row in found if row["name"] == "all_reduce"]
    assert rates == pytest.approx([140e9] * 16, rel=0.03)


def test_it_prints_queries_with_their_answers_and_alerts_nobody(demo):
    assert demo.output.count("SELECT ") == 3
    assert re.search(r"llm-decode .*paged_attention.* fleet +1\.2", demo.output)
    assert re.search(r"vision-train .* cut short", demo.output)
    assert demo.chat.attempts == 0


def test_a_later_day_changes_only_the_labels(tmp_path):
    def written(now):
        write_fleet(tmp_path, now)
        return {path: path.read_bytes() for path in tmp_path.rglob("*.*")}

    first, later = (written(datetime.now(UTC) + timedelta(days=days)) for days in (-3, 0))
    assert {path.name for path in later if first.get(path) != later[path]} == {"roclake.toml"}


def test_two_clicks_lead_from_the_overview_to_the_regression_and_its_capture(reader, demo):
    overview = reader.open()
    assert overview.startswith("○ Synthetic data. Every figure here is invented. 3 regressions")
    cards = reader.section("Open regressions").locator("h3").all_inner_texts()
    assert cards[:2] == ["gpu-node-03 is slower than its peers", "paged_attention_decode_kernel<…>"]

    assert re.search(r"is 2[1-4]\.\d% slower", open_planted(reader))
    expect(reader.main.locator(".canvas canvas").first).to_be_visible()
    assert ["vector registers", "96", "168"] in reader.rows("What else changed")
    assert len(reader.rows("Hosts")) == 3
    moved = reader.rows("Counters that moved")[0]
    assert moved[:4] == ["SQ_INSTS_VMEM_WR", "+729%", f"{350 * 412:,}", f"{2900 * 412:,}"]
    assert "2 counters did not move" in reader.text()

    reader.main.locator(".figures > div", has_text="After").get_by_role("link").click()
    reader.arrive("capture/")
    capture_id = reader.page.url.rpartition("/")[2]
    assert demo.roclake.value(f"SELECT run FROM captures WHERE capture_id = '{capture_id}'") == (
        demo.roclake.value("SELECT run FROM regressions WHERE workload = 'llm-decode'")
    )
    name, _, _, calls, median, _, vgprs, scratch = reader.rows("Top kernels")[0]
    assert (name[:15], calls, vgprs, scratch) == ("paged_attention", "24", "168", "112 B")
    assert float(median.removesuffix(" µs")) == pytest.approx(412 * 1.23, rel=0.03)


def test_a_regressions_commands_run_as_copied_for_the_change_or_its_group(reader, demo):
    def run(command):
        result = demo.roclake(*words_in_shell(command))
        assert result.exit_code == 0, result.output
        return result.stdout

    own = "FROM regressions WHERE host = 'gpu-node-03' AND state = 'confirmed'"
    change = demo.roclake.rows(own)[0]
    group = f"FROM regressions WHERE group_id = '{change['group_id']}'"
    members = demo.roclake.value(f"SELECT count(*) {group}")
    assert members > 1
    reader.open(f"regression/{change['regression_id']}")
    assert run(reader.commands()[1]).count("job-") == 30

    note = 'it\'s "known": $HOME `id` !'
    reader.main.get_by_label("Note").fill(note)
    for target, triaged in ((change["regression_id"], 1), (change["group_id"], members)):
        reader.main.locator("select[name=target]").select_option(target)
        triage = reader.commands()[0]
        run(triage)
        notes = demo.roclake.column(f"SELECT triage_note {group} AND triage = 'accepted'")
        run(triage.replace(" accept ", " reopen "))
        assert notes == [note] * triaged


def test_each_kind_of_link_leads_to_the_thing_clicked(reader):
    pages = {page_of(address) for address in follow_links(reader, MAIN_PAGES, most_of_a_kind=1)}
    assert pages >= {"regression", "workload", "kernel", "host", "capture"}


def test_a_point_of_a_chart_tells_its_run_and_opens_its_capture(reader):
    reader.open("workload/llm-decode")
    run = "job-48311"  # the fourth night's
    x, y = reader.page.evaluate("""() => {
        const plot = Bokeh.index.roots[0], box = plot.el.getBoundingClientRect();
        const { x, y } = plot.model.renderers.at(-1).data_source.data;
        return [box.x + plot.frame.x_scale.compute(x[3]), box.y + plot.frame.y_scale.compute(y[3])];
    }""")
    reader.page.mouse.move(x, y, steps=3)
    expect(reader.page.get_by_text(run, exact=True).locator("visible=true")).to_have_count(1)
    reader.page.mouse.click(x, y)
    assert run in reader.arrive("capture/")


@pytest.mark.parametrize(("width", "scheme"), [(1280, "light"), (360, "dark")])
def test_every_kind_of_page_draws_and_fits_the_screen(browser, demo, width, scheme):
    size = {"width": width, "height": 800}
    with Reader(browser, demo.entry, viewport=size, color_scheme=scheme) as reader:
        kinds = set()
        for address, text in reader.crawl(most_of_a_kind=2):
            kinds.add(address.partition("/")[0])
            assert not re.search(r"Not found|NaN|undefined|null|\[object", text), address
            assert "Synthetic data" in text
            assert reader.page.evaluate("document.documentElement.scrollWidth") <= width, address
        expect(reader.page.locator("html")).to_have_attribute("data-theme", scheme)
    assert kinds >= {"regression", "workload", "kernel", "host", "capture"}


def test_a_short_series_is_never_green_and_a_refusal_has_its_remedy(reader):
    reader.open()
    status = reader.main.locator(".heat tr", has_text="moe-prefill").locator(".status")
    expect(status).to_contain_text("baseline: 3 of 5 runs")
    expect(status.locator(".good")).to_have_count(0)
    reader.main.get_by_role("link", name="See the remedy").click()
    reader.arrive("ingestion")
    assert re.search(r"vision-train.* cut short .* Copy the file", reader.text("main .table"))


def test_filters_and_sorting_live_in_the_address(reader):
    reader.open("workloads")
    reader.main.get_by_label("owner").select_option("training")
    expect(reader.main.locator("tbody tr")).to_have_count(4)
    reader.main.get_by_role("button", name="GPU time").click()

    reader.page.reload()
    reader.arrive("workloads")

    names = [row[0] for row in reader.rows("All workloads")]
    assert names == ["gpt-ddp-train", "llm-pretrain", "recommender-train", "vision-train"]


def test_the_keyboard_reaches_search_pages_the_heat_map_and_the_theme(reader):
    keys = reader.page.keyboard
    reader.open()
    reader.main.locator(".heat a.cell[tabindex='0']").first.focus()
    keys.press("ArrowDown")
    expect(reader.page.get_by_role("tooltip")).to_contain_text("llm-decode")  # the second row
    keys.press("t")
    expect(reader.page.locator("html")).to_have_attribute("data-theme", "dark")
    keys.press("5")
    assert "Against peers" in reader.arrive("hosts")

    keys.press("/")
    keys.type("fused moe")
    keys.press("Enter")
    assert "fused_moe_kernel" in reader.arrive("kernel/")


def test_a_servers_kernels_are_listed_by_kind_of_step_and_have_their_pages(reader):
    assert "not tracked" not in reader.open("workload/chat-serve")
    assert re.match(r"aten::mm at .* in decode, ", reader.rows("Changes")[0][0])
    gemms = [row[0] for row in reader.rows("Kernels") if row[0].startswith("Cijk")]
    assert sorted(re.search(r"decode, (\d+) req", name)[1] for name in gemms) == ["16", "32", "8"]
    reader.section("Kernels").get_by_role("link", name="Cijk").first.click()
    assert "decode, 16 requests" in reader.arrive("kernel/")


def test_warnings_that_differ_only_in_their_figures_are_one_row(reader):
    reader.open("ingestion")
    assert [row[1] for row in reader.rows("Warnings") if "leftover" in row[0]] == ["32"]


def test_a_shortened_name_opens_in_full(reader):
    reader.open("workload/llm-pretrain")
    row = reader.section("Kernels").locator("tr", has_text="Cijk")
    assert "Cijk_Alik_Bljk_BBS…MT256x256x64…" in row.inner_text()
    assert "WS64_WG64_4_1" not in row.inner_text()
    row.get_by_role("button", name="Full name").click()
    assert "WS64_WG64_4_1" in row.inner_text()


def test_the_report_sums_the_fleet_up(demo):
    result = demo.roclake("report", "--since", "14d", "--by", "owner")
    assert "Regressions: 3 opened, 1 fixed, 3 still open" in result.stdout
    assert "## owner: training" in result.stdout
    assert re.search(r"chat-serve .* \+(9|10|11)\.\d% . per step: decode, ", result.stdout)
    assert re.search(r"chat-serve .*aten::mm at .* in decode, ", result.stdout)
