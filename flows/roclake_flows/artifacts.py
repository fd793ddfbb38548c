"""What a run leaves in Prefect's UI."""

import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import cast
from uuid import UUID

import httpx
from prefect.artifacts import (
    create_markdown_artifact,
    create_progress_artifact,
    update_progress_artifact,
)

from roclake.api.archive import Retired
from roclake.api.catalog import connect
from roclake.api.ingest import headline, run_rows
from roclake.ingest.outcome import IngestReport
from roclake.report.freshness import freshness
from roclake.report.rows import grouped, rows, shortened
from roclake.settings import Settings
from roclake.support.display import duration, plural
from roclake.support.kernel_display import percent
from roclake.support.markdown import escaped, table
from roclake_flows.night import Night

_MOST_ROWS = 25
_PROGRESS_EVERY_SECONDS = 10


class Progress:
    """A progress bar on the run's page."""

    def __init__(self, description: str) -> None:
        self._description = description
        self._id: UUID | None = None
        self._sent = 0.0

    def __call__(self, done: int, total: int) -> None:
        is_early = self._id and time.monotonic() - self._sent < _PROGRESS_EVERY_SECONDS
        if not total or (is_early and done < total):
            return
        with suppress(httpx.HTTPError):  # no reason to stop ingesting
            if self._id:
                update_progress_artifact(self._id, 100 * done / total)
            else:
                self._id = cast(UUID, create_progress_artifact(0, description=self._description))
        self._sent = time.monotonic()


def leave_night(key: str, night: Night, settings: Settings) -> None:
    lines = [f"**{headline(night.report)}**", "", *_paragraphs(night.failures)]
    lines += _paragraphs([f"Lake: {settings.lake}"])
    if url := settings.report.dashboard_url:
        lines += [f"Dashboard: <{url}>", ""]
    elif night.dashboard:
        lines += _paragraphs([f"Dashboard: {night.dashboard}"])
    _leave(key, [*lines, *_problems(night.report), *_fleet(settings), *_ingested(night.report)])


def leave_failure(key: str, cause: str, night: Night) -> None:
    lines = ["**Failed.** The next run takes up what is left.", "", *_paragraphs([cause])]
    _leave(key, [*lines, *_problems(night.report), *_ingested(night.report)])


def leave_retirement(key: str, report: Retired, headline: str) -> None:
    archives = [(location, f"{len(ids):,}") for location, ids in report.archives.items()]
    lines = [f"**{headline}**", "", *_paragraphs(report.problems)]
    _leave(key, [*lines, *_section("Archives", ("Archive", "Captures:"), archives)])


def _leave(key: str, lines: list[str]) -> None:
    create_markdown_artifact("\n".join(lines), key=key, description="Summary of the run")


def _problems(report: IngestReport) -> list[str]:
    """Tonight's come first, so that old refusals never crowd them out."""
    found = [
        (
            outcome.status + " earlier" * outcome.skipped,
            outcome.source,
            (outcome.reason or "").removeprefix(f"{outcome.source}: "),
        )
        for outcome in sorted(report.problems, key=lambda outcome: outcome.skipped)
    ]
    return _section("Needs attention", ("Status", "Source", "Cause and remedy"), found)


def _fleet(settings: Settings) -> list[str]:
    with connect(settings) as catalog:
        groups = grouped(shortened(rows(catalog, "FROM regressions WHERE open")))
        workloads = freshness(catalog, settings.report, datetime.now(UTC))
    slower = [
        (
            _named(group.lead["workload"], group.lead["synthetic"]),
            group.lead["name"]
            + f" and {plural(len(group.members) - 1, 'other')}" * (len(group.members) > 1),
            group.place or group.lead["scope"],
            group.lead["state"],
            percent(group.lead["ratio"]),
            duration(group.lost_ns),
        )
        for group in groups
    ]
    overdue = [
        (_named(workload.workload, workload.synthetic), f"{workload.last_at:%Y-%m-%d}")
        for workload in workloads
        if workload.status == "overdue"
    ]
    headers = ("Workload", "What", "Where", "State", "Change:", "Lost per run:")
    return [
        *_section("Open regressions", headers, slower),
        *_section("Overdue workloads", ("Workload", "Last capture"), overdue),
    ]


def _ingested(report: IngestReport) -> list[str]:
    loaded = [outcome for outcome in report.captures if outcome.status == "ingested"]
    counts = Counter(warning for outcome in loaded for warning in outcome.warnings)
    warnings = [(warning, f"{count:,}") for warning, count in counts.most_common()]
    headers = ("Workload", "Run", "Date", "Format", "Captures:", "Dispatches:")
    return [
        *_section("Ingested", headers, run_rows(loaded)),
        *_section("Warnings", ("Warning", "Captures:"), warnings),
        *_paragraphs(report.notes[:_MOST_ROWS]),
    ]


def _named(workload: str, synthetic: bool) -> str:
    return workload + " (synthetic)" * synthetic


def _section(title: str, headers: Sequence[str], body: Sequence[Sequence[str]]) -> list[str]:
    lines = table(f"### {title}", headers, ([*map(escaped, row)] for row in body[:_MOST_ROWS]))
    return lines + _paragraphs([f"And {len(body) - _MOST_ROWS:,} more."] * (len(body) > _MOST_ROWS))


def _paragraphs(texts: Sequence[str]) -> list[str]:
    return [line for text in texts for line in (escaped(text), "")]
