"""Converts rocprofv3's values to the lake's, for both the CSV and the JSON reader.

Each function takes columns that already have the lake's names.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from roclake.formats.reader import Rows
from roclake.formats.toolkit.arrow.columns import (
    column_dict,
    constant,
    map_text,
    null_where,
    per_distinct,
    where,
)
from roclake.schema.tables.events import KFD_EVENTS
from roclake.schema.tables.table import BOOL, INT

Columns = dict[str, pa.Array]

FROM_COUNTERS = "From counter records: kernels ran one at a time, so times differ from a trace's."

_DOMAIN_VIEWS = {
    "KERNEL_DISPATCH": "dispatches",
    "MEMORY_COPY": "memory_copies",
    "MEMORY_ALLOCATION": "memory_allocations",
    "SCRATCH_MEMORY": "memory_allocations",
    "MARKER_API": "markers",
    "OMPT": "api_calls",
}
_OPERATIONS = {"ALLOCATE": "ALLOC", "REALLOCATE": "REALLOC"}
_INSTRUCTION_TYPE = "ROCPROFILER_PC_SAMPLING_INSTRUCTION_TYPE_"
_STALL_REASON = "ROCPROFILER_PC_SAMPLING_INSTRUCTION_NOT_ISSUED_REASON_"


def is_marker_domain(domain: str) -> bool:
    """MARKER_CONTROL_API and MARKER_NAME_API pause, resume and name things: they are calls."""
    return domain.upper().startswith("MARKER_CORE") or domain == "rocm_marker_api"


def is_kfd_domain(domain: str) -> bool:
    return domain.startswith(("KFD", "rocm_kfd"))


def regions(columns: Columns) -> Iterator[Rows]:
    """Split host records into API calls, markers and KFD events. A kind with none is left out."""
    # A range that one thread started and another stopped has thread 0 in old files.
    if "tid" in columns:
        columns["tid"] = null_where(pc.equal(columns["tid"], 0), columns["tid"])
    rows = pa.record_batch(columns)
    is_kfd = where(rows["category"], is_kfd_domain)
    if is_kfd.true_count:
        yield kfd_events(column_dict(rows.filter(is_kfd)))
        rows = rows.filter(pc.invert(is_kfd))
    in_core = where(rows["category"], is_marker_domain)
    is_query = where(rows["name"], lambda name: name == "roctxGetThreadId")
    is_marker = pc.and_not(in_core, is_query)
    if is_marker.false_count:
        yield "api_calls", rows.filter(pc.invert(is_marker)) if is_marker.true_count else rows
    if is_marker.true_count:
        marks = column_dict(rows.filter(is_marker))
        marks["instant"] = pc.equal(marks["start_ns"], marks["end_ns"])
        yield "markers", pa.record_batch(marks)


def kfd_events(columns: Columns) -> Rows:
    own = {name: column for name, column in columns.items() if name in KFD_EVENTS.schema.names}
    own["instant"] = pc.equal(own["start_ns"], own["end_ns"])
    return "kfd_events", pa.record_batch(own)


def copies(columns: Columns) -> Rows:
    columns["direction"] = map_text(
        columns["direction"], lambda name: name.removeprefix("MEMORY_COPY_")
    )
    return "memory_copies", pa.record_batch(columns)


def allocations(columns: Columns) -> Rows:
    recorded = columns["operation"]
    columns["operation"] = map_text(recorded, _allocation_operation)
    columns["level"] = map_text(recorded, _allocation_level)
    is_free = per_distinct(recorded, lambda name: name.endswith("FREE"), BOOL)
    is_real = per_distinct(recorded, lambda name: _allocation_level(name) != "SCRATCH", BOOL)
    # A free records neither its size nor its agent, and writes 0 for both.
    if "bytes" in columns:
        unknown = pc.and_(is_free, pc.equal(columns["bytes"], 0))
        columns["bytes"] = null_where(unknown, columns["bytes"])
    if "agent" in columns:
        unknown = pc.and_(pc.and_(is_free, is_real), pc.equal(columns["agent"], 0))
        columns["agent"] = null_where(unknown, columns["agent"])
    return "memory_allocations", pa.record_batch(columns)


def _allocation_operation(recorded: str) -> str:
    last_word = recorded.rpartition("_")[2]
    return _OPERATIONS.get(last_word, last_word)


def _allocation_level(recorded: str) -> str:
    if recorded.startswith("SCRATCH"):
        return "SCRATCH"
    return "VIRTUAL" if "VMEM" in recorded else "REAL"


def pc_samples(columns: Columns) -> Rows:
    stochastic = "wave_issued" in columns
    count = len(columns["timestamp_ns"])
    columns["method"] = constant("stochastic" if stochastic else "host_trap", count)
    for name, prefix in (("instruction_type", _INSTRUCTION_TYPE), ("stall_reason", _STALL_REASON)):
        if name in columns:
            columns[name] = _without_prefix(columns[name], prefix)
    if stochastic:
        columns["wave_issued"] = columns["wave_issued"].cast(BOOL)
        if "stall_reason" in columns:
            # The hardware reports a reason even for a wave that did issue.
            columns["stall_reason"] = null_where(columns["wave_issued"], columns["stall_reason"])
    return "pc_samples", pa.record_batch(columns)


def _without_prefix(names: pa.Array, prefix: str) -> pa.Array:
    return map_text(names, lambda name: name.removeprefix(prefix))


def scope(shader_array: int | None, wgp: int | None) -> str | None:
    """The coordinates of a streamed counter that have no column of their own."""
    parts = (("SA", shader_array), ("WGP", wgp))
    return ", ".join(f"{key}: {index}" for key, index in parts if index is not None) or None


def view_of_domain(domain: str | None) -> str | None:
    """The view that a line of `domain_stats.csv` or of the JSON summary counts."""
    if domain and domain not in _DOMAIN_VIEWS and domain.endswith("_API"):
        return "api_calls"
    return _DOMAIN_VIEWS.get(domain or "")


def stats(view: str, columns: Columns) -> Rows:
    named = pa.record_batch({"kind": constant(view, len(columns["name"])), **columns})
    return "profiler_stats", named.filter(columns["name"].is_valid())


def stats_totals(domains: Iterable[dict[str, Any]]) -> Iterator[Rows]:
    """One total per view, though HIP and HSA, say, are two domains."""
    calls: Counter[str] = Counter()
    total_ns: Counter[str] = Counter()
    for domain in domains:
        if view := view_of_domain(domain["name"]):
            calls[view] += domain["calls"] or 0
            total_ns[view] += domain["total_ns"] or 0
    if calls:
        totals = {
            "kind": list(calls),
            "calls": _counts(calls.values()),
            "total_ns": _counts(total_ns.values()),
        }
        yield "profiler_stats", pa.record_batch(totals)


def _counts(values: Iterable[int]) -> pa.Array:
    return pa.array([value if 0 <= value < 2**63 else None for value in values], INT)
