"""Recognizes a rise in GPU time that is made of small slowdowns of many kernels."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from roclake.analysis.changes import Change
from roclake.analysis.fleet.history import History
from roclake.analysis.fleet.peers import nan_median
from roclake.analysis.fleet.run_noise import MANY_KERNELS, kernel_rows, level_before, log_matrix
from roclake.analysis.fleet.series import Series

_SMALL = math.log1p(0.1)
"""The most by which the typical one of the kernels may have slowed."""


class SmallSlowdowns(NamedTuple):
    change: Change
    """Of the GPU time."""
    kernels: int
    largest_ratio: float
    """A kernel that slowed by more than this stands out, and keeps a finding of its own."""


def find_small_slowdowns(
    history: History,
    series: Sequence[Series],
    total: Series,
    changes: Sequence[Change],
    min_change: float,
) -> Iterator[SmallSlowdowns]:
    """`changes` are those of the `total`, and may be under `min_change` if the kernels' are not.

    Each is judged by the runs up to its confirmation, so later runs do not change the verdict.
    """
    kernels = [one for one, own in zip(series, kernel_rows(history, series), strict=True) if own]
    rises = [c for c in changes if c.ratio > 1 and not c.is_recovery]
    if len(kernels) < MANY_KERNELS or not rises:
        return
    logs, floor = log_matrix(history, kernels), math.log1p(min_change)
    for change in rises:
        first, last = total.run[[change.index, change.confirmed_index or -1]]
        moves = nan_median(logs[:, first : last + 1], 1) - level_before(logs, first)
        rise = math.log(first_ratio(total, change))
        slower = moves[moves >= max(floor, rise) / 2]
        # Noise alone makes as many kernels faster as slower.
        faster = np.count_nonzero(moves <= -max(floor, rise) / 2)
        if len(slower) < MANY_KERNELS + 3 * faster:
            continue
        typical = float(np.median(slower))
        shares = [one.share[np.searchsorted(one.run, first) - 1] for one in kernels]
        explained = np.where(np.abs(moves) <= 2 * typical, moves, 0) @ shares
        if floor <= max(typical, rise) and typical <= _SMALL and explained >= rise / 2:
            yield SmallSlowdowns(change, len(slower), math.exp(2 * typical))


def first_ratio(series: Series, change: Change) -> float:
    """The size of a change when it was confirmed. Unlike its ratio, later runs leave it alone."""
    end = change.end if change.confirmed_index is None else change.confirmed_index + 1
    return float(np.median(series.value[change.index : end])) / change.before
