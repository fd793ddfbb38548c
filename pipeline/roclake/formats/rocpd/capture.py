"""Reads each process of a database as a capture, after checking its version and completeness."""

import re
from collections.abc import Iterator

import pyarrow as pa

from roclake.formats.reader import Capture, Rows
from roclake.formats.rocpd import calls, counters, device, host, pc_samples, replay
from roclake.formats.rocpd.tableset import TableSet
from roclake.formats.rocpd.v3 import Schema3Tables
from roclake.formats.rocpd.v4 import Schema4Tables
from roclake.formats.rocprofv3.replay import Replay
from roclake.formats.toolkit.sqlite import Database
from roclake.formats.toolkit.sqlite.values import texts
from roclake.schema.tables import TABLES
from roclake.schema.tables.table import Role
from roclake.settings.caps import DETAIL_FACTOR, Caps
from roclake.support.display import plural
from roclake.support.errors import CaptureRefused

VERSIONS: dict[str, type[TableSet]] = {"3": Schema3Tables, "4": Schema4Tables}

_METADATA = "rocpd_metadata"
_EVENT_TABLES = (
    "kernel_dispatch",
    "region",
    "sample",
    "memory_copy",
    "memory_allocate",
    "pmc_event",
    "gpu_pc_sample",
    "graph_launch",
    "hip_event",
)
_SUPPORTING_TABLES = (
    *("metadata", "string", "event", "arg", "track", "timestamp", "call_stack", "line_info"),
    *("disassembly_data", "blob_event"),
)
_OF_A_PROCESS = re.compile(r"_[0-9a-f]{12}$")  # the end of another process's guid
_NEEDED_COLUMNS = {
    "kernel_dispatch": "kernel_id",
    "region": "name_id",
    "memory_copy": "size",
    "event": "stack_id",
    "string": "string",
    "info_kernel_symbol": "display_name",
}
# Tables whose rows become one view's, one for one, so a cap can be checked before reading.
_COUNTED = {
    "kernel_dispatch": "dispatches",
    "memory_copy": "memory_copies",
    "memory_allocate": "memory_allocations",
    "gpu_pc_sample": "pc_samples",
    "arg": "api_args",
}


def read_processes(database: Database, caps: Caps) -> Iterator[Capture]:
    suffixes = [n.removeprefix(_METADATA) for n in database.tables if n.startswith(_METADATA)]
    if not suffixes:
        raise _unfinished(database, "it has no rocpd tables")
    for suffix in suffixes:
        capture = Capture(part=suffix.lstrip("_").replace("_", "-") if len(suffixes) > 1 else "")
        try:
            tables = _open(database, suffix, capture, caps)
            capture.rows = _rows(tables, capture)
        except CaptureRefused as refusal:
            if len(suffixes) == 1:
                raise
            capture.rows = _raising(refusal)
        yield capture


def _open(database: Database, suffix: str, capture: Capture, caps: Caps) -> TableSet:
    database.decoder.repaired = 0
    tags = database.records(_METADATA + suffix, texts("tag", "value"))
    metadata = {row["tag"]: row["value"] for row in tags if row["value"]}
    tables = _version(database, metadata)(database, suffix)
    if tables.is_empty("info_process"):
        raise _unfinished(database, "it has no process row")
    capture.facts = host.facts(tables, metadata)
    if all(tables.is_empty(table) for table in _EVENT_TABLES):
        raise _unfinished(database, "it has a process row but no events")
    for table, column in _NEEDED_COLUMNS.items():
        if not tables.is_empty(table) and column not in tables.columns(table):
            raise tables.unknown_layout(table, column)
    for table, view in _COUNTED.items():
        detail = TABLES[view].role is Role.DETAIL
        limit = caps.max_records * (DETAIL_FACTOR if detail else 1)
        if not tables.is_empty(table) and database.most_rows(tables.stored(table)) > limit:
            count = database.count(tables.stored(table))
            caps.require_records(database.origin, view, count, detail=detail)
    if replay.is_replayed(capture.facts) and not tables.is_empty("pmc_event"):
        # Counter values are held in memory until their passes are separated.
        count = database.count(tables.stored("pmc_event"))
        caps.require_records(database.origin, "counter values", count, detail=True)
    return tables


