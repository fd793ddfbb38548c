"""The nightly flow. Its stages are Prefect tasks; its captures are far cheaper Dask futures."""

from dataclasses import dataclass, field

from prefect import flow, get_run_logger, task
from prefect.artifacts import create_markdown_artifact
from prefect.cache_policies import NO_CACHE

from pipeline.api import ingest as api
from pipeline.api import report as reports
from pipeline.cli.common import progress_bar
from pipeline.cli.summary import headline
from pipeline.ingest.fanout import default_workers
from pipeline.ingest.outcome import IngestReport
from pipeline.ingest.run import Ingestion
from pipeline.model.errors import RoclakeError
from pipeline.model.settings import Settings

stage = task(cache_policy=NO_CACHE, persist_result=False)


@dataclass
class Night:
    report: IngestReport
    dashboard: str | None = None
    failures: list[str] = field(default_factory=list)
    """Later stages that failed. What was ingested stays."""


@stage
def discover(sources: list[str], settings: Settings, settle_seconds: float) -> Ingestion:
    ingestion = Ingestion(sources, settings)
    ingestion.discover(settle_seconds)
    get_run_logger().info("%d sources are new or changed", len(ingestion.jobs))
    return ingestion


@stage
def ingest(ingestion: Ingestion) -> IngestReport:
    if ingestion.settings.workers is None:
        workers = default_workers(ingestion.jobs)
        ingestion.settings = ingestion.settings.model_copy(update={"workers": workers})
    with progress_bar("Ingesting") as progress:
        return ingestion.execute(progress)


@stage
def publish(settings: Settings) -> None:
    api.publish(settings)


@stage
def report(settings: Settings) -> str | None:
    return reports.refresh_reports(settings)


@stage
def notify(settings: Settings) -> int:
    return reports.notify(settings)


def run_nightly(
    sources: list[str], settings: Settings, settle_seconds: float | None = None
) -> Night:
    """Run the flow here and now. The settings can hold secrets, so they are no flow parameter."""

    @flow(name="roclake-nightly", persist_result=False)
    def nightly(sources: list[str], settle_seconds: float) -> Night:
        night = Night(ingest(discover(sources, settings, settle_seconds)))
        publish(settings)
        try:
            night.dashboard = report(settings)
        except (RoclakeError, OSError) as error:
            night.failures.append(str(error))
        try:
            notify(settings)
        except (RoclakeError, OSError) as error:
            night.failures.append(str(error))
        create_markdown_artifact(headline(night.report), key="roclake-nightly")
        return night

    settle = settings.settle_seconds if settle_seconds is None else settle_seconds
    return nightly(list(sources or settings.sources), settle)
