"""Tools that look inside one capture."""

from typing import Literal

from roclake.api.session import Measure, QuerySession, Subject, Window
from roclake.api.source_code import source_files, source_page
from roclake.mcp.tool import Answer, CaptureName, PagedTool, Tool


class KernelSummaryTool(PagedTool):
    """One row per kernel of a capture, most time first. `total_ns` counts overlap repeatedly and
    `union_ns` does not; neither is wall time, and unions do not add up. A thread trace has no
    durations, so it gives wave residency per kernel and shader engine."""

    name = "kernel_summary"

    capture: CaptureName

    def answer(self, session: QuerySession) -> Answer:
        return session.kernel_summary(self.capture, self.paging)


class DiagnosticsTool(Tool):
    """What a capture holds and lacks: its labels and setup, the rows of each kind, what was not
    collected and why, and its time span. Read it before trusting a zero or an absence."""

    name = "diagnostics"

    capture: CaptureName

    def answer(self, session: QuerySession) -> Answer:
        return session.diagnostics(self.capture)


class HotspotsTool(PagedTool):
    """A thread trace's instructions or source lines, costliest first and per traced wave. Shares
    are of the whole trace, whatever the page."""

    name = "hotspots"

    capture: CaptureName
    show: Literal["instructions", "source_lines"] = "instructions"
    by: Measure = "cycles"
    """`cycles` is latency plus idle, and `exposed` leaves out those that other work hid."""
    against: str | None = None
    """Another trace. Rank by the change since it."""

    def answer(self, session: QuerySession) -> Answer:
        found = session.hotspots(self.capture, self.against, self.by)
        tables = {name: found.pop(name) for name in ("instructions", "source_lines")}
        return session.page(tables[self.show], self.paging).to_json() | found


class WavesTool(PagedTool):
    """Look into a window of a thread trace. A wave is in it if it overlaps [start, end), and an
    instruction, whole, if it starts there. Any number of waves may be chosen."""

    name = "waves"

    capture: CaptureName
    show: Subject = "waves"
    """The waves; each instruction that they issued; or `stats`, the sums per instruction."""
    start: int | None = None
    """First cycle, on the clock of `begin_cycle`."""
    end: int | None = None
    """The cycle after the last."""
    wave_ids: tuple[int, ...] = ()
    """Only these waves."""
    shader_engine: int | None = None
    cu: int | None = None
    simd: int | None = None

    def answer(self, session: QuerySession) -> Answer:
        window = Window(self.start, self.end, self.wave_ids, self.shader_engine, self.cu, self.simd)
        return session.waves(self.capture, self.show, window, self.paging).to_json()


class SourceFilesTool(PagedTool):
    """The source files that a capture names, and whether each has a snapshot or a mapping."""

    name = "source_files"

    capture: CaptureName

    def answer(self, session: QuerySession) -> Answer:
        return session.page(source_files(session, self.capture), self.paging).to_json()


class SourcePageTool(Tool):
    """Lines of a file from source_files. With `mapped_to` in the answer they come from the user's
    copy, which may differ from what was compiled; otherwise from the capture's snapshot."""

    name = "source_page"

    capture: CaptureName
    path: str
    """A recorded path, or a suffix of it."""
    start_line: int = 1
    """Counted from 1."""
    lines: int | None = None
    """How many: by default, and at most, 200."""
    sha256: str | None = None
    """The checksum from an earlier page. The call fails if the file has changed since."""

    def answer(self, session: QuerySession) -> Answer:
        return source_page(
            session, self.capture, self.path, self.start_line, self.lines, self.sha256
        )


TOOLS = (
    KernelSummaryTool,
    DiagnosticsTool,
    HotspotsTool,
    WavesTool,
    SourceFilesTool,
    SourcePageTool,
)
