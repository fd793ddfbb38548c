"""Tools that look across the lake."""

import difflib

from roclake.analysis.compare import compare
from roclake.analysis.context import CONTEXT
from roclake.api import regressions
from roclake.api.query import status
from roclake.lake.confinement import parse_confined
from roclake.lake.engine import literal, sql_type
from roclake.lake.file_pruning import narrow
from roclake.mcp.tool import Answer, Call, PagedTool
from roclake.schema.tables import GROUPS, TABLES
from roclake.support.errors import UsageError


class Status(PagedTool):
    """The lake at a glance: its totals, and one row per workload. Refused sources are counted
    here and listed in the view `quarantine`."""

    name = "status"
    spans_the_lake = True

    def answer(self, call: Call) -> Answer:
        state = status(call.settings)
        page = self.pager(call).of_rows(state.pop("workloads"))
        state["quarantined"], state["path"] = len(state.pop("quarantine")), state.pop("lake")
        return page.to_json() | {"totals": state}


class ListCaptures(PagedTool):
    """Captures, newest first, each with its clock, coverage and warnings. A capture is one
    profiled process, or one dispatch of a thread trace (its clock unit is cycles)."""

    name = "list_captures"
    spans_the_lake = True

    workload: str | None = None
    """Only this workload."""
    run: str | None = None
    """Only this run."""

    def answer(self, call: Call) -> Answer:
        given = {"workload": self.workload, "run": self.run}
        tests = [f"{key} = {literal(value)}" for key, value in given.items() if value is not None]
        order = "captured_at DESC, workload, run, rank, capture_id"
        query = f"{CONTEXT} WHERE {' AND '.join(tests) or 'true'} ORDER BY {order}"
        return self.pager(call).of_query(query).to_json()


class DescribeViews(PagedTool):
    """The views that `sql` can read, or the columns of one, with what each means."""

    name = "describe_views"

    view: str | None = None
    """List this view's columns."""

    def answer(self, call: Call) -> Answer:
        if self.view is None:
            return (
                self.pager(call)
                .of_rows(
                    {"view": table.name, "group": group, "description": table.doc}
                    for group, tables in GROUPS.items()
                    for table in tables
                )
                .to_json()
            )
        if (table := TABLES.get(self.view.lower())) is None:
            close = difflib.get_close_matches(self.view.lower(), TABLES, n=1)
            remedy = f"Write {close[0]}, if that was meant" if close else "Leave it out to list all"
            raise UsageError(self.view, "there is no such view", remedy)
        page = self.pager(call).of_rows(
            {"column": column.name, "type": sql_type(column.type), "description": column.doc}
            for column in table.columns
        )
        return {"view": table.name, "description": table.doc} | page.to_json()


class Sql(PagedTool):
    """Run one read-only DuckDB query on the views of describe_views. No file can be read or
    written. The whole result is computed and then paged, so aggregates are exact. Filter on
    capture_id to read fewer files."""

    name = "sql"
    spans_the_lake = True

    sql: str
    """One SELECT, DESCRIBE or SUMMARIZE statement."""

    def answer(self, call: Call) -> Answer:
        tree = parse_confined(call.catalog, self.sql)
        narrow(call.catalog, tree)
        page = self.pager(call).of_query(self.sql, is_ordered=False)
        call.mention([tree, page.rows])
        return page.to_json()


class Regressions(PagedTool):
    """What got slower, most GPU time lost first. A row names the kernel, since when, what else
    changed, and a capture from before and after to give to `compare`."""

    name = "regressions"
    spans_the_lake = True

    workload: str | None = None
    """Only this workload."""
    include_closed: bool = False
    """Also list what improved, recovered or was triaged."""

    def answer(self, call: Call) -> Answer:
        workloads = () if self.workload is None else (self.workload,)
        found = regressions.regressions(call.settings, workloads)
        page = self.pager(call).of_rows(row for row in found if row["open"] or self.include_closed)
        call.mention(page.rows)
        # No regression in these is no sign of health.
        unjudged = [
            row
            for row in regressions.baselines(call.settings, workloads)
            if row["runs"] <= (row["runs_needed"] or 0)
        ]
        return page.to_json() | {"too_few_runs_to_judge": unjudged}


class Compare(PagedTool):
    """Compare two captures or runs. One row per kernel, largest difference first, split into call
    count and speed. The verdict and totals cover all kernels, whatever the page."""

    name = "compare"

    a: str
    """The old one: a capture id or its start, a run, or workload/run."""
    b: str
    """The new one, likewise."""

    def answer(self, call: Call) -> Answer:
        result = compare(call.catalog, self.a, self.b, call.settings.analysis).to_json()
        call.mention([result["a"], result["b"]])
        page = self.pager(call).of_rows(result.pop("kernels"))
        return result | page.to_json()


TOOLS = (Status, Regressions, Compare, ListCaptures, DescribeViews, Sql)
