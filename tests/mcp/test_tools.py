import json

import pytest

from roclake import RoclakeError
from roclake.mcp.server import TOOLS
from roclake.schema.tables import TABLES
from roclake.settings.caps import MIB
from tests.support import traces
from tests.support.assistant import all_rows, asking
from tests.support.cli import Roclake
from tests.support.rocprofv3 import Kernel, Process
from tests.support.traces import Wave, run

CLOCK_NS = 7_000_000


@pytest.fixture(scope="module")
def roclake(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tools")
    example = Process(folder / "inbox" / "example", origin_ns=CLOCK_NS)
    example.kernels([Kernel("a", 0, 10), Kernel("a", 5, 15, queue=2), Kernel("b", 30, 4)])
    gap = Process(folder / "inbox" / "gap")
    gap.kernels(["a"])
    gap.api_calls(["hipLaunchKernel"] * 3)
    # Each lasts 20 cycles: two overlap by half, and the third runs alone.
    waves = [Wave(run(begin=at), at, slot=n) for n, at in enumerate((1000, 1010, 2000))]
    traces.write_sidecars(traces.write_folder(folder / "inbox" / "trace", waves))
    roclake = Roclake(folder / "lake")
    roclake.ingest(folder / "inbox")
    return roclake


@pytest.fixture(scope="module")
def ids(roclake):
    return {row["workload"]: row["capture_id"] for row in roclake.rows("FROM captures")}


@pytest.fixture
def ask(roclake):
    return asking(roclake.lake)


def test_the_summary_keeps_the_sum_and_the_union_apart_on_any_page(ask, ids):
    answer = ask("kernel_summary", capture=ids["example"], limit=1)
    [a], [gpu] = answer["rows"], answer["gpus"]
    figures = ("kernel_name", "calls", "total_ns", "min_ns", "max_ns", "share")
    assert [a[name] for name in figures] == ["a", 2, 25, 10, 15, pytest.approx(25 / 29)]
    assert (gpu["total_ns"], gpu["union_ns"], answer["total"]) == (29, 24, 2)


def test_a_trace_is_summarized_by_residency(ask, ids):
    [row] = ask("kernel_summary", capture=ids["trace"])["rows"]
    [untraced] = ask("sql", sql="SELECT max(cycle) AS n FROM occupancy WHERE cu = 9")["rows"]
    covered = {*range(untraced["n"]), *range(1000, 1030), *range(2000, 2020)}
    assert (row["waves"], row["wave_cycles"]) == (4, 60 + untraced["n"])
    assert row["active_cycles"] == len(covered)


def test_the_summary_of_more_than_65536_kernels_is_whole(tmp_path):
    Process(tmp_path / "inbox").kernels([Kernel(f"k{n}", duration=n + 1) for n in range(65_537)])
    roclake = Roclake(tmp_path / "lake")
    [capture] = roclake.ingest(tmp_path / "inbox")["captures"]
    answer = asking(roclake.lake)("kernel_summary", capture=capture["capture_id"], offset=65_536)
    assert (answer["total"], answer["rows"][0]["kernel_name"]) == (65_537, "k0")


def test_every_answer_about_a_capture_has_its_clock_coverage_and_warnings(ask, ids, roclake):
    trace, gap = {"capture": ids["trace"]}, {"capture": ids["gap"]}
    calls = {
        **dict.fromkeys(("kernel_summary", "diagnostics", "timeline", "explain"), gap),
        **dict.fromkeys(("hotspots", "waves", "source_files"), trace),
        "source_page": trace | {"path": "axpy.hip"},
        "compare": {"a": ids["gap"], "b": ids["gap"]},
        "sql": {"sql": f"SELECT count(*) FROM dispatches WHERE capture_id = '{ids['gap']}'"},
    }
    lake_wide = {"status", "list_captures", "describe_views", "regressions", "opportunities"}
    assert TOOLS.keys() - calls == lake_wide
    warnings = {row["capture_id"]: row["warnings"] for row in roclake.rows("FROM captures")}
    for tool, arguments in calls.items():
        [context] = ask(tool, **arguments)["captures"]
        expected = ("ns", "gap") if context["capture_id"] == ids["gap"] else ("cycles", "unproven")
        assert (context["clock"]["unit"], context["coverage"]["verdict"]) == expected
        assert context["warnings"] == warnings[context["capture_id"]] != []


@pytest.mark.parametrize("tool", ["status", "list_captures", "regressions", "sql"])
def test_an_answer_across_the_lake_counts_clocks_and_gaps(ask, tool):
    arguments = {"sql": "SELECT sum(duration_ns) FROM dispatches"} if tool == "sql" else {}
    assert ask(tool, **arguments)["lake"] == {
        "captures": 3,
        "synthetic": 0,
        "clocks": {"cycles": 1, "ns": 2},
        "coverage": {"gap": 1, "unproven": 2},
        "with_warnings": 3,
    }


def test_context_of_16_mib_passes_and_one_byte_more_is_refused(ask, roclake, ids, monkeypatch):
    def padded(size):
        text = "x" * (size - len('{"about":""}'))
        monkeypatch.setattr(TOOLS["diagnostics"], "answer", lambda *_: {"about": text})
        return ask("diagnostics", capture=ids["gap"])

    assert padded(16 * MIB)
    with pytest.raises(RoclakeError, match="MCP_QUERY_CONTEXT_BUDGET"):
        padded(16 * MIB + 1)


def test_the_context_limit_counts_captures_but_not_rows(roclake, ids):
    query = f"SELECT repeat('x', 9000) AS a, '{ids['gap']}' AS id"
    answer = asking(roclake.lake)("sql", sql=query)
    del answer["rows"]
    size = len(json.dumps(answer, separators=(",", ":"), ensure_ascii=False).encode())
    assert asking(roclake.lake, mcp={"max_context_mib": size / MIB})("sql", sql=query)
    with pytest.raises(RoclakeError, match=r"mcp\.max_context_mib"):
        asking(roclake.lake, mcp={"max_context_mib": (size - 1) / MIB})("sql", sql=query)


def test_diagnostics_tell_not_collected_from_zero(ask, ids):
    found = ask("diagnostics", capture=ids["example"])
    assert found["span"] == {"start_ns": CLOCK_NS, "end_ns": CLOCK_NS + 34}
    assert (found["inventory"]["dispatches"], found["markers"]) == (3, None)
    assert "markers" in found["not_collected"]
    assert found["dispatch_resources"]["vgpr_count"] == {"known": 3, "missing": 0}


def test_views_are_described_as_sql_sees_them(ask):
    assert [row["view"] for row in all_rows(ask, "describe_views", limit=50)] == list(TABLES)
    described = ask("describe_views", view="Dispatches")["rows"]
    assert [(row["column"], row["type"]) for row in described] == [
        (row["column_name"], row["column_type"])
        for row in ask("sql", sql="DESCRIBE dispatches")["rows"]
    ]


def test_hotspots_page_through_what_the_command_shows(ask, roclake, ids):
    shown = json.loads(roclake("hotspots", ids["trace"], "--json").stdout)
    for show in ("instructions", "source_lines"):
        assert all_rows(ask, "hotspots", capture=ids["trace"], show=show, limit=2) == shown[show]
    changes = ask("hotspots", capture=ids["trace"], against=ids["trace"])["rows"]
    assert {row["change_per_wave"] for row in changes} <= {0}


def test_a_filter_is_text_and_never_sql(ask):
    assert ask("list_captures", workload="x' OR true --")["total"] == 0
    assert ask("list_captures", workload="gap")["total"] == 1


def test_a_timeline_is_the_same_inline_and_in_a_file(ask, ids, tmp_path):
    inline = ask("timeline", capture=ids["example"], time_pages=2)
    written = ask("timeline", capture=ids["example"], time_pages=2, out=str(tmp_path / "t.html"))
    assert (tmp_path / "t.html").read_text() == inline["html"]
    assert (written["pages"], written["records"], "html" in written) == (2, 4, False)


def test_the_inline_limits_hold_only_inline(roclake, ids, tmp_path):
    def drawn(records, **arguments):
        ask = asking(roclake.lake, timeline={"max_inline_records": records})
        return ask("timeline", capture=ids["example"], **arguments)["records"]

    assert drawn(3) == drawn(2, out=str(tmp_path / "t.html")) == 3
    with pytest.raises(RoclakeError, match="max_inline_records"):
        drawn(2)


def test_a_timeline_never_overwrites_and_a_refusal_leaves_no_file(ask, roclake, ids, tmp_path):
    (tmp_path / "mine.html").write_text("mine")
    (tmp_path / "link.html").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "into").symlink_to(roclake.lake)
    before = sorted(tmp_path.iterdir())
    for name, options, reason in (
        ("mine.html", {}, "never overwritten"),
        ("link.html", {}, "never overwritten"),
        ("into/manifests/new.html", {}, "part of the lake"),
        ("missing/new.html", {}, "folder is missing"),
        ("new.html", {"max_bytes": 100}, "100 bytes"),
        ("new.sh", {}, "pattern"),
    ):
        with pytest.raises((RoclakeError, ValueError), match=reason):
            ask("timeline", capture=ids["example"], out=str(tmp_path / name), **options)
    assert sorted(tmp_path.iterdir()) == before
    assert (tmp_path / "mine.html").read_text() == "mine"
