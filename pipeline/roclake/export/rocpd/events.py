"""Timed records, and the arguments and stacks attached to their events."""

import orjson
import pyarrow as pa
import pyarrow.compute as pc

from roclake.export.rocpd.lake_rows import LakeRows
from roclake.export.rocpd.references import References
from roclake.formats.rocpd import device
from roclake.formats.rocpd.calls import MARKER_CATEGORIES
from roclake.formats.rocpd.tableset import Fields
from roclake.formats.toolkit.arrow.columns import (
    column_dict,
    constant,
    first_text,
    map_text,
    per_distinct,
    where,
)
from roclake.schema.tables.table import INT

_MARKER_CATEGORY = "MARKER_CORE_RANGE_API"


def write(references: References, rows: LakeRows) -> None:
    writers = {
        "api_calls": _calls,
        "markers": _markers,
        "dispatches": _dispatches,
        "memory_copies": _copies,
        "memory_allocations": _allocations,
        "graph_launches": _graph_launches,
        "hip_events": _hip_events,
        "kfd_events": _kfd_events,
    }
    for view, write_batch in writers.items():
        for batch in rows.of(view):
            write_batch(references, batch)
    output = references.output
    details = {
        "api_args": lambda batch: output.insert("arg", column_dict(batch)),
        "call_stacks": output.frames,
        "line_info": output.source_lines,
    }
    for view, write_details in details.items():
        for batch in rows.of(view):
            if batch["event_id"].null_count:
                output.note(f"Rows of {view} that belong to no record are left out.")
            if len(owned := batch.filter(batch["event_id"].is_valid())):
                # Their record may be of a kind that rocpd does not carry.
                output.insert("event", {"id": owned["event_id"].unique()}, "INSERT OR IGNORE")
                write_details(owned)


def _span(references: References, table: str, rows: pa.RecordBatch, own: Fields) -> None:
    times = {"start": rows["start_ns"], "end": rows["end_ns"]}
    references.output.timed(table, references.place(table, rows) | times | own)


def _calls(references: References, rows: pa.RecordBatch) -> None:
    names, events = (
        references.output.strings(rows["name"]),
        references.events(rows, rows["category"]),
    )
    _span(references, "region", rows, {"name_id": names, "event_id": events})


def _markers(references: References, rows: pa.RecordBatch) -> None:
    known = map_text(rows["category"], lambda name: name if name in MARKER_CATEGORIES else None)
    categories = first_text(known, constant(_MARKER_CATEGORY, len(rows)))
    messages = map_text(rows["name"], lambda text: orjson.dumps({"message": text}).decode())
    extras = first_text(messages, constant("{}", len(rows)))
    rows = rows.append_column("event", references.events(rows, categories, extdata=extras))
    rows = rows.append_column("lane", categories)
    is_mark = rows["instant"].fill_null(False)
    if len(ranges := rows.filter(pc.invert(is_mark))):
        names = references.output.strings(ranges["name"])
        _span(references, "region", ranges, {"name_id": names, "event_id": ranges["event"]})
    if len(marks := rows.filter(is_mark)):
        own = {"timestamp": marks["start_ns"], "event_id": marks["event"]}
        own["name_id"] = references.output.strings(marks["lane"])
        own["id"] = references.output.new_ids("sample", len(marks))
        references.output.timed("sample", references.place("sample", marks) | own)


