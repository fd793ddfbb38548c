"""Tensor definitions over counters that were sampled in time: streamed, polled or traced."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from roclake.analysis.counters.grids import Grids, as_rows, labels_of
from roclake.analysis.counters.recorded import CLOCKS, POINTS, CounterSeries, Query
from roclake.analysis.counters.tensors import Tensor, evaluate
from roclake.analysis.groups import Ints
from roclake.settings.formulas.limits import CounterLimits
from roclake.settings.formulas.syntax import Definition

_SHAPE_NAMES = ("NUM_XCC", "NUM_SE", "NUM_CU", "NUM_SAMPLES")
_COLUMNS = {
    "timestamp_ns": ("xcc", "shader_engine", "instance", "timestamp_ns"),
    "cycle": ("xcc", "shader_engine", "cu", "cycle"),
}
_POINTS = f"""
SELECT code, xcc, se, cu, time, value
FROM {POINTS} AS points JOIN (
    SELECT unnest($names::TEXT[]) AS name, unnest($ids::UBIGINT[]) AS id,
        unnest(range(len($names))) AS code
) ON name = counter_name AND id IS NOT DISTINCT FROM counter_id
WHERE domain = $domain ORDER BY code
"""


def evaluate_domain(
    query: Query,
    series: Sequence[CounterSeries],
    definitions: Sequence[Definition],
    limits: CounterLimits,
) -> dict[str, pa.Table]:
    """The rows of each definition. `series` are all those of one domain."""
    results = evaluate(definitions, read_inputs(query, series, limits), limits)
    return {name: _rows(name, tensor, series[0].clock) for name, tensor in results.items()}


def read_inputs(
    query: Query, series: Sequence[CounterSeries], limits: CounterLimits
) -> dict[str, Tensor]:
    domain, counters = series[0].domain, {one.name: one for one in series}
    limits.require(domain, sum(one.points for one in series), "points", "max_input_points")
    names = [one.counter_name for one in counters.values()]
    ids = [one.counter_id for one in counters.values()]
    points = query(_POINTS, {"domain": domain, "names": names, "ids": ids})
    times = np.unique(points["time"].to_numpy())
    grids = Grids(domain, times, limits, per_dispatch=False)
    inputs = grids.counters(list(counters), points)
    if series[0].clock == "timestamp_ns":
        inputs |= _clocks(grids, points, times)
    lengths = map(Tensor.number, inputs[series[0].name].shape)
    return dict(zip(_SHAPE_NAMES, lengths, strict=True)) | inputs


def _clocks(grids: Grids, points: pa.Table, times: Ints) -> dict[str, Tensor]:
    """When each XCC was sampled, and how long after its previous sample."""
    dies, sampled_at = pc.fill_null(points["xcc"], 0).to_numpy(), points["time"].to_numpy()
    count = int(dies.max()) + 1
    clock, gap = (grids.blank(name, (count, 1, 1)) for name in CLOCKS)
    for die in np.unique(dies):
        own = np.unique(sampled_at[dies == die])
        gaps, cells = np.diff(own), (die, 0, 0, np.searchsorted(times, own), 0)
        clock[cells], gap[cells] = own, np.concatenate(([gaps.mean() if len(gaps) else 0], gaps))
    labels = (
        np.arange(count) if points["xcc"].null_count < len(points) else None,
        None,
        None,
        times,
    )
    return dict(zip(CLOCKS, (Tensor(clock, labels), Tensor(gap, labels)), strict=True))


def _rows(name: str, tensor: Tensor, clock: str) -> pa.Table:
    positions = np.unravel_index(np.arange(tensor.values.size), tensor.shape)
    columns = {
        column: labels_of(tensor, axis, positions[axis])
        for axis, column in enumerate(_COLUMNS[clock])
    }
    return as_rows(name, columns, tensor.values.ravel())
