"""The dashboard, the metrics file, alerts and the report."""

from datetime import UTC, datetime
from pathlib import Path

from roclake.api.catalog import connect, with_stored_settings
from roclake.api.outputs import FileSignature, must_replace, path_of
from roclake.lake.layout import open_lake
from roclake.lake.memory_limit import Limit, with_memory_limit
from roclake.lake.records import Records
from roclake.report.dashboard import write_site
from roclake.report.dashboard.folder import MARK, SiteFolder
from roclake.report.freshness import Freshness, freshness
from roclake.report.metrics import write_metrics
from roclake.report.rows import ChangeGroup, grouped, rows, shortened
from roclake.report.summary import summary_markdown
from roclake.settings import Settings
from roclake.storage.locations import absolute, is_local
from roclake.support.errors import UsageError

_ENTRY_PAGE = FileSignature("dashboard", MARK)
_METRICS = FileSignature("metrics file", b"# HELP roclake_")


def refresh_reports(settings: Settings) -> str | None:
    """Write the dashboard and the metrics file where the settings say. Returns the entry page."""
    if _dashboard_folder(settings):
        return write_dashboard(settings)
    if metrics := _metrics_file(settings):
        must_replace(metrics, _METRICS, force=False)
        with connect(settings) as catalog:
            now = datetime.now(UTC)
            write_metrics(catalog, metrics, freshness(catalog, settings.report, now), now)
    return None


def write_dashboard(settings: Settings, out: str | None = None, *, force: bool = False) -> str:
    """Write or refresh the dashboard and the metrics file. Returns the entry page."""
    lake = open_lake(settings).root
    if (location := _dashboard_folder(settings) if out is None else out) is None:
        raise UsageError(lake, "this lake has no local folder", "Name one with --out")
    path = path_of(settings, location, is_folder=True)
    metrics = _metrics_file(settings) or path / "metrics.prom"
    must_replace(path / "index.html", _ENTRY_PAGE, force=force)
    must_replace(metrics, _METRICS, force=force)

    def write(limit_memory: Limit) -> str:
        # The catalog is opened under the folder's lock, so old data never replaces newer data.
        with SiteFolder(path) as folder, connect(settings) as catalog:
            limit_memory(catalog)
            now = datetime.now(UTC)
            arrivals = freshness(catalog, settings.report, now)
            entry = write_site(catalog, folder, lake, arrivals, now, with_stored_settings(settings))
            write_metrics(catalog, metrics, arrivals, now)
        return str(entry)

    return with_memory_limit(write, settings)


def notify(settings: Settings, *, now: datetime | None = None) -> int:
    """Send the alerts that are due. Returns the number of messages, or raises RoclakeError."""
    if not (settings.report.webhook_url or settings.report.owner_webhooks):
        return 0
    from roclake.report.alerts import send_alerts

    sent = Records(open_lake(settings), "alerts")
    with connect(settings) as catalog:
        return send_alerts(catalog, sent, settings.report, now or datetime.now(UTC))


def summary(settings: Settings, since: datetime, by: str | None = None) -> str:
    """Markdown on each workload's change, and the regressions opened, fixed and still open."""
    now = datetime.now(UTC)
    if since > now:
        raise UsageError("--since", f"{since:%Y-%m-%d} is in the future", "Give an earlier date")
    with connect(settings) as catalog:
        return summary_markdown(catalog, freshness(catalog, settings.report, now), since, now, by)


def fleet_problems(settings: Settings) -> tuple[list[ChangeGroup], list[Freshness]]:
    """The open regressions and the overdue workloads."""
    with connect(settings) as catalog:
        groups = grouped(shortened(rows(catalog, "FROM regressions WHERE open")))
        workloads = freshness(catalog, settings.report, datetime.now(UTC))
    return groups, [workload for workload in workloads if workload.status == "overdue"]


def _metrics_file(settings: Settings) -> Path | None:
    location = settings.report.metrics_file
    return path_of(settings, location, is_folder=False) if location else None


def _dashboard_folder(settings: Settings) -> str | None:
    lake = absolute(settings.lake)
    return settings.report.dashboard_dir or (f"{lake}/dashboard" if is_local(lake) else None)
