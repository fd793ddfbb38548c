"""The artifacts that a run posts to Prefect's UI."""

import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import cast
from uuid import UUID

import httpx
from prefect.artifacts import (
    create_markdown_artifact,
    create_progress_artifact,
    update_progress_artifact,
)

from roclake.api.archive import Retired
from roclake.api.ingest import IngestReport, headline, run_rows
from roclake.api.report import fleet_problems
from roclake.settings import Settings
from roclake.support.display import duration, workload_name
from roclake.support.kernel_display import percent
from roclake.support.markdown import escaped, section

_MAX_ROWS = 25
_PROGRESS_EVERY_SECONDS = 10


class ProgressArtifact:
    """A progress bar on the run's page."""

    def __init__(self, description: str) -> None:
        self._description = description
        self._id: UUID | None = None
        self._sent = 0.0

    def __call__(self, done: int, total: int) -> None:
        is_early = self._id and time.monotonic() - self._sent < _PROGRESS_EVERY_SECONDS
        if not total or (is_early and done < total):
            return
        with suppress(httpx.HTTPError):  # a lost update must not stop the ingest
            if self._id:
                update_progress_artifact(self._id, 100 * done / total)
            else:
                self._id = cast(UUID, create_progress_artifact(0, description=self._description))
        self._sent = time.monotonic()


def post_night(
    key: str,
    report: IngestReport,
    failures: Sequence[str],
    dashboard: str | None,
    settings: Settings,
) -> None:
    lines = [f"**{headline(report)}**", "", *_paragraphs(failures)]
    lines += _paragraphs([f"Lake: {settings.lake}"])
    if url := settings.report.dashboard_url:
        lines += [f"Dashboard: <{url}>", ""]
    elif dashboard:
        lines += _paragraphs([f"Dashboard: {dashboard}"])
    _post(key, [*lines, *_problems(report), *_fleet(settings), *_ingested(report)])


def post_failure(key: str, cause: str, report: IngestReport) -> None:
    lines = ["**Failed.** The next run takes up what is left.", "", *_paragraphs([cause])]
    _post(key, [*lines, *_problems(report), *_ingested(report)])


def post_retirement(key: str, report: Retired, headline: str) -> None:
    archives = [(location, f"{len(ids):,}") for location, ids in report.archives.items()]
    lines = [f"**{headline}**", "", *_paragraphs(report.problems)]
    _post(key, [*lines, *_section("Archives", ("Archive", "Captures:"), archives)])


def _post(key: str, lines: list[str]) -> None:
    create_markdown_artifact("\n".join(lines), key=key, description="Summary of the run")


def _problems(report: IngestReport) -> list[str]:
    """New problems come first, so that old ones never push them past the row limit."""
    found = [
        (
            f"{outcome.status} earlier" if outcome.skipped else outcome.status,
            outcome.source,
            (outcome.reason or "").removeprefix(f"{outcome.source}: "),
        )
        for outcome in sorted(report.problems, key=lambda outcome: outcome.skipped)
    ]
    return _section("Needs attention", ("Status", "Source", "Cause and remedy"), found)


def _fleet(settings: Settings) -> list[str]:
    groups, late = fleet_problems(settings)
    slower = [
        (
            workload_name(group.lead["workload"], group.lead["synthetic"]),
            group.title,
            group.place or group.lead["scope"],
            group.lead["state"],
            percent(group.lead["ratio"]),
            duration(group.lost_ns),
        )
        for group in groups
    ]
    overdue = [
        (workload_name(workload.workload, workload.synthetic), f"{workload.last_at:%Y-%m-%d}")
        for workload in late
    ]
    headers = ("Workload", "What", "Where", "State", "Change:", "Lost per run:")
    return [
        *_section("Open regressions", headers, slower),
        *_section("Overdue workloads", ("Workload", "Last capture"), overdue),
    ]


def _ingested(report: IngestReport) -> list[str]:
    loaded = [outcome for outcome in report.outcomes if outcome.status == "ingested"]
    counts = Counter(warning for outcome in loaded for warning in outcome.warnings)
    warnings = [(warning, f"{count:,}") for warning, count in counts.most_common()]
    headers = ("Workload", "Run", "Date", "Format", "Captures:", "Dispatches:")
    return [
        *_section("Ingested", headers, run_rows(loaded)),
        *_section("Warnings", ("Warning", "Captures:"), warnings),
        *_paragraphs(report.notes[:_MAX_ROWS]),
    ]


def _section(title: str, headers: Sequence[str], body: Sequence[Sequence[str]]) -> list[str]:
    lines = section(f"### {title}", headers, body[:_MAX_ROWS])
    if len(body) > _MAX_ROWS:
        lines += [f"And {len(body) - _MAX_ROWS:,} more.", ""]
    return lines


def _paragraphs(texts: Sequence[str]) -> list[str]:
    return [line for text in texts for line in (escaped(text), "")]
