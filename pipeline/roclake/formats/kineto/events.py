"""Partitions `traceEvents` by rank and view, in one pass."""

from collections import Counter, defaultdict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from roclake.formats.kineto import categories
from roclake.formats.kineto.modules import FRAME_PREFIX
from roclake.formats.kineto.serving import RankLabels
from roclake.formats.operator_names import compact_lists
from roclake.formats.toolkit.arrow import hip
from roclake.formats.toolkit.arrow.columns import any_of, encoded, matches
from roclake.formats.toolkit.arrow.spool import ByProcess, Lookup, Process, Spool
from roclake.formats.toolkit.json import Field, Node, integer, text, unsigned


def _argument(*path: str | int) -> Field:
    # Users put anything in `args`, under any name.
    return integer("args", *path, lenient=True)


GRID = [f"grid_{axis}" for axis in hip.AXES]
BLOCK = [f"block_{axis}" for axis in hip.AXES]
COLLECTIVE = {
    "collective": text("args", "Collective name"),
    "collective_group": text("args", "Process Group Name"),
    "collective_ranks": text("args", "Process Group Ranks"),
    "collective_group_size": _argument("Group size"),
    "collective_dtype": text("args", "dtype"),
    "collective_in_elements": _argument("In msg nelems"),
    "collective_out_elements": _argument("Out msg nelems"),
}
INPUTS = {
    "input_dims": text("args", "Input Dims"),
    "input_types": text("args", "Input type"),
    "input_strides": text("args", "Input Strides"),
    "concrete_inputs": text("args", "Concrete Inputs"),
}
_MEMORY = {
    "memory_bytes": _argument("Bytes"),
    "allocated_bytes": _argument("Total Allocated"),
    "reserved_bytes": _argument("Total Reserved"),
    "address": unsigned("args", "Addr", lenient=True),
    "device_type": _argument("Device Type"),
    "device_id": _argument("Device Id"),
}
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
    "queue": _argument("hsa_queue"),
    "bytes": _argument("bytes"),
    "size": _argument("size"),
    "lds_bytes": _argument("shared memory"),
    **{name: _argument("grid", at) for at, name in enumerate(GRID)},
    **{name: _argument("block", at) for at, name in enumerate(BLOCK)},
    "kind": text("args", "kind"),
    **COLLECTIVE,
    **INPUTS,
    "old_input_dims": text("args", "Input dims"),
    **_MEMORY,
    # TraceLens merges ranks by offsetting their ids, and keeps the originals here.
    "rank": _argument("rank"),
    "own_pid": _argument("pid_raw"),
    "own_link": _argument("correlation_raw"),
}
_KERNEL_NAME = {"kernel": text("args", "kernel")}
_ON_HOST = ["name", "pid", "tid", "start_ns", "end_ns"]
_ON_GPU = ["name", "device", "stream", "queue", "link", "correlation_id", "start_ns", "end_ns"]
_KEPT = {
    "dispatches": [*_ON_GPU, *GRID, *BLOCK, "lds_bytes", "external_id", *COLLECTIVE],
    "api_calls": [*_ON_HOST, "category", "correlation_id", "external_id", "link", "kernel"],
    "memory_copies": [*_ON_GPU, "kind", "bytes"],
    "memsets": [*_ON_GPU, "bytes"],
    "markers": [*_ON_HOST, "category"],
    "operators": [*_ON_HOST, "external_id", *INPUTS],
}
_CALL_NUMBERS = ("pid", "tid", "external_id", "bytes", "lds_bytes", *GRID, *BLOCK)
_OF_A_CALL = pa.schema(
    [*((name, pa.int64()) for name in _CALL_NUMBERS), ("in_work_items", pa.bool_())]
)
_OF_A_COLLECTIVE = pa.schema([(name, field.type) for name, field in COLLECTIVE.items()])
_LAUNCH_CALL = rf"{hip.LAUNCH_CALL}|^cu(da)?Launch\w*Kernel"
_MAX_CATEGORIES = 1000


