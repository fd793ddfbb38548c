"""The tables of each schema version. A `*` after a column means NOT NULL."""

import re
from collections.abc import Iterator, Set
from enum import Enum
from importlib.resources import files
from itertools import filterfalse

import jinja2

from roclake.formats.rocpd import overflow

_OWNER = "nid* pid*"
_SPAN = "start* end*"
_SPAN_IDS = "start_id* end_id*"
_SHAPE = " ".join(f"{of}_size_{axis}*" for of in ("workgroup", "grid") for axis in "xyz")
_LAUNCH = f"private_segment_size group_segment_size {_SHAPE} region_name_id event_id"
_TRANSFER = "name_id* dst_agent_id dst_address src_agent_id src_address size*"
_UNAME = "system_name hostname release version hardware_name domain_name"
_RUN = "init fini start end command environment*"
_AGENT = f"{_OWNER} type absolute_index logical_index type_index uuid name"
_COUNTER = f"{_OWNER} agent_id target_arch event_code instance_id name* symbol*"
_MEANING = (
    "description long_description component units value_type block expression "
    "is_constant is_derived"
)
_EVENT = "category_id stack_id parent_stack_id correlation_id"

_VERSION_3 = {
    "metadata": "tag* value*",
    "string": "string*",
    "info_node": f"hash* machine_id* {_UNAME}",
    "info_process": f"nid* ppid pid* {_RUN}",
    "info_thread": "nid* ppid pid* tid* name start end",
    "info_agent": f"{_AGENT} model_name vendor_name product_name user_name",
    "info_queue": f"{_OWNER} name",
    "info_stream": f"{_OWNER} name",
    "info_pmc": f"{_COUNTER} {_MEANING}",
    "info_code_object": f"{_OWNER} agent_id uri load_base load_size load_delta storage_type",
    "info_kernel_symbol": f"{_OWNER} code_object_id* kernel_name display_name kernel_object "
    "kernarg_segment_size kernarg_segment_alignment group_segment_size private_segment_size "
    "sgpr_count arch_vgpr_count accum_vgpr_count",
    "track": "nid* pid tid name_id",
    "event": f"{_EVENT} call_stack* line_info*",
    "arg": "event_id* position* type* name* value",
    "pmc_event": "event_id pmc_id* value",
    "region": f"{_OWNER} tid* {_SPAN} name_id* event_id",
    "sample": "track_id* timestamp* event_id",
    "kernel_dispatch": f"{_OWNER} tid agent_id* kernel_id* dispatch_id* queue_id* stream_id* "
    f"{_SPAN} {_LAUNCH}",
    "memory_copy": f"{_OWNER} tid {_SPAN} {_TRANSFER} queue_id stream_id region_name_id event_id",
    "memory_allocate": f"{_OWNER} tid agent_id type level {_SPAN} address size* "
    "queue_id stream_id event_id",
}
_VERSION_4 = _VERSION_3 | {
    "info_node": f"hash* machine_id* name {_UNAME}",
    "info_process": f"nid* ppid pid* name {_RUN}",
    "info_agent": f"{_AGENT} generic_name model_name vendor_name product_name",
    "info_pmc": f"{_COUNTER} qualifier {_MEANING}",
    "track": "nid* ppid pid tid agent_id queue_id stream_id name_id",
    "event": _EVENT,
    "region": f"track_id* name_id* {_SPAN_IDS} event_id",
    "sample": "track_id* name_id* timestamp_id* event_id",
    "kernel_dispatch": f"track_id* kernel_id* dispatch_id* {_SPAN_IDS} {_LAUNCH}",
    "memory_copy": f"track_id* {_SPAN_IDS} {_TRANSFER} region_name_id event_id",
    "memory_allocate": f"track_id* type level {_SPAN_IDS} name_id* address size* "
    "region_name_id event_id",
    "timestamp": "value* phase track_id",
    "info_category": "name*",
    "info_address_range": f"{_OWNER} address_base address_low address_high",
    "info_source_code": f"{_OWNER} address_id file line_number lines* instructions*",
    "info_pc": f"{_OWNER} function* address_id file line",
    "call_stack": "event_id* pc_id depth*",
    "line_info": "event_id* source_code_id pc_id",
}


class Addition(Enum):
    """What schema 3.1.0 has beyond 3.0.0."""

    GRAPHS = "graph launches"
    HIP_EVENTS = "HIP events"
    STREAMED_COUNTERS = "streamed counters"
    PC_SAMPLES = "PC samples"


_ADDITIONS = {
    Addition.GRAPHS: {
        "kernel_dispatch": "graph_exec_id* graph_node_id*",
        "memory_copy": "graph_exec_id* graph_node_id*",
        "graph_launch": f"{_OWNER} tid agent_id queue_id {_SPAN} graph_exec_id* "
        "kernel_dispatch_count* event_id",
    },
    Addition.HIP_EVENTS: {
        "hip_event": f"{_OWNER} tid {_SPAN} name_id* agent_id queue_id stream_id "
        "hip_event_handle* source_queue_id event_id",
    },
    Addition.STREAMED_COUNTERS: {
        "pmc_event": "sample_id",
        "info_pmc": "spm_support xcc shader_engine shader_array wgp instance",
    },
    Addition.PC_SAMPLES: {
        "event": "parent_id",
        "gpu_pc_sample": f"timestamp* {_OWNER} tid agent_id event_id* dispatch_id correlation_id "
        "exec_mask code_object_id code_object_offset wave_issued inst_type stall_reason wave_count",
        "disassembly_data": f"{_OWNER} code_object_id code_object_offset instruction comment",
        "info_blob_schema": f"{_OWNER} name* source_table* description byte_order alignment* "
        "struct_size* version*",
        "info_blob_field": "schema_id* name* offset* size* data_type* is_signed* description",
        "blob_event": f"{_OWNER} event_id* schema_id* blob*",
    },
}

