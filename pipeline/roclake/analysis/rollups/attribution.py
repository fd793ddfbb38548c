"""Attributes GPU work to the marker ranges that enclose its launch call on the same thread.

With work sorted by launch time, each range owns a contiguous slice. The worst-case cost is the
amount of work times the nesting depth.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from roclake.analysis.groups import Array, Ints, sum_by
from roclake.analysis.rollups.columns import MISSING
from roclake.analysis.rollups.intervals import union_by
from roclake.formats.toolkit.arrow.nesting import outlasting

_PAIRS_AT_ONCE = 1 << 19


@dataclass(frozen=True)
class Attribution:
    """One value for each range."""

    operations: Ints
    total_ns: Ints
    union_ns: Ints
    projected_ns: Ints
    exclusive_ns: Ints
    exclusive_operations: Ints


def attribute(opened: Ints, closed: Ints, launched: Ints, start: Ints, end: Ints) -> Attribution:
    """For one thread. Ranges come by start, outer first, and work comes in order of launch."""
    low, high = np.searchsorted(launched, opened), np.searchsorted(launched, closed)
    duration = end - start
    running = np.concatenate([[0], np.cumsum(duration)])
    total = running[high] - running[low]
    union, projected = total.copy(), np.zeros(len(low), np.int64)
    filled = np.flatnonzero(high > low)
    projected[filled] = end[high[filled] - 1] - start[low[filled]]

    # Those figures are right for sequential work. Recompute the ranges where work overlaps.
    disorder = np.concatenate([[0], np.cumsum(start[1:] < end[:-1])])
    tangled = filled[disorder[high[filled] - 1] > disorder[low[filled]]]
    for ranges, groups, rows in _pairs(tangled, low, high):
        firsts = np.searchsorted(groups, np.arange(len(ranges)))
        begins, ends = start[rows], end[rows]
        projected[ranges] = np.maximum.reduceat(ends, firsts) - np.minimum.reduceat(begins, firsts)
        order = np.argsort(begins, kind="stable")
        union[ranges] = union_by(groups[order], len(ranges), begins[order], ends[order])

    owner = innermost(opened, closed, launched)
    marked = owner != MISSING
    return Attribution(
        high - low,
        total,
        union,
        projected,
        sum_by(owner[marked], len(low), duration[marked]),
        np.bincount(owner[marked], minlength=len(low)),
    )


def _pairs(ranges: Array, low: Array, high: Array) -> Iterator[tuple[Array, Array, Array]]:
    """Batches of ranges, with a (range, row) pair for each kernel or copy in them."""
    sizes = high[ranges] - low[ranges]
    batch = (np.cumsum(sizes) - 1) // _PAIRS_AT_ONCE
    for part in np.split(np.arange(len(ranges)), np.flatnonzero(np.diff(batch)) + 1):
        if len(part):
            size = sizes[part]
            groups = np.repeat(np.arange(len(part), dtype=np.int32), size)
            offset = low[ranges[part]] - (np.cumsum(size) - size)
            yield ranges[part], groups, np.arange(len(groups)) + offset[groups]


def innermost(opened: Ints, closed: Ints, launched: Ints) -> Array:
    """The last opened of the ranges that are open at each launch, or MISSING."""
    outer = outlasting(closed)
    found = np.searchsorted(opened, launched, side="right") - 1
    pending = np.flatnonzero(found != MISSING)
    while len(pending := pending[closed[found[pending]] <= launched[pending]]):
        found[pending] = outer[found[pending]]
        pending = pending[found[pending] != MISSING]
    return found
