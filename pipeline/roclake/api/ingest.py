"""Ingesting, validating and publishing captures, and summarizing the result."""

import math
import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from roclake.cluster.runner import default_workers
from roclake.ingest.discover.period import Period
from roclake.ingest.discover.period import period_of as period_of
from roclake.ingest.discover.sources import resolve_sources
from roclake.ingest.discover.unchanged import Unchanged
from roclake.ingest.outcome import IngestReport, Outcome
from roclake.ingest.run import Ingestion, Progress
from roclake.lake.layout import open_lake
from roclake.lake.stored_settings import inherit_settings
from roclake.publish import catalog as publishing
from roclake.publish.catalog import Published
from roclake.settings import Settings
from roclake.support.display import plural, workload_name
from roclake.support.errors import LakeError

Sources = Sequence[str | os.PathLike[str]]


class IngestRun:
    """The steps of `ingest` before publishing. Each can be retried after a failure."""

    def __init__(
        self,
        sources: Sources,
        settings: Settings,
        settle_seconds: float = 0,
        period: Period | None = None,
        *,
        prefer_dask: bool = False,
    ) -> None:
        """`prefer_dask` uses Dask workers even for a small batch, unless `workers` is set."""
        self._sources, self._settings = sources, settings
        self._settle_seconds, self._period, self._prefer_dask = settle_seconds, period, prefer_dask
        self._discovered: Ingestion | None = None
        self.report = IngestReport()
        """Covers all attempts so far."""

    def discover(self) -> int:
        """Find the new or changed sources, and return their count."""
        self._discovered = self._discover()
        return len(self._discovered.jobs)

    def load(self, progress: Progress) -> None:
        """Read and commit the sources. A retry discovers again, to skip those that are done."""
        ingestion, self._discovered = self._discovered or self._discover(), None
        try:
            ingestion.execute(progress)
        finally:
            self._merge(ingestion.report)

    def _discover(self) -> Ingestion:
        ingestion = Ingestion(self._sources, self._settings)
        ingestion.discover(self._settle_seconds, self._period)
        if self._prefer_dask and ingestion.settings.workers is None:
            workers = default_workers(ingestion.jobs)
            ingestion.settings = ingestion.settings.model_copy(update={"workers": workers})
        return ingestion

    def _merge(self, report: IngestReport) -> None:
        """A retry reports what earlier attempts ingested as duplicates. Count those once."""
        ingested = [outcome for outcome in self.report.outcomes if outcome.status == "ingested"]
        repeats = {(outcome.source, outcome.capture_id, "duplicate") for outcome in ingested}
        new = [o for o in report.outcomes if (o.source, o.capture_id, o.status) not in repeats]
        report.outcomes = sorted(ingested + new, key=lambda outcome: outcome.source)
        if repeats:
            report.unchanged = [
                Unchanged.of(
                    [one for one in part.unpack() if (*one[:2], "duplicate") not in repeats]
                )
                for part in report.unchanged
            ]
        report.relabelled += self.report.relabelled
        self.report = report


def ingest(
    sources: Sources, settings: Settings, progress: Progress = lambda done, total: None
) -> IngestReport:
    run = IngestRun(sources, settings)
    run.load(progress)
    publish(settings, rederive_minutes=settings.rederive_minutes, create_warehouse=False)
    return run.report


def require_sources(sources: Sources, settings: Settings) -> None:
    """Raise if a source does not exist."""
    resolve_sources(sources, settings)


def validate(
    sources: Sources, settings: Settings, progress: Progress = lambda done, total: None
) -> IngestReport:
    with suppress(LakeError):  # validating needs no lake
        settings = inherit_settings(open_lake(settings), settings)
    ingestion = Ingestion(sources, settings, preview=True)
    ingestion.discover()
    return ingestion.execute(progress)


def publish(
    settings: Settings,
    *,
    rebuild: bool = False,
    rederive_minutes: float = math.inf,
    create_warehouse: bool = True,
) -> Published:
    """Update the catalog, after computing outdated rollups for up to that long."""
    return publishing.publish(
        open_lake(settings),
        settings,
        rebuild=rebuild,
        rederive_minutes=rederive_minutes,
        create_warehouse=create_warehouse,
    )


def rederive(settings: Settings) -> int:
    """Bring outdated captures up to date within the budget, publish, and return their count."""
    store, minutes = open_lake(settings), settings.rederive_minutes
    return publishing.publish(store, settings, rederive_minutes=minutes, reread=True).backfilled


def headline(report: IngestReport, *, preview: bool = False) -> str:
    if not (report.outcomes or report.duplicate):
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
    if revised := sum(o.status == "ingested" and bool(o.reason) for o in report.outcomes):
        parts[0] += f" ({plural(revised, 'revision')} among them)"
    if report.relabelled:
        parts.append(f"{report.relabelled:,} relabelled")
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
                workload_name(workload, synthetic),
                run,
                min(o.labels["captured_at"] for o in members)[:10],
                ", ".join(sorted({o.format or "" for o in members})),
                f"{len(members):,}",
                f"{sum(counts):,}" if counts else "–",
            )
        )
    return rows
