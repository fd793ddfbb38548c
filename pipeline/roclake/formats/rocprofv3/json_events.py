"""The `buffer_records` of a `results.json`: kernels, calls, markers, memory and PC samples."""

from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from roclake.formats.reader import Rows
from roclake.formats.rocprofv3 import records
from roclake.formats.rocprofv3.json_counters import COUNTER_LISTS
from roclake.formats.rocprofv3.json_process import JsonProcess, dispatch_fields, flatten
from roclake.formats.toolkit import json as json_stream
from roclake.formats.toolkit.arrow.columns import (
    column_dict,
    null_where,
    per_distinct,
)
from roclake.formats.toolkit.json import Node, boolean, integer, text, unsigned
from roclake.schema.tables.table import BOOL, TEXT, UINT

_TRACED = {
    "kind": integer("kind", required=True),
    "operation": integer("operation", required=True),
    "start_ns": unsigned("start_timestamp", required=True),
    "end_ns": unsigned("end_timestamp", required=True),
    "tid": integer("thread_id"),
    "correlation_id": integer("correlation_id", "internal"),
}
_REGION = {**_TRACED, "parent_id": integer("correlation_id", "ancestor")}
_ARGUMENTS = json_stream.records(
    "args", fields={name: text(name) for name in ("type", "name", "value")}, lenient=True
)
_COPY = {
    **_TRACED,
    "bytes": integer("bytes"),
    "src_agent": unsigned("src_agent_id", "handle"),
    "dst_agent": unsigned("dst_agent_id", "handle"),
    "src_address": unsigned("src_address", lenient=True),
    "dst_address": unsigned("dst_address", lenient=True),
    "stream": integer("stream_id", "handle"),
}
_ALLOCATION = {
    **_TRACED,
    "agent": unsigned("agent_id", "handle"),
    "bytes": integer("allocation_size"),
    "address": unsigned("address", lenient=True),
    "queue": integer("queue_id", "handle"),
    "stream": integer("stream_id", "handle"),
}
_KFD = {
    "kind": integer("kind"),
    "operation": integer("operation"),
    "pid": integer("pid"),
    "timestamp_ns": unsigned("timestamp"),
    "start_ns": unsigned("start_timestamp"),
    "end_ns": unsigned("end_timestamp"),
    "agent": unsigned("agent_id", "handle"),
    "src_agent": unsigned("src_agent", "handle"),
    "dst_agent": unsigned("dst_agent", "handle"),
    **{
        name: unsigned(name, "handle", lenient=True)
        for name in ("address", "start_address", "end_address")
    },
    "dropped": integer("count"),
}
_PC_SAMPLE = {
    "index": integer("inst_index"),
    "timestamp_ns": unsigned("record", "timestamp", required=True),
    "dispatch_id": integer("record", "dispatch_id"),
    "correlation_id": integer("record", "corr_id", "internal"),
    "exec_mask": unsigned("record", "exec_mask"),
    "code_object_id": integer("record", "pc", "code_object_id"),
    "code_object_offset": unsigned("record", "pc", "code_object_offset"),
}
_STOCHASTIC = {
    **_PC_SAMPLE,
    "wave_issued": boolean("record", "wave_issued"),
    "instruction_type": text("record", "inst_type"),
    "stall_reason": text("record", "snapshot", "stall_reason"),
    "wave_count": integer("record", "wave_cnt"),
}


def event_rows(process: JsonProcess) -> Iterator[Rows]:
    calls_so_far = 0
    for name, node in process.record_lists.items():
        if name in _READERS:
            process.caps.require_records(process.origin, f"{name} records", node.count)
            yield from _READERS[name](process, node)
        elif name.endswith(("_api", "_api_ext")) or name == "ompt":
            process.caps.require_records(process.origin, f"{name} records", node.count)
            yield from _calls(process, node, first_id=calls_so_far + 1)
            calls_so_far += node.count
        elif name not in COUNTER_LISTS:
            _warn_of_unknown(process, name, node.count)


def _warn_of_unknown(process: JsonProcess, kind: str, count: int) -> None:
    process.warn(f"Its {count} {kind[:40]} records are only in the raw copy.")


