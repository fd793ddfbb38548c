"""Spreads a track's slices over lanes, since Perfetto drops a slice that only partly overlaps."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from roclake.support.jit import jit

MOST_LANES = 1024
_DEEPEST = 256

Ints = NDArray[np.int64]


class Lanes:
    """Takes batches of slices sorted by track, then start, then longest first."""

    def __init__(self) -> None:
        self._open_ends = np.zeros((MOST_LANES, _DEEPEST), np.int64)
        self._depths = np.zeros(MOST_LANES, np.int64)
        self._track = -1

    def assign(self, tracks: Ints, starts: Ints, ends: Ints, may_nest: NDArray[Any]) -> Ints:
        lanes = np.zeros(len(tracks), np.int64)
        _assign(self._track, tracks, starts, ends, may_nest, self._open_ends, self._depths, lanes)
        self._track = int(tracks[-1])
        return lanes


@jit()
def _assign(
    track: int,
    tracks: Ints,
    starts: Ints,
    ends: Ints,
    may_nest: NDArray[Any],
    open_ends: Ints,
    depths: Ints,
    lanes: Ints,
) -> None:
    for row in range(len(tracks)):
        if tracks[row] != track:
            track = tracks[row]
            depths[:] = 0
        for lane in range(MOST_LANES):
            lanes[row], depth = lane, depths[lane]
            while depth and open_ends[lane, depth - 1] <= starts[row]:
                depth -= 1
            depths[lane] = depth
            inside = (
                may_nest[row] and 0 < depth < _DEEPEST and ends[row] <= open_ends[lane, depth - 1]
            )
            if depth == 0 or inside:
                open_ends[lane, depth] = ends[row]
                depths[lane] = depth + 1
                break
