"""The host's plane: HIP calls, annotations, steps and the allocator's events."""

import re
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from roclake.formats.reader import Capture, Rows
from roclake.formats.toolkit.arrow.columns import map_text, matches, per_distinct
from roclake.formats.toolkit.arrow.spool import Lookup
from roclake.formats.xplane.planes import Plane

CALL = pa.schema(
    [*((name, pa.int64()) for name in ("tid", "start_ns", "end_ns")), ("is_graph", pa.bool_())]
)
"""What GPU work needs of its launch call."""

_INTEGERS = ("correlation_id", "step_num", "addr", "allocation_bytes", "bytes_allocated")
_SPAN = ("name", "tid", "start_ns", "end_ns")
_GPU_ALLOCATOR = re.compile(r"GPU_(?:[a-z]+_)?([0-9]{1,9})_")
_PHASE = re.compile(r"(?i)train|decode")
_TID_MASK = 2**31 - 1


def host_rows(plane: Plane, start_ns: int, calls: Lookup, capture: Capture) -> Iterator[Rows]:
    """Also adds each call to `calls`."""
    for events in plane.events(plane.lines(start_ns), _INTEGERS, ["allocator_name"]):
        # Newer writers number most threads by a 64-bit hash, which trace formats cannot hold.
        events = events.append_column("tid", pa.array(events["line"].to_numpy() & _TID_MASK))
        is_call = events["correlation_id"].is_valid()
        is_memory = matches(events["name"], "^Memory(A|Dea)llocation$")
        is_python = matches(events["name"], r"^\$")
        if is_call.true_count:
            rows = events.select([*_SPAN, "correlation_id"]).filter(is_call)
            calls.add(rows.append_column("is_graph", matches(rows["name"], "GraphLaunch")))
            yield "api_calls", _compact(rows)
        if is_memory.true_count:
            yield "memory_events", _memory_events(events.filter(is_memory))
        if is_python.true_count:
            capture.notes["markers"] = "Python's function calls are in the raw copy only"
        is_other = pc.or_(is_call, pc.or_(is_memory, is_python))
        if is_other.false_count:
            yield (
                "markers",
                _markers(events.select([*_SPAN, "step_num"]).filter(pc.invert(is_other))),
            )


def _compact(rows: pa.RecordBatch) -> pa.RecordBatch:
    """Without the names of the other kinds of event in its dictionary."""
    return rows.set_column(0, "name", rows["name"].cast(pa.string()).dictionary_encode())


def _markers(events: pa.RecordBatch) -> pa.RecordBatch:
    """A `StepTraceAnnotation` is named as other frameworks' steps are. Its own name is kept."""
    markers, numbers = _compact(events.select(_SPAN)), events["step_num"]
    if numbers.null_count == len(numbers):
        return markers
    own = markers["name"].cast(pa.string())
    words = map_text(own, _step_words).cast(pa.string())
    steps = pc.binary_join_element_wise(words, numbers.cast(pa.string()), " ")
    markers = markers.set_column(0, "name", pc.coalesce(steps, own))
    return markers.append_column("category", pc.if_else(steps.is_valid(), own, None))


def _step_words(annotation: str) -> str:
    phase = _PHASE.match(annotation)
    return f"{phase[0].lower()} step" if phase else "step"


def _memory_events(events: pa.RecordBatch) -> pa.RecordBatch:
    device = per_distinct(events["allocator_name"], _gpu_of, pa.int64())
    size = events["allocation_bytes"]
    return pa.record_batch(
        {
            "timestamp_ns": events["start_ns"],
            "tid": events["tid"],
            "device_type": pc.if_else(device.is_valid(), "GPU", "CPU"),
            "device": device,
            "address": events["addr"].view(pa.uint64()),
            "bytes": pc.if_else(matches(events["name"], "Dea"), pc.negate(size), size),
            "allocated_bytes": events["bytes_allocated"],
        }
    )


def _gpu_of(allocator: str) -> int | None:
    named = _GPU_ALLOCATOR.match(allocator)
    return int(named[1]) if named else None
