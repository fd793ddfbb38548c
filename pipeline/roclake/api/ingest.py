"""Ingesting, checking and publishing captures."""

import os
from collections import defaultdict
from collections.abc import Sequence

from roclake.ingest.outcome import IngestReport, Outcome
from roclake.ingest.run import Ingestion, Progress
from roclake.lake.layout import open_lake
from roclake.publish import catalog as publishing
from roclake.settings import Settings
from roclake.support.display import plural

Sources = Sequence[str | os.PathLike[str]]


def ingest(
    sources: Sources, settings: Settings, progress: Progress = lambda done, total: None
) -> IngestReport:
    ingestion = Ingestion(sources, settings)
    ingestion.discover()
    report = ingestion.execute(progress)
    publish(settings)
    return report


def validate(
    sources: Sources, settings: Settings, progress: Progress = lambda done, total: None
) -> IngestReport:
    ingestion = Ingestion(sources, settings, preview=True)
    ingestion.discover()
    return ingestion.execute(progress)


def publish(settings: Settings, *, rebuild: bool = False) -> publishing.Published:
    return publishing.publish(open_lake(settings), settings, rebuild=rebuild)


def headline(report: IngestReport, *, preview: bool = False) -> str:
    if not report.captures:
        found = f"among {plural(report.ignored, 'file')}" if report.ignored else "there"
        return f"No captures found {found}. docs/formats.md lists what roclake reads."
    if preview:
        counts = {"valid": report.count("valid"), "refused": report.quarantined}
    else:
        counts = {status: report.count(status) for status in ("ingested", "duplicate")}
        counts["quarantined"] = report.quarantined
    parts = [
        f"{count:,} {word}" for word, count in (counts | {"deferred": report.deferred}).items()
    ]
    if revised := sum(o.status == "ingested" and bool(o.reason) for o in report.captures):
        parts[0] += f" ({plural(revised, 'revision')} among them)"
    parts += [f"{report.relabelled:,} relabelled"] * bool(report.relabelled)
    ignored = f"; {plural(report.ignored, 'other file')} ignored" if report.ignored else ""
    return f"{', '.join(parts)}{ignored}."


def run_rows(outcomes: list[Outcome]) -> list[tuple[str, ...]]:
    """The workload, name, date, formats, captures and dispatches of each run."""
    runs = defaultdict(list)
    for outcome in outcomes:
        runs[outcome.labels["workload"], outcome.labels["run"]].append(outcome)
    rows: list[tuple[str, ...]] = []
    for (workload, run), members in sorted(runs.items()):
        counts = [o.rows["dispatches"] for o in members if "dispatches" in o.rows]
        synthetic = any(o.labels.get("synthetic") == "true" for o in members)
        rows.append(
            (
                workload + " (synthetic)" * synthetic,
                run,
                min(o.labels["captured_at"] for o in members)[:10],
                ", ".join(sorted({o.format or "" for o in members})),
                f"{len(members):,}",
                f"{sum(counts):,}" if counts else "–",
            )
        )
    return rows
