"""The dashboard of all real captures and workloads: its links, its commands and its figures."""

import re
import shutil

import pytest

from tests.support.browser import Reader, words_in_shell
from tests.support.cli import Roclake
from tests.support.figures import number, shown
from tests.support.links import MAIN_PAGES, follow_links, page_of


@pytest.fixture(scope="module")
def real(shared, tmp_path_factory):
    roclake = Roclake(tmp_path_factory.mktemp("real") / "it's a lake")
    roclake.ingest(shared / "captures", shared / "workloads")
    assert roclake("dashboard").exit_code == 0
    return roclake


@pytest.fixture(scope="module")
def reader(browser, real):
    with Reader(browser, real.lake / "dashboard" / "index.html") as opened:
        yield opened


def open_capture(reader, real, condition):
    capture_id = real.value(f"SELECT min(capture_id) FROM captures WHERE {condition}")
    return reader.open(f"capture/{capture_id}")


def one_capture_of_each_kind(real):
    return real.column("""
        SELECT arg_min(capture_id, (source_bytes, capture_id)) FROM captures JOIN (
            SELECT capture_id, list(kind ORDER BY kind) FILTER (rows > 0 AND kind IN
                ('dispatches', 'api_calls', 'markers', 'counters', 'occupancy', 'pc_samples'))
                AS kinds
            FROM evidence GROUP BY ALL
        ) USING (capture_id) GROUP BY kinds ORDER BY ALL""")


def test_each_kind_of_link_leads_to_the_thing_clicked(reader, real):
    starts = [*MAIN_PAGES, *(f"capture/{id}" for id in one_capture_of_each_kind(real))]
    pages = {page_of(address) for address in follow_links(reader, starts, most_of_a_kind=1)}
    assert pages >= {"workload", "kernel", "host", "capture"}


