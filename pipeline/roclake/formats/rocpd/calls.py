"""Work on the host: API calls with their arguments, markers and driver events."""

import re
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from roclake.formats.reader import Rows
from roclake.formats.rocpd.tableset import TEXT, Fields, TableSet, as_text
from roclake.formats.rocprofv3 import records
from roclake.formats.toolkit.arrow.columns import (
    column_dict,
    first_text,
    map_text,
    unless_zero,
    where,
)
from roclake.formats.toolkit.sqlite.values import integers, texts
from roclake.schema.tables.table import INT, UINT

# MARKER_CONTROL_API and MARKER_NAME_API pause, resume and name things: they are calls.
MARKER_CATEGORIES = frozenset({"MARKER_CORE_RANGE_API", "MARKER_CORE_API", "rocm_marker_api"})
_NOT_A_RANGE = "roctxGetThreadId"  # though it has their category
_API_CATEGORY = re.compile(r"_API(_EXT)?$|^OMPT$", re.IGNORECASE)
_LAUNCH = re.compile(r"hip\w*Launch\w*Kernel|hipGraphLaunch")
_EVENT = integers("category_id", "stack_id", "parent_stack_id", "correlation_id")


def regions(tables: TableSet) -> Iterator[Rows]:
    for batch, fields in tables.spans("region", integers("name_id")):
        fields |= _event_fields(tables, batch["event_id"])
        names = map_text(tables.strings(batch["name_id"]), lambda name: name or None)
        rows = pa.record_batch(fields | {"name": names})
        is_kfd = where(rows["category"], records.is_kfd_domain)
        if is_kfd.true_count:
            yield _kfd_events(tables, rows.filter(is_kfd))
            rows = rows.filter(pc.invert(is_kfd))
        is_marker = where(rows["category"], _is_marker)
        if is_marker.true_count:
            is_marker = pc.and_not(
                is_marker, where(rows["name"], lambda name: name == _NOT_A_RANGE)
            )
            yield _markers(tables, rows.filter(is_marker), instant=False)
            rows = rows.filter(pc.invert(is_marker))
        yield "api_calls", rows


def instants(tables: TableSet) -> Iterator[Rows]:
    """rocprofv3 stores a mark, or a call that took no time, as a sample named for its category.

    Only an OpenMP instant is named for its operation.
    """
    if tables.is_empty("sample"):
        return
    columns = integers("track_id", "name_id", "event_id", tables.time_column("sample", "timestamp"))
    for batch in tables.scan("sample", columns):
        time = tables.times(batch, "timestamp")
        fields = {"start_ns": time, "end_ns": time, "event_id": batch["event_id"]}
        fields |= tables.places(batch) | _event_fields(tables, batch["event_id"])
        name_ids = pc.coalesce(
            batch["name_id"], tables.value("track", batch["track_id"], "name_id")
        )
        fields["name"] = map_text(tables.strings(name_ids), _unless_category)
        rows = pa.record_batch(fields)
        marks = rows.filter(where(rows["category"], _is_marker))
        yield _markers(tables, marks, instant=True)
        yield "api_calls", rows.filter(where(rows["category"], _is_call))
        for category in pc.value_counts(rows["category"].cast(pa.string()).drop_null()).to_pylist():
            if not (category["values"] in MARKER_CATEGORIES or _is_call(category["values"])):
                tables.unread_samples[category["values"]] += category["counts"]


def arguments(tables: TableSet) -> Iterator[Rows]:
    columns = integers("event_id", "position") | texts("type", "name", "value")
    for batch in tables.scan("arg", columns):
        yield "api_args", batch


def has_launches(tables: TableSet) -> bool:
    return any(
        where(tables.strings(batch["name_id"]), lambda name: bool(_LAUNCH.match(name))).true_count
        for batch in tables.scan("region", integers("name_id"))
    )


def _event_fields(tables: TableSet, event_ids: pa.Array) -> Fields:
    event = tables.lookup("event", event_ids, _EVENT)
    return {
        "category": tables.categories(event["category_id"]),
        "correlation_id": unless_zero(event["stack_id"]),
        "parent_id": unless_zero(event["parent_stack_id"]),
        "external_id": unless_zero(event["correlation_id"]),
    }


def _markers(tables: TableSet, rows: pa.RecordBatch, *, instant: bool) -> Rows:
    """Older writers name the region after the ROCTx call, and keep the text in the event."""
    extras = tables.value("event", rows["event_id"], "extdata", TEXT)
    messages = map_text(extras, lambda text: as_text(tables.json_object(text).get("message")))
    named = rows.drop_columns("name").append_column("name", first_text(messages, rows["name"]))
    return "markers", named.append_column("instant", pa.repeat(instant, len(rows)))


def _is_marker(category: str) -> bool:
    return category in MARKER_CATEGORIES


def _is_call(category: str) -> bool:
    return category not in MARKER_CATEGORIES and bool(_API_CATEGORY.search(category))


def _unless_category(name: str) -> str | None:
    return None if not name or _API_CATEGORY.search(name) else name


def _kfd_events(tables: TableSet, regions: pa.RecordBatch) -> Rows:
    """GPU driver (KFD) events are stored as regions, with their details as JSON in the event."""
    details = tables.value("event", regions["event_id"], "extdata", TEXT).cast(pa.string())
    columns = column_dict(regions)
    for name in ("agent", "src_agent", "dst_agent"):
        columns[name] = tables.agents(_number(details, f"{name}_id").cast(INT, safe=False))
    columns["address"] = _number(details, "(?:start_)?address")
    columns["end_address"] = _number(details, "end_address")
    columns["dropped"] = _number(details, "count").cast(INT, safe=False)
    return records.kfd_events(columns)


def _number(details: pa.Array, key: str) -> pa.Array:
    """Extract with a regex, since parsing each event's JSON would be too slow."""
    found = pc.extract_regex(details, rf'"{key}"\s*:\s*(?P<digits>\d{{1,19}})\b')
    return pc.struct_field(found, "digits").cast(UINT)