class TraceEvents:
    def __init__(
        self,
        events: Node,
        spool: Spool,
        labels: RankLabels | None = None,
        *,
        kernel_names: bool = False,
    ) -> None:
        """`labels` is given for a trace that SGLang merged. `kernel_names` are those of launch
        calls, which only a graph capture trace needs."""
        self.seen: Counter[str] = Counter()
        """Events of each role; `hip`, `cuda` and `launch` calls; `unranked` events."""
        self.categories: Counter[str] = Counter()
        self.unread: Counter[str] = Counter()
        """Events that have no known role, by category."""
        self.has_control_characters = False
        self.swapped_sizes = False
        self.calls: dict[int | None, Lookup] = defaultdict(
            lambda: Lookup(spool, "link", _OF_A_CALL)
        )
        self.collectives: dict[int | None, Lookup] = defaultdict(
            lambda: Lookup(spool, "external_id", _OF_A_COLLECTIVE)
        )
        self.labels = labels
        self.spool = spool
        self._ranks = ByProcess(spool)
        fields = _FIELDS | {"pid": text("pid")} if labels else _FIELDS
        for table in events.tables(fields | _KERNEL_NAME if kernel_names else fields):
            self._sort(self._with_own_ids(table))

    def processes(self) -> list[Process]:
        """One per rank of a merged trace. Elsewhere, `rank` is just a user's argument."""
        ranks = [p for p in self._ranks.processes() if any(map(p.has, categories.VIEWS))]
        return [self._ranks.as_one(None)] if self.seen["unranked"] and not self.labels else ranks

    def _with_own_ids(self, table: pa.Table) -> pa.Table:
        columns = dict(zip(table.column_names, table.columns, strict=True))
        columns.setdefault("kernel", pa.nulls(len(table)))
        if self.labels:
            columns["rank"], columns["pid"] = self.labels.split(table["pid"])
        columns |= {
            "end_ns": pc.add(table["start_ns"], table["length_ns"]),
            "pid": pc.coalesce(table["own_pid"], columns["pid"]),
            "correlation_id": pc.coalesce(table["own_link"], table["link"]),
            "external_id": pc.coalesce(table["external_id"], table["old_external_id"]),
            "bytes": pc.coalesce(table["bytes"], table["size"]),
            "input_dims": pc.coalesce(table["input_dims"], table["old_input_dims"]),
        }
        return pa.table(columns)

    def _sort(self, table: pa.Table) -> None:
        category = encoded(table["category"])
        table = table.set_column(table.column_names.index("category"), "category", category)
        roles = categories.roles(table)
        present = _counts(roles.indices, roles.dictionary)
        self.seen.update(present)
        _count_into(self.categories, category)
        if categories.UNREAD in present:
            _count_into(
                self.unread, category.filter(categories.with_role(roles, categories.UNREAD))
            )
        self.has_control_characters |= _has_control_character(table["name"])
        for view in (view for view in categories.VIEWS if view in present):
            chosen = categories.with_role(roles, view)
            more = _CALL_NUMBERS if view == "api_calls" else ()
            rows = table.select(list(dict.fromkeys([*_KEPT[view], *more, "rank"]))).filter(chosen)
            rows = rows.set_column(0, "name", encoded(rows["name"]))
            for name in INPUTS if view == "operators" else ():
                rows = rows.set_column(
                    rows.column_names.index(name), name, compact_lists(rows[name])
                )
            self.seen["unranked"] += rows["rank"].null_count
            self._ranks.add(view, rows.select(_KEPT[view]), rows["rank"])
            if view in ("api_calls", "dispatches"):
                self._detect_swapped_sizes(rows)
            if view == "api_calls":
                self._index_calls(rows)
            if view == "operators" and table["collective"].null_count < len(table):
                described = table.select(["rank", "external_id", *COLLECTIVE])
                is_collective = pc.and_(chosen, table["collective"].is_valid())
                _add_by_rank(self.collectives, described.filter(is_collective))
        if categories.FRAME in present:
            self._keep_modules(table, categories.with_role(roles, categories.FRAME))
        if table["memory_bytes"].null_count < len(table):
            self._keep_memory(table)

    def _keep_modules(self, table: pa.Table, is_frame: pa.Array) -> None:
        is_module = pc.and_(is_frame, pc.starts_with(table["name"], FRAME_PREFIX))
        frames = table.select([*_ON_HOST, "rank"]).filter(is_module)
        self._ranks.add(categories.MODULES, frames.select(_ON_HOST), frames["rank"])

    def _keep_memory(self, table: pa.Table) -> None:
        events = table.select(["start_ns", "pid", "tid", "rank", *_MEMORY])
        events = events.filter(pc.equal(table["name"], "[memory]"))
        on_cpu = pc.or_kleene(pc.equal(events["device_type"], 0), pc.less(events["device_id"], 0))
        columns = {
            "timestamp_ns": events["start_ns"],
            "device_type": pc.if_else(on_cpu, "CPU", "GPU"),
            "device": pc.if_else(on_cpu, None, events["device_id"]),
            "bytes": events["memory_bytes"],
        }
        same = ("pid", "tid", "address", "allocated_bytes", "reserved_bytes")
        columns |= {name: events[name] for name in same}
        self._ranks.add(categories.MEMORY, pa.table(columns), events["rank"])

    def _index_calls(self, calls: pa.Table) -> None:
        names = calls["name"]
        for what, pattern in (
            ("hip", hip.HIP_CALL),
            ("cuda", hip.CUDA_CALL),
            ("launch", _LAUNCH_CALL),
        ):
            self.seen[what] += matches(names, pattern).true_count
        _add_by_rank(self.calls, calls.append_column("in_work_items", hip.counts_work_items(names)))

    def _detect_swapped_sizes(self, rows: pa.Table) -> None:
        """The first rocprofiler-sdk back end put the grid, in work-items, under `block`."""
        x, y, z = (rows[name] for name in BLOCK)
        items = pc.multiply(pc.multiply(x, y), z)
        if any_of(pc.greater(items, hip.MAX_WORKGROUP_ITEMS)):
            x, y, z = (rows[name] for name in GRID)
            widest = pc.max(pc.multiply(pc.multiply(x, y), z)).as_py() or 0
            self.swapped_sizes |= widest <= hip.MAX_WORKGROUP_ITEMS


