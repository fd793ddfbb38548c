"""Tools that look inside one capture."""

import sys
from dataclasses import asdict
from typing import Literal

from roclake.analysis.context import rows_of
from roclake.analysis.diagnostics import diagnostics
from roclake.analysis.traces import waves
from roclake.analysis.traces.comparison import compare_traces
from roclake.analysis.traces.hotspots import Measure, hotspots
from roclake.api import source_code
from roclake.api.waves import require_events, wave_page
from roclake.lake.engine import literal
from roclake.lake.file_pruning import narrow_to
from roclake.mcp.tool import Answer, Call, CaptureName, PagedTool, Tool
from roclake.support.errors import AnalysisRefused


class KernelSummary(PagedTool):
    """One row per kernel of a capture, most time first. `total_ns` counts overlap repeatedly and
    `union_ns` does not; neither is wall time, and unions do not add up. A thread trace has no
    durations, so it gives wave residency per kernel and shader engine."""

    name = "kernel_summary"

    capture: CaptureName

    def answer(self, call: Call) -> Answer:
        capture_id = call.capture(self.capture)
        own = f"WHERE capture_id = {literal(capture_id)}"
        query = f"SELECT kind FROM evidence {own} AND collected"
        collected = {kind for (kind,) in call.catalog.execute(query).fetchall()}
        if "dispatches" in collected:
            kernels = f"FROM kernel_summary {own} ORDER BY total_ns DESC, kernel_name"
            page = self.pager(call).of_query(f"SELECT * EXCLUDE (capture_id) {kernels}")
            gpus = f"SELECT * EXCLUDE (capture_id) FROM gpu_time {own} ORDER BY agent"
            return page.to_json() | {"gpus": rows_of(call.catalog, gpus)}
        if "occupancy" not in collected:
            remedy = "`diagnostics` says what it holds"
            raise AnalysisRefused(capture_id, "it recorded no kernel launches or waves", remedy)
        require_events(call.catalog, capture_id, "occupancy")
        narrow_to(call.catalog, capture_id, ["occupancy"])
        return self.pager(call).of_query(waves.KERNEL_RESIDENCY).to_json()


class Diagnostics(Tool):
    """What a capture holds and lacks: its labels and setup, the rows of each kind, what was not
    collected and why, and its time span. Read it before trusting a zero or an absence."""

    name = "diagnostics"

    capture: CaptureName

    def answer(self, call: Call) -> Answer:
        return diagnostics(call.catalog, call.capture(self.capture))


class Hotspots(PagedTool):
    """A thread trace's instructions or source lines, costliest first and per traced wave. Shares
    are of the whole trace, whatever the page."""

    name = "hotspots"

    capture: CaptureName
    show: Literal["instructions", "source_lines"] = "instructions"
    by: Measure = "cycles"
    """`cycles` is latency plus idle, and `exposed` leaves out those that other work hid."""
    against: str | None = None
    """Another trace. Rank by the change since it."""

    def answer(self, call: Call) -> Answer:
        ours, every = call.capture(self.capture), sys.maxsize
        if self.against is None:
            found = asdict(hotspots(call.catalog, ours, top=every, by=self.by))
        else:
            theirs = call.capture(self.against)
            found = asdict(compare_traces(call.catalog, ours, theirs, top=every, by=self.by))
        tables = {name: found.pop(name) for name in ("instructions", "source_lines")}
        return self.pager(call).of_rows(tables[self.show]).to_json() | found


class Waves(PagedTool):
    """Look into a window of a thread trace. A wave is in it if it overlaps [start, end), and an
    instruction, whole, if it starts there. Any number of waves may be chosen."""

    name = "waves"

    capture: CaptureName
    show: waves.Subject = "waves"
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

    def answer(self, call: Call) -> Answer:
        place = self.shader_engine, self.cu, self.simd
        window = waves.Window(self.start, self.end, self.wave_ids, *place)
        return wave_page(self.pager(call), call.capture(self.capture), self.show, window).to_json()


class SourceFiles(PagedTool):
    """The source files that a capture names, and whether each has a snapshot or a mapping."""

    name = "source_files"

    capture: CaptureName

    def answer(self, call: Call) -> Answer:
        files = source_code.source_files(call.catalog, call.settings, call.capture(self.capture))
        return self.pager(call).of_rows(files).to_json()


class SourcePage(Tool):
    """Lines of a file from source_files. With `mapped_to` in the answer they come from the user's
    copy, which may differ from what was compiled; otherwise from the capture's snapshot."""

    name = "source_page"

    capture: CaptureName
    path: str
    """A recorded path, or its end."""
    start_line: int = 1
    """Counted from 1."""
    lines: int | None = None
    """How many: by default, and at most, 200."""
    sha256: str | None = None
    """From an earlier page, to be refused if the file has changed since."""

    def answer(self, call: Call) -> Answer:
        page = self.path, self.start_line, self.lines, self.sha256
        return source_code.source_page(
            call.catalog, call.settings, call.capture(self.capture), *page
        )


TOOLS = (KernelSummary, Diagnostics, Hotspots, Waves, SourceFiles, SourcePage)
