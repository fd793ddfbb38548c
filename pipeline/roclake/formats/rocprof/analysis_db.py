"""The SQLite file of `rocprof-compute analyze`. It has results, and no raw counters."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import orjson
import pyarrow as pa
import pyarrow.compute as pc

from roclake.formats.listing import Listing, Match
from roclake.formats.probe import Probe
from roclake.formats.reader import Capture, Group, Reader, Rows, Source
from roclake.formats.rocprof import roofline, sysinfo
from roclake.formats.rocprof.dispatch_table import no_dispatches
from roclake.formats.toolkit.arrow.spool import ByProcess, Process, open_spool
from roclake.formats.toolkit.sqlite import Database, Kind, Sidecars, header_notes, open_database
from roclake.support.errors import CaptureRefused

_WORKLOADS, _KERNELS, _DISPATCHES = "compute_workload", "compute_kernel", "compute_dispatch"
_METRICS = "compute_metric_definition"
_KERNEL, _WORKLOAD = "kernel_uuid", "workload_id"
_DISPATCH = {
    "dispatch_id": "dispatch_id",
    "gpu_id": "agent",
    "start_timestamp": "start_ns",
    "end_timestamp": "end_ns",
}
_REQUIRED = {
    _WORKLOADS: (_WORKLOAD,),
    _KERNELS: (_KERNEL, _WORKLOAD, "kernel_name"),
    _DISPATCHES: (_KERNEL, *_DISPATCH),
}
_METRIC = {
    "metric_id": "metric_id",
    "name": "name",
    "table_name": "panel",
    "sub_table_name": "section",
    "unit": "unit",
}
_VALUE = {"metric_uuid": Kind.INTEGER, "value_name": Kind.TEXT, "value": Kind.REAL}
_INTENSITIES = {f"{level}_cache_data": f"{level}_flops_per_byte" for level in ("l1", "l2", "hbm")}
_POINT = dict.fromkeys(("total_flops", *_INTENSITIES), Kind.REAL)
_OWNERS = {"kernel": _KERNEL, "workload": _WORKLOAD}
_READ = {
    *(*_REQUIRED, _METRICS, "compute_metadata"),
    *(f"compute_{owner}_{kind}" for owner in _OWNERS for kind in ("metric_value", "roofline_data")),
}
_ABOUT = dict.fromkeys(("name", "sys_info_extdata", "roofline_bench_extdata"), Kind.TEXT)


class AnalysisDbReader(Reader):
    format = "rocprof-compute-db"
    richness = -1  # the folder that it was made from has the counters

    def recognize(self, probe: Probe) -> Match | None:
        if {_WORKLOADS, _DISPATCHES} <= probe.sqlite_tables:
            return Match(self.format, notes=header_notes(probe.head))
        return None

    def group(self, listing: Listing) -> Iterable[Group]:
        sidecars = Sidecars(listing)
        for entry in listing.matching(self.format):
            yield Group(entry.path, entry.path, (entry, *sidecars.of(entry)))

    def read(self, source: Source) -> Iterator[Capture]:
        [file] = source.of_kind("main")
        with open_database(file, source) as database, open_spool(source) as spool:
            version = _checked_version(database)
            by_workload = ByProcess(spool)
            for view, rows in _rows(database):
                by_workload.add(view, rows.drop_columns(_WORKLOAD), rows[_WORKLOAD])
            workloads = [one for one in by_workload.processes() if one.has("dispatches")]
            if not workloads:
                raise no_dispatches(file.origin)
            warnings = [
                f"The table {table!r} is in the raw copy only."
                for table in sorted(database.tables)
                if table.startswith("compute_") and table not in _READ
                if not database.is_empty(table)
            ]
            for workload in workloads:
                capture = _capture(database, workload, [*warnings])
                capture.facts.format_version = version
                yield capture


def _checked_version(database: Database) -> str | None:
    metadata = database.records("compute_metadata", {"schema_version": Kind.TEXT})
    version: str | None = next((row["schema_version"] for row in metadata), None)
    for table, columns in _REQUIRED.items():
        if missing := [name for name in columns if name not in database.columns(table)]:
            raise CaptureRefused(
                database.origin,
                f"its schema, version {(version or 'unknown')[:20]!r}, has no table {table} with "
                f"the column {missing[0]}",
                "Ingest the workload folder that `rocprof-compute profile` wrote",
            )
    return version


def _rows(database: Database) -> Iterator[tuple[str, pa.RecordBatch]]:
    """The rows of each view, with the workload that they belong to."""

    def owners(rows: pa.RecordBatch) -> dict[str, pa.Array]:
        if _WORKLOAD in rows.schema.names:
            return {_WORKLOAD: rows[_WORKLOAD]}
        wanted = {_WORKLOAD: Kind.INTEGER, "kernel_name": Kind.TEXT}
        kernels = database.lookup(_KERNELS, rows[_KERNEL], wanted, key=_KERNEL)
        if kernels[_WORKLOAD].null_count:
            cause = f"some of its rows belong to no kernel in {_KERNELS}"
            raise CaptureRefused(database.origin, cause, "Run `rocprof-compute analyze` again")
        return {name: kernels[name] for name in wanted}

    for rows in database.scan(_DISPATCHES, dict.fromkeys(_REQUIRED[_DISPATCHES], Kind.INTEGER)):
        columns = {new: rows[old] for old, new in _DISPATCH.items()}
        yield "dispatches", pa.record_batch(owners(rows) | columns)
    described = dict.fromkeys(_METRIC, Kind.TEXT)
    for owner, key in _OWNERS.items():
        for rows in database.scan(f"compute_{owner}_metric_value", {key: Kind.INTEGER, **_VALUE}):
            metrics = database.lookup(_METRICS, rows["metric_uuid"], described, key="metric_uuid")
            columns = {new: metrics[old] for old, new in _METRIC.items()}
            columns |= {"statistic": rows["value_name"], "value": rows["value"]}
            yield "profiler_metrics", pa.record_batch(owners(rows) | columns)
        for rows in database.scan(f"compute_{owner}_roofline_data", {key: Kind.INTEGER, **_POINT}):
            columns = {new: rows[old] for old, new in _INTENSITIES.items()}
            columns["flops_per_s"] = pc.multiply(rows["total_flops"], 1e9)
            yield "profiler_roofline", pa.record_batch(owners(rows) | columns)


def _capture(database: Database, workload: Process, warnings: list[str]) -> Capture:
    id = pa.array([workload.owner], pa.int64())
    [about] = database.lookup(_WORKLOADS, id, _ABOUT, key=_WORKLOAD).to_pylist()
    described = _object(about["sys_info_extdata"])
    texts = {key: str(value) for key, value in described.items() if value is not None}
    system = sysinfo.System({"workload_name": about["name"]} | texts, warnings)
    facts = system.facts()
    peaks = _object(about["roofline_bench_extdata"])
    facts.details |= roofline.as_details({key: [peak] for key, peak in peaks.items()})

    def rows() -> Iterator[Rows]:
        gpus: set[int] = set()
        for view in ("dispatches", "profiler_metrics", "profiler_roofline"):
            for table in workload.tables(view):
                if view == "dispatches":
                    gpus.update(pc.unique(table["agent"]).drop_null().to_pylist())
                yield view, table
        yield "agents", system.agents(sorted(gpus))

    notes = {"counters": "an analysis database has only metrics; see profiler_metrics"}
    return Capture(facts, rows(), workload.part("workload"), warnings, notes)


def _object(text: str | None) -> dict[str, Any]:
    with suppress(orjson.JSONDecodeError):
        if isinstance(value := orjson.loads(text or ""), dict):
            return value
    return {}
