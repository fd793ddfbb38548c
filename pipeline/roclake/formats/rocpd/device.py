"""Work on a device (dispatches, copies, allocations, graphs, HIP events) and the loaded code."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from roclake.formats.reader import Rows
from roclake.formats.rocpd.tableset import UNSIGNED, Fields, TableSet
from roclake.formats.toolkit.arrow.columns import (
    column_dict,
    first_text,
    map_text,
    unless_zero,
    where,
)
from roclake.formats.toolkit.sqlite import Columns
from roclake.formats.toolkit.sqlite.values import integers, texts

# Stored column -> the view's column.
LAUNCH = {
    "dispatch_id": "dispatch_id",
    "kernel_id": "kernel_id",
    "group_segment_size": "lds_bytes",
    "private_segment_size": "scratch_bytes",
    **{f"{of}_size_{axis}": f"{of}_{axis}" for of in ("grid", "workgroup") for axis in "xyz"},
}
SYMBOL = {
    "code_object_id": "code_object_id",
    "group_segment_size": "static_lds_bytes",
    "private_segment_size": "static_scratch_bytes",
    "arch_vgpr_count": "vgpr_count",
    "accum_vgpr_count": "accum_vgpr_count",
    "sgpr_count": "sgpr_count",
}
COPY_PREFIX = "MEMORY_COPY_"
NO_SIZE = '{"size_recorded":false}'
"""The `extdata` of an exported row whose size is 0 only because the column cannot be NULL."""
_GRAPH = integers("graph_exec_id", "graph_node_id")
_NAMES = texts("display_name", "kernel_name")

# Stored column -> the column of `kernel_symbols`.
KERNEL_SYMBOL = {
    "display_name": "recorded_name",
    "kernel_name": "mangled_name",
    "kernel_object": "descriptor_address",
    "kernarg_segment_size": "argument_bytes",
    "kernarg_segment_alignment": "argument_alignment",
    **SYMBOL,
}


def dispatches(tables: TableSet) -> Iterator[Rows]:
    columns = integers(*LAUNCH, "region_name_id") | _GRAPH
    for batch, fields in _launched(tables, "kernel_dispatch", columns):
        fields |= {ours: batch[stored] for stored, ours in LAUNCH.items()}
        fields |= symbols(tables, batch["kernel_id"]) | _graph_node(batch)
        regions = tables.strings(batch["region_name_id"])
        fields["region_name"] = map_text(regions, lambda text: text or None)
        yield "dispatches", pa.record_batch(fields)


def symbols(tables: TableSet, kernel_ids: pa.Array) -> Fields:
    kernels = kernel_ids.dictionary_encode()
    symbol = tables.lookup("info_kernel_symbol", kernels.dictionary, _NAMES | integers(*SYMBOL))
    display, mangled = (map_text(symbol[name], lambda text: text or None) for name in _NAMES)
    fields = {"kernel_name": first_text(display, mangled), "mangled_name": mangled}
    fields |= {ours: symbol[stored] for stored, ours in SYMBOL.items()}
    fields["code_object_id"] = unless_zero(fields["code_object_id"])
    return {name: column.take(kernels.indices) for name, column in fields.items()}


def copies(tables: TableSet) -> Iterator[Rows]:
    columns = integers("name_id", "size", "src_agent_id", "dst_agent_id") | _GRAPH
    columns |= {"src_address": UNSIGNED, "dst_address": UNSIGNED} | texts("extdata")
    for batch, fields in _launched(tables, "memory_copy", columns):
        names = tables.strings(batch["name_id"])
        fields["direction"] = map_text(names, lambda name: name.removeprefix(COPY_PREFIX) or None)
        fields |= {"bytes": _size(batch), **_graph_node(batch)}
        for side in ("src", "dst"):
            fields[f"{side}_agent"] = tables.agents(batch[f"{side}_agent_id"])
            fields[f"{side}_address"] = batch[f"{side}_address"]
        yield "memory_copies", pa.record_batch(fields)


def allocations(tables: TableSet) -> Iterator[Rows]:
    columns = texts("type", "level", "extdata") | integers("size") | {"address": UNSIGNED}
    for batch, fields in _launched(tables, "memory_allocate", columns):
        fields |= {"operation": batch["type"], "level": batch["level"]}
        fields |= {"bytes": _size(batch), "address": batch["address"]}
        yield "memory_allocations", pa.record_batch(fields)


def graph_launches(tables: TableSet) -> Iterator[Rows]:
    columns = integers("graph_exec_id", "kernel_dispatch_count")
    for batch, fields in _launched(tables, "graph_launch", columns):
        fields["graph_exec_id"] = batch["graph_exec_id"]
        fields["dispatch_count"] = batch["kernel_dispatch_count"]
        yield "graph_launches", pa.record_batch(fields)


def hip_events(tables: TableSet) -> Iterator[Rows]:
    columns = integers("name_id") | {"hip_event_handle": UNSIGNED}
    for batch, fields in _launched(tables, "hip_event", columns):
        fields |= {"name": tables.strings(batch["name_id"]), "handle": batch["hip_event_handle"]}
        yield "hip_events", pa.record_batch(fields)


def _launched(
    tables: TableSet, table: str, columns: Columns
) -> Iterator[tuple[pa.RecordBatch, Fields]]:
    for batch, fields in tables.spans(table, columns):
        yield batch, fields | {"correlation_id": tables.correlations(batch["event_id"])}


def _graph_node(batch: pa.RecordBatch) -> Fields:
    """Nodes count from 0, so only the graph's id tells whether there is one."""
    graph = unless_zero(batch["graph_exec_id"])
    node = pc.if_else(graph.is_valid(), batch["graph_node_id"], graph)
    return {"graph_exec_id": graph, "graph_node_id": node}