def _dispatches(process: JsonProcess, node: Node) -> Iterator[Rows]:
    for columns in process.batches(node, dispatch_fields()):
        rows = pa.record_batch(process.dispatches(columns))
        has_counters = "counter_collection" in process.record_lists
        yield "dispatches", process.replay.dispatches(rows) if has_counters else rows


def _calls(process: JsonProcess, node: Node, first_id: int) -> Iterator[Rows]:
    for columns in process.batches(node, {**_REGION, "args": _ARGUMENTS}):
        owners, positions, arguments = flatten(columns.pop("args"))
        ids = np.arange(first_id, first_id + len(columns["start_ns"]))
        first_id += len(ids)
        columns["event_id"] = pa.array(ids)
        yield from records.regions(_named(process, columns))
        if len(owners):
            placed = {"event_id": ids[owners], "position": positions}
            yield "api_args", pa.record_batch({**placed, **arguments})


def _markers(process: JsonProcess, node: Node) -> Iterator[Rows]:
    messages = process.text_by_key("strings", "marker_api")
    for columns in process.batches(node, _REGION):
        columns = _named(process, columns)
        # Naming calls have a message too, but go by their function, as they do in CSV.
        is_range = per_distinct(columns["category"], records.is_marker_domain, BOOL)
        message = messages.one(columns["correlation_id"].cast(UINT, safe=False), "text")
        message = null_where(pc.invert(is_range), message).cast(TEXT)
        columns["name"] = pc.coalesce(message, columns["name"].cast(TEXT)).dictionary_encode()
        yield from records.regions(columns)


def _named(process: JsonProcess, columns: records.Columns) -> records.Columns:
    columns["category"], columns["name"] = process.names(columns)
    columns["parent_id"] = null_where(pc.equal(columns["parent_id"], 0), columns["parent_id"])
    return columns


def _copies(process: JsonProcess, node: Node) -> Iterator[Rows]:
    for columns in process.batches(node, _COPY):
        _, columns["direction"] = process.names(columns)
        yield records.copies(columns)


def _allocations(process: JsonProcess, node: Node) -> Iterator[Rows]:
    for columns in process.batches(node, _ALLOCATION):
        _, columns["operation"] = process.names(columns)
        yield records.allocations(columns)


def _kfd_events(process: JsonProcess, node: Node) -> Iterator[Rows]:
    """One list holds instants, which have a `timestamp`, and spans."""
    untimed = 0
    for columns in process.batches(node, _KFD):
        for name in ("start_ns", "end_ns"):
            columns[name] = pc.coalesce(columns[name], columns["timestamp_ns"])
        columns["address"] = pc.coalesce(columns["address"], columns["start_address"])
        untimed += columns["start_ns"].null_count
        timed = column_dict(pa.record_batch(columns).filter(columns["start_ns"].is_valid()))
        timed["category"], timed["name"] = process.names(timed)
        yield records.kfd_events(timed)
    if untimed:
        _warn_of_unknown(process, "kfd", untimed)


def _host_trap_samples(process: JsonProcess, node: Node) -> Iterator[Rows]:
    return _pc_samples(process, process.batches(node, _PC_SAMPLE))


def _stochastic_samples(process: JsonProcess, node: Node) -> Iterator[Rows]:
    return _pc_samples(process, process.batches(node, _STOCHASTIC))


def _pc_samples(process: JsonProcess, batches: Iterator[records.Columns]) -> Iterator[Rows]:
    instructions = process.text_by_position("strings", "pc_sample_instructions")
    comments = process.text_by_position("strings", "pc_sample_comments")
    for columns in batches:
        index = columns.pop("index")
        columns["instruction"] = instructions.one(index, "text")
        columns["source"] = comments.one(index, "text")
        columns["agent"] = process.code_objects.one(columns["code_object_id"], "agent")
        yield records.pc_samples(columns)


_READERS: dict[str, Callable[[JsonProcess, Node], Iterator[Rows]]] = {
    "kernel_dispatch": _dispatches,
    "marker_api": _markers,
    "memory_copy": _copies,
    "memory_allocation": _allocations,
    "scratch_memory": _allocations,
    "kfd": _kfd_events,
    "pc_sample_host_trap": _host_trap_samples,
    "pc_sample_stochastic": _stochastic_samples,
}
