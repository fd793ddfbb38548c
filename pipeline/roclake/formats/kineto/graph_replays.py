"""Recovers the operators of graph replays, whose kernels all share one launch call."""

from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from roclake.formats.kineto.events import INPUTS
from roclake.formats.kineto.graph_captures import Graph, GraphCaptures, GraphSet, named_rows
from roclake.formats.kineto.graph_pairing import COPY, FILL, UNPAIRED, kernel_label, pair
from roclake.formats.step_names import parse_batch
from roclake.formats.toolkit.arrow.columns import constant, map_text
from roclake.formats.toolkit.arrow.nesting import Ints
from roclake.formats.toolkit.arrow.spool import Lookup, Process, Spool

_LABELS = {"dispatches": None, "memory_copies": COPY, "memsets": FILL}
_WORK = pa.schema([(name, pa.int64()) for name in ("row", "label", "stream", "start_ns")])
_OPERATOR_ID = pa.schema([("operator_id", pa.int64())])
_WORK_AT_ONCE = 128 * 1024
_NO_GRAPH = "no graph capture trace fits their step's batch size and number of graphs"
_AMBIGUOUS = "several captured graphs fit, and no step annotation gives the batch size"
_OTHER_NAMES = "their names differ from those in the graph capture trace"
_NO_OPERATOR = "the graph capture trace has no operator around their launch"


class _Recovery(NamedTuple):
    """What one replay gains. Its operators are numbered from 0, and -1 stands for none."""

    operators: pa.Table
    parents: Ints
    of_work: Ints