def _version(database: Database, metadata: dict[str, str]) -> type[TableSet]:
    found = metadata.get("schema_version")
    if found is None:
        raise _unfinished(database, "it records no schema version")
    if version := VERSIONS.get(found.strip().partition(".")[0]):
        return version
    supported = " and ".join(f"{major}.x" for major in VERSIONS)
    raise CaptureRefused(
        database.origin,
        f"its rocpd schema version is {found[:40]!r}, and roclake reads {supported}",
        "Upgrade roclake, or capture again with --output-format json",
    )


def _rows(tables: TableSet, capture: Capture) -> Iterator[Rows]:
    seen: set[str] = set()
    passes, dispatches = Replay(capture), device.dispatches(tables)
    if replay.is_replayed(capture.facts):
        dispatches = ((view, passes.dispatches(rows)) for view, rows in dispatches)
    parts = (
        host.agents(tables),
        device.code_objects(tables),
        device.kernel_symbols(tables),
        dispatches,
        calls.regions(tables),
        calls.instants(tables),
        calls.arguments(tables),
        device.copies(tables),
        device.allocations(tables),
        device.graph_launches(tables),
        device.hip_events(tables),
        counters.descriptions(tables),
        counters.values(tables, capture, passes),
        pc_samples.samples(tables, capture),
        tables.code_places(),
    )
    for part in parts:
        for view, batch in part:
            if len(batch):
                seen.add(view)
                known = TABLES[view].file_types
                yield view, batch.select([name for name in batch.schema.names if name in known])
    for view in sorted(host.traced_views(capture.facts.environment) - seen):
        if view == "dispatches" and calls.has_launches(tables):
            # Dispatches are written after calls, so this is not a run that used no GPU time.
            capture.notes[view] = "kernels were traced and launched, but none was written"
            capture.warnings.append(
                "Kernels were launched but none was written: the profiler may have been killed."
            )
        else:
            yield view, pa.record_batch({})
    passes.report()
    capture.warnings += [*_repairs(tables), *_unknown_records(tables)]


def _unknown_records(tables: TableSet) -> Iterator[str]:
    """Warn of records in unknown tables. `info_…` tables hold only descriptions."""
    counts = {f"{name[:40]} samples": count for name, count in tables.unread_samples.items()}
    for stored in tables.database.tables:
        table = stored.removeprefix("rocpd_").removesuffix(tables.suffix)
        is_own = stored == tables.stored(table) and not _OF_A_PROCESS.search(table)
        is_known = table in (*_EVENT_TABLES, *_SUPPORTING_TABLES) or table.startswith("info_")
        if is_own and not is_known and not tables.is_empty(table):
            counts[f"table rocpd_{table[:40]}"] = tables.database.count(stored)
    if counts:
        kinds = ", ".join(f"{kind} ({count:,})" for kind, count in list(counts.items())[:10])
        total = plural(sum(counts.values()), "record")
        yield f"Only the raw copy has {total} of unknown kinds: {kinds}."


def _repairs(tables: TableSet) -> Iterator[str]:
    if count := tables.database.decoder.repaired:
        yield f"Bytes that are not UTF-8 became U+FFFD in {count} text(s)."
    if count := tables.unparsed_json:
        yield f"JSON that does not parse was taken as absent in {count} value(s)."


def _raising(refusal: CaptureRefused) -> Iterator[Rows]:
    yield from ()
    raise refusal


def _unfinished(database: Database, sign: str) -> CaptureRefused:
    return CaptureRefused(
        database.origin,
        f"the database is unfinished: {sign}",
        "Rerun the job and let the profiler finish writing after the program exits",
    )