def _size(batch: pa.RecordBatch) -> pa.Array:
    unknown = where(batch["extdata"], lambda text: NO_SIZE[1:-1] in text)
    return pc.if_else(unknown, pa.scalar(None, pa.int64()), batch["size"])


def code_objects(tables: TableSet) -> Iterator[Rows]:
    columns = integers("id", "agent_id", "load_delta") | texts("uri", "storage_type", "extdata")
    columns |= {"load_base": UNSIGNED, "load_size": UNSIGNED}
    for batch in tables.scan("info_code_object", columns):
        own = {"code_object_id": batch["id"], "agent": tables.agents(batch["agent_id"])}
        own["loader_record"] = _unless(batch["extdata"], "{}")
        rows = pa.record_batch(column_dict(batch) | own)
        # Code object 0 stands for an unknown one.
        yield "code_objects", rows.filter(unless_zero(batch["id"]).is_valid())


def kernel_symbols(tables: TableSet) -> Iterator[Rows]:
    columns = integers("id", *KERNEL_SYMBOL) | texts("display_name", "kernel_name", "extdata")
    for batch in tables.scan("info_kernel_symbol", columns | {"kernel_object": UNSIGNED}):
        fields = {ours: batch[stored] for stored, ours in KERNEL_SYMBOL.items()}
        fields |= {name: _unless(fields[name], "") for name in ("recorded_name", "mangled_name")}
        fields["kernel_id"] = batch["id"]
        fields["code_object_id"] = unless_zero(batch["code_object_id"])
        fields["loader_record"] = _unless(batch["extdata"], "{}")
        # A symbol without a name is only a placeholder for a dispatch to refer to.
        is_named = pc.or_(fields["recorded_name"].is_valid(), fields["mangled_name"].is_valid())
        yield "kernel_symbols", pa.record_batch(fields).filter(is_named)


def _unless(column: pa.Array, blank: str) -> pa.Array:
    plain = column.cast(pa.string())
    return pc.if_else(pc.equal(plain, blank), None, plain)
