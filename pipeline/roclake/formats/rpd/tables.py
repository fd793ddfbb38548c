"""Partitions the rows of an `.rpd` file by process and view."""

from collections import Counter
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from roclake.formats.operator_names import OPERATOR_RANGE, operator_columns
from roclake.formats.reader import Rows
from roclake.formats.toolkit.arrow import hip
from roclake.formats.toolkit.arrow.columns import any_of, matches
from roclake.formats.toolkit.arrow.spool import ByProcess, Lookup, Process, Spool
from roclake.formats.toolkit.sqlite import Database, Kind
from roclake.formats.toolkit.sqlite.values import integers

_VIEWS = (
    "memory_copies",
    "memsets",
    "api_calls",
    "markers",
    "operators",
    "counters",
    "call_stacks",
)
_WRITER_SHIFT = 32
_API = r"^(_*hip[A-Z]|hsa_|nccl[A-Z])"
_OVERHEAD = r"Table::writeRows$|^(hcc_activity_callback|rpdflush|BLOCKING)$"
_OPERATIONS = (hip.KERNEL_OPERATION, hip.COPY_OPERATION, hip.FILL_OPERATION, hip.WAIT_OPERATION)
_KNOWN_OPERATION = "|".join(f"({pattern})" for pattern in _OPERATIONS)
_GRID = [f"grid{axis}" for axis in hip.AXES]
_WORKGROUP = [f"workgroup{axis}" for axis in hip.AXES]


def _span(rows: pa.RecordBatch) -> dict[str, pa.Array]:
    return {"start_ns": rows["start"], "end_ns": rows["end"]}


def _thread(calls: pa.RecordBatch) -> dict[str, pa.Array]:
    return {"pid": calls["pid"], "tid": calls["tid"]}


