"""Paged queries on one snapshot of the catalog, for the MCP tools and the paging commands."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import duckdb

from roclake.analysis.compare import compare
from roclake.analysis.compare_by import By
from roclake.analysis.diagnostics import (
    CONTEXT,
    Row,
    context_of,
    context_of_lake,
    diagnostics,
    rows_of,
)
from roclake.analysis.traces import waves
from roclake.analysis.traces.comparison import compare_traces
from roclake.analysis.traces.hotspots import Measure, hotspots
from roclake.analysis.traces.waves import Subject, Window
from roclake.api.catalog import connect, find_capture, with_stored_settings
from roclake.lake.confinement import confine, parse_confined
from roclake.lake.engine import literal, sql_type
from roclake.lake.file_pruning import prune_files, prune_to_capture
from roclake.lake.paging import Page, Pager, PageRequest
from roclake.lake.query import explain
from roclake.schema.tables.table import Table
from roclake.settings import Settings
from roclake.storage.scratch import scratch_folder
from roclake.support.errors import AnalysisRefused


@dataclass
class QuerySession:
    """Methods take a capture id or a unique prefix. The session tracks the captures it touched."""

    settings: Settings
    catalog: duckdb.DuckDBPyConnection
    _capture_ids: set[str] = field(default_factory=set)

    def find(self, prefix: str) -> str:
        capture_id = find_capture(self.catalog, prefix)
        self._capture_ids.add(capture_id)
        return capture_id

    def track(self, value: Any) -> None:
        """Track every capture id within a JSON-like value."""
        self._capture_ids.update(text for text in _strings(value) if len(text) == 16)

    def context(self) -> list[Row]:
        """The clock, coverage and warnings of the tracked captures."""
        return context_of(self.catalog, self._capture_ids)

    def lake_context(self) -> Row:
        return context_of_lake(self.catalog)

    def page(self, rows: Iterable[Row], request: PageRequest) -> Page:
        return self._pager(request).of_rows(rows)

    def captures(self, workload: str | None, run: str | None, request: PageRequest) -> Page:
        given = {"workload": workload, "run": run}
        tests = [f"{key} = {literal(value)}" for key, value in given.items() if value is not None]
        order = "captured_at DESC, workload, run, rank, capture_id"
        query = f"{CONTEXT} WHERE {' AND '.join(tests) or 'true'} ORDER BY {order}"
        return self._pager(request).of_query(query)

    def columns(self, view: Table, request: PageRequest) -> Page:
        rows = (
            {"column": column.name, "type": sql_type(column.type), "description": column.doc}
            for column in view.columns
        )
        return self.page(rows, request)

    def sql(self, query: str, request: PageRequest) -> Page:
        tree = parse_confined(self.catalog, query)
        prune_files(self.catalog, tree)
        page = self._pager(request).of_query(query, is_ordered=False)
        self.track([tree, page.rows])
        return page

    def compare(self, a: str, b: str, by: By | None = None) -> Row:
        analysis = with_stored_settings(self.settings).analysis
        result = compare(self.catalog, a, b, analysis, by).to_json()
        self.track([result["a"], result["b"]])
        return result

    def diagnostics(self, capture: str) -> Row:
        return diagnostics(self.catalog, self.find(capture))

    def kernel_summary(self, capture: str, request: PageRequest) -> Row:
        """A page of kernel times, or of wave residency for a thread trace, as JSON."""
        capture_id, pager = self.find(capture), self._pager(request)
        own = f"WHERE capture_id = {literal(capture_id)}"
        query = f"SELECT kind FROM evidence {own} AND collected"
        collected = {kind for (kind,) in self.catalog.execute(query).fetchall()}
        if "dispatches" in collected:
            kernels = f"FROM kernel_summary {own} ORDER BY total_ns DESC, kernel_name"
            page = pager.of_query(f"SELECT * EXCLUDE (capture_id) {kernels}")
            gpus = f"SELECT * EXCLUDE (capture_id) FROM gpu_time {own} ORDER BY agent"
            return page.to_json() | {"gpus": rows_of(self.catalog, gpus)}
        if "occupancy" not in collected:
            remedy = "`diagnostics` says what it holds"
            raise AnalysisRefused(capture_id, "it recorded no kernel launches or waves", remedy)
        _require_events(self.catalog, capture_id, "occupancy")
        prune_to_capture(self.catalog, capture_id, ["occupancy"])
        return pager.of_query(waves.KERNEL_RESIDENCY).to_json()

    def hotspots(self, capture: str, against: str | None, by: Measure) -> Row:
        """All instructions and source lines, ranked by cost or by the change since `against`."""
        ours, top = self.find(capture), sys.maxsize
        if against is None:
            return asdict(hotspots(self.catalog, ours, top=top, by=by))
        return asdict(compare_traces(self.catalog, ours, self.find(against), top=top, by=by))

    def waves(self, capture: str, subject: Subject, window: Window, request: PageRequest) -> Page:
        capture_id = self.find(capture)
        view = "waves" if subject == "waves" else "wave_instructions"
        _require_events(self.catalog, capture_id, view)
        prune_to_capture(self.catalog, capture_id, waves.VIEWS)
        waves.require_waves(self.catalog, capture_id, window)
        return self._pager(request).of_query(waves.window_sql(subject, window))

    def _pager(self, request: PageRequest) -> Pager:
        return Pager(self.catalog, request, self.settings.paging)


@contextmanager
def sandbox_folder(settings: Settings) -> Iterator[Path]:
    """A temporary folder for `open_session`. The parent of a process that may be killed owns it."""
    with scratch_folder(settings) as folder:
        yield Path(folder)


@contextmanager
def open_session(settings: Settings, *, sandbox: Path | None = None) -> Iterator[QuerySession]:
    """With `sandbox`, queries get the MCP memory limit and can write only to that folder."""
    with connect(settings) as catalog:
        if sandbox:
            confine(catalog, sandbox, settings.mcp.memory_mib)
        try:
            yield QuerySession(settings, catalog)
        except duckdb.Error as error:
            raise explain(error) from None


def _require_events(catalog: duckdb.DuckDBPyConnection, capture_id: str, view: str) -> None:
    """Refuse missing events, since an empty page would suggest that none happened."""
    [(collected, note, archive)] = catalog.execute(
        "SELECT collected, note, archived_to FROM evidence JOIN captures USING (capture_id) "
        "WHERE capture_id = ? AND kind = ?",
        [capture_id, view],
    ).fetchall()
    if not collected:
        cause = f"it has no {view} ({note or 'it holds no thread trace'})"
        raise AnalysisRefused(capture_id, cause, "Choose a capture from the view `traces`")
    if archive:
        cause = f"its {view} were moved to {archive}"
        raise AnalysisRefused(capture_id, cause, "Bring them back with `roclake archive restore`")


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)
