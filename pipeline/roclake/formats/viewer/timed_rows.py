"""A capture that is timed in nanoseconds, as rows of the lake's views."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from roclake.formats.reader import Rows
from roclake.formats.rocprofv3.records import pc_samples
from roclake.formats.viewer import cells
from roclake.formats.viewer.layout import SAMPLE_COLUMNS, STOCHASTIC_COLUMNS, UNKNOWN_ARCHITECTURE
from roclake.formats.viewer.model import Model, SamplePlace
from roclake.schema.tables import TABLES
from roclake.schema.tables.table import INT, NAME, TEXT, UINT

# The ids of the viewer's importers: process:agent:queue:dispatch for CSV, and
# table:guid:node:process:dispatch:row for rocpd.
_CSV_PID, _CSV_DISPATCH = "^{}(?::[^:]*){3}$", "^(?:[^:]*:){3}{}$"
_ROCPD_PID, _ROCPD_DISPATCH = "^(?:[^:]*:){3}{}:[^:]*:[^:]*$", "^(?:[^:]*:){4}{}:[^:]*$"
_AXES = {"x": r"^{} × \d+ × \d+$", "y": r"^\d+ × {} × \d+$", "z": r"^\d+ × \d+ × {}$"}
_RESOURCES = {"vgpr": "vgpr_count", "sgpr": "sgpr_count"}


def timed_rows(model: Model, warn: Callable[[str], None]) -> Iterator[Rows]:
    """An empty list is treated as not collected: the archive cannot tell the two apart."""
    calls = _calls(model)
    dispatches = _dispatches(model, calls)
    is_marker = pc.match_substring(calls["category"], "MARKER").fill_null(False)
    tables = {
        "agents": _agents(model, dispatches),
        "dispatches": dispatches,
        "api_calls": calls.filter(pc.invert(is_marker)),
        "markers": calls.filter(is_marker),
        "counters": _counters(model, dispatches, warn),
        "code_objects": _code_objects(model.lists["codeObjects"]),
        "counter_samples": _monitors(model),
    }
    yield from ((view, rows) for view, rows in tables.items() if len(rows))
    yield from _series(model)
    for columns in model.observations():
        yield _samples(model, columns)


def _span(model: Model, rows: pa.Table) -> dict[str, Any]:
    return {"start_ns": model.times(rows["start"]), "end_ns": model.times(rows["end"])}


def _ids_or_generated(recorded: Any) -> Any:
    """Generate ids from 1 only if no row has one, so that they cannot collide."""
    if recorded.null_count < len(recorded):
        return recorded
    return pa.array(np.arange(1, len(recorded) + 1))


def _calls(model: Model) -> pa.Table:
    rows = model.lists["hostCalls"]
    columns = {
        "name": cells.null_if(rows["name"]),
        "category": rows["category"],
        "pid": cells.integer_in(rows["pid"]),
        "tid": cells.integer_in(rows["tid"]),
        "correlation_id": _ids_or_generated(rows["correlationId"]),
        "parent_id": rows["parentId"],
    }
    return pa.table(columns | _span(model, rows))


def _dispatches(model: Model, calls: pa.Table) -> pa.Table:
    rows = model.lists["dispatches"]
    ids = rows["id"]
    operations = model.lists["hostCalls"]["operations"].combine_chunks()
    launch = pc.index_in(ids, operations.flatten().field("value"))
    launched_by = calls["correlation_id"].take(pc.list_parent_indices(operations).take(launch))
    number = pc.coalesce(*(cells.integer_in(ids, p) for p in (_CSV_DISPATCH, _ROCPD_DISPATCH)))
    columns = {
        "dispatch_id": _ids_or_generated(number),
        "pid": pc.coalesce(*(cells.integer_in(ids, p) for p in (_CSV_PID, _ROCPD_PID))),
        "tid": rows["tid"],
        "kernel_name": cells.null_if(rows["kernel"]),
        "agent": cells.last_integer(rows["agent"]),
        "queue": cells.last_integer(rows["queue"]),
        "correlation_id": pc.coalesce(rows["correlationId"], launched_by),
        "stream": rows["stream"],
        # The viewer has one figure for LDS. A roclake export adds the static and launch sizes.
        "static_lds_bytes": rows["staticLds"],
        "lds_bytes": pc.if_else(
            rows["staticLds"].is_null(), cells.signed(rows["lds"]), rows["launchLds"]
        ),
        "scratch_bytes": cells.signed(rows["scratch"]),
        **{column: cells.signed(rows[key]) for key, column in _RESOURCES.items()},
    }
    for shape in ("grid", "workgroup"):
        columns[f"{shape}_size"] = cells.integer_in(rows[shape])
        columns |= {f"{shape}_{a}": cells.integer_in(rows[shape], p) for a, p in _AXES.items()}
    return pa.table(columns | _span(model, rows))


def _agents(model: Model, dispatches: pa.Table) -> pa.Table:
    arch = model.head.architecture
    used = [] if arch == UNKNOWN_ARCHITECTURE else dispatches["agent"].drop_null().unique()
    return _with_constants({"agent": pa.array(used, INT)}, "agents", type="GPU", arch=arch)


def _counters(model: Model, dispatches: pa.Table, warn: Callable[[str], None]) -> pa.Table:
    rows = model.lists["eventCounters"]
    is_linked = pc.equal(pc.list_value_length(rows["dispatches"]), 1)
    if shared := len(rows) - pc.sum(is_linked, min_count=0).as_py():
        warn(f"{shared} counter values belong to no single dispatch, and have no dispatch_id.")
    links = cells.null_unless(is_linked, rows["dispatches"])
    ids = pc.struct_field(pc.list_element(links, 0), "value")
    owners = dispatches.take(pc.index_in(ids, model.lists["dispatches"]["id"].combine_chunks()))
    columns = {name: owners[name] for name in ("dispatch_id", "kernel_name", "agent")}
    return pa.table(
        columns
        | {"counter_name": rows["name"], "instance": rows["instance"], "value": rows["value"]}
    )


def _code_objects(rows: pa.Table) -> pa.Table:
    columns = {
        "code_object_id": cells.integer_in(rows["objectId"]),
        "agent": cells.last_integer(rows["agent"]),
        "uri": rows["uri"],
        "load_base": cells.unsigned(rows["loadBase"]),
        "load_size": cells.unsigned(rows["loadSize"]),
        "load_delta": cells.integer_in(rows["loadDelta"]),
    }
    return pa.table(columns)


def _monitors(model: Model) -> pa.Table:
    rows = model.lists["monitorIntervals"]
    columns = {
        "counter_name": rows["name"],
        "timestamp_ns": model.times(rows["start"]),
        "value": cells.real(rows["value"]),
        "scope": pc.binary_join_element_wise(rows["deviceType"], rows["deviceId"], " "),
    }
    return _with_constants(columns, "counter_samples", kind="polled")


def _series(model: Model) -> Iterator[Rows]:
    described = {}
    for series, points in model.series():
        place = series.place or SamplePlace(scope=series.scope or None)
        columns = {"timestamp_ns": model.times(points["time"]), "value": points["value"]}
        constants = place.model_dump() | {"counter_name": series.name}
        yield "counter_samples", _with_constants(columns, "counter_samples", **constants)
        if series.definition:
            known = {"counter_name": series.name, "unit": series.unit or None}
            described[series.name] = known | series.definition.model_dump()
    if described:
        yield "counter_info", pa.Table.from_pylist(list(described.values()))


def _samples(model: Model, texts: dict[str, pa.Array]) -> Rows:
    schema, columns = TABLES["pc_samples"].file_schema, {}
    for header, name in (SAMPLE_COLUMNS | STOCHASTIC_COLUMNS).items():
        if header not in texts:
            continue
        if schema.field(name).type == NAME:
            columns[name] = cells.null_if(texts[header]).dictionary_encode()
        else:
            numbers = cells.unsigned(pc.utf8_trim_whitespace(texts[header]))
            columns[name] = numbers if schema.field(name).type == UINT else cells.signed(numbers)
    if "timestamp_ns" not in columns or columns["timestamp_ns"].null_count:
        raise model.malformed("an observation has no whole Sample_Timestamp")
    return pc_samples(columns)


def _with_constants(columns: dict[str, Any], view: str, **constants: object) -> pa.Table:
    rows, schema = pa.table(columns), TABLES[view].file_schema
    for name, value in constants.items():
        kind = TEXT if schema.field(name).type == NAME else schema.field(name).type
        rows = rows.append_column(name, pa.repeat(pa.scalar(value, kind), len(rows)))
    return rows