def test_a_timeline_is_offered_exactly_where_its_command_works(reader, real, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    outcomes = set()
    for capture_id in one_capture_of_each_kind(real):
        reader.open(f"capture/{capture_id}")
        offered = [words_in_shell(command) for command in reader.commands()]
        outcomes.add(bool(offered))
        if not offered:
            assert "no timed kernel" in real("timeline", capture_id, "--out", "none.html").stderr
        for words in offered:
            assert real(*words, env={"ROCLAKE_LAKE": None}).exit_code == 0, words
            assert capture_id[:8] in (tmp_path / "timeline.html").read_text()
    assert outcomes == {True, False}


def test_every_captures_figures_equal_sql(reader, real):
    for row in real.rows("""
        SELECT capture_id, sum(total_ns)::DOUBLE AS total, sum(union_ns)::DOUBLE AS busy,
            sum(calls)::DOUBLE AS calls, any_value(longest) AS longest
        FROM gpu_time JOIN (
            SELECT capture_id, max(total_ns) AS longest FROM kernel_summary GROUP BY ALL
        ) USING (capture_id) WHERE total_ns > 0 GROUP BY ALL"""):
        reader.open(f"capture/{row['capture_id']}")
        figures = reader.figures()
        found = [number(figures[name][0]) for name in ("Kernel time", "Busy", "Launches")]
        assert found == [shown(row["total"]), shown(row["busy"]), row["calls"]]
        assert number(reader.rows("Top kernels")[0][2]) == shown(row["longest"])


def test_a_file_of_several_ranks_is_one_original(reader, real, shared):
    captures = shared / "captures"
    size = sum(path.stat().st_size for path in captures.glob("rpd/*/*.rpd"))
    reader.open("ingestion")
    by_format = {row[0]: number(row[2]) for row in reader.rows("Formats")}
    assert by_format["rpd"] == shown(size)

    [merged] = captures.glob("kineto/ddp-4rank-fused/*.gz")
    metrics = (real.lake / "dashboard" / "metrics.prom").read_text()
    gauge = re.search(r'roclake_source_bytes\{.*"ddp-4rank-fused"\} (.+)', metrics)
    assert float(gauge[1]) == merged.stat().st_size


def test_counter_passes_are_told_apart_and_their_idle_time_has_a_caution(reader, real):
    open_capture(reader, real, "workload = 'gfx90a-multipass'")
    listed = {row[0]: set(row[-1].split(", ")) for row in reader.rows("Captures of this run")}
    recorded = real.rows("""SELECT left(capture_id, 8) AS id, list(counter_name) AS names
        FROM kernel_counters JOIN captures USING (capture_id)
        WHERE workload = 'gfx90a-multipass' AND NOT derived GROUP BY ALL""")
    assert len(listed) == 12
    assert listed == {row["id"]: set(row["names"]) for row in recorded}

    idle = "capture_id IN (SELECT capture_id FROM gpu_time WHERE idle_ns > 0)"
    open_capture(reader, real, f"workload = 'gfx950-counters' AND {idle}")
    assert "Idle time is inflated: to collect counters" in reader.text(".breakdown")
    assert "inflated" not in open_capture(reader, real, "workload = 'batched_gemm'")


def test_a_steps_time_names_its_clock(reader, real):
    stepping = "capture_id IN (SELECT capture_id FROM marker_time WHERE step_ns > 0)"
    open_capture(reader, real, stepping)
    heads = reader.section("Markers").locator("th").all_inner_texts()
    assert heads[-2:] == ["GPU time, all ranges", "Wall time per step"]


def test_a_tables_filter_matches_what_is_shown(reader):
    reader.open("workloads")
    find, rows = reader.main.get_by_label("Filter the table"), reader.rows("All workloads")
    times = [cell for row in rows for cell in row if re.fullmatch(r"[\d.]+ [mµ]s", cell)]
    for typed in (*times[:4], "30 Dec 2025"):
        find.fill(typed.replace("µ", "u"))
        found = reader.rows("All workloads")
        assert found
        assert all(typed in " ".join(row) for row in found)
    find.fill("1767")  # how the timestamps of that date start
    assert reader.rows("All workloads") == []


def test_search_finds_shown_names_runs_and_traced_kernels(reader, real):
    open_capture(reader, real, "workload = 'mi300x-vllm-graph'")
    for name in reader.section("Top kernels").locator("td a code").all_inner_texts():
        assert any("kernel" in line for line in reader.search(name)), name

    assert re.match(r"gemm-1223@\S+ of batched_gemm, 23 Dec 2025 run", *reader.search("gemm-1223"))

    traced = real.value("""SELECT kernel_name FROM traces
        WHERE workload = 'gfx950-flydsl-hgemm' AND kernel_name IS NOT NULL""")
    assert "in gfx950-flydsl-hgemm" in reader.search(traced)[0]

    lines = reader.search("elementwise")
    total = real.value("""SELECT count(DISTINCT kernel_name) FROM (
        SELECT kernel_name FROM kernel_summary UNION SELECT kernel_name FROM traces
    ) WHERE kernel_name ILIKE '%elementwise%'""")
    assert lines[20].startswith(f"{total - 20} more kernels")
    assert len(set(lines)) == len(lines)


def test_the_overview_loads_under_1_mb(browser, real):
    site = real.lake / "dashboard"
    with Reader(browser, site / "index.html") as fresh:
        fresh.open()
        names = [url.removeprefix(f"{site.as_uri()}/") for url in fresh.requests]
    assert sum((site / name.partition("?")[0]).stat().st_size for name in names) < 1_000_000


@pytest.mark.parametrize("source", ["rocpd/gemm-1121", "att-decoded/gfx950-flydsl-hgemm"])
def test_the_commands_offered_after_a_first_capture_run(
    browser, roclake, shared, source, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(shared / "captures" / source, "captures")
    roclake.ingest("captures")
    assert roclake("dashboard").exit_code == 0
    with Reader(browser, roclake.lake / "dashboard" / "index.html") as first:
        first.open()
        lines = [line for command in first.commands() for line in command.splitlines()]
    assert len(lines) == 3
    for line in lines:
        result = roclake(*words_in_shell(line))
        assert result.exit_code == 0, result.output