class GraphReplays:
    """Take all of `operators` first, and then the `operator_ids` of the work."""

    def __init__(self, process: Process, captures: GraphCaptures, spool: Spool) -> None:
        self._process, self._captures, self._spool = process, captures, spool
        self._work = Lookup(spool, "link", _WORK)
        self._operator_ids = Lookup(spool, "row", _OPERATOR_ID)
        self._first_rows: dict[str, int] = {}
        self._labels: dict[str, int] = {}
        self._replayed = 0
        self._missed: Counter[str] = Counter()
        # Most replays repeat an earlier one, kernel for kernel.
        self._recover = lru_cache(maxsize=1024)(self._best_recovery)

    def operators(self, first_id: int) -> Iterator[pa.Table]:
        """A copy of its graph's operators for each replay, with the times of the launch call."""
        launches = named_rows(self._process, "api_calls", "GraphLaunch")
        if launches is None or not len(launches := launches.filter(launches["link"].is_valid())):
            return
        sizes = self._index_work(launches["link"].combine_chunks())
        candidates = list(self._candidates(launches))
        for part in np.split(np.arange(len(sizes)), _cuts(sizes)):
            rows = self._replay(launches.take(part), [candidates[n] for n in part], first_id)
            first_id += len(rows)
            yield rows

    def operator_ids(self, view: str, rows: Ints) -> pa.ChunkedArray:
        """For the given row numbers of a view."""
        found = self._operator_ids.find(pa.array(rows + self._first_rows.get(view, 0)))
        return found["operator_id"]

    def warnings(self) -> list[str]:
        return self._captures.warnings + [
            f"No operator was recovered for {count:,} of the {self._replayed:,} kernels and copies "
            f"of graph replays: {reason}."
            for reason, count in (+self._missed).items()
        ]

    def _index_work(self, links: pa.Array) -> Ints:
        """Returns the amount of work of each launch."""
        sizes, first = np.zeros(len(links), np.int64), 0
        for view, label in _LABELS.items():
            self._first_rows[view] = first
            for work in self._process.tables(view):
                labels = (
                    constant(label, len(work)) if label else map_text(work["name"], kernel_label)
                )
                texts = [*labels.dictionary.to_pylist(), ""]
                codes = np.array([self._labels.setdefault(t, len(self._labels)) for t in texts])
                launch = pc.index_in(work["link"], links)
                columns = {
                    "link": work["link"],
                    "row": np.arange(first, first + len(work)),
                    "label": codes[labels.indices.fill_null(-1).to_numpy()],
                    "stream": work["stream"].fill_null(-1),
                    "start_ns": work["start_ns"],
                }
                self._work.add(pa.table(columns).filter(launch.is_valid()))
                sizes += np.bincount(launch.drop_null().to_numpy(), minlength=len(sizes))
                first += len(work)
        self._replayed = int(sizes.sum())
        return sizes

    def _candidates(self, launches: pa.Table) -> Iterator[tuple[tuple[Graph, ...], bool]]:
        """For each launch, the graphs that it may replay, and whether its batch size is known."""
        starts, done = launches["start_ns"].to_numpy(), 0
        for start_ns, end_ns, size in _steps(self._process):
            first, last = starts.searchsorted([start_ns, end_ns])
            if done <= first < last:  # else it has no replay, or is inside another step
                yield from self._outside_steps(first - done)
                sets = self._captures.for_batch(size)
                yield from ((_at(sets, n, last - first), True) for n in range(last - first))
                done = last
        yield from self._outside_steps(len(starts) - done)

    def _outside_steps(self, launches: int) -> Iterator[tuple[tuple[Graph, ...], bool]]:
        if launches:
            graphs = tuple(graph for graphs in self._captures.for_batch(None) for graph in graphs)
            yield from [(graphs, False)] * launches

    def _replay(
        self, launches: pa.Table, candidates: list[tuple[tuple[Graph, ...], bool]], first_id: int
    ) -> pa.Table:
        work = self._work.find_all(launches["link"])
        launch = pc.index_in(work["link"], launches["link"].combine_chunks())
        work = work.append_column("launch", launch)
        work = work.sort_by([("launch", "ascending"), ("start_ns", "ascending")])
        rows, labels, streams = (work[name].to_numpy() for name in ("row", "label", "stream"))
        bounds = work["launch"].to_numpy().searchsorted(np.arange(len(launches) + 1))
        operator_ids = np.full(len(work), -1, np.int64)
        tables, parents, counts = [], [], np.zeros(len(launches), np.int64)
        for n, (graphs, is_sized) in enumerate(candidates):
            own = slice(bounds[n], bounds[n + 1])
            found, missed = self._recover(
                graphs, is_sized, labels[own].tobytes(), streams[own].tobytes()
            )
            self._missed.update(missed)
            if found:
                operator_ids[own] = np.where(found.of_work < 0, -1, found.of_work + first_id)
                parents.append(np.where(found.parents < 0, -1, found.parents + first_id))
                tables.append(found.operators)
                counts[n] = len(found.operators)
                first_id += len(found.operators)
        self._operator_ids.add(pa.table({"row": rows, "operator_id": _nullable(operator_ids)}))
        if not tables:
            return pa.table({})
        operators = pa.concat_tables(tables)
        calls = launches.take(np.repeat(np.arange(len(launches)), counts))
        return pa.table(
            {
                **{name: operators[name] for name in operators.column_names},
                **{name: calls[name] for name in ("pid", "tid", "start_ns", "end_ns")},
                "parent_id": _nullable(np.concatenate(parents)),
                "from_graph": pa.repeat(True, len(calls)),
            }
        )

    def _best_recovery(
        self, graphs: tuple[Graph, ...], is_sized: bool, labels: bytes, streams: bytes
    ) -> tuple[_Recovery | None, dict[str, int]]:
        """Also returns the amount of work that stays unpaired, by reason."""
        texts = list(self._labels)
        work = [texts[code] for code in np.frombuffer(labels, np.int64)]
        if not (graphs and work):
            return None, {_NO_GRAPH: len(work)}
        lanes = np.frombuffer(streams, np.int64).tolist()
        pairings = [pair(graph.launches, work, lanes) for graph in graphs]
        misses = [paired.count(UNPAIRED) for paired in pairings]
        best = min(range(len(graphs)), key=lambda n: (misses[n], len(graphs[n].launches)))
        if misses[best] == len(work):
            return None, {_OTHER_NAMES: len(work)}
        if not is_sized and misses.count(misses[best]) > 1:
            return None, {_AMBIGUOUS: len(work)}
        found = self._recovery(graphs[best], np.array(pairings[best]))
        without = int((found.of_work < 0).sum()) if found else len(work)
        return found, {_OTHER_NAMES: misses[best], _NO_OPERATOR: without - misses[best]}

    def _recovery(self, graph: Graph, paired: Ints) -> _Recovery | None:
        operators = self._spool.get(graph.operators)
        if not len(operators):
            return None
        ids = operators["id"].combine_chunks()
        parents, of_work = (
            pc.index_in(wanted, ids).cast(pa.int64()).fill_null(-1).to_numpy()
            for wanted in (operators["parent_id"], graph.operator_ids.take(_nullable(paired)))
        )
        return _Recovery(operators.select(["name", *INPUTS, "module"]), parents, of_work)


def _steps(process: Process) -> Iterator[tuple[int, int, int]]:
    """The start, end and batch size of each step of a server. Graphs are sized in tokens."""
    ranges = named_rows(process, "markers", r"^(execute_|step\[)")
    for step in [] if ranges is None else ranges.to_pylist():
        if batch := parse_batch(step["name"]):
            yield step["start_ns"], step["end_ns"], batch.tokens or batch.requests


def _at(sets: list[GraphSet], position: int, launches: int) -> tuple[Graph, ...]:
    """The graphs that a step's launch may replay: its own piece, or else a full graph."""
    pieces = [graphs[position] for graphs in sets if len(graphs) == launches]
    return tuple(pieces or (graphs[0] for graphs in sets if len(graphs) == 1))


def _cuts(sizes: Ints) -> Ints:
    return np.flatnonzero(np.diff(np.cumsum(sizes) // _WORK_AT_ONCE)) + 1


def _nullable(ids: Ints) -> pa.Array:
    return pa.array(ids, mask=ids < 0)
