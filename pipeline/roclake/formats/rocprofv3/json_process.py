"""One process of a `results.json`: its lists of records, and the tables that their ids refer to."""

from collections.abc import Iterator, Mapping
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from roclake.formats.reader import Capture, Rows
from roclake.formats.rocprofv3.agents import MAX_AGENTS, agent_table
from roclake.formats.rocprofv3.records import Columns
from roclake.formats.rocprofv3.replay import Replay
from roclake.formats.toolkit.arrow.columns import (
    column_dict,
    constant,
    null_where,
)
from roclake.formats.toolkit.json import Field, Node, integer, records, text, unsigned
from roclake.schema.tables.table import INT, TEXT, UINT
from roclake.settings.caps import Caps
from roclake.support.errors import CaptureRefused

_AGENT_TYPES = {1: "CPU", 2: "GPU", 3: "NIC"}
_UUID_BYTES = 16
_AGENT = {
    "handle": unsigned("id", "handle"),
    "agent": integer("logical_node_id"),
    "type": integer("type"),
    "node_id": integer("node_id"),
    "name": text("name"),
    "product": text("product_name"),
    "vendor": text("vendor_name"),
    "location_id": integer("location_id"),
    "cu_count": integer("cu_count"),
    "xcc_count": integer("num_xcc"),
    "wave_size": integer("wave_front_size"),
    "gpu_clock_mhz": integer("max_engine_clk_fcompute"),
    "cpu_clock_mhz": integer("max_engine_clk_ccompute"),
    **{f"uuid{n}": integer("uuid", "bytes", f"value{n}", lenient=True) for n in range(_UUID_BYTES)},
}
_CODE_OBJECT = {
    "code_object_id": integer("code_object_id"),
    "agent": unsigned("agent_id", "handle"),
    "uri": text("uri"),
    "load_base": unsigned("load_base"),
    "load_size": unsigned("load_size"),
    "load_delta": integer("load_delta", lenient=True),
}
_SYMBOL = {
    "kernel_name": text("formatted_kernel_name"),
    "mangled_name": text("kernel_name"),
    "code_object_id": integer("code_object_id"),
    "vgpr_count": integer("arch_vgpr_count"),
    "accum_vgpr_count": integer("accum_vgpr_count"),
    "sgpr_count": integer("sgpr_count"),
}
_KIND = {"name": text("kind"), "operations": records("operations", fields={"name": text()})}
_OPERATION_BITS = 32
_CLOCKS = {"start_ns", "end_ns", "timestamp_ns"}


class IdIndex:
    def __init__(self, keys: pa.Array, values: Columns) -> None:
        """An in-memory index by id. If a key is repeated, the first row wins."""
        rows = np.flatnonzero(keys.is_valid().to_numpy(zero_copy_only=False))
        self._keys, firsts = np.unique(keys.drop_null().to_numpy(), return_index=True)
        self._rows = rows[firsts]
        self._values = values

    def find(self, ids: pa.Array, *names: str) -> Columns:
        """The named values of each id, null if it is unknown. Text comes dictionary-encoded."""
        coded = ids.dictionary_encode()
        rows = self._rows_of(coded.dictionary)
        found = {}
        for name in names:
            values = self._values[name].take(rows)
            if pa.types.is_large_string(values.type) or values.type == TEXT:
                values = values.cast(TEXT).dictionary_encode()
            found[name] = values.take(coded.indices)
        return found

    def one(self, ids: pa.Array, name: str) -> pa.Array:
        return self.find(ids, name)[name]

    def _rows_of(self, distinct: pa.Array) -> pa.Array:
        if not len(self._keys):
            return pa.nulls(len(distinct), pa.int64())
        wanted = distinct.to_numpy()
        places = np.searchsorted(self._keys, wanted).clip(max=len(self._keys) - 1)
        return pa.array(self._rows[places], mask=self._keys[places] != wanted)


