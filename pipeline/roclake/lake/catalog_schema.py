"""The catalog's tables and views, and the rows that a manifest adds to them.

The catalog is rebuilt from the manifests whenever its schema changes.
"""

import hashlib
from functools import cache
from importlib.resources import files
from typing import Any

from duckdb import DuckDBPyConnection

from roclake.lake.engine import identifier, sql_type
from roclake.lake.file_views import IN_PARQUET, view_definition
from roclake.schema.manifest import Manifest
from roclake.schema.tables import TABLES
from roclake.schema.tables.table import READ_ROLES, Role, Table

RESIDENT = tuple(t for t in TABLES.values() if t.role in (Role.ROLLUP, Role.CATALOG))

ORIGINALS = """
SELECT any_value(format) AS format, min(workload) AS workload,
    bool_and(synthetic) AS synthetic, source_bytes
FROM captures GROUP BY regexp_replace(source, '#[^/]*$', ''), source_bytes
"""
"""One row per source. The captures of one file, as in `trace.json#rank 0`, each carry its size."""

_BOOKKEEPING = """
-- `warehouse` names the families that it holds in full. `generation` orders its commits.
CREATE TABLE _lake (
    root VARCHAR, layout VARCHAR, settings VARCHAR, published_at TIMESTAMPTZ,
    warehouse VARCHAR[], generation BIGINT
);
INSERT INTO _lake VALUES (NULL, NULL, NULL, NULL, [], 0);
-- The revision shown of each capture, removed ones included, and since when.
CREATE TABLE _manifests (
    capture_id VARCHAR, revision BIGINT, versions VARCHAR, published_at TIMESTAMPTZ,
    merged_into VARCHAR, reread_failure VARCHAR, needs_source BOOLEAN, superseded BOOLEAN
);
-- A capture's files have the same name under each view's folder, so the names compress well.
CREATE TABLE _file_names (
    capture_id VARCHAR, view_name VARCHAR, name VARCHAR, size BIGINT, list INTEGER
);
CREATE VIEW _files AS
SELECT capture_id, view_name, concat('tables/' || view_name || '/', name) AS path, size
FROM _file_names;
-- `part` is the batch of captures that a file holds, or a hash of its month's rows.
CREATE TABLE _warehouse_files (view_name VARCHAR, part VARCHAR, path VARCHAR, size BIGINT);
CREATE TABLE _warehouse_captures (
    family VARCHAR, capture_id VARCHAR, revision BIGINT, month VARCHAR, size BIGINT, batch VARCHAR
);
CREATE TABLE _removed (capture_id VARCHAR, workload VARCHAR, captured_at TIMESTAMPTZ);
CREATE TABLE _macros (name VARCHAR, list INTEGER, views VARCHAR[]);
CREATE TABLE _bound_views (name VARCHAR, to_warehouse BOOLEAN);
CREATE TABLE _refusals (key VARCHAR, version VARCHAR, source VARCHAR);
CREATE TABLE _decisions (name VARCHAR, record VARCHAR);
-- The last run that the previous detector judged, and its findings. See upgrade.py.
CREATE TABLE _judged_workloads (workload VARCHAR, until_us BIGINT);
CREATE TABLE _judged_regressions (regression_id VARCHAR, state VARCHAR);
-- The revisions that each run's counter metrics came from, and the metrics that span its passes.
CREATE TABLE _metric_runs (workload VARCHAR, run VARCHAR, signature VARCHAR);
CREATE TABLE _joined_metrics (
    workload VARCHAR, run VARCHAR, capture_id VARCHAR, dispatch_id BIGINT, kernel_name VARCHAR,
    agent BIGINT, metric VARCHAR, value DOUBLE, note VARCHAR
);
"""


