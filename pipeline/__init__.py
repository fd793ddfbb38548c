"""The import names of the first release, as aliases. The library is `roclake`."""

import sys
from typing import Any

import roclake
from roclake.support.import_aliases import AliasFinder

__all__ = roclake.__all__

_RENAMED = {
    "pipeline": "roclake",
    "pipeline.analysis.events": "roclake.analysis.rollups.capture_tables",
    "pipeline.analysis.registry": "roclake.analysis.rollups.registry",
    "pipeline.analysis.rollup": "roclake.analysis.rollups.rollup",
    "pipeline.analysis.wording": "roclake.support.kernel_display",
    "pipeline.archive.export": "roclake.export",
    "pipeline.archive.upkeep": "roclake.upkeep",
    "pipeline.archive.upkeep.shown": "roclake.upkeep.published",
    "pipeline.cli.choosing": "roclake.cli.selection",
    "pipeline.cli.revising": "roclake.cli.relabel",
    "pipeline.formats.bundle_links": "roclake.formats.containers.bundle_links",
    "pipeline.formats.bundles": "roclake.formats.containers.bundles",
    "pipeline.formats.compression": "roclake.formats.containers.compression",
    "pipeline.formats.json_stream": "roclake.formats.toolkit.json",
    "pipeline.formats.own_names": "roclake.formats.capture_names",
    "pipeline.formats.perfetto": "roclake.export.perfetto",
    "pipeline.formats.records": "roclake.formats.toolkit.arrow",
    "pipeline.formats.rocpd.loose": "roclake.formats.rocpd.json_values",
    "pipeline.formats.rocpd.writer": "roclake.export.rocpd",
    "pipeline.formats.sql_text": "roclake.export.sql_text",
    "pipeline.formats.sqlite": "roclake.formats.toolkit.sqlite",
    "pipeline.formats.sqlite.choice": "roclake.formats.toolkit.sqlite.reader_choice",
    "pipeline.formats.text": "roclake.formats.toolkit.csv",
    "pipeline.formats.viewer.writer": "roclake.export.viewer",
    "pipeline.formats.zipped": "roclake.formats.containers.single_file_zip",
    "pipeline.ingest.backfill": "roclake.publish.backfill",
    "pipeline.ingest.cluster": "roclake.cluster.connect",
    "pipeline.ingest.default_labels": "roclake.ingest.load.default_labels",
    "pipeline.ingest.derived": "roclake.ingest.load.derived_columns",
    "pipeline.ingest.discovery": "roclake.ingest.discover.sources",
    "pipeline.ingest.dispatch": "roclake.cluster.scheduling",
    "pipeline.ingest.fanout": "roclake.cluster.runner",
    "pipeline.ingest.fingerprint": "roclake.ingest.load.fingerprint",
    "pipeline.ingest.grouping": "roclake.ingest.discover.jobs",
    "pipeline.ingest.kept": "roclake.publish.backfill",
    "pipeline.ingest.label_files": "roclake.ingest.discover.label_files",
    "pipeline.ingest.overlap": "roclake.ingest.merge",
    "pipeline.ingest.overrun": "roclake.ingest.load.flags",
    "pipeline.ingest.period": "roclake.ingest.discover.period",
    "pipeline.ingest.publish": "roclake.publish.catalog",
    "pipeline.ingest.reading": "roclake.ingest.load.reading",
    "pipeline.ingest.remote": "roclake.cluster.remote",
    "pipeline.ingest.rollups": "roclake.analysis.rollups.compute",
    "pipeline.ingest.secrets": "roclake.ingest.load.secrets",
    "pipeline.ingest.seen": "roclake.ingest.discover.source_cache",
    "pipeline.ingest.slurm": "roclake.cluster.slurm",
    "pipeline.ingest.spool": "roclake.ingest.load.event_tables",
    "pipeline.ingest.staging": "roclake.ingest.load.workspace",
    "pipeline.ingest.walk": "roclake.ingest.discover.walk",
    "pipeline.lake.local_store": "roclake.storage.local_store",
    "pipeline.lake.narrowing": "roclake.lake.file_pruning",
    "pipeline.lake.object_store": "roclake.storage.object_store",
    "pipeline.lake.scratch": "roclake.storage.scratch",
    "pipeline.lake.store": "roclake.storage.store",
    "pipeline.lake.table_files": "roclake.storage.duckdb_filesystem",
    "pipeline.model": "roclake.schema",
    "pipeline.model.caps": "roclake.settings.caps",
    "pipeline.model.collector": "roclake.support.garbage_collection",
    "pipeline.model.dates": "roclake.support.dates",
    "pipeline.model.display": "roclake.support.display",
    "pipeline.model.errors": "roclake.support.errors",
    "pipeline.model.formulas": "roclake.settings.formulas",
    "pipeline.model.hashing": "roclake.support.hashing",
    "pipeline.model.s3": "roclake.storage.s3",
    "pipeline.model.settings": "roclake.settings",
    "pipeline.model.storage": "roclake.storage.locations",
    "pipeline.model.text": "roclake.support.text",
}
_FOLDERS = {
    "pipeline.analysis",
    "pipeline.analysis.fleet",
    "pipeline.api",
    "pipeline.archive",
    "pipeline.archive.bag",
    "pipeline.archive.export",
    "pipeline.archive.upkeep",
    "pipeline.cli",
    "pipeline.demo",
    "pipeline.formats",
    "pipeline.formats.records",
    "pipeline.formats.trace.amd",
    "pipeline.formats.trace.rgp",
    "pipeline.ingest",
    "pipeline.lake",
    "pipeline.mcp",
    "pipeline.model",
    "pipeline.model.formulas",
    "pipeline.report",
    "pipeline.report.timeline",
}

sys.meta_path.insert(0, AliasFinder(__name__, _RENAMED, _FOLDERS))


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'pipeline' has no attribute {name!r}")
    return getattr(roclake, name)
