"""Kernel replay runs a dispatch once for each group of counters, all under one dispatch id.

A dispatch and a counter each count once, as first recorded. Later readings of a counter go to
`counter_repeats`, so that sums over `counters` do not count a dispatch twice.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from roclake.formats.reader import Capture, Rows
from roclake.support.display import plural

_NAME_BITS = 24
_LARGEST_ID = 2 ** (63 - _NAME_BITS) - 1


class Replay:
    """Separates the later passes of one process, across batches."""

    def __init__(self, capture: Capture) -> None:
        self._capture = capture
        self._dispatches, self._readings = _Seen(), _Seen()
        self._name_codes: dict[str, int] = {}
        self._later_runs = self._later_values = 0

    def dispatches(self, rows: pa.RecordBatch) -> pa.RecordBatch:
        """Drop the later passes, since a kernel trace lists every pass."""
        if "dispatch_id" not in rows.schema.names:
            return rows
        later = self._dispatches.again(_ids(rows["dispatch_id"]))
        self._later_runs += int(later.sum())
        return rows.filter(~later) if later.any() else rows

    def repeated(self, dispatch_ids: pa.Array, names: pa.Array) -> NDArray[np.bool_]:
        """Mask the (dispatch, counter) pairs that were already seen."""
        coded, known = names.dictionary_encode(), self._name_codes
        codes = [known.setdefault(name, len(known)) for name in coded.dictionary.to_pylist()]
        code = np.array([*codes, -1])[coded.indices.fill_null(len(codes)).to_numpy()]
        # The key is negative if either part is unknown.
        return self._readings.again(_ids(dispatch_ids) << _NAME_BITS | code)

    def counters(self, rows: pa.RecordBatch, later: NDArray[np.bool_]) -> Iterator[Rows]:
        if later.any():
            self._later_values += int(later.sum())
            yield "counter_repeats", rows.filter(later)
            rows = rows.filter(~later)
        yield "counters", rows

    def stats(self, found: Iterator[Rows]) -> Iterator[Rows]:
        """The profiler's kernel statistics count passes, so they cannot check `dispatches`."""
        for view, rows in found:
            if self._later_runs:
                yield view, rows.filter(pc.not_equal(rows["kind"].cast(pa.string()), "dispatches"))
            else:
                yield view, rows

    def report(self) -> None:
        if self._later_values:
            self._capture.warnings.append(
                "Kernel replay read some counters more than once. The first reading counts, and "
                f"counter_repeats has the later ones ({plural(self._later_values, 'value')})."
            )
        if self._later_runs:
            self._capture.warnings.append(
                "Kernel replay ran some dispatches more than once. The first run counts, and only "
                f"the raw copy has the later ones ({plural(self._later_runs, 'run')})."
            )


def _ids(dispatch_ids: pa.Array) -> NDArray[np.int64]:
    """The ids, with -1 for a missing or out-of-range one."""
    ids = dispatch_ids.fill_null(-1).to_numpy()
    return np.where((ids > 0) & (ids <= _LARGEST_ID), ids, -1)


class _Seen:
    def __init__(self) -> None:
        self._batches: list[NDArray[np.int64]] = []

    def again(self, keys: NDArray[np.int64]) -> NDArray[np.bool_]:
        """Mask the keys already seen in this batch or an earlier one. Negative keys are ignored."""
        distinct, firsts = np.unique(keys, return_index=True)
        new = distinct >= 0
        for seen in self._batches:
            low, high = np.searchsorted(distinct, seen[0]), distinct.searchsorted(seen[-1], "right")
            overlap = distinct[low:high]
            new[low:high] &= seen[np.searchsorted(seen, overlap)] != overlap
        if new.any():
            self._batches.append(distinct[new])
        again = keys >= 0
        again[firsts[new]] = False
        return again