class Tables:
    def __init__(self, database: Database, spool: Spool) -> None:
        self._database = database
        self._sorted = ByProcess(spool)
        self._links = Lookup(spool, "op_id", pa.schema([("api_id", pa.int64())]))
        self._pid_by_writer: dict[int, int] = {}
        self._monitoring_pid: int | None = None
        self._launching_pids: set[int | None] = set()
        self._could_be_sdk = True
        self._has_workgroup_launch = False
        self.has_events = False
        self.unread: Counter[str] = Counter()
        """GPU operations of no known type, by type."""
        for calls in database.scan(
            "rocpd_api", integers("id", "pid", "tid", "start", "end", "apiname_id", "args_id")
        ):
            self._sort_calls(calls)
        for links in database.scan("rocpd_api_ops", integers("op_id", "api_id")):
            self._links.add(links)
        for ops in database.scan(
            "rocpd_op",
            integers("id", "gpuid", "queueid", "start", "end", "optype_id", "description_id"),
        ):
            self._sort_ops(ops)
        self._sort_counters()
        self._sort_frames()

    @property
    def grids_in_work_items(self) -> bool:
        """Infer the rocprofiler-sdk back end, which the file does not name: its queues count
        from 1, and its grids are in work-items, so they are multiples of the workgroup."""
        return self._could_be_sdk and self._has_workgroup_launch

    def processes(self) -> list[Process]:
        processes = self._sorted.processes()
        if self._monitoring_pid not in (process.owner for process in processes):
            self._monitoring_pid = processes[0].owner
        return processes

    def rows(self, process: Process) -> Iterator[Rows]:
        yield hip.none_found("memory_copies")
        if process.owner not in self._launching_pids:
            yield hip.none_found("dispatches")
        for kernels in process.tables("dispatches"):
            yield "dispatches", self._sized(kernels)
        for view in _VIEWS:
            for table in process.tables(view):
                yield view, table
        if process.owner == self._monitoring_pid:
            yield from self._samples()

    def _add(self, view: str, columns: dict[str, pa.Array], pids: pa.Array) -> None:
        self.has_events |= len(pids) > 0
        self._sorted.add(view, pa.table(columns), pids)

    def _strings(self, ids: pa.Array, table: str = "rocpd_string") -> pa.Array:
        return self._database.lookup(table, ids, {"string": Kind.TEXT})["string"]

    def _sort_calls(self, calls: pa.RecordBatch) -> None:
        names = self._strings(calls["apiname_id"])
        if any_of(matches(names, hip.CUDA_CALL)):
            raise hip.nvidia_refusal(self._database.origin)
        self._note_writers(calls, names)
        calls = calls.append_column("name", names)
        is_api = matches(names, _API)
        api = calls.filter(is_api)
        ids = {"correlation_id": api["id"], "event_id": api["id"]}
        self._add(
            "api_calls", {"name": api["name"], **_thread(api), **_span(api), **ids}, api["pid"]
        )
        marks = calls.filter(pc.invert(pc.or_(is_api, matches(names, _OVERHEAD))))
        if len(marks):
            self._sort_marks(marks)

    def _note_writers(self, calls: pa.RecordBatch, names: pa.Array) -> None:
        writers = pc.shift_right(calls["id"], _WRITER_SHIFT)
        distinct = pc.unique(writers).drop_null()
        pids = calls["pid"].take(pc.index_in(distinct, writers))
        self._pid_by_writer |= zip(distinct.to_pylist(), pids.to_pylist(), strict=True)
        launching = calls["pid"].filter(matches(names, hip.LAUNCH_CALL))
        self._launching_pids.update(pc.unique(launching).to_pylist())
        # One process samples the clocks for all. Its MonitorTable calls identify it.
        monitoring = calls["pid"].filter(matches(names, "^MonitorTable::"))
        if len(monitoring):
            self._monitoring_pid = monitoring[0].as_py()

    def _sort_marks(self, marks: pa.RecordBatch) -> None:
        table = "rocpd_ustring" if "rocpd_ustring" in self._database.tables else "rocpd_string"
        messages = self._strings(marks["args_id"], table).cast(pa.string())
        is_roctx = matches(marks["name"], "^UserMarker$")
        texts = pc.if_else(is_roctx, messages, marks["name"].cast(pa.string()))
        is_operator = matches(texts, OPERATOR_RANGE)
        operators = marks.filter(is_operator)
        columns = {
            **operator_columns(texts.filter(is_operator)),
            **_thread(operators),
            **_span(operators),
        }
        self._add("operators", columns, operators["pid"])
        marks, texts = (rows.filter(pc.invert(is_operator)) for rows in (marks, texts))
        columns = {"name": texts, "instant": pc.equal(marks["start"], marks["end"])}
        self._add("markers", {**columns, **_thread(marks), **_span(marks)}, marks["pid"])

    def _with_calls(self, ops: pa.RecordBatch) -> pa.RecordBatch:
        """Join each op to its call. If the call is missing, the op's id identifies the writer."""
        api_ids = self._links.find(ops["id"])["api_id"].combine_chunks()
        calls = self._database.lookup("rocpd_api", api_ids, integers("pid", "tid", "apiname_id"))
        writers = pa.array(self._pid_by_writer, pa.int64())
        writer = pc.index_in(pc.shift_right(ops["id"], _WRITER_SHIFT), writers)
        writer_pids = pa.array(self._pid_by_writer.values(), pa.int64()).take(writer)
        return (
            ops.append_column("api_id", api_ids)
            .append_column("pid", pc.coalesce(calls["pid"], writer_pids))
            .append_column("tid", calls["tid"])
            .append_column("apiname_id", calls["apiname_id"])
        )

    def _sort_ops(self, ops: pa.RecordBatch) -> None:
        types = self._strings(ops["optype_id"])
        ops = self._with_calls(ops).append_column("type", types)
        if len(kernels := ops.filter(matches(types, hip.KERNEL_OPERATION))):
            self._sort_kernels(kernels)
        if len(copies := ops.filter(matches(types, hip.COPY_OPERATION))):
            self._sort_copies(copies)
        if len(fills := ops.filter(matches(types, hip.FILL_OPERATION))):
            self._sort_fills(fills)
        unread = types.filter(pc.invert(matches(types, _KNOWN_OPERATION))).cast(pa.string())
        for each in pc.value_counts(unread).to_pylist():
            self.unread[(each["values"] or "")[:80]] += each["counts"]

    def _sort_fills(self, fills: pa.RecordBatch) -> None:
        columns = {
            "agent": fills["gpuid"],
            "queue": fills["queueid"],
            "correlation_id": fills["api_id"],
        }
        self._add("memsets", {**columns, **_thread(fills), **_span(fills)}, fills["pid"])

    def _sort_kernels(self, kernels: pa.RecordBatch) -> None:
        wanted = integers(*_GRID, *_WORKGROUP, "groupsegmentsize", "privatesegmentsize")
        sizes = self._database.lookup("rocpd_kernelapi", kernels["api_id"], wanted, "api_ptr_id")
        in_work_items = hip.counts_work_items(self._strings(kernels["apiname_id"]))
        self._detect_back_end(kernels, sizes.filter(pc.invert(in_work_items)))
        columns = {
            "dispatch_id": _own_number(kernels["id"]),
            "kernel_name": self._strings(kernels["description_id"]),
            "agent": kernels["gpuid"],
            "queue": kernels["queueid"],
            "correlation_id": kernels["api_id"],
            "lds_bytes": sizes["groupsegmentsize"],
            "scratch_bytes": sizes["privatesegmentsize"],
            "in_work_items": in_work_items,
            **{name: sizes[name] for name in (*_GRID, *_WORKGROUP)},
        }
        self._add("dispatches", {**columns, **_thread(kernels), **_span(kernels)}, kernels["pid"])

    def _detect_back_end(self, kernels: pa.RecordBatch, sizes: pa.RecordBatch) -> None:
        self._has_workgroup_launch |= any_of(pc.greater(sizes[_WORKGROUP[0]], 1))
        self._could_be_sdk &= not any_of(pc.equal(kernels["queueid"], 0))
        for grid, workgroup in zip(_GRID, _WORKGROUP, strict=True):
            width = pc.max_element_wise(sizes[workgroup], 1)
            whole = pc.multiply(pc.divide(sizes[grid], width), width)
            self._could_be_sdk &= not any_of(pc.not_equal(whole, sizes[grid]))

    def _sized(self, kernels: pa.Table) -> pa.Table:
        grid, workgroup = ([kernels[name] for name in names] for names in (_GRID, _WORKGROUP))
        in_work_items = pc.or_(kernels["in_work_items"], self.grids_in_work_items)
        kernels = kernels.drop_columns([*_GRID, *_WORKGROUP, "in_work_items"])
        for name, column in hip.launch_sizes(grid, workgroup, in_work_items).items():
            kernels = kernels.append_column(name, column)
        return kernels

    def _sort_copies(self, copies: pa.RecordBatch) -> None:
        wanted = {"size": Kind.INTEGER, "src": Kind.UNSIGNED, "dst": Kind.UNSIGNED}
        calls = self._database.lookup("rocpd_copyapi", copies["api_id"], wanted, "api_ptr_id")
        described = hip.directions(self._strings(copies["description_id"])).cast(pa.string())
        columns = {
            "direction": pc.coalesce(hip.directions(copies["type"]).cast(pa.string()), described),
            # The size went through a signed 32-bit integer.
            "bytes": pc.if_else(pc.less(calls["size"], 0), None, calls["size"]),
            "src_address": calls["src"],
            "dst_address": calls["dst"],
            "queue": copies["queueid"],
            "correlation_id": copies["api_id"],
        }
        self._add("memory_copies", {**columns, **_thread(copies), **_span(copies)}, copies["pid"])

    def _sort_counters(self) -> None:
        wanted = {**integers("op_id", "name_id"), "value": Kind.REAL}
        for values in self._database.scan("rocpd_counter", wanted):
            ops = self._database.lookup(
                "rocpd_op", values["op_id"], integers("gpuid", "description_id")
            )
            ops = self._with_calls(ops.append_column("id", values["op_id"]))
            columns = {
                "dispatch_id": _own_number(ops["id"]),
                "kernel_name": self._strings(ops["description_id"]),
                "agent": ops["gpuid"],
                "counter_name": self._strings(values["name_id"]),
                "value": values["value"],
            }
            self._add("counters", columns, ops["pid"])

    def _sort_frames(self) -> None:
        wanted = integers("api_ptr_id", "depth", "name_id")
        for frames in self._database.scan("rocpd_stackframe", wanted):
            calls = self._database.lookup("rocpd_api", frames["api_ptr_id"], integers("pid"))
            columns = {
                "event_id": frames["api_ptr_id"],
                "depth": frames["depth"],
                "function": self._strings(frames["name_id"]),
            }
            self._add("call_stacks", columns, calls["pid"])

    def _samples(self) -> Iterator[Rows]:
        wanted = {
            **integers("start", "deviceid"),
            **dict.fromkeys(("monitortype", "devicetype"), Kind.TEXT),
            "value": Kind.REAL,
        }
        for samples in self._database.scan("rocpd_monitor", wanted):
            # The monitor counts GPUs from 0, unlike the ops, so `agent` cannot be given.
            device = (samples[name].cast(pa.string()) for name in ("devicetype", "deviceid"))
            columns = {
                "counter_name": samples["monitortype"],
                "timestamp_ns": samples["start"],
                "value": samples["value"],
                "kind": pa.repeat("polled", len(samples)),
                "scope": pc.binary_join_element_wise(*device, " "),
            }
            yield "counter_samples", pa.table(columns)


def _own_number(ids: pa.Array) -> pa.Array:
    return pc.bit_wise_and(ids, 2**_WRITER_SHIFT - 1)