def flatten(lists: pa.Array) -> tuple[NDArray[np.int64], NDArray[np.int64], Columns]:
    """For each item of a column of lists: its row, its position in that row, and its fields."""
    lengths = lists.value_lengths().fill_null(0).to_numpy().astype(np.int64)
    owners = np.repeat(np.arange(len(lengths)), lengths)
    positions = np.arange(len(owners)) - (lengths.cumsum() - lengths)[owners]
    return owners, positions, column_dict(pa.RecordBatch.from_struct_array(lists.flatten()))


def dispatch_fields(*within: str) -> dict[str, Field]:
    """Counter records hold a dispatch under `dispatch_data`; a kernel record is one."""
    info = (*within, "dispatch_info")
    return {
        "start_ns": unsigned(*within, "start_timestamp", required=not within),
        "end_ns": unsigned(*within, "end_timestamp", required=not within),
        "correlation_id": integer(*within, "correlation_id", "internal"),
        "region_name": unsigned(*within, "correlation_id", "external", lenient=True),
        "tid": integer("thread_id"),
        "stream": integer("stream_id", "handle"),
        "agent": unsigned(*info, "agent_id", "handle"),
        "queue": integer(*info, "queue_id", "handle"),
        "kernel_id": integer(*info, "kernel_id", required=True),
        "dispatch_id": integer(*info, "dispatch_id"),
        "scratch_bytes": integer(*info, "private_segment_size"),
        "lds_bytes": integer(*info, "group_segment_size"),
        **{f"grid_{axis}": integer(*info, "grid_size", axis) for axis in "xyz"},
        **{f"workgroup_{axis}": integer(*info, "workgroup_size", axis) for axis in "xyz"},
    }