@cache
def layout_stamp() -> str:
    derived = [_view_sql(t) for t in TABLES.values() if t.role is Role.VIEW]
    derived += map(view_definition, IN_PARQUET)
    tables = [(t.name, t.role.name, _column_types(t)) for t in TABLES.values()]
    return hashlib.sha256(repr((_BOOKKEEPING, tables, derived)).encode()).hexdigest()[:16]


def create_schema(catalog: DuckDBPyConnection) -> None:
    statements = [_BOOKKEEPING]
    statements += [f"CREATE TABLE {t.name} ({_column_types(t)});" for t in RESIDENT]
    statements += map(view_definition, IN_PARQUET)
    statements += [
        f"CREATE VIEW {t.name} AS {_view_sql(t)}\n;" for t in TABLES.values() if t.role is Role.VIEW
    ]
    catalog.execute("\n".join(["BEGIN;", *statements, "COMMIT;"]))


def _column_types(table: Table) -> str:
    return ", ".join(f"{identifier(c.name)} {sql_type(c.type)}" for c in table.columns)


def _view_sql(table: Table) -> str:
    return (files("roclake.lake") / "views" / f"{table.name}.sql").read_text().strip().rstrip(";")


Row = dict[str, Any]

_KINDS = tuple(table.name for table in TABLES.values() if table.role in READ_ROLES)


def capture_row(manifest: Manifest) -> Row:
    facts, labels = manifest.facts, manifest.labels.values()
    return {
        "capture_id": manifest.capture_id,
        "source": manifest.source,
        "format": manifest.format,
        "workload": labels["workload"],
        "run": labels["run"],
        "host": labels.get("host", facts.host),
        "captured_at": manifest.captured_at,
        "labels": labels,
        "synthetic": labels.get("synthetic") == "true",
        "warnings": manifest.all_warnings(),
        "label_origins": manifest.labels.origins(),
        "rank": _whole(labels.get("rank", facts.rank)),
        "world_size": _whole(labels.get("world_size", facts.world_size)),
        "pid": _whole(facts.pid),
        "guid": facts.guid,
        "command": facts.command,
        "environment": facts.environment,
        "rocm_version": facts.rocm_version,
        "os_kernel": facts.os_kernel,
        "format_version": facts.format_version,
        "time_unit": facts.time_unit,
        "details": facts.details,
        "source_bytes": sum(file.size for copy in manifest.sources for file in copy.files),
        "revision": manifest.revision,
        "ingested_at": manifest.ingested_at,
        "archived_to": manifest.archived_to,
        "reader_version": manifest.reader_version,
    }


def removed_row(manifest: Manifest) -> Row:
    """What triage decisions still need to know of a removed capture."""
    row = capture_row(manifest)
    return {column: row[column] for column in ("capture_id", "workload", "captured_at")}


def evidence_rows(manifest: Manifest) -> list[Row]:
    """One row for each kind of record, and for each analysis that was refused."""
    refusals = {view: state.refusal for view, state in manifest.rollups.items() if state.refusal}
    notes = manifest.notes | refusals
    if manifest.archived_to:
        dropped = [v for v, rows in manifest.counts.items() if rows and v not in manifest.tables]
        notes |= dict.fromkeys(dropped, f"archived to {manifest.archived_to}")
    return [
        {
            "capture_id": manifest.capture_id,
            "kind": kind,
            "collected": kind in manifest.counts,
            "rows": manifest.counts.get(kind),
            "note": notes.get(kind),
        }
        for kind in (*_KINDS, *refusals)
    ]


def file_rows(manifest: Manifest, list_number: int) -> list[Row]:
    raw = [(None, copy.raw) for copy in manifest.sources if copy.raw]
    return [
        {
            "capture_id": manifest.capture_id,
            "view_name": view,
            "name": file.path.removeprefix(f"tables/{view}/"),
            "size": file.size,
            "list": list_number,
        }
        for view, file in (*manifest.tables.items(), *raw)
    ]


def _whole(value: str | int | None) -> int | None:
    return None if value is None or abs(int(value)) >= 2**63 else int(value)
