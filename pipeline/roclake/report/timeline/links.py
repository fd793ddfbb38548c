"""The lines of a hover that lead from GPU work to its launch, and from the host to its work."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from roclake.analysis.groups import Ints
from roclake.analysis.launches import LAUNCHES
from roclake.analysis.rollups.attribution import innermost
from roclake.analysis.rollups.columns import MISSING
from roclake.report.rows import Catalog
from roclake.report.timeline.axis import Axis, escaped, join
from roclake.report.timeline.marks import Marks, Scene
from roclake.report.timeline.options import WORK_KINDS
from roclake.support.kernel_display import short_names

_CLIPPED = """
CREATE OR REPLACE TEMP MACRO clipped(text) AS if(length(text) > 100, left(text, 99) || '…', text)
"""
_NAMES = """
CREATE OR REPLACE TEMP TABLE _work_names AS
SELECT name, row_number() OVER (ORDER BY name) - 1 AS code FROM _work GROUP BY name
"""
# An operator that repeats a ROCTx range is named as the marker.
_WORK = f"""
SELECT list_position({list(WORK_KINDS)}, kind) - 1 AS kind, code, leftover, overrun,
    work.valid_time AND launch_ns NOTNULL AS is_linked,
    if(work.valid_time, work.start_ns - $origin, 0) AS start,
    if(work.valid_time, work.end_ns - work.start_ns, 0) AS duration,
    coalesce(call, {MISSING}) AS call, clipped(call_name) AS call_name,
    coalesce(launch_tid, {MISSING}) AS tid, coalesce(launch_ns - $origin, 0) AS launched,
    clipped(operators.name || coalesce(' ' || input_dims, '')) AS operator
FROM _work AS work JOIN _work_names USING (name)
LEFT JOIN ({LAUNCHES}) AS launches USING (correlation_id)
LEFT JOIN (FROM operators WHERE NOT from_marker) AS operators USING (operator_id)
ORDER BY 1, position
"""
_RANGES = f"""
SELECT clipped(name) AS name, coalesce(tid, {MISSING}) AS tid,
    start_ns - $origin AS start, end_ns - $origin AS "end"
FROM markers WHERE valid_time AND end_ns > start_ns ORDER BY start_ns, end_ns DESC
"""


class Links:
    """It holds all the capture's work, since a launch and its kernel may be far apart."""

    def __init__(self, catalog: Catalog, scene: Scene) -> None:
        catalog.execute(_CLIPPED)
        catalog.execute(_NAMES)
        work, ranges = (
            catalog.sql(query, params={"origin": scene.origin}).to_arrow_table()
            for query in (_WORK, _RANGES)
        )
        self._scene = scene
        self._kind, self._start, self._duration, self._call, self._tid, self._launched = (
            work[name].to_numpy()
            for name in ("kind", "start", "duration", "call", "tid", "launched")
        )
        self._leftover, self._overrun = work["leftover"].to_numpy(), work["overrun"].to_numpy()
        self._linked = np.flatnonzero(work["is_linked"].to_numpy())
        names = catalog.sql("SELECT name FROM _work_names ORDER BY code").to_arrow_table()["name"]
        self.short_names = short_names(names.to_pylist())
        self._name = _with_texts(work["code"].combine_chunks(), list(self.short_names.values()))
        self._call_name, self._operator = _escaped(work["call_name"]), _escaped(work["operator"])
        self._marker = _escaped(ranges["name"].take(self._innermost(ranges)))

    def lines(self, lane: Marks, axis: Axis) -> pa.Array:
        """For each record of one lane, escaped lines that each start with a line break."""
        kind = self._scene.kinds[lane.lane[0]]
        if kind in WORK_KINDS:
            first = np.searchsorted(self._kind, WORK_KINDS.index(kind))
            return self._launch_of(first + lane.position, axis)
        if kind == "call":
            return self._work_of(self._linked, self._call, lane.position, lane.position + 1, axis)
        tid = self._scene.threads[lane.lane[0]]
        mine = self._linked[self._tid[self._linked] == (MISSING if tid is None else tid)]
        return self._work_of(mine, self._launched, lane.start, lane.end, axis)

    def _innermost(self, ranges: pa.Table) -> pa.Array:
        """The row of the range around each launch, on its thread."""
        tids, opened, closed = (ranges[name].to_numpy() for name in ("tid", "start", "end"))
        found = np.full(len(self._tid), MISSING)
        for tid in np.intersect1d(tids, self._tid[self._linked]):
            own, work = np.flatnonzero(tids == tid), self._linked[self._tid[self._linked] == tid]
            inner = innermost(opened[own], closed[own], self._launched[work])
            found[work] = np.where(inner == MISSING, MISSING, own[inner])
        return pa.array(found, mask=found == MISSING)

    def _launch_of(self, rows: Ints, axis: Axis) -> pa.Array:
        launched = axis.texts(self._launched[rows])
        lines = (
            join("\nLaunched by ", self._call_name.take(rows), " at ", launched),
            join("\nOperator: ", self._operator.take(rows)),
            join("\nMarker: ", self._marker.take(rows)),
            pc.if_else(self._leftover[rows], "\nLeftover: queued before profiling began", ""),
            pc.if_else(self._overrun[rows], "\nOverrun: its end is implausible", ""),
        )
        return join(*(line.fill_null("") for line in lines))

    def _work_of(self, rows: Ints, key: Ints, since: Ints, until: Ints, axis: Axis) -> pa.Array:
        """Describes, for each half-open interval, those of the rows whose key lies in it."""
        rows = rows[np.argsort(key[rows], kind="stable")]
        low, high = np.searchsorted(key[rows], since), np.searchsorted(key[rows], until)
        has_work = high > low
        low, high = low[has_work], high[has_work]
        if not len(low):
            return pa.repeat("", len(since))
        durations = self._duration[rows]
        running = np.concatenate([[0], np.cumsum(durations)])
        longest = rows[_argmax_between(durations, low, high)]
        total = axis.texts(running[high] - running[low])
        several = join(high - low, " GPU operations, ", total, " in sum\nLongest: ")
        texts = join(
            *("\nLaunched ", pc.if_else(high - low > 1, several, ""), self._name.take(longest)),
            *(", ", axis.texts(self._duration[longest])),
            *(" from ", axis.texts(self._start[longest])),
        )
        return texts.take(pa.array(np.cumsum(has_work) - 1, mask=~has_work)).fill_null("")


def _argmax_between(values: Ints, low: Ints, high: Ints) -> Ints:
    """The index of the largest value in each slice. None may be empty."""
    order = np.argsort(values, kind="stable")
    ranks = np.append(np.argsort(order), 0)  # reduceat needs an element at the last `high`
    return order[np.maximum.reduceat(ranks, np.column_stack([low, high]).ravel())[::2]]


def _escaped(texts: pa.ChunkedArray) -> pa.Array:
    encoded = pc.dictionary_encode(texts).combine_chunks()
    return _with_texts(encoded.indices, encoded.dictionary.to_pylist())


def _with_texts(codes: pa.Array, texts: list[str]) -> pa.Array:
    dictionary = pa.array(map(escaped, texts), pa.large_string())
    return pa.DictionaryArray.from_arrays(codes, dictionary)
