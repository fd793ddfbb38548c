"""The SQLite file that rocprof makes when it traces or gathers statistics."""

import pyarrow as pa
import pyarrow.compute as pc

from roclake.formats.rocprof.dispatch_table import DispatchLayout
from roclake.formats.toolkit.arrow import hip
from roclake.formats.toolkit.arrow.columns import map_text, matches
from roclake.formats.toolkit.arrow.spool import ByProcess, Lookup, Spool
from roclake.formats.toolkit.csv import CLOCK
from roclake.formats.toolkit.sqlite import Database, Kind

TABLES = frozenset({"KERN", "HIP", "HSA", "OPS", "COPY", "rocTX"})
VIEWS = ("api_calls", "memory_copies", "markers")

_EVENT = {
    "name": Kind.TEXT,
    **dict.fromkeys(("beginns", "endns", "pid", "tid", "index"), Kind.INTEGER),
}
_ON_GPU = {**_EVENT, **dict.fromkeys(("dev-id", "queue-id", "stream-id"), Kind.INTEGER)}
# HIP's arguments have names. The size is the fifth of hsa_amd_memory_async_copy.
_SIZE = {
    "HIP": r"sizeBytes\((?P<bytes>\d{1,18})\)",
    "HSA": r"^\((?:[^,]*,){4} (?P<bytes>\d{1,18}),",
}


def sort_tables(database: Database, into: ByProcess, spool: Spool) -> DispatchLayout:
    """Add the rows of VIEWS, `KERN` and `OPS`, and say how those of `KERN` are laid out."""
    sizes = Lookup(spool, "index", pa.schema([("bytes", pa.int64())]))
    for table in ("HIP", "HSA"):
        for calls in database.scan(table, {**_EVENT, "args": Kind.TEXT}):
            sizes.add(_copy_sizes(calls, _SIZE[table]))
            columns = {"name": calls["name"], "category": pa.repeat(table, len(calls))}
            columns["correlation_id"] = calls["index"]
            into.add("api_calls", _with_span(calls, columns), calls["pid"])

    # `index` refers to the HIP call only if no HSA calls share the numbering.
    only_hip = database.is_empty("HSA")
    for ops in database.scan("OPS", _ON_GPU):
        columns = {"kernel_name": ops["name"], "agent": ops["dev-id"], **_queue(ops)}
        columns["correlation_id"] = ops["index"] if only_hip else pa.nulls(len(ops), pa.int64())
        into.add("OPS", _with_span(ops, columns), ops["pid"])
    for copies in database.scan("COPY", _ON_GPU):
        linked = pc.or_(matches(copies["name"], "^async-copy"), only_hip)
        calls = pc.if_else(linked, copies["index"], None)
        columns = {"direction": hip.directions(copies["name"]), "correlation_id": calls}
        columns |= {"bytes": sizes.find(calls)["bytes"], **_queue(copies)}
        moving = pc.invert(matches(copies["name"], "^Fill"))
        rows = _with_span(copies, columns).filter(moving)
        into.add("memory_copies", rows, rows["pid"])
    for markers in database.scan("rocTX", _EVENT):
        # A mark is given a length of 1 ns.
        instant = pc.equal(pc.subtract(markers["endns"], markers["beginns"]), 1)
        end = pc.if_else(instant, markers["beginns"], markers["endns"])
        columns = {"name": markers["name"], "instant": instant, "end_ns": end}
        into.add("markers", _with_span(markers, columns), markers["pid"])
    return _sort_kernels(database, into)


def _sort_kernels(database: Database, into: ByProcess) -> DispatchLayout:
    layout = DispatchLayout(database.declared_columns("KERN"))
    if database.is_empty("KERN"):
        return layout
    layout.require_names(database.origin)
    kinds = {
        name.lower(): Kind.INTEGER if type == CLOCK else Kind(type)
        for name, type in layout.types.items()
    }
    for batch in database.scan("KERN", kinds):
        columns = {name: batch[name.lower()] for name in layout.types}
        names = layout.fields["kernel_name"]
        columns[names] = map_text(columns[names], _unquoted)
        rows = pa.table(columns)
        into.add("KERN", rows, layout.column(rows, "pid"))
    return layout


def _unquoted(name: str) -> str:
    return name[1:-1] if len(name) > 1 and name[0] == name[-1] == '"' else name


def _copy_sizes(calls: pa.RecordBatch, pattern: str) -> pa.Table:
    copying = calls.filter(matches(calls["name"], "^hipMemcpy|^hsa_amd_memory_async_copy"))
    found = pc.extract_regex(copying["args"].cast(pa.string()), pattern)
    sizes = pc.struct_field(found, "bytes").cast(pa.int64())
    return pa.table({"index": copying["index"], "bytes": sizes})


def _queue(rows: pa.RecordBatch) -> dict[str, pa.Array]:
    return {"queue": rows["queue-id"], "stream": rows["stream-id"]}


def _with_span(rows: pa.RecordBatch, columns: dict[str, pa.Array]) -> pa.Table:
    span = {"start_ns": rows["beginns"], "end_ns": rows["endns"]}
    return pa.table({"pid": rows["pid"], "tid": rows["tid"], **span, **columns})
