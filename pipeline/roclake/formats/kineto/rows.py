"""Gives one process's rows, with GPU events joined to the calls and operators that caused them."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from roclake.formats.kineto import categories
from roclake.formats.kineto.events import BLOCK, COLLECTIVE, GRID, TraceEvents
from roclake.formats.kineto.graph_replays import GraphReplays
from roclake.formats.kineto.modules import operators_of
from roclake.formats.reader import Rows
from roclake.formats.toolkit.arrow import hip
from roclake.formats.toolkit.arrow.columns import Column, matches
from roclake.formats.toolkit.arrow.nesting import numbered
from roclake.formats.toolkit.arrow.spool import Process

_OF_THE_EVENT = ("stream", "queue", "correlation_id", "start_ns", "end_ns")


class KinetoRows:
    def __init__(
        self,
        process: Process,
        events: TraceEvents,
        vendor: str | None,
        by_sdk: bool,
        replays: GraphReplays | None,
        warnings: list[str],
    ) -> None:
        """What `replays` cannot recover is added to `warnings` as the rows are read."""
        self._replays, self._warnings = replays, warnings
        self._process, self._events = process, events
        self._vendor, self._by_sdk = vendor, by_sdk
        self._calls = events.calls[process.owner]

    def gpus(self) -> set[int]:
        """The numbers of the GPUs that its rows name."""
        tables = self._process.tables
        columns = (rows["device"] for view in ("dispatches", "memsets") for rows in tables(view))
        found = {gpu for column in columns for gpu in pc.unique(column).to_pylist()}
        for copies in tables("memory_copies"):
            for column in self._ends(copies, _directions(copies)).values():
                found.update(pc.unique(column).to_pylist())
            if not self._by_sdk:
                found.update(pc.unique(copies["device"]).to_pylist())
        return found - {None}

    def __iter__(self) -> Iterator[Rows]:
        process = self._process
        if process.has("api_calls") or process.has("dispatches"):
            yield hip.none_found("memory_copies")
            if not self._events.seen["launch"]:
                yield hip.none_found("dispatches")
        for operators in self._operators():
            yield "operators", operators
        work = {
            "dispatches": self._dispatches,
            "memory_copies": self._copies,
            "memsets": self._memsets,
        }
        for view, convert in work.items():
            for rows, numbers in numbered(map(convert, process.tables(view))):
                if self._replays:
                    rows = rows.append_column(
                        "operator_id", self._replays.operator_ids(view, numbers)
                    )
                yield view, rows
        for markers in process.tables("markers"):
            yield "markers", markers.append_column("instant", pa.repeat(False, len(markers)))
        for calls in process.tables("api_calls"):
            yield "api_calls", calls.drop_columns(["link", "kernel"])
        for events in process.tables(categories.MEMORY):
            yield categories.MEMORY, events

    def _operators(self) -> Iterator[pa.Table]:
        count = 0
        for operators in operators_of(self._process, self._events.spool):
            count += len(operators)
            yield operators
        if self._replays:
            yield from filter(len, self._replays.operators(first_id=count))
            self._warnings += self._replays.warnings()

    def _dispatches(self, kernels: pa.Table) -> pa.Table:
        calls = self._calls.find(kernels["link"])
        grid, block = (
            [pc.coalesce(kernels[name], calls[name]) for name in names] for names in (GRID, BLOCK)
        )
        if self._vendor == "NVIDIA":
            sizes = hip.launch_sizes(grid, block, pa.repeat(False, len(kernels)))
        elif self._events.swapped_sizes:
            sizes = hip.launch_sizes(block, grid, pa.repeat(True, len(kernels)))
        else:
            # Without the call, the grid's unit is unknown and so the grid is NULL.
            sizes = hip.launch_sizes(grid, block, calls["in_work_items"])
        return pa.table(
            {
                "kernel_name": kernels["name"],
                "agent": kernels["device"],
                "pid": calls["pid"],
                "tid": calls["tid"],
                "lds_bytes": pc.coalesce(kernels["lds_bytes"], calls["lds_bytes"]),
                **{name: kernels[name] for name in _OF_THE_EVENT},
                **self._collectives(kernels, calls),
                **sizes,
            }
        )

    def _collectives(self, kernels: pa.Table, calls: pa.Table) -> dict[str, Column]:
        """Older versions describe a collective only on its `record_param_comms` operator."""
        if self._process.owner not in self._events.collectives:
            return {name: kernels[name] for name in COLLECTIVE}
        external_ids = pc.coalesce(kernels["external_id"], calls["external_id"])
        operators = self._events.collectives[self._process.owner].find(external_ids)
        return {name: pc.coalesce(kernels[name], operators[name]) for name in COLLECTIVE}

    def _transfer(self, events: pa.Table) -> dict[str, Column]:
        calls = self._calls.find(events["link"])
        return {
            "bytes": pc.coalesce(events["bytes"], calls["bytes"]),
            "pid": calls["pid"],
            "tid": calls["tid"],
            **{name: events[name] for name in _OF_THE_EVENT},
        }

    def _memsets(self, memsets: pa.Table) -> pa.Table:
        return pa.table({"agent": memsets["device"], **self._transfer(memsets)})

    def _copies(self, copies: pa.Table) -> pa.Table:
        direction = _directions(copies)
        ends = self._ends(copies, direction)
        return pa.table({"direction": direction, **ends, **self._transfer(copies)})

    def _ends(self, copies: pa.Table, direction: pa.Array) -> dict[str, Column]:
        device = copies["device"]
        if not self._by_sdk:
            return {
                "src_agent": pc.if_else(matches(direction, "^DEVICE"), device, None),
                "dst_agent": pc.if_else(matches(direction, "^HOST_TO_D"), device, None),
            }
        # The rocprofiler-sdk back end writes the destination's index, even where that is a CPU.
        target = pc.if_else(matches(direction, "DEVICE$"), device, None)
        source = pc.coalesce(self._gpu_of(copies["stream"]), target)
        return {
            "src_agent": pc.if_else(matches(direction, "^DEVICE"), source, None),
            "dst_agent": target,
        }

    def _gpu_of(self, streams: Column) -> Column:
        """The GPU that runs each stream's kernels, or all of the process's kernels."""
        everywhere = set().union(*self._gpus_by_stream.values())
        if len(everywhere) == 1:
            return pa.repeat(pa.scalar(everywhere.pop(), pa.int64()), len(streams))
        known = {key: min(gpus) for key, gpus in self._gpus_by_stream.items() if len(gpus) == 1}
        places = pc.index_in(streams, pa.array(known, pa.int64()))
        return pa.array(known.values(), pa.int64()).take(places)

    @cached_property
    def _gpus_by_stream(self) -> dict[int | None, set[int]]:
        found = defaultdict(set)
        for kernels in self._process.tables("dispatches"):
            pairs = kernels.group_by(["stream", "device"], use_threads=False).aggregate([])
            for pair in pairs.filter(pairs["device"].is_valid()).to_pylist():
                found[pair["stream"]].add(pair["device"])
        return found


def _directions(copies: pa.Table) -> pa.Array:
    words = pc.binary_join_element_wise(
        copies["kind"], copies["name"].cast(pa.string()), " ", null_handling="replace"
    )
    return hip.directions(words)
