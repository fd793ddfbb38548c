"""Ingesting, checking and relabelling captures."""

import os
from collections.abc import Mapping, Sequence

from pipeline.api.catalog import connect
from pipeline.ingest import publish as publishing
from pipeline.ingest.outcome import IngestReport
from pipeline.ingest.run import Ingestion, Progress
from pipeline.lake.layout import open_lake
from pipeline.lake.manifests import Manifests
from pipeline.lake.query import captures_where
from pipeline.model.manifest import Manifest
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


def relabel(
    settings: Settings, where: str, labels: Mapping[str, str], *, dry_run: bool = False
) -> tuple[int, int]:
    """Set labels on the captures that match. Returns how many matched, and how many changed."""
    with connect(settings) as connection:
        capture_ids = captures_where(connection, where)
    manifests = Manifests(open_lake(settings))

    def decide(latest: Manifest | None) -> Manifest | None:
        if latest is None or latest.removed or labels.items() <= latest.labels.relabel.items():
            return None
        relabelled = {"relabel": latest.labels.relabel | dict(labels)}
        return latest.revised("relabel", labels=latest.labels.model_copy(update=relabelled))

    if dry_run:
        return len(capture_ids), sum(bool(decide(manifests.latest(id))) for id in capture_ids)
    changed = sum(bool(manifests.commit(id, decide)) for id in capture_ids)
    publish(settings)
    return len(capture_ids), changed
