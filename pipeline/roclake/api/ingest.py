"""Ingesting, checking and publishing captures."""

import os
from collections.abc import Sequence

from roclake.ingest.outcome import IngestReport
from roclake.ingest.run import Ingestion, Progress
from roclake.lake.layout import open_lake
from roclake.publish import catalog as publishing
from roclake.settings import Settings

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
