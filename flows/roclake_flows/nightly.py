"""The nightly flow. Stages are Prefect tasks; captures are Dask futures, which cost far less."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field
from datetime import date
from typing import Annotated, TypeVar

from prefect import flow, get_run_logger
from pydantic import Field

from roclake.api import ingest as api
from roclake.api import report as reports
from roclake.api.ingest import IngestReport, IngestRun, Period, Progress, headline, period_of
from roclake.settings import Settings
from roclake.settings.load import load_settings
from roclake.support.display import plural
from roclake.support.errors import RoclakeError
from roclake_flows import artifacts
from roclake_flows.stages import Stages, explanation, final_state

T = TypeVar("T")

ProgressBar = Callable[[str], AbstractContextManager[Progress]]

NAME = "roclake-nightly"


@dataclass
class Night:
    """The result of one run of the nightly flow."""

    report: IngestReport
    dashboard: str | None = None
    failures: list[str] = field(default_factory=list)
    """Later stages that failed. What was ingested stays."""

    @property
    def needs_attention(self) -> bool:
        return self.report.needs_attention or bool(self.failures)

    @property
    def headline(self) -> str:
        return " ".join([headline(self.report), *self.failures])


def _no_progress_bar(description: str) -> AbstractContextManager[Progress]:
    return nullcontext(lambda done, total: None)


@flow(name=NAME, persist_result=False)
def nightly(
    sources: list[str] | None = None,
    since: date | None = None,
    before: date | None = None,
    settle_seconds: Annotated[float, Field(ge=0)] | None = None,
    lake: str | None = None,
    config: str | None = None,
) -> Night:
    """Ingest new captures on Dask, publish them, write the dashboard and send alerts.

    A parameter that is left out comes from the settings.

    Args:
        sources: Folders or URLs of captures.
        since: For a backfill: only sources dated this day or later.
        before: For a backfill: only sources dated before this day.
        settle_seconds: Defer a source that changed this recently.
        lake: Path or URL of the lake.
        config: Path of the settings file, on the machine that runs the flow.
    """
    period = period_of(*(day.isoformat() if day else None for day in (since, before)))
    return _NightlyRun(
        sources or [], load_settings(config, lake=lake), settle_seconds, period
    ).run()


def run_nightly(
    sources: Sequence[str],
    settings: Settings,
    settle_seconds: float | None = None,
    period: Period | None = None,
    progress_bar: ProgressBar = _no_progress_bar,
) -> Night:
    """Run the flow in this process. Settings can hold secrets, so they are not a flow parameter."""

    @flow(name=NAME, persist_result=False)
    def in_process(sources: list[str], lake: str) -> Night:
        return _NightlyRun(sources, settings, settle_seconds, period, progress_bar).run()

    return in_process(list(sources or settings.sources), settings.lake)


class _NightlyRun:
    def __init__(
        self,
        sources: Sequence[str],
        settings: Settings,
        settle_seconds: float | None,
        period: Period | None,
        progress_bar: ProgressBar = _no_progress_bar,
    ) -> None:
        settle = settings.settle_seconds if settle_seconds is None else settle_seconds
        sources = sources or settings.sources
        self._ingestion = IngestRun(sources, settings, settle, period, prefer_dask=True)
        self._settings, self._progress_bar = settings, progress_bar
        self._stages = Stages(settings)
        self._failures: list[str] = []

    def run(self) -> Night:
        settings = self._settings
        try:
            self._stages.run("discover", self._discover)
            outdated = self._ingest_and_publish().outdated
        except Exception as error:
            with suppress(Exception):  # must not hide the original error
                artifacts.post_failure(NAME, explanation(error), self._ingestion.report)
            raise
        report = self._ingestion.report
        dashboard = self._optional("report", lambda: reports.refresh_reports(settings))
        self._optional("notify", lambda: reports.notify(settings))
        if outdated and settings.rederive_minutes and self._optional("rederive", self._rederive):
            dashboard = self._optional("report", lambda: reports.refresh_reports(settings))
        self._optional(
            "summarize",
            lambda: artifacts.post_night(NAME, report, self._failures, dashboard, settings),
        )
        night = Night(report, dashboard, self._failures)
        return final_state(night, night.headline, needs_attention=night.needs_attention)

    def _discover(self) -> None:
        count = self._ingestion.discover()
        get_run_logger().info("New or changed: %s", plural(count, "source"))

    def _ingest_and_publish(self) -> api.Published:
        try:
            self._stages.run("ingest", self._ingest)
        except Exception:
            if self._ingestion.report.ingested:
                with suppress(RoclakeError, OSError):
                    self._stages.run(
                        "publish",
                        lambda: api.publish(self._settings, rederive_minutes=0),
                        retry=False,
                    )
            raise
        return self._stages.run("publish", lambda: api.publish(self._settings, rederive_minutes=0))

    def _rederive(self) -> int:
        count = api.rederive(self._settings)
        get_run_logger().info("Re-derived: %s", plural(count, "capture"))
        return count

    def _ingest(self) -> None:
        in_prefect = artifacts.ProgressArtifact("Sources read")
        with self._progress_bar("Ingesting") as in_terminal:

            def progress(done: int, total: int) -> None:
                in_terminal(done, total)
                in_prefect(done, total)

            self._ingestion.load(progress)

    def _optional(self, name: str, work: Callable[[], T]) -> T | None:
        """Run a stage whose failure is recorded and does not stop the flow."""
        try:
            return self._stages.run(name, work, retry=False)
        except Exception as error:
            self._failures.append(f"The {name} stage failed. {explanation(error)}")
            return None
