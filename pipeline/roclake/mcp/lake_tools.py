"""Tools that look across the lake."""

import difflib

from roclake.api import regressions
from roclake.api.query import status
from roclake.api.session import QuerySession
from roclake.mcp.tool import Answer, PagedTool
from roclake.schema.tables import GROUPS, TABLES
from roclake.support.errors import UsageError

_FIRST_OPERATORS = 5


class StatusTool(PagedTool):
    """The lake at a glance: its totals, and one row per workload. Refused sources are counted
    here and listed in the view `quarantine`."""

    name = "status"
    spans_the_lake = True

    def answer(self, session: QuerySession) -> Answer:
        state = status(session.settings)
        page = session.page(state.pop("workloads"), self.paging)
        state["quarantined"], state["path"] = len(state.pop("quarantine")), state.pop("lake")
        return page.to_json() | {"totals": state}


class ListCapturesTool(PagedTool):
    """Captures, newest first, each with its clock, coverage and warnings. A capture is one
    profiled process, or one dispatch of a thread trace (its clock unit is cycles)."""

    name = "list_captures"
    spans_the_lake = True

    workload: str | None = None
    """Only this workload."""
    run: str | None = None
    """Only this run."""

    def answer(self, session: QuerySession) -> Answer:
        return session.captures(self.workload, self.run, self.paging).to_json()


class DescribeViewsTool(PagedTool):
    """The views that `sql` can read, or the columns of one, with what each means."""

    name = "describe_views"

    view: str | None = None
    """List this view's columns."""

    def answer(self, session: QuerySession) -> Answer:
        if self.view is None:
            views = (
                {"view": table.name, "group": group, "description": table.doc}
                for group, tables in GROUPS.items()
                for table in tables
            )
            return session.page(views, self.paging).to_json()
        if (table := TABLES.get(self.view.lower())) is None:
            close = difflib.get_close_matches(self.view.lower(), TABLES, n=1)
            remedy = f"Write {close[0]}, if that was meant" if close else "Leave it out to list all"
            raise UsageError(self.view, "there is no such view", remedy)
        page = session.columns(table, self.paging)
        return {"view": table.name, "description": table.doc} | page.to_json()


class SqlTool(PagedTool):
    """Run one read-only DuckDB query on the views of describe_views. No file can be read or
    written. The whole result is computed and then paged, so aggregates are exact. Filter on
    capture_id to read fewer files."""

    name = "sql"
    spans_the_lake = True

    sql: str
    """One SELECT, DESCRIBE or SUMMARIZE statement."""

    def answer(self, session: QuerySession) -> Answer:
        return session.sql(self.sql, self.paging).to_json()


class RegressionsTool(PagedTool):
    """What got slower, most GPU time lost first. A row names the operator or kernel, since when,
    what else changed, and a capture from before and after to give to `compare`."""

    name = "regressions"
    spans_the_lake = True

    workload: str | None = None
    """Only this workload."""
    include_closed: bool = False
    """Also list what improved, recovered or was triaged."""

    def answer(self, session: QuerySession) -> Answer:
        workloads = () if self.workload is None else (self.workload,)
        found = regressions.regressions(session.settings, workloads)
        listed = [row for row in found if row["open"] or self.include_closed]
        page = session.page(listed, self.paging)
        session.track(page.rows)
        # These have no regressions only because they have too few runs.
        unjudged = [
            row
            for row in regressions.baselines(session.settings, workloads)
            if row["runs"] <= (row["runs_needed"] or 0)
        ]
        return page.to_json() | {"too_few_runs_to_judge": unjudged}


class CompareTool(PagedTool):
    """Compare two captures or runs. One row per kernel, largest difference first, split into call
    count and speed. The verdict and totals cover all kernels, whatever the page. `operators` has
    the five that differ most; `by` lists them all."""

    name = "compare"

    a: str
    """The old one: a capture id or its prefix, a run, or workload/run."""
    b: str
    """The new one, in the same forms."""
    by: regressions.By | None = None
    """Rows by this instead of by kernel, each with its cases: shapes, batches or sizes."""

    def answer(self, session: QuerySession) -> Answer:
        result = session.compare(self.a, self.b, self.by)
        rows = result.pop(regressions.GROUPINGS[self.by].plural if self.by else "kernels")
        if operators := result.get("operators"):
            result["operators"] = [row | {"cases": None} for row in operators[:_FIRST_OPERATORS]]
        page = session.page(rows, self.paging)
        return result | page.to_json()


TOOLS = (StatusTool, RegressionsTool, CompareTool, ListCapturesTool, DescribeViewsTool, SqlTool)