def _dispatches(references: References, rows: pa.RecordBatch) -> None:
    output = references.output
    own = {stored: rows[ours] for stored, ours in device.LAUNCH.items()}
    for shape in ("grid", "workgroup"):
        flattened = pc.and_(rows[f"{shape}_x"].is_null(), rows[f"{shape}_size"].is_valid())
        if flattened.true_count:
            output.note(f"Only the {shape}'s total size was recorded, and is written as its x.")
            for axis, size in zip("xyz", (rows[f"{shape}_size"], 1, 1), strict=True):
                own[f"{shape}_size_{axis}"] = pc.if_else(flattened, size, rows[f"{shape}_{axis}"])
    if rows["collective"].null_count < len(rows):
        output.note("rocpd has no column for a dispatch's collective or its group.")
    own["dispatch_id"] = pc.coalesce(rows["dispatch_id"], output.new_ids("dispatch", len(rows)))
    own["kernel_id"] = references.kernels(rows)
    own["region_name_id"] = output.strings(rows["region_name"])
    own["event_id"] = references.events(rows, "KERNEL_DISPATCH")
    _span(references, "kernel_dispatch", rows, own | _graph_node(rows))


def _copies(references: References, rows: pa.RecordBatch) -> None:
    own = _size(references, "memory_copies", rows) | _graph_node(rows)
    own["name_id"] = references.output.strings(
        rows["direction"], lambda name: device.COPY_PREFIX + name
    )
    for side in ("src", "dst"):
        own[f"{side}_agent_id"] = references.agents(rows[f"{side}_agent"])
        own[f"{side}_address"] = rows[f"{side}_address"]
    _span(
        references, "memory_copy", rows, own | {"event_id": references.events(rows, "MEMORY_COPY")}
    )


def _allocations(references: References, rows: pa.RecordBatch) -> None:
    is_scratch = where(rows["level"], lambda level: level == "SCRATCH")
    categories = pc.if_else(is_scratch, "SCRATCH_MEMORY", "MEMORY_ALLOCATION")
    own = _size(references, "memory_allocations", rows)
    own |= {"type": rows["operation"], "level": rows["level"], "address": rows["address"]}
    own["name_id"] = references.output.strings(rows["operation"])
    _span(
        references, "memory_allocate", rows, own | {"event_id": references.events(rows, categories)}
    )


def _graph_launches(references: References, rows: pa.RecordBatch) -> None:
    own = {"graph_exec_id": rows["graph_exec_id"], "kernel_dispatch_count": rows["dispatch_count"]}
    _span(
        references, "graph_launch", rows, own | {"event_id": references.events(rows, "HIP_GRAPH")}
    )


def _hip_events(references: References, rows: pa.RecordBatch) -> None:
    own = {"name_id": references.output.strings(rows["name"]), "hip_event_handle": rows["handle"]}
    _span(references, "hip_event", rows, own | {"event_id": references.events(rows, "HIP_EVENT")})


def _kfd_events(references: References, rows: pa.RecordBatch) -> None:
    devices = ("agent", "src_agent", "dst_agent")
    numbers = {f"{name}_id": per_distinct(rows[name], references.agent, INT) for name in devices}
    numbers |= {"address": rows["address"], "end_address": rows["end_address"]}
    numbers["count"] = rows["dropped"]
    members = (
        pc.binary_join_element_wise(f'"{key}"', values.cast(pa.string()).fill_null("null"), ":")
        for key, values in numbers.items()
    )
    details = pc.binary_join_element_wise(*members, ",")
    extras = pc.binary_join_element_wise('{"kfd":{', details, "}}", "")
    categories = first_text(rows["category"], constant("KFD", len(rows)))
    own = {"name_id": references.output.strings(rows["name"])}
    own["event_id"] = references.events(rows, categories, extdata=extras)
    _span(references, "region", rows.drop_columns("agent"), own)


def _graph_node(rows: pa.RecordBatch) -> Fields:
    return {name: rows[name].fill_null(0) for name in ("graph_exec_id", "graph_node_id")}


def _size(references: References, view: str, rows: pa.RecordBatch) -> Fields:
    if not rows["bytes"].null_count:
        return {"size": rows["bytes"]}
    references.output.note(f"Sizes that {view} lacks are 0, and marked so in the row's extdata.")
    extras = pc.if_else(rows["bytes"].is_valid(), "{}", device.NO_SIZE)
    return {"size": rows["bytes"].fill_null(0), "extdata": extras}