class JsonProcess:
    def __init__(self, node: Node, origin: str, caps: Caps, capture: Capture) -> None:
        self.node, self.origin, self.caps, self.capture = node, origin, caps, capture
        self.replay = Replay(capture)

    def warn(self, warning: str) -> None:
        if warning not in self.capture.warnings:
            self.capture.warnings.append(warning)

    def list_at(self, *keys: str) -> Node | None:
        """None if it is absent or empty: lists are written even for what was not traced."""
        node = self.node.get(*keys)
        return node if node and node.count else None

    @cached_property
    def record_lists(self) -> dict[str, Node]:
        sections = filter(None, map(self.node.get, ("buffer_records", "callback_records")))
        return {
            name: node
            for section in sections
            for name, node in section.members.items()
            if node.count
        }

    @property
    def has_timed_records(self) -> bool:
        """Early versions write counter records without times."""
        if self.record_lists.keys() == {"counter_collection"}:
            first = next(self.record_lists["counter_collection"].elements())
            return first.get("dispatch_data", "start_timestamp") is not None
        return bool(self.record_lists)

    def batches(self, node: Node, fields: Mapping[str, Field]) -> Iterator[Columns]:
        """Records with their agents, times and pid converted to the lake's form."""
        for table in node.tables(fields):
            yield self.resolved(column_dict(table))

    def resolved(self, columns: Columns) -> Columns:
        for name in columns.keys() & {"agent", "src_agent", "dst_agent"}:
            columns[name] = self.agents.one(columns[name], "agent")
        for name in columns.keys() & _CLOCKS:
            unset = pc.greater_equal(columns[name], pa.scalar(2**63, UINT))
            columns[name] = null_where(unset, columns[name]).cast(INT)
        if "tid" in columns:
            columns["pid"] = constant(self.capture.facts.pid, len(columns["tid"]))
        return columns

    def dispatches(self, columns: Columns) -> Columns:
        named = {**columns, **self._symbols.find(columns["kernel_id"], *_SYMBOL)}
        named["region_name"] = self._renames.one(columns["region_name"], "text")
        if named["kernel_name"].null_count:
            self.warn("Some dispatches have a kernel id that kernel_symbols does not list.")
        return named

    def names(self, columns: Columns) -> tuple[pa.Array, pa.Array]:
        """Take `kind` and `operation` out of the columns, and give their names."""
        kinds, operations = columns.pop("kind"), columns.pop("operation")
        keys = pc.bit_wise_or(pc.shift_left(kinds, _OPERATION_BITS), operations)
        by_kind, by_operation = self._names
        found = by_kind.one(kinds, "name"), by_operation.one(keys, "name")
        if found[1].null_count:
            self.warn("Some records have an operation that strings.buffer_records does not list.")
        return found

    def table(self, keys: tuple[str, ...], fields: Mapping[str, Field]) -> Columns:
        """A whole list. Text is large strings, since all of it together may pass 2 GiB."""
        schema = pa.schema(
            (name, pa.large_string() if field.type == TEXT else field.type)
            for name, field in fields.items()
        )
        tables = []
        if node := self.list_at(*keys):
            self.caps.require_records(
                self.origin, f"entries of {keys[-1]}", node.count, detail=True
            )
            tables = [table.cast(schema) for table in node.tables(fields)]
        return column_dict(pa.concat_tables(tables or [schema.empty_table()]))

    def text_by_key(self, *keys: str) -> IdIndex:
        columns = self.table(keys, {"key": unsigned("key"), "text": text("value")})
        return IdIndex(columns.pop("key"), columns)

    def text_by_position(self, *keys: str) -> IdIndex:
        texts = self.table(keys, {"text": text()})["text"]
        blank = pc.equal(texts, "")
        return IdIndex(pa.array(np.arange(len(texts))), {"text": null_where(blank, texts)})

    def context_rows(self) -> Iterator[Rows]:
        if self._agent_rows:
            yield "agents", agent_table(self._agent_rows)
        if len(self._code_objects):
            yield "code_objects", self._code_objects

    @cached_property
    def agents(self) -> IdIndex:
        """By handle, which is a number that changes from run to run."""
        handles = pa.array([row["handle"] for row in self._agent_rows], UINT)
        return IdIndex(
            handles, {"agent": pa.array([row["agent"] for row in self._agent_rows], INT)}
        )

    @cached_property
    def code_objects(self) -> IdIndex:
        return IdIndex(self._code_objects["code_object_id"], column_dict(self._code_objects))

    @cached_property
    def _agent_rows(self) -> list[dict[str, object]]:
        node = self.list_at("agents")
        if node and node.count > MAX_AGENTS:
            cause = f"it lists over {MAX_AGENTS} agents"
            raise CaptureRefused(self.origin, cause, "Ingest the profiler's own file")
        rows = node.table(_AGENT).to_pylist() if node else []
        for row in rows:
            uuid = bytes((row.pop(f"uuid{n}") or 0) & 0xFF for n in range(_UUID_BYTES))
            row["uuid"] = uuid.hex() if any(uuid) else None
            row["type"] = _AGENT_TYPES.get(row["type"])
            if row["agent"] is None:
                row["agent"] = row["node_id"]
        return rows

    @cached_property
    def _code_objects(self) -> pa.RecordBatch:
        rows = pa.record_batch(self.resolved(self.table(("code_objects",), _CODE_OBJECT)))
        # The list is indexed by id, with blank entries for unused ids.
        return rows.filter(pc.greater(rows["code_object_id"], 0))

    @cached_property
    def _symbols(self) -> IdIndex:
        columns = self.table(("kernel_symbols",), {"key": integer("kernel_id"), **_SYMBOL})
        if columns["kernel_name"].null_count:
            columns["kernel_name"] = pc.coalesce(columns["kernel_name"], columns["mangled_name"])
        return IdIndex(columns.pop("key"), columns)

    @cached_property
    def _renames(self) -> IdIndex:
        return self.text_by_key("strings", "correlation_id", "external")

    @cached_property
    def _names(self) -> tuple[IdIndex, IdIndex]:
        """Kinds and operations are numbered by position, differently in each version."""
        kinds = self.table(("strings", "buffer_records"), _KIND)
        owners, positions, operations = flatten(kinds["operations"])
        keys = pa.array((owners << _OPERATION_BITS) | positions)
        return IdIndex(pa.array(np.arange(len(kinds["name"]))), kinds), IdIndex(keys, operations)