def _add_by_rank(lookups: dict[int | None, Lookup], rows: pa.Table) -> None:
    ranks = pc.unique(rows["rank"])
    for n, rank in enumerate(ranks.to_pylist()):
        own = rows if len(ranks) == 1 else rows.filter(pc.is_in(rows["rank"], ranks[n : n + 1]))
        lookups[rank].add(own)


def _counts(codes: pa.Array, names: pa.Array) -> dict[str, int]:
    """How often each name occurs. A NULL code counts under the empty name."""
    totals = np.bincount(codes.fill_null(len(names)).to_numpy(), minlength=len(names) + 1)
    pairs = zip([*names.to_pylist(), ""], totals.tolist(), strict=True)
    return {name: total for name, total in pairs if total}


def _count_into(counter: Counter[str], category: pa.DictionaryArray) -> None:
    for name, count in _counts(category.indices, category.dictionary).items():
        has_room = name in counter or len(counter) < _MAX_CATEGORIES
        counter[name[:80] if has_room else "others"] += count


def _has_control_character(names: pa.ChunkedArray) -> bool:
    for chunk in names.chunks:
        _, offsets, data = chunk.buffers()
        size = np.frombuffer(offsets, np.int32)[len(chunk)] if data else 0
        if size and np.frombuffer(data, np.uint8, size).min() < ord(" "):
            return True
    return False
