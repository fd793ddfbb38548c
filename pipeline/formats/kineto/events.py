"""Sorts `traceEvents` by rank and kind, and joins GPU events to the calls that caused them."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.formats.json_stream import Field, Node, integer, text
from pipeline.formats.reader import Rows
from pipeline.formats.records import hip
from pipeline.formats.records.spool import ByProcess, Lookup, Process, Spool
from pipeline.formats.records.texts import any_of, encoded, matches


def _argument(*path: str | int) -> Field:
    # Users put anything in `args`, under any name.
    return integer("args", *path, lenient=True)


_GRID = [f"grid_{axis}" for axis in hip.AXES]
_BLOCK = [f"block_{axis}" for axis in hip.AXES]
_FIELDS = {
    "phase": text("ph"),
    "category": text("cat"),
    "name": text("name"),
    "start_ns": integer("ts", decimals=3, lenient=True),
    "length_ns": integer("dur", decimals=3, lenient=True),
    "pid": integer("pid", lenient=True),
    "tid": integer("tid", lenient=True),
    "external_id": _argument("External id"),
    "old_external_id": _argument("external id"),
    "link": _argument("correlation"),
    "device": _argument("device"),
    "stream": _argument("stream"),
    "bytes": _argument("bytes"),
    "size": _argument("size"),
    "lds_bytes": _argument("shared memory"),
    **{name: _argument("grid", at) for at, name in enumerate(_GRID)},
    **{name: _argument("block", at) for at, name in enumerate(_BLOCK)},
    "kind": text("args", "kind"),
    "collective": text("args", "Collective name"),
    "collective_group": text("args", "Process Group Name"),
    # TraceLens merges ranks by offsetting their ids, and keeps the originals here.
    "rank": _argument("rank"),
    "own_pid": _argument("pid_raw"),
    "own_link": _argument("correlation_raw"),
}
_CATEGORIES = {
    "dispatches": "kernel",
    "api_calls": "cuda_runtime|cuda_driver|runtime",
    "memory_copies": "gpu_memcpy|memcpy",
    "markers": "user_annotation",
    "operators": "cpu_op|operator",
}
_SPAN = ["start_ns", "end_ns"]
_ON_HOST = ["name", "pid", "tid", *_SPAN]
_ON_GPU = ["name", "device", "stream", "link", "correlation_id", *_SPAN]
_KEPT = {
    "dispatches": [*_ON_GPU, *_GRID, *_BLOCK, "lds_bytes", "collective", "collective_group"],
    "api_calls": [*_ON_HOST, "category", "correlation_id", "external_id"],
    "memory_copies": [*_ON_GPU, "kind", "bytes"],
    "markers": [*_ON_HOST, "category"],
    "operators": [*_ON_HOST, "external_id"],
}
_OF_A_CALL = pa.schema(
    [(name, pa.int64()) for name in ("pid", "tid", "bytes", "lds_bytes", *_GRID, *_BLOCK)]
).append(pa.field("in_work_items", pa.bool_()))


class Events:
    def __init__(self, events: Node, spool: Spool) -> None:
        self.seen: Counter[str] = Counter()
        """Counts of `hip`, `cuda` and `launch` calls, `python` frames and `unranked` events."""
        self._ranks = ByProcess(spool)
        self._calls: dict[int | None, Lookup] = defaultdict(
            lambda: Lookup(spool, "link", _OF_A_CALL)
        )
        self._swapped = False
        for table in events.tables(_FIELDS):
            self._sort(table)

    def processes(self) -> list[Process]:
        """One per rank of a merged trace. In any other, `rank` is some user's argument."""
        ranks = self._ranks.processes()
        return [self._ranks.as_one(None)] if self.seen["unranked"] else ranks

    def rows(self, process: Process) -> Iterator[Rows]:
        if process.has("api_calls") or process.has("dispatches"):
            yield hip.none_found("memory_copies")
            if not self.seen["launch"]:
                yield hip.none_found("dispatches")
        for kernels in process.tables("dispatches"):
            yield "dispatches", self._dispatches(kernels, process)
        for copies in process.tables("memory_copies"):
            yield "memory_copies", self._copies(copies, process)
        for markers in process.tables("markers"):
            yield "markers", markers.append_column("instant", pa.repeat(False, len(markers)))
        for view in ("api_calls", "operators"):
            for table in process.tables(view):
                yield view, table

    def _sort(self, table: pa.Table) -> None:
        complete = pc.equal(table["phase"], "X")
        category = encoded(table["category"])
        self.seen["python"] += matches(category, "^python_function$").true_count
        table = _with_own_ids(table)
        for view, names in _CATEGORIES.items():
            chosen = pc.and_(complete, matches(category, f"(?i)^({names})$"))
            if not any_of(chosen):
                continue
            more = ["link", *_OF_A_CALL.names[:-1]] if view == "api_calls" else []
            rows = table.select(list(dict.fromkeys([*_KEPT[view], *more, "rank"]))).filter(chosen)
            rows = rows.set_column(0, "name", encoded(rows["name"]))
            self.seen["unranked"] += rows["rank"].null_count
            self._ranks.add(view, rows.select(_KEPT[view]), rows["rank"])
            if view in ("api_calls", "dispatches"):
                self._look_for_swap(rows)
            if view == "api_calls":
                self._remember(rows)

    def _remember(self, calls: pa.Table) -> None:
        names = calls["name"]
        for what, pattern in (
            ("hip", hip.HIP_CALL),
            ("cuda", hip.CUDA_CALL),
            ("launch", hip.LAUNCH_CALL),
        ):
            self.seen[what] += matches(names, pattern).true_count
        calls = calls.append_column("in_work_items", hip.counts_work_items(names))
        for rank in pc.unique(calls["rank"]).to_pylist():
            own = pc.is_in(calls["rank"], pa.array([rank], pa.int64()))
            self._calls[rank].add(calls.filter(own))

    def _look_for_swap(self, rows: pa.Table) -> None:
        """The first rocprofiler-sdk back end put the grid, in work-items, under `block`."""
        x, y, z = (rows[name] for name in _BLOCK)
        items = pc.multiply(pc.multiply(x, y), z)
        if any_of(pc.greater(items, hip.MAX_WORKGROUP_ITEMS)):
            x, y, z = (rows[name] for name in _GRID)
            widest = pc.max(pc.multiply(pc.multiply(x, y), z)).as_py() or 0
            self._swapped |= widest <= hip.MAX_WORKGROUP_ITEMS

    def _dispatches(self, kernels: pa.Table, process: Process) -> pa.Table:
        calls = self._calls[process.owner].find(kernels["link"])
        grid, block = (
            [pc.coalesce(kernels[name], calls[name]) for name in names] for names in (_GRID, _BLOCK)
        )
        if self._swapped:
            sizes = hip.launch_sizes(block, grid, pa.repeat(True, len(kernels)))
        else:
            # Without the call, the grid's unit is unknown and so the grid is NULL.
            sizes = hip.launch_sizes(grid, block, calls["in_work_items"])
        kept = ("stream", "correlation_id", *_SPAN, "collective", "collective_group")
        return pa.table(
            {
                "kernel_name": kernels["name"],
                "agent": kernels["device"],
                "pid": calls["pid"],
                "tid": calls["tid"],
                "lds_bytes": pc.coalesce(kernels["lds_bytes"], calls["lds_bytes"]),
                **{name: kernels[name] for name in kept},
                **sizes,
            }
        )

    def _copies(self, copies: pa.Table, process: Process) -> pa.Table:
        calls = self._calls[process.owner].find(copies["link"])
        words = pc.binary_join_element_wise(
            copies["kind"], copies["name"].cast(pa.string()), " ", null_handling="replace"
        )
        direction = hip.directions(words)
        return pa.table(
            {
                "direction": direction,
                "bytes": pc.coalesce(copies["bytes"], calls["bytes"]),
                "src_agent": pc.if_else(matches(direction, "^DEVICE"), copies["device"], None),
                "dst_agent": pc.if_else(matches(direction, "^HOST_TO_D"), copies["device"], None),
                "pid": calls["pid"],
                "tid": calls["tid"],
                **{name: copies[name] for name in ("stream", "correlation_id", *_SPAN)},
            }
        )


def _with_own_ids(table: pa.Table) -> pa.Table:
    columns = dict(zip(table.column_names, table.columns, strict=True))
    columns |= {
        "end_ns": pc.add(table["start_ns"], table["length_ns"]),
        "pid": pc.coalesce(table["own_pid"], table["pid"]),
        "correlation_id": pc.coalesce(table["own_link"], table["link"]),
        "external_id": pc.coalesce(table["external_id"], table["old_external_id"]),
        "bytes": pc.coalesce(table["bytes"], table["size"]),
    }
    return pa.table(columns)
