"""The waves and instructions in a window of a thread trace, by page."""

import duckdb

from roclake.analysis.traces import waves
from roclake.lake.file_pruning import narrow_to
from roclake.lake.paging import Page, Pager
from roclake.support.errors import AnalysisRefused


def wave_page(pager: Pager, capture_id: str, subject: waves.Subject, window: waves.Window) -> Page:
    catalog = pager.connection
    require_events(catalog, capture_id, "waves" if subject == "waves" else "wave_instructions")
    narrow_to(catalog, capture_id, waves.VIEWS)
    waves.require_waves(catalog, capture_id, window)
    return pager.of_query(waves.window_sql(subject, window))


def require_events(catalog: duckdb.DuckDBPyConnection, capture_id: str, view: str) -> None:
    """An empty page would say that there were none."""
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