_WITHOUT_EXTDATA = (
    *("metadata", "string", "info_node", "timestamp"),
    *("gpu_pc_sample", "disassembly_data", "blob_event"),
)
# The first pattern that matches `table.column` decides.
_TYPES = {
    r"info_blob_schema\.version": "INTEGER",
    r"pmc_event\.value": "REAL",
    r"info_pmc\.event_code": "INT",
    r".*\.blob": "BLOB",
    r".*\.(extdata|environment|call_stack|line_info|lines|instructions)": "JSONB",
    r"timestamp\.value|.*\.(init|fini|start|end|timestamp)": "BIGINT",
    r".*\.(hash|load_\w+|address_(base|low|high))": "BIGINT",
    r".*\.(\w*name|\w*description|(value_|storage_|data_)?type|tag|value|string|level)": "TEXT",
    r".*\.(machine_id|release|version|command|uri)": "TEXT",
    r".*\.(symbol|target_arch|component|units|block|expression)": "TEXT",
    r".*\.(qualifier|file|function|exec_mask|instruction|comment|source_table|byte_order)": "TEXT",
    r".*": "INTEGER",
}
_REFERENCES = {
    r"info_process\.pid|info_thread\.tid|(gpu_pc_sample|disassembly_data)\.code_object_id": "",
    r".*\.nid": "info_node",
    r".*\.pid": "info_process",
    r".*\.tid": "info_thread",
    r".*\.(src_|dst_)?agent_id": "info_agent",
    r".*\.(region_)?name_id": "string",
    r".*\.(start|end|timestamp)_id": "timestamp",
    r".*\.(event|parent)_id": "event",
    r".*\.kernel_id": "info_kernel_symbol",
    r".*\.address_id": "info_address_range",
    r".*\.schema_id": "info_blob_schema",
    **{rf".*\.{name}_id": name for name in ("track", "sample")},
    **{
        rf".*\.{name}_id": f"info_{name}"
        for name in ("queue", "stream", "pmc", "pc", "code_object", "source_code", "category")
    },
    r".*": "",
}


class Schema:
    def __init__(self, major: int, guid: str, additions: Set[Addition]) -> None:
        """Version 3 stays the released 3.0.0 unless an addition is needed; then it is 3.1.0."""
        self.major, self.guid = major, guid
        self.suffix = "_" + re.sub(r"[^0-9A-Za-z]", "_", guid)
        self.additions = [a for a in Addition if a in additions or (additions and major == 3)]
        self.version = "4.0.0"
        if major == 3:
            self.version = "3.1.0" if additions else "3"
        tables = dict(_VERSION_4 if major == 4 else _VERSION_3)
        self.overflow: dict[str, list[str]] = {}
        """The columns of `tables` that version 4 lacks, and keeps in `extdata`."""
        for addition in self.additions:
            for table, columns in _ADDITIONS[addition].items():
                if major == 3 or table in overflow.TABLES:
                    tables[table] = f"{tables.get(table, '')} {columns}"
                if major == 4 and table in overflow.TABLES:
                    self.overflow[table] = columns.replace("*", "").split()
        self.tables: dict[str, dict[str, bool]] = {}
        """For each table, its columns after `id` and `guid`, and whether each is required."""
        for table, columns in tables.items():
            self.tables[table] = {name.rstrip("*"): name.endswith("*") for name in columns.split()}
            if table not in _WITHOUT_EXTDATA:
                self.tables[table]["extdata"] = table != "pmc_event"

    def is_in_events(self, table: str) -> bool:
        return table in self.overflow and table in overflow.WHOLE_TABLES

    def stored(self, table: str) -> str:
        return f"rocpd_{table}{self.suffix}"

    def type_of(self, table: str, column: str) -> str:
        return _first_match(_TYPES, table, column)

    def create_tables(self) -> Iterator[str]:
        guid = "'" + self.guid.replace("'", "''").replace("\0", "") + "'"
        for table in filterfalse(self.is_in_events, self.tables):
            columns = [c for c in self.tables[table] if c not in self.overflow.get(table, ())]
            definitions = ["id INTEGER NOT NULL PRIMARY KEY"]
            if table != "metadata":
                definitions.append(f"guid TEXT NOT NULL DEFAULT {guid}")
            definitions += [self._definition(table, column) for column in columns]
            yield f"CREATE TABLE {self.stored(table)} ({', '.join(definitions)})"

    def create_views(self) -> str:
        template = files(__package__).joinpath("views.sql.jinja").read_text(encoding="utf-8")
        views = jinja2.Template(template, undefined=jinja2.StrictUndefined)
        return views.render(schema=self, overflow_prefix=overflow.CATEGORY_PREFIX)

    def _definition(self, table: str, column: str) -> str:
        kind = self.type_of(table, column)
        words = [f'"{column}" {kind}']
        if self.tables[table][column]:
            words.append("NOT NULL")
        if kind == "JSONB":
            words.append("DEFAULT '[]'" if column in ("lines", "instructions") else "DEFAULT '{}'")
        if target := _first_match(_REFERENCES, table, column):
            # Only version 4 has a table of categories.
            target = target if target in self.tables else "string"
            words.append(f"REFERENCES {self.stored(target)} (id)")
        return " ".join([*words, "UNIQUE"] if table == "string" else words)


def _first_match(rules: dict[str, str], table: str, column: str) -> str:
    return next(found for rule, found in rules.items() if re.fullmatch(rule, f"{table}.{column}"))
