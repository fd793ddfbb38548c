"""Tools that say what to optimize."""

from dataclasses import asdict

from roclake.api.opportunities import explain_stored, opportunities
from roclake.api.session import QuerySession
from roclake.mcp.tool import Answer, PagedTool, Tool


class ExplainTool(Tool):
    """Where a capture's or run's GPU time goes, and what there is to gain: its breakdown, steps,
    top operators against their roofline, collectives, speed of light and opportunities. `coverage`
    has the share of GPU time that found an operator, and how to raise it."""

    name = "explain"

    capture: str
    """A capture id or its prefix, a run, workload/run, or a workload for its latest run."""

    def answer(self, session: QuerySession) -> Answer:
        result = explain_stored(session.catalog, session.settings, self.capture)
        session.track(result.capture_ids)
        return asdict(result)


class OpportunitiesTool(PagedTool):
    """What the fleet could gain, best first, each with evidence and advice. A gain is an upper
    bound. Rows whose `side` is `host` come last, and include the profiler's own overhead."""

    name = "opportunities"
    spans_the_lake = True

    workload: str | None = None
    """Only this workload."""

    def answer(self, session: QuerySession) -> Answer:
        workloads = () if self.workload is None else (self.workload,)
        page = session.page(opportunities(session.catalog, workloads), self.paging)
        session.track(page.rows)
        return page.to_json()


TOOLS = (ExplainTool, OpportunitiesTool)
