"""A database's metadata: the process, the host and the host's devices."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa

from roclake.formats.reader import Rows
from roclake.formats.rocpd.tableset import NO_AGENT, TableSet, as_list, as_object, as_text, signed
from roclake.formats.toolkit.sqlite.values import integers, texts
from roclake.schema.facts import Facts
from roclake.schema.tables import events

# The keys that roclake's exports add to `extdata`.
EXPORTED_FROM, LABELS, UUID_TEXT = "roclake_exported_from", "roclake_labels", "roclake_uuid"
UNRECORDED = "roclake_unrecorded"
"""Lists the values that were filled in only because AMD's tools need them."""
# Column -> its key in `Facts.details`.
NODE_DETAILS = {
    "machine_id": "machine_id",
    "hash": "machine_hash",
    "system_name": "os",
    "version": "os_build",
    "hardware_name": "cpu_arch",
}
PROCESS_DETAILS = {"ppid": "parent_pid", "start": "process_start_ns", "end": "process_end_ns"}
# Column of `agents` -> its key in the agent's JSON.
AGENT_PROPERTIES = {
    "location_id": "location_id",
    "cu_count": "cu_count",
    "xcc_count": "num_xcc",
    "wave_size": "wave_front_size",
    "max_clock_mhz": "max_engine_clk_fcompute",
}
# Every table always exists, so only the profiler's settings distinguish empty from not traced.
_TRACED_BY = {
    "dispatches": re.compile(r"ROCPROF_KERNEL_TRACE"),
    "api_calls": re.compile(r"ROCPROF_((?!MARKER)\w+_API|OMPT)_TRACE"),
    "kfd_events": re.compile(r"ROCPROF_KFD_(\w+_)?TRACE"),
    "markers": re.compile(r"ROCPROF_MARKER_API_TRACE"),
    "memory_copies": re.compile(r"ROCPROF_MEMORY_COPY_TRACE"),
    "memory_allocations": re.compile(r"ROCPROF_(MEMORY_ALLOCATION|SCRATCH_MEMORY)_TRACE"),
    "counters": re.compile(r"ROCPROF_COUNTER_COLLECTION"),
}
_ROCM_VARIABLES = ("ROCP_TOOL_LIBRARIES", "LD_PRELOAD", "ROCM_PATH")
_ROCM_FOLDER = re.compile(r"/rocm[-/](?:core-)?(\d+\.\d+(?:\.\d+)?)")
_AGENT = texts("type", "name", "product_name", "vendor_name", "extdata") | integers(
    "absolute_index", "logical_index", "type_index"
)


def facts(tables: TableSet, metadata: Mapping[str, str]) -> Facts:
    columns = integers("nid", "pid", *PROCESS_DETAILS) | texts("command", "environment", "extdata")
    process = next(tables.records("info_process", columns))
    nodes = tables.records(
        "info_node", integers("id") | texts("hostname", "release", *NODE_DETAILS)
    )
    node = max(nodes, key=lambda row: row["id"] == process["nid"], default={})
    variables = tables.json_object(process["environment"]).items()
    environment = {name: str(value) for name, value in variables if isinstance(value, str | int)}
    details = {key: node.get(column) for column, key in NODE_DETAILS.items()}
    details |= {key: process[column] for column, key in PROCESS_DETAILS.items()}
    extras = tables.json_object(process["extdata"])
    labels = as_object(extras.get(LABELS)).items()
    return Facts(
        guid=metadata.get("guid") or tables.suffix.lstrip("_").replace("_", "-") or None,
        host=node.get("hostname") or None,
        pid=process["pid"],
        command=None
        if "command" in as_list(extras.get(UNRECORDED))
        else process["command"] or None,
        environment=environment,
        wall_clock=_creation_time(metadata.get("schema_creation_time", "")),
        output_path=as_text(extras.get("output_path")),
        exported_from=as_text(extras.get(EXPORTED_FROM)),
        labels={key: value for key, value in labels if isinstance(value, str)},
        rocm_version=_rocm_version(environment),
        os_kernel=node.get("release") or None,
        format_version=metadata["schema_version"],
        details={key: str(value) for key, value in details.items() if value not in (None, "")},
    )


def is_on(setting: str) -> bool:
    return setting.lower() in ("1", "true", "on", "yes")


def traced_views(environment: Mapping[str, str]) -> set[str]:
    switched_on = [
        name for name, value in environment.items() if name.startswith("ROCPROF_") and is_on(value)
    ]
    return {view for view, switch in _TRACED_BY.items() if any(map(switch.fullmatch, switched_on))}


def agents(tables: TableSet) -> Iterator[Rows]:
    records = tables.records("info_agent", _AGENT)
    rows = [_agent(tables, row) for row in records if row["logical_index"] != NO_AGENT]
    yield (
        "agents",
        pa.RecordBatch.from_pylist(rows, events.AGENTS.schema).drop_columns("capture_id"),
    )


def _agent(tables: TableSet, row: dict[str, Any]) -> dict[str, Any]:
    # Skip the cache descriptions, which follow the properties and are fifty times their size.
    head, cut, rest = (row["extdata"] or "").partition(',"mem_banks":')
    is_whole = cut and '"uuid"' in head and head.count("{") == head.count("}") + 1
    properties = tables.json_object(head + "}" if is_whole else head + cut + rest)
    logical = row["logical_index"]
    agent = {
        "agent": row["absolute_index"] if logical is None else logical,
        "type": row["type"],
        "type_index": row["type_index"],
        "node_id": row["absolute_index"],
        "arch": row["name"] if row["type"] == "GPU" else None,
        "product": row["product_name"],
        "vendor": row["vendor_name"],
        # The column `uuid` is the PCI device id.
        "uuid": _uuid(properties.get(UUID_TEXT) or properties.get("uuid")),
        **{column: signed(properties.get(key)) for column, key in AGENT_PROPERTIES.items()},
    }
    unrecorded = as_list(properties.get(UNRECORDED))
    return {column: None if column in unrecorded else value for column, value in agent.items()}


def _uuid(recorded: Any) -> str | None:
    octets = as_object(as_object(recorded).get("bytes")).values()
    data = bytes((signed(octet) or 0) & 0xFF for octet in octets)
    return data.hex() if any(data) else as_text(recorded)


def _creation_time(text: str) -> datetime | None:
    with suppress(ValueError, OverflowError):
        moment = datetime.fromisoformat(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
    return None


def _rocm_version(environment: Mapping[str, str]) -> str | None:
    found = (_ROCM_FOLDER.search(environment.get(name, "")) for name in _ROCM_VARIABLES)
    return next((match[1] for match in found if match), environment.get("ROCM_VERSION"))
