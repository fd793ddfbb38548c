"""Converts recorded values to tensors, and results to rows."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from roclake.analysis.counters.tensors import Tensor
from roclake.analysis.groups import Array, Floats, Ints
from roclake.settings.formulas.limits import CounterLimits
from roclake.support.errors import AnalysisRefused

_PLACE = ("xcc", "se", "cu")


class Grids:
    """Makes the input tensors of one domain, within the limits on them."""

    def __init__(
        self, domain: str, times: Ints, limits: CounterLimits, *, per_dispatch: bool
    ) -> None:
        """`times` are sorted. With `per_dispatch`, they are dispatch ids, on the fifth axis."""
        self._domain, self._times, self._limits = domain, times, limits
        self._per_dispatch = per_dispatch
        self._cells = 0

    def counters(self, names: Sequence[str], points: pa.Table) -> dict[str, Tensor]:
        """The points are sorted by `code`, which is the position of their counter in `names`."""
        ends = np.searchsorted(points["code"].to_numpy(), np.arange(len(names) + 1))
        return {
            name: self._counter(name, points[ends[n] : ends[n + 1]]) for n, name in enumerate(names)
        }

    def blank(self, name: str, place: Sequence[int]) -> Floats:
        count = len(self._times)
        shape = (*place, 1, count) if self._per_dispatch else (*place, count, 1)
        self._cells += (cells := math.prod(shape))
        self._limits.require(name, cells, "cells in one tensor", "max_tensor_cells")
        self._limits.require(self._domain, self._cells, "cells of input", "max_input_cells")
        return np.full(shape, np.nan)

    def _counter(self, name: str, points: pa.Table) -> Tensor:
        place = [pc.fill_null(points[axis], 0).to_numpy() for axis in _PLACE]
        lengths = [int(along.max()) + 1 for along in place]
        if min(along.min() for along in place) < 0:
            raise self._unusable(name, "has a negative coordinate")
        values = self.blank(name, lengths)
        moments = np.searchsorted(self._times, points["time"].to_numpy())
        cells = np.ravel_multi_index((*place, moments), (*lengths, len(self._times)))
        if np.bincount(cells).max() > 1:
            raise self._unusable(name, "has two values for one place and time")
        recorded = points["value"].to_numpy()
        values.flat[cells] = np.where(np.isfinite(recorded), recorded, np.nan)
        labels = (
            None if points[axis].null_count == len(points) else np.arange(length)
            for axis, length in zip(_PLACE, lengths, strict=True)
        )
        return Tensor(values, (*labels, None if self._per_dispatch else self._times))

    def _unusable(self, name: str, fault: str) -> AnalysisRefused:
        return AnalysisRefused(self._domain, f"{name} {fault}", "Query its values with SQL instead")


def labels_of(tensor: Tensor, axis: int, positions: Array) -> pa.Array:
    """NULL along an axis that was reduced or never recorded."""
    if (labels := tensor.labels[axis]) is not None:
        return pa.array(labels[positions])
    return pa.array(positions) if tensor.shape[axis] > 1 else pa.nulls(len(positions), pa.int64())


def as_rows(name: str, columns: Mapping[str, Array | pa.Array], values: Floats) -> pa.Table:
    names = pa.DictionaryArray.from_arrays(np.zeros(len(values), np.int32), [name])
    return pa.table({"counter_name": names, **columns, "value": pa.array(values, from_pandas=True)})
