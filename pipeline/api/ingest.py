"""Ingesting, checking and publishing captures."""

import os
from collections.abc import Sequence

from pipeline.ingest import publish as publishing
from pipeline.ingest.outcome import IngestReport
from pipeline.ingest.run import Ingestion, Progress
from pipeline.lake.layout import open_lake
from pipeline.model.settings import Settings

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
