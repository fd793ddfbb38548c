"""Reads the traces that vLLM and SGLang record while they capture their graphs."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from roclake.formats.kineto import serving
from roclake.formats.kineto.graph_pairing import COPY, FILL, UNNAMED, kernel_label
from roclake.formats.kineto.modules import operators_of
from roclake.formats.listing import plain_name
from roclake.formats.reader import LocalFile
from roclake.formats.toolkit.arrow.columns import Column, matches
from roclake.formats.toolkit.arrow.nesting import RangeTree
from roclake.formats.toolkit.arrow.spool import Place, Process, Spool
from roclake.formats.toolkit.json import integer, open_json, text
from roclake.support.errors import CaptureRefused

_BEGIN, _END = "StreamBeginCapture", "StreamEndCapture"
_GRAPH_NODE = r"Launch\w*Kernel|LaunchByPtr|Memcpy|Memset"
_RANGE = r"^capture_[0-9]{1,9}_[A-Z_]+$"
_MAX_DEPTH = 256


@dataclass(frozen=True, eq=False)
class Graph:
    launches: list[str]
    """The label of each launch, in order; see `graph_pairing`."""
    operator_ids: pa.Array
    """The `id` of each launch's innermost operator, or NULL."""
    operators: Place
    """Those operators and their ancestors, in the spool, each with `id` and `parent_id`."""


GraphSet = list[Graph]
"""The graphs of one batch size and mode, in order. Only piecewise mode has more than one."""


class GraphCaptures:
    """A server has a large trace for each batch size, so each is parsed only if it is needed."""

    def __init__(
        self,
        traces: Sequence[LocalFile],
        sizes: dict[str, int],
        parse: Callable[[LocalFile], list[Process]],
        spool: Spool,
    ) -> None:
        self._parse, self._spool = parse, spool
        self._unread: dict[int | None, list[LocalFile]] = defaultdict(list)
        self._sets: dict[int | None, list[GraphSet]] = defaultdict(list)
        self.warnings: list[str] = []
        for trace in traces:
            named = serving.GRAPH_BY_BATCH.fullmatch(trace.name)
            self._unread[int(named["size"]) if named else sizes.get(trace.name)].append(trace)

    def for_batch(self, size: int | None) -> list[GraphSet]:
        """The sets of the smallest captured batch that holds `size`; all if either is unknown."""
        self._read(None)
        known = [each for each in (*self._unread, *self._sets) if each is not None]
        if size is None or not known:
            for each in known:
                self._read(each)
            return [graphs for sets in self._sets.values() for graphs in sets]
        smallest = min((each for each in known if each >= size), default=None)
        if smallest is None:
            return []
        self._read(smallest)
        return self._sets[smallest]

    def _read(self, size: int | None) -> None:
        for trace in self._unread.pop(size, ()):
            try:
                processes = self._parse(trace)
            except CaptureRefused as error:
                self.warnings.append(f"{trace.name} is kept, but not read: {error.cause}.")
                continue
            for process in processes:
                sets: dict[str | None, GraphSet] = defaultdict(list)
                for name, graph in _graphs(process, self._spool):
                    sets[name].append(graph)
                for name, graphs in sets.items():
                    self._sets[int(name.split("_")[1]) if name else size].append(graphs)


def batch_sizes(index: LocalFile, scratch: Path) -> dict[str, int]:
    """The batch size of each file that `execution_details.json` lists."""
    fields = {"file": text("file"), "size": integer("batch_size", lenient=True)}
    with open_json(index.path, index.origin, scratch) as document:
        rows = [
            row for table in document.root.tables(fields) for row in table.drop_null().to_pylist()
        ]
    return {plain_name(row["file"]): row["size"] for row in rows}


def _graphs(process: Process, spool: Spool) -> Iterator[tuple[str | None, Graph]]:
    """Each graph, with the name of the `capture_<batch>_<mode>` range around it."""
    calls = named_rows(process, "api_calls", f"{_BEGIN}|{_END}|{_GRAPH_NODE}")
    if calls is None:
        return
    begins, ends = (
        calls["start_ns"].filter(matches(calls["name"], name)).to_numpy() for name in (_BEGIN, _END)
    )
    nodes = calls.filter(matches(calls["name"], _GRAPH_NODE))
    starts = nodes["start_ns"].to_numpy()
    ranges = named_rows(process, "markers", _RANGE)
    spans = [] if ranges is None else ranges.to_pylist()
    tree = RangeTree(lambda: operators_of(process, spool), spool)
    for begin, following in zip(begins, ends.searchsorted(begins), strict=True):
        if following == len(ends):
            break
        first, last = starts.searchsorted([begin, ends[following]])
        launches = nodes.slice(first, last - first)
        labels = list(map(_label, launches["name"].to_pylist(), launches["kernel"].to_pylist()))
        innermost = tree.around(launches)
        operators = spool.put(_with_ancestors(tree, innermost, begin))
        name = next((s["name"] for s in spans if s["start_ns"] <= begin <= s["end_ns"]), None)
        yield name, Graph(labels, innermost, operators)


def named_rows(process: Process, view: str, pattern: str) -> pa.Table | None:
    """The timed rows whose name contains the pattern, in order of start; None if there are none."""
    found = [
        rows.filter(pc.and_(matches(rows["name"], pattern), rows["end_ns"].is_valid()))
        for rows in process.tables(view)
    ]
    return pa.concat_tables(found).sort_by("start_ns") if any(map(len, found)) else None


def _label(call: str, kernel: str | None) -> str:
    if "Memcpy" in call or "Memset" in call:
        return COPY if "Memcpy" in call else FILL
    return kernel_label(kernel) if kernel else UNNAMED


def _with_ancestors(tree: RangeTree, ids: Column, since_ns: int) -> pa.Table:
    """An operator that began before the capture is not part of the graph."""
    levels = [tree.rows(pc.unique(ids).drop_null())]
    while len(levels[-1]) and len(levels) < _MAX_DEPTH:
        levels.append(tree.rows(pc.unique(levels[-1]["parent_id"]).drop_null()))
    rows = pa.concat_tables(levels)
    rows = rows.take(np.unique(rows["id"].to_numpy(), return_index=True)[1])
    return rows.filter(pc.greater_equal(rows["start_ns"], since_ns)) if len(rows) else rows
