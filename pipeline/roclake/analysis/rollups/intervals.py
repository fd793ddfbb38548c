"""Unions of half-open intervals, given in order of start."""

import numpy as np

from roclake.analysis.groups import LOWEST, Array, Ints, order_by, sum_by

_AT_ONCE = 1 << 17


def newly_covered(start: Ints, end: Ints) -> Ints:
    """The time that each interval adds to the union of those before it."""
    added = np.maximum.accumulate(end)
    covered_to = np.maximum(start[1:], added[:-1])
    added[1:] -= covered_to
    added[:1] -= start[:1]
    return added


def union(start: Ints, end: Ints) -> int:
    return int(newly_covered(start, end).sum())


def holes(start: Ints, end: Ints) -> tuple[Array, Ints]:
    """The holes in the union: the interval that ends each, and the time when each began."""
    reach = np.maximum.accumulate(end)[:-1]
    before = np.flatnonzero(start[1:] > reach)
    return before + 1, reach[before]


def union_by(groups: Array, count: int, start: Ints, end: Ints) -> Ints:
    """The length of each group's union, computed in chunks to bound the memory."""
    unions, reach = np.zeros(count, np.int64), np.full(count, LOWEST)
    for first in range(0, len(start), _AT_ONCE):
        rows = slice(first, first + _AT_ONCE)
        own = groups[rows].astype(np.intp)
        # Clip off the part that earlier chunks already covered.
        begins, ends = np.maximum(start[rows], reach[own]), np.maximum(end[rows], reach[own])
        if (start[rows][1:] < end[rows][:-1]).any():
            unions += _overlapping_union_by(own, count, begins, ends)
        else:
            unions += sum_by(own, count, ends - begins)
        np.maximum.at(reach, own, ends)
    return unions


def _overlapping_union_by(groups: Array, count: int, start: Ints, end: Ints) -> Ints:
    origin = int(start.min())
    span = int(end.max()) - origin + 1
    order = order_by(groups, count)
    groups, start, end = groups[order], start[order], end[order]
    unions = np.zeros(count, np.int64)
    # Groups are laid end to end on one time axis, as many at once as fit in 63 bits.
    at_once = max(1, (1 << 62) // span)
    for first in range(0, count, at_once):
        rows = slice(*np.searchsorted(groups, [first, min(first + at_once, count)]))
        shift = (groups[rows] - first) * span - origin
        unions += sum_by(groups[rows], count, newly_covered(start[rows] + shift, end[rows] + shift))
    return unions
