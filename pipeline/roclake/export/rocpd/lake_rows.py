"""A capture's rows for the writer, with a first pass that decides which tables to create."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from roclake.export.rocpd.schema import Addition
from roclake.formats.toolkit.arrow.columns import where
from roclake.schema.tables import TABLES
from roclake.schema.tables.table import INT, READ_ROLES

Batches = Callable[[str], Iterable[pa.RecordBatch]]

_BATCH_ROWS = 32_768
_EVENTS = (
    *("dispatches", "api_calls", "markers", "memory_copies", "memory_allocations"),
    *("graph_launches", "hip_events", "kfd_events", "counter_samples", "pc_samples"),
)
_CARRIED = (
    *("agents", "code_objects", "kernel_symbols", "counters", "counter_info"),
    *("api_args", "call_stacks", "line_info", *_EVENTS),
)
_NEEDS_ADDITION = {
    "graph_launches": Addition.GRAPHS,
    "hip_events": Addition.HIP_EVENTS,
    "pc_samples": Addition.PC_SAMPLES,
}
_PLACES = ("xcc", "shader_engine", "instance", "scope", "dispatch_id")


class LakeRows:
    def __init__(self, batches: Batches) -> None:
        self._batches = batches
        self.last_event_id = 0
        self.has_events = False
        self.additions: set[Addition] = set()
        self.sample = ""
        """A few of the capture's timestamps, from which its GUID is derived."""
        self.left_out: list[str] = []
        for view, table in TABLES.items():
            if view in _CARRIED:
                self._survey(view)
            elif table.role in READ_ROLES and any(map(len, batches(view))):
                self.left_out.append(f"rocpd has no table for {view}, so they are left out.")

    def of(self, view: str) -> Iterator[pa.RecordBatch]:
        """Small batches that have every column of the view, in its own type."""
        columns = TABLES[view].own_columns
        for whole in self._batches(view):
            given = set(whole.schema.names)
            for start in range(0, len(whole), _BATCH_ROWS):
                batch = whole.slice(start, _BATCH_ROWS)
                yield pa.record_batch(
                    {
                        column.name: batch[column.name].cast(column.type)
                        if column.name in given
                        else pa.nulls(len(batch), column.type)
                        for column in columns
                    }
                )

    def calling_threads(self, correlation_ids: pa.Array) -> pa.Array:
        """The thread of the call with each id, or NULL."""
        ids, threads = self._calls
        if not len(ids):
            return pa.nulls(len(correlation_ids), INT)
        wanted = correlation_ids.fill_null(0).to_numpy()
        places = np.minimum(ids.searchsorted(wanted), len(ids) - 1)
        return pa.array(threads[places], INT, mask=ids[places] != wanted)

    @cached_property
    def _calls(self) -> tuple[np.ndarray, np.ndarray]:
        """Sorted correlation ids, and their threads."""
        columns = ["correlation_id", "tid"]
        batches = [batch.select(columns).drop_null() for batch in self.of("api_calls")]
        if not batches:
            return np.empty(0), np.empty(0)
        calls = pa.Table.from_batches(batches).filter(pc.field("correlation_id") != 0)
        calls = calls.sort_by("correlation_id")
        return calls["correlation_id"].to_numpy(), calls["tid"].to_numpy()

    def _survey(self, view: str) -> None:
        for number, batch in enumerate(self.of(view)):
            self.has_events |= view in _EVENTS
            filled = {name for name in batch.schema.names if batch[name].null_count < len(batch)}
            if "event_id" in filled:
                self.last_event_id = max(self.last_event_id, pc.max(batch["event_id"]).as_py())
            if not number:
                times = sorted(filled & {"start_ns", "end_ns", "timestamp_ns"})
                self.sample += "".join(f"{view} {batch[name][0]} " for name in times)
            if view in _NEEDS_ADDITION:
                self.additions.add(_NEEDS_ADDITION[view])
            if "graph_exec_id" in filled:
                self.additions.add(Addition.GRAPHS)
            if view == "counter_samples":
                streamed = where(batch["kind"], lambda kind: kind == "streamed")
                if filled.intersection(_PLACES) or streamed.true_count:
                    self.additions.add(Addition.STREAMED_COUNTERS)
