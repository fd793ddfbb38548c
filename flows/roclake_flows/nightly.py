"""The nightly flow. Its stages are Prefect tasks; its captures are far cheaper Dask futures."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import date
from typing import Annotated, TypeVar

from prefect import flow, get_run_logger
from pydantic import Field

from roclake.api import ingest as api
from roclake.api import report as reports
from roclake.cli.terminal import progress_bar
from roclake.cluster.runner import default_workers
from roclake.ingest.discover.period import Period, period_of
from roclake.ingest.outcome import IngestReport
from roclake.ingest.run import Ingestion
from roclake.settings import Settings
from roclake.settings.load import load_settings
from roclake.support.display import plural
from roclake.support.errors import RoclakeError
from roclake_flows import artifacts
from roclake_flows.night import Night
from roclake_flows.stages import Stages, ended, explanation

T = TypeVar("T")

NAME = "roclake-nightly"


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
    return _Run(sources or [], load_settings(config, lake=lake), settle_seconds, period).through()


def run_nightly(
    sources: Sequence[str],
    settings: Settings,
    settle_seconds: float | None = None,
    period: Period | None = None,
) -> Night:
    """Run the flow here and now. The settings can hold secrets, so they are no flow parameter."""

    @flow(name=NAME, persist_result=False)
    def here(sources: list[str], lake: str) -> Night:
        return _Run(sources, settings, settle_seconds, period).through()

    return here(list(sources or settings.sources), settings.lake)


class _Run:
    def __init__(
        self,
        sources: Sequence[str],
        settings: Settings,
        settle_seconds: float | None,
        period: Period | None,
    ) -> None:
        self._sources, self._settings, self._period = sources or settings.sources, settings, period
        self._settle = settings.settle_seconds if settle_seconds is None else settle_seconds
        self._stages = Stages(settings)
        self._night = Night(IngestReport())
        self._ready: Ingestion | None = None

    def through(self) -> Night:
        night, settings = self._night, self._settings
        try:
            self._stages.run("discover", self._discover)
            self._ingest_and_publish()
        except Exception as error:
            with suppress(Exception):  # the first failure is the one to tell
                artifacts.leave_failure(NAME, explanation(error), night)
            raise
        night.dashboard = self._spared("report", lambda: reports.refresh_reports(settings))
        self._spared("notify", lambda: reports.notify(settings))
        self._spared("summarize", lambda: artifacts.leave_night(NAME, night, settings))
        return ended(night, night.headline, needs_attention=night.needs_attention)

    def _discover(self) -> Ingestion:
        ingestion = Ingestion(self._sources, self._settings)
        ingestion.discover(self._settle, self._period)
        get_run_logger().info("New or changed: %s", plural(len(ingestion.jobs), "source"))
        if ingestion.settings.workers is None:
            workers = default_workers(ingestion.jobs)
            ingestion.settings = ingestion.settings.model_copy(update={"workers": workers})
        self._ready = ingestion
        return ingestion

    def _ingest_and_publish(self) -> None:
        try:
            self._stages.run("ingest", self._ingest)
        except Exception:
            if self._night.report.ingested:
                with suppress(RoclakeError, OSError):
                    self._stages.run("publish", lambda: api.publish(self._settings), retry=False)
            raise
        self._stages.run("publish", lambda: api.publish(self._settings))

    def _ingest(self) -> None:
        # A new try looks again, so that it leaves out what the last one finished.
        ingestion = self._ready or self._discover()
        in_prefect = artifacts.Progress("Sources read")
        try:
            with progress_bar("Ingesting") as in_terminal:

                def progress(done: int, total: int) -> None:
                    in_terminal(done, total)
                    in_prefect(done, total)

                ingestion.execute(progress)
        finally:
            self._ready = None
            self._night.take(ingestion.report)

    def _spared(self, name: str, work: Callable[[], T]) -> T | None:
        """A stage whose failure spoils nothing: the captures are published, and the rest go on."""
        try:
            return self._stages.run(name, work, retry=False)
        except Exception as error:
            self._night.failures.append(f"The {name} stage failed. {explanation(error)}")
            return None
