"""The `callback_records` of a `results.json`: counters per dispatch, and streamed (SPM) ones."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from roclake.formats.reader import Rows
from roclake.formats.rocprofv3 import records
from roclake.formats.rocprofv3.json_process import IdIndex, JsonProcess, dispatch_fields, flatten
from roclake.formats.rocprofv3.records import Columns
from roclake.formats.toolkit import json as json_stream
from roclake.formats.toolkit.arrow.columns import (
    FirstRows,
    column_dict,
    constant,
    map_text,
    null_where,
)
from roclake.formats.toolkit.json import Node, boolean, integer, number, text, unsigned
from roclake.schema.tables.table import INT, TEXT, UINT

COUNTER_LISTS = ("counter_collection", "spm_counter_collection")

_DESCRIPTION = {
    "counter_name": text("name"),
    "description": text("description"),
    "unit": text("units"),
    "block": text("block"),
    "expression": text("expression"),
    "is_derived": boolean("is_derived", lenient=True),
}
_DIMENSIONS = json_stream.records(
    "dimensions", fields={"name": text("dimension_name"), "index": integer("index")}
)
_INSTANCES = json_stream.records(
    "instances", fields={"id": unsigned("instance_id"), "dimensions": _DIMENSIONS}
)
_VALUE = {
    "counter_id": unsigned("counter_id", "handle", required=True),
    "value": number("value"),
}
_SAMPLE = {
    **_VALUE,
    "timestamp_ns": unsigned("timestamp", required=True),
    "place": unsigned("instance_id"),
}
_SAMPLED_DISPATCH = {
    "agent": unsigned("dispatch_data", "dispatch_info", "agent_id", "handle"),
    "dispatch_id": integer("dispatch_data", "dispatch_info", "dispatch_id"),
}
# Where an instance id keeps each coordinate: its lowest bit, and how many it has.
_PLACE_BITS = {
    "xcc": (0, 6),
    "shader_engine": (12, 6),
    "shader_array": (24, 6),
    "wgp": (30, 6),
    "instance": (36, 10),
}
_NO_SAMPLE = float(2**64)
_FEW_COLLECTIONS = 1000


def counter_rows(process: JsonProcess) -> Iterator[Rows]:
    per_dispatch, streamed = map(process.record_lists.get, COUNTER_LISTS)
    if not (per_dispatch or streamed):
        return
    described = process.table(("counters",), {"key": unsigned("id", "handle"), **_DESCRIPTION})
    names = IdIndex(described.pop("key"), described)
    if len(described["counter_name"]):
        yield _counter_info(described)
    if per_dispatch:
        yield from _per_dispatch(process, per_dispatch, names)
    if streamed:
        yield from _streamed(process, streamed, names)


def _counter_info(described: Columns) -> Rows:
    """Deduplicate by name, since each GPU lists the same counters."""
    codes = described["counter_name"].dictionary_encode().indices
    firsts = pa.record_batch(described).take(FirstRows().among(codes))
    columns = column_dict(firsts)
    for name in ("description", "unit", "block", "expression"):
        columns[name] = map_text(columns[name], lambda written: written or None)
    return "counter_info", pa.record_batch(columns)


def _per_dispatch(process: JsonProcess, node: Node, names: IdIndex) -> Iterator[Rows]:
    fields = dispatch_fields("dispatch_data")
    fields["values"] = json_stream.records("records", fields=_VALUE)
    first_rows = FirstRows()
    for columns in process.batches(node, fields):
        owners, _, values = flatten(columns.pop("values"))
        dispatches = process.dispatches(columns)
        if "kernel_dispatch" not in process.record_lists:
            firsts = first_rows.among(dispatches["dispatch_id"])
            yield "dispatches", pa.record_batch(dispatches).take(firsts)
            process.capture.notes["dispatches"] = records.FROM_COUNTERS
        counters = {
            **{name: dispatches[name].take(owners) for name in ("dispatch_id", "kernel_name")},
            "agent": dispatches["agent"].take(owners),
            "counter_name": _counter_names(process, names, values["counter_id"]),
            "instance": _instance_numbers(owners, values["counter_id"]),
            "value": values["value"],
        }
        rows = pa.record_batch(counters)
        yield from process.replay.counters(rows, _of_later_pass(process, rows, owners))


def _of_later_pass(
    process: JsonProcess, rows: pa.RecordBatch, owners: NDArray[np.int64]
) -> NDArray[np.bool_]:
    """Mask the values of later replay passes. A record is one pass, so instance 0 decides."""
    firsts = np.flatnonzero(rows["instance"].to_numpy() == 0)
    names = rows["counter_name"]
    repeated = process.replay.repeated(rows["dispatch_id"].take(firsts), names.take(firsts))
    if not repeated.any():
        return np.zeros(len(rows), bool)
    readings = owners * (len(names.dictionary) + 1) + names.indices.fill_null(-1).to_numpy()
    return np.isin(readings, readings[firsts[repeated]])


def _counter_names(process: JsonProcess, names: IdIndex, ids: pa.Array) -> pa.Array:
    found = names.one(ids, "counter_name")
    if found.null_count:
        process.warn("Some values have a counter id that the list of counters lacks.")
    return found


def _instance_numbers(owners: NDArray[np.int64], counter_ids: pa.Array) -> NDArray[np.int64]:
    """Values are unlabelled, so number them by position within their dispatch and counter."""
    coded = counter_ids.dictionary_encode()
    groups = owners * len(coded.dictionary) + coded.indices.to_numpy()
    order = np.argsort(groups, kind="stable")
    ordered = groups[order]
    numbers = np.empty(len(order), np.int64)
    numbers[order] = np.arange(len(order)) - np.searchsorted(ordered, ordered)
    return numbers


def _streamed(process: JsonProcess, node: Node, names: IdIndex) -> Iterator[Rows]:
    listed = _listed_places(process)
    for columns in _samples(node):
        columns = process.resolved(columns)
        columns["counter_name"] = _counter_names(process, names, columns["counter_id"])
        columns["kind"] = constant("streamed", len(columns["value"]))
        # The sampler writes 2^64 - 1 where it has no value.
        missed = pc.greater_equal(columns["value"], _NO_SAMPLE)
        columns["value"] = null_where(missed, columns["value"])
        columns |= _places(columns.pop("place"), listed)
        yield "counter_samples", pa.record_batch(columns)


def _samples(node: Node) -> Iterator[Columns]:
    """There may be many short collections, or a few that are each too long to hold."""
    if node.count > _FEW_COLLECTIONS:
        fields = {**_SAMPLED_DISPATCH, "samples": json_stream.records("records", fields=_SAMPLE)}
        for table in node.tables(fields):
            outer = column_dict(table)
            owners, _, samples = flatten(outer.pop("samples"))
            yield samples | {name: column.take(owners) for name, column in outer.items()}
        return
    for collection in node.elements():
        outer = {name: _scalar(collection, field) for name, field in _SAMPLED_DISPATCH.items()}
        for table in collection["records"].tables(_SAMPLE):
            yield column_dict(table) | {name: pa.repeat(v, len(table)) for name, v in outer.items()}


def _scalar(collection: Node, field: json_stream.Field) -> pa.Scalar:
    node = collection.get(*map(str, field.path))
    value = node.load() if node else None
    highest = 2**64 if field.type == UINT else 2**63
    return pa.scalar(value if type(value) is int and 0 <= value < highest else None, field.type)


def _listed_places(process: JsonProcess) -> dict[str, IdIndex]:
    """The coordinates that the list of counters gives for each instance id."""
    _, _, instances = flatten(process.table(("counters",), {"instances": _INSTANCES})["instances"])
    owners, _, dimensions = flatten(instances["dimensions"])
    ids, places = instances["id"].take(owners), {}
    for axis in _PLACE_BITS:
        along = pc.equal(dimensions["name"], f"DIMENSION_{axis.upper()}")
        places[axis] = IdIndex(ids.filter(along), {"index": dimensions["index"].filter(along)})
    return places


def _places(ids: pa.Array, listed: dict[str, IdIndex]) -> Columns:
    """Each sample's coordinates: as listed, or else as packed into its instance id."""
    coded = ids.dictionary_encode()
    place = {}
    for axis, (lowest_bit, bits) in _PLACE_BITS.items():
        packed = pa.array((coded.dictionary.to_numpy() >> lowest_bit) % 2**bits).cast(INT)
        if axis in ("shader_array", "wgp"):
            # Most chips have neither, and then these bits are zero.
            packed = null_where(pc.equal(packed, 0), packed)
        place[axis] = pc.coalesce(listed[axis].one(coded.dictionary, "index"), packed)
    scopes = map(records.scope, place.pop("shader_array").to_pylist(), place.pop("wgp").to_pylist())
    place["scope"] = pa.array(scopes, TEXT).dictionary_encode()
    return {name: column.take(coded.indices) for name, column in place.items()}
