"""The SDK's own client, talking to a real `roclake mcp` on the demo lake."""

import csv
import sys
from functools import partial

import anyio
import psutil
import pytest
from mcp import MCPError

from roclake.demo import fleet
from tests.support.assistant import assistant_on, pages
from tests.support.processes import wait_until

ENDLESS = "SELECT sum(hash(range)) FROM range(9e18::BIGINT)"


@pytest.fixture(scope="module")
def demo(demo):
    return demo.folder


@pytest.fixture(scope="module")
def assistant(demo):
    (demo / "project").mkdir()
    (demo / "project" / "pickle.py").write_text("raise SystemExit('a module of the project ran')")
    env = {"ROCLAKE_SCRATCH": str(demo / "scratch")}
    with assistant_on(demo / "lake", cwd=demo / "project", env=env) as assistant:
        yield assistant


def launches(source):
    """The rows of the profiler's own file."""
    with open(source) as file:
        return list(csv.DictReader(file))


def test_what_regressed_leads_to_the_kernel_and_its_captures(assistant, demo):
    found = assistant("regressions")
    [slower] = [row for row in found["rows"] if row["workload"] == "llm-decode"]
    assert slower["kernel_name"] == fleet.PAGED_ATTENTION.name
    assert (slower["scope"], slower["state"]) == ("fleet", "confirmed")
    assert slower["ratio"] == pytest.approx(1.23, abs=0.03)
    assert "moe-prefill" in [row["workload"] for row in found["too_few_runs_to_judge"]]
    before, after = slower["before_capture_id"], slower["after_capture_id"]
    context = {capture["capture_id"]: capture for capture in found["captures"]}
    assert (context[after]["synthetic"], context[after]["clock"]["unit"]) == (True, "ns")

    compared = assistant("compare", a=before, b=after, limit=1)
    [culprit] = compared["rows"]
    assert (compared["verdict"], compared["total"]) == ("regression", 5)
    assert culprit["kernel_name"] == slower["kernel_name"]
    assert ("96", "168") in [(d["before"], d["after"]) for d in culprit["what_changed"]]

    [listed] = assistant("list_captures", workload="llm-decode", run=slower["run"])["rows"]
    assert listed["capture_id"] == after
    [summary] = assistant("kernel_summary", capture=after[:10], query="PAGED_attention")["rows"]
    [trace] = (demo / "captures" / "llm-decode" / slower["run"]).rglob("*kernel_trace.csv")
    assert summary["total_ns"] == sum(
        int(row["End_Timestamp"]) - int(row["Start_Timestamp"])
        for row in launches(trace)
        if row["Kernel_Name"] == slower["kernel_name"]
    )
    assert assistant("diagnostics", capture=after)["inventory"]["dispatches"] == len(
        launches(trace)
    )

    drawn = assistant("timeline", capture=after, out="cause.html")
    assert drawn["path"] == str(demo / "project" / "cause.html")
    assert "paged_attention" in (demo / "project" / "cause.html").read_text()


def test_2300_rows_come_in_three_pages_each_row_once(assistant, demo):
    starts = sorted(
        int(row["Start_Timestamp"])
        for trace in (demo / "captures" / "llm-decode").rglob("*kernel_trace.csv")
        for row in launches(trace)
    )
    assert len(starts) > 2300
    query = """SELECT start_ns FROM dispatches JOIN captures USING (capture_id)
        WHERE workload = 'llm-decode' AND capture_id NOT IN (SELECT capture_id FROM counters)
        ORDER BY start_ns LIMIT 2300"""

    found = pages(assistant, "sql", sql=query, limit=5000)

    assert [(p["total"], p["effectiveLimit"], p["offset"], p["nextOffset"]) for p in found] == [
        (2300, 1000, 0, 1000),
        (2300, 1000, 1000, 2000),
        (2300, 1000, 2000, None),
    ]
    assert [row["start_ns"] for page in found for row in page["rows"]] == starts[:2300]


def test_only_the_timeline_is_marked_as_writing(assistant):
    tools = assistant.portal.call(assistant.client.list_tools).tools
    assert [tool.name for tool in tools if not tool.annotations.read_only_hint] == ["timeline"]
    assert all(tool.description for tool in tools)


def test_a_mistake_gets_an_answer_that_says_what_to_do(assistant):
    assert "list_captures takes offset" in assistant.refusal("list_captures", workloads="x")
    assert "offset" in assistant.refusal("list_captures", offset=-1)
    assert "no capture has that id" in assistant.refusal("diagnostics", capture="nope")
    assert "Write dispatches" in assistant.refusal("describe_views", view="dispatch")
    assert "kernel_nam" in assistant.refusal("sql", sql="SELECT kernel_nam FROM dispatches")
    with pytest.raises(MCPError, match="no tool named"):
        assistant.call("drop_lake")


def test_a_page_of_16_mib_crosses_the_pipe(assistant):
    text = "repeat('x', 4 * 1024 * 1024 - 10)"
    assert len(assistant("sql", sql=f"SELECT {text} AS a FROM range(4)")["rows"]) == 4


def workers():
    children = psutil.Process().children(recursive=True)
    return [c for c in children if c.status() != "zombie" and "anyio.to_process" in c.cmdline()]


def test_a_cancelled_call_ends_its_process_and_leaves_no_file(assistant, demo):
    assistant("sql", sql="SELECT 1")
    [worker] = workers()
    idle = sum(worker.cpu_times()[:2])

    async def cancel_once_busy():
        async with anyio.create_task_group() as group:
            group.start_soon(assistant.client.call_tool, "sql", {"sql": ENDLESS})
            is_busy = lambda: sum(worker.cpu_times()[:2]) > idle + 0.5  # noqa: E731
            await anyio.to_thread.run_sync(partial(wait_until, is_busy, "the query"))
            group.cancel_scope.cancel()

    assistant.portal.call(cancel_once_busy)

    wait_until(lambda: not worker.is_running(), "the worker's end")
    assert assistant("sql", sql="SELECT 1 AS n")["rows"] == [{"n": 1}]
    assert list((demo / "scratch").iterdir()) == []


def test_a_call_past_the_time_limit_is_refused_for_an_older_client_too(demo):
    env = {"ROCLAKE_MCP__SECONDS": "1.5"}
    with assistant_on(demo / "lake", env=env, mode="legacy") as assistant:
        assert "stopped at the 1.5 s limit" in assistant.refusal("sql", sql=ENDLESS)
        assert "never instructions" in assistant.client.instructions


def test_without_the_sdk_the_command_says_how_to_install_it(roclake, monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp", None)
    result = roclake("mcp")
    assert (result.exit_code, result.stdout) == (1, "")
    assert "pip install" in result.stderr


def test_without_a_lake_the_server_does_not_start(roclake):
    result = roclake("mcp")
    assert (result.exit_code, result.stdout) == (1, "")
    assert "there is no lake here" in result.stderr
