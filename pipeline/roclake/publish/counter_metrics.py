"""Updates the built-in counter metrics of the runs whose captures changed.

The passes of a run are separate captures, so they can be joined only here.
"""

import logging
from functools import partial
from pathlib import Path

import duckdb
import pyarrow as pa

from roclake.analysis.counters.builtin.per_capture import READS, dispatch_inputs
from roclake.analysis.counters.builtin.per_run import RunCounters
from roclake.analysis.rollups.rollup import CaptureTables
from roclake.lake.catalog import Draft
from roclake.lake.manifests import Manifests
from roclake.lake.parquet import fetch_tables
from roclake.schema.tables.counters import KERNEL_METRICS
from roclake.settings import Settings
from roclake.storage.scratch import scratch_folder

log = logging.getLogger(__name__)

_RUNS = """
SELECT workload, run, string_agg(concat(capture_id, '.', revision), ' ' ORDER BY capture_id),
    list({'id': capture_id, 'host': host, 'rank': rank, 'details': details} ORDER BY capture_id)
FROM captures SEMI JOIN metric_inputs USING (capture_id) GROUP BY ALL ORDER BY workload, run
"""
_BY_RUN = ("_metric_runs", "_joined_metrics", "kernel_metrics")


def update_metrics(draft: Draft, settings: Settings, *, from_scratch: bool) -> None:
    catalog = draft.sql
    runs = {tuple(row[:3]): row[3] for row in catalog.execute(_RUNS).fetchall()}
    stored = set(catalog.execute("FROM _metric_runs").fetchall())
    current = set() if from_scratch else stored & runs.keys()
    for workload, run, _ in stored - current:
        for table in _BY_RUN:
            catalog.execute(f"DELETE FROM {table} WHERE workload = ? AND run = ?", [workload, run])
    for key, captures in runs.items():
        if key in current:
            continue
        workload, run, signature = key
        named = {"workload": workload, "run": run}
        counters = RunCounters(catalog, [capture["id"] for capture in captures])
        details = {name: text for one in captures for name, text in (one["details"] or {}).items()}
        kernels = [named | row for row in counters.kernel_metrics(settings, details)]
        catalog.from_arrow(pa.Table.from_pylist(kernels, KERNEL_METRICS.schema)).insert_into(
            "kernel_metrics"
        )
        read = partial(_read, draft, settings, {capture["id"]: capture for capture in captures})
        try:
            joined = list(counters.joined_metrics(read))
        except (
            OSError,
            pa.ArrowInvalid,
            duckdb.IOException,
            duckdb.InvalidInputException,
        ) as error:
            log.warning(
                "Warning: the counter passes of %s were not joined (%s). Run `roclake verify`.",
                run,
                error,
            )
            joined, signature = [], ""  # so that the next publish tries again
        for rows in joined:
            catalog.register("_rows", rows)
            catalog.execute(
                "INSERT INTO _joined_metrics SELECT ?, ?, * FROM _rows", [workload, run]
            )
            catalog.unregister("_rows")
        catalog.execute("INSERT INTO _metric_runs VALUES (?, ?, ?)", [workload, run, signature])


def _read(
    draft: Draft, settings: Settings, captures: dict[str, dict[str, object]], capture_id: str
) -> pa.Table | None:
    """None if the capture's events are no longer in the lake."""
    manifest = Manifests(draft.store).latest(capture_id)
    if manifest is None or "counters" not in manifest.tables:
        return None
    with scratch_folder(settings) as scratch:
        files = fetch_tables(draft.store, manifest, ("counters", *READS), Path(scratch))
        events = CaptureTables(files, manifest.facts, settings, Path(scratch))
        try:
            batches = list(dispatch_inputs(events))
        finally:
            events.close()
    if not batches:
        return None
    rows = pa.concat_tables(batches)
    for name, value in (
        ("capture_id", pa.scalar(capture_id)),
        ("host", pa.scalar(captures[capture_id]["host"], pa.string())),
        ("rank", pa.scalar(captures[capture_id]["rank"], pa.int64())),
    ):
        rows = rows.append_column(name, pa.repeat(value, len(rows)))
    return rows
