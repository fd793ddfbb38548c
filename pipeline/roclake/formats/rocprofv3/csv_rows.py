"""The CSV files of one process as rows of the lake's views."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice

import pyarrow as pa

from roclake.formats.reader import Capture, Rows
from roclake.formats.rocprofv3 import csv_layouts as layouts
from roclake.formats.rocprofv3 import records
from roclake.formats.rocprofv3.agents import MAX_AGENTS, AgentNumbers, agent_table
from roclake.formats.rocprofv3.csv_parts import Part
from roclake.formats.rocprofv3.csv_processes import CsvProcess
from roclake.formats.rocprofv3.file_names import counted_view
from roclake.formats.rocprofv3.records import Columns
from roclake.formats.rocprofv3.replay import Replay
from roclake.formats.toolkit.arrow.columns import (
    FirstRows,
    column_dict,
    constant,
    map_text,
    per_distinct,
)
from roclake.schema.tables.table import BOOL, INT, UINT
from roclake.support.errors import CaptureRefused

_COUNTER_COLUMNS = ("dispatch_id", "kernel_name", "agent", "counter_name", "value")
_REGION_VIEWS = {"marker_api_trace": "markers", "kfd_trace": "kfd_events"}
_PLACED_COUNTER = re.compile(r"(.*)\[((?:\w+: \d*(?:, )?)+)\]")
_UNDECODED = re.compile(r"Unrecognized code object id.*:(\d{1,19})")
_RANGE_FUNCTIONS = {"roctxThreadRangeA", "roctxProcessRangeA", "roctxRangePushA", "roctxMarkA"}


class CsvRows:
    def __init__(self, process: CsvProcess, capture: Capture) -> None:
        self._process, self._capture = process, capture
        self._agents = AgentNumbers(None, self._warn)
        self._first_rows = FirstRows()
        self._replay = Replay(capture)
        self._has_kernel_trace = False
        self._has_counters = any(part.layout is layouts.COUNTERS for part in process.events)

    def __iter__(self) -> Iterator[Rows]:
        process = self._process
        if process.agents:
            agents = _agents(process.agents)
            self._agents = AgentNumbers(agents, self._warn)
            yield "agents", agents
        # Kernels go first: they show how agents are numbered. Without them, counters give
        # dispatches.
        first = (layouts.KERNELS, layouts.COUNTERS, layouts.STREAMED)
        for part in sorted(process.events, key=lambda p: (*first, p.layout).index(p.layout)):
            for columns in part.batches():
                yield from self._convert(part, columns)
        yield from self._replay.stats(stats_rows(process.stats))
        self._replay.report()
        for part in filter(None, (process.agents, *process.events, *process.stats)):
            for warning in part.file.warnings:
                self._warn(warning)

    def _convert(self, part: Part, columns: Columns) -> Iterator[Rows]:
        columns.pop("guid", None)
        count = len(next(iter(columns.values())))
        if part.layout in (layouts.KERNELS, layouts.COUNTERS, layouts.STREAMED):
            self._agents.learn_from(columns["agent"])
        for name in columns.keys() & {"agent", "src_agent", "dst_agent"}:
            columns[name] = self._agents.resolve(columns[name])
        if "start_ns" in columns and "pid" not in columns and self._capture.facts.pid:
            columns["pid"] = constant(self._capture.facts.pid, count)
        match part.layout:
            case layouts.KERNELS:
                self._has_kernel_trace |= count > 0
                rows = pa.record_batch(columns)
                yield "dispatches", self._replay.dispatches(rows) if self._has_counters else rows
            case layouts.COUNTERS:
                yield from self._counters(columns)
            case layouts.REGIONS if count:
                yield from self._regions(part, columns)
            case layouts.REGIONS:
                view = _REGION_VIEWS.get(part.suffix, "api_calls")
                yield view, pa.record_batch({})
            case layouts.COPIES:
                yield records.copies(columns)
            case layouts.ALLOCATIONS:
                yield records.allocations(self._without_repeats(part, columns))
            case layouts.PC_SAMPLES:
                yield _pc_samples(columns)
            case layouts.STREAMED:
                yield _streamed(columns)
            case _:
                yield part.layout.kind, pa.record_batch(columns)

    def _counters(self, columns: Columns) -> Iterator[Rows]:
        rows = pa.record_batch(columns)
        if not self._has_kernel_trace:
            firsts = self._first_rows.among(columns["dispatch_id"])
            yield "dispatches", rows.drop_columns(["counter_name", "value"]).take(firsts)
            self._capture.notes["dispatches"] = records.FROM_COUNTERS
        # Each row is already a sum over instances, so a duplicate comes from a later pass.
        later = self._replay.repeated(rows["dispatch_id"], rows["counter_name"])
        yield from self._replay.counters(rows.select(_COUNTER_COLUMNS), later)

    def _regions(self, part: Part, columns: Columns) -> Iterator[Rows]:
        if part.guid and _RANGE_FUNCTIONS.intersection(columns["name"].dictionary.to_pylist()):
            self._warn("The converter dropped some markers' text. Ingest the database instead.")
        yield from records.regions(columns)

    def _without_repeats(self, part: Part, columns: Columns) -> Columns:
        """The later converter lists scratch memory in both files."""
        suffixes = {each.suffix for each in self._process.events}
        if part.suffix != "memory_allocation_trace" or "scratch_memory_trace" not in suffixes:
            return columns
        is_own = per_distinct(
            columns["operation"], lambda name: not name.startswith("SCRATCH"), BOOL
        )
        return column_dict(pa.record_batch(columns).filter(is_own.fill_null(True)))

    def _warn(self, warning: str) -> None:
        if warning not in self._capture.warnings:
            self._capture.warnings.append(warning)


def stats_rows(parts: Iterable[Part]) -> Iterator[Rows]:
    for part in parts:
        for columns in part.batches():
            columns.pop("guid", None)
            if part.suffix == "domain_stats":
                yield from records.stats_totals(pa.record_batch(columns).to_pylist())
            elif view := counted_view(part.suffix):
                yield records.stats(view, columns)


def _agents(part: Part) -> pa.Table:
    batches = (pa.record_batch(columns).slice(0, MAX_AGENTS + 1) for columns in part.batches())
    rows = list(islice((row for batch in batches for row in batch.to_pylist()), MAX_AGENTS + 1))
    if len(rows) > MAX_AGENTS:
        raise CaptureRefused(
            part.file.origin,
            f"it lists over {MAX_AGENTS} agents",
            "Ingest the profiler's own file",
        )
    return agent_table(list({row["agent"]: row for row in rows}.values()))


def _pc_samples(columns: Columns) -> Rows:
    if (comments := columns.get("source")) is not None:
        columns["code_object_offset"] = per_distinct(comments, _undecoded_address, UINT)
        columns["source"] = map_text(comments, lambda c: None if _UNDECODED.match(c) else c)
    return records.pc_samples(columns)


def _undecoded_address(comment: str) -> int | None:
    match = _UNDECODED.fullmatch(comment)
    return int(match[1]) if match else None


def _streamed(columns: Columns) -> Rows:
    """The converter puts the location in the name: `SQ_WAVES[XCC: 0, SE: 1, Instance: 0]`."""
    columns.pop("pid", None)
    names = columns["counter_name"]
    columns["counter_name"] = map_text(names, lambda name: _split_place(name)[0])
    columns["kind"] = constant("streamed", len(names))
    for column, key in (("xcc", "XCC"), ("shader_engine", "SE"), ("instance", "Instance")):
        columns[column] = _coordinate(names, key)
    columns["scope"] = map_text(names, _scope)
    return "counter_samples", pa.record_batch(columns)


def _split_place(name: str) -> tuple[str, dict[str, int]]:
    if match := _PLACED_COUNTER.fullmatch(name):
        return match[1], {key: int(n) for key, n in re.findall(r"(\w+): (\d{1,9})", match[2])}
    return name, {}


def _coordinate(names: pa.Array, key: str) -> pa.Array:
    return per_distinct(names, lambda name: _split_place(name)[1].get(key), INT)


def _scope(name: str) -> str | None:
    place = _split_place(name)[1]
    return records.scope(place.get("SA"), place.get("WGP"))
