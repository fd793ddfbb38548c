"""Measures each capture against its peers: the same kernels and shapes, elsewhere, at that time.

Communication is left out, because a slow rank makes the others wait and so looks fast in it.
"""

from dataclasses import dataclass

import numpy as np

from roclake.analysis.fleet.history import History
from roclake.analysis.groups import Array, Flags, Floats, Ints, factorize

SCORED_SHAPES = 32
"""A history's longest shapes, by which its hosts are scored."""
_NEIGHBOURS = np.r_[-6:0, 1:7]
_SAME_NIGHT_US = 12 * 3600 * 10**6
_MIN_SAMPLES, _MANY_HOSTS = 6, 5
_MIN_NOISE = 0.005
_DISAGREEMENT = 0.1


@dataclass(frozen=True)
class Peers:
    """Matrices have a row for each capture of the history and a column for each scored shape."""

    columns: Ints
    """The shapes, as columns of the history's."""
    median_ns: Floats
    total_ns: Floats
    excess: Floats
    """The logarithm of its median over its peers', or NaN."""
    other_hosts: Flags
    """Whether its peers are other hosts, not the other GPUs of its own."""
    peer: Ints
    """One of those peers."""
    host: Array
    """Its host as a number, or -1."""

    def lost_ns(self, captures: Array) -> Floats:
        """How much longer the kernels of these captures took than their peers' would have."""
        lost = self.total_ns[captures] * (1 - np.exp(-self.excess[captures]))
        return np.asarray(np.nansum(lost, axis=1))

    def overall_excess(self) -> Floats:
        """Each capture's time over what its peers would have taken, as a logarithm."""
        taken = np.where(np.isnan(self.excess), 0, self.total_ns)
        expected = np.nansum(taken * np.exp(-self.excess), axis=1)
        return np.log(taken.sum(axis=1) / np.where(expected > 0, expected, np.nan))


def measure_peers(history: History) -> Peers | None:
    places = {(capture.host, capture.gpu) for capture in history.captures if capture.host}
    columns = _scored_columns(history)
    if len(places) < 2 or not len(columns):
        return None
    median_ns, total_ns = _matrices(history, columns)
    hosts = {name: number for number, name in enumerate(sorted({host for host, _ in places}))}
    host = np.array([hosts.get(capture.host or "", -1) for capture in history.captures])
    logs = np.where((host >= 0)[:, None] & (median_ns > 0), np.log(median_ns.clip(1)), np.nan)

    # A visit is one host in one run.
    visits, visit_of = np.unique(history.run_of * (len(hosts) + 1) + host + 1, return_inverse=True)
    run, visited = np.divmod(visits, len(hosts) + 1)
    level = median_by(visit_of, len(visits), logs)
    reference, neighbour = _references(level, run, visited - 1, history.times[run])
    other_hosts = np.isfinite(reference).sum(axis=1) > 0
    gpu = np.array([-1 if capture.gpu is None else capture.gpu for capture in history.captures])
    seats = np.unique(np.c_[visit_of, gpu][gpu >= 0], axis=0)[:, 0]
    among_gpus = ~other_hosts & (np.bincount(seats, minlength=len(visits)) >= 3)
    reference[among_gpus] = level[among_gpus]

    quickest = np.lexsort((history.total, visit_of))[np.searchsorted(np.sort(visit_of), neighbour)]
    excess = logs - reference[visit_of]
    return Peers(
        columns, median_ns, total_ns, excess, other_hosts[visit_of], quickest[visit_of], host
    )


def noise_of(excess: Floats, place: Array, hosts: int) -> Floats:
    """The spread of each column, or NaN on too few points. Rows are in order of time."""
    if hosts < _MANY_HOSTS:
        # One slow host would be much of the sample, so each is compared with its own last run.
        order = np.argsort(place, kind="stable")
        again = place[order][1:] == place[order][:-1]
        excess = np.diff(excess[order], axis=0)[again] / np.sqrt(2)
    if len(excess) < _MIN_SAMPLES:
        return np.full(excess.shape[1], np.nan)
    spread = 1.4826 * nan_median(np.abs(excess - nan_median(excess, 0)), 0)
    samples = (~np.isnan(excess)).sum(axis=0)
    # A spread from few points is often too low.
    spread = np.maximum(spread * (1 + 4 / np.maximum(samples, 1)), _MIN_NOISE)
    return np.where(samples >= _MIN_SAMPLES, spread, np.nan)


def nan_median(values: Floats, axis: int) -> Floats:
    """As numpy's, many times faster on short axes and silent about empty ones."""
    low, high = _middle_pair(values, axis)
    return (low + high) / 2


def _middle_pair(values: Floats, axis: int) -> tuple[Floats, Floats]:
    ordered = np.sort(values, axis=axis)
    count = (~np.isnan(ordered)).sum(axis=axis, keepdims=True)
    low = np.take_along_axis(ordered, np.maximum(count - 1, 0) // 2, axis)
    return low.squeeze(axis), np.take_along_axis(ordered, count // 2, axis).squeeze(axis)


def median_by(groups: Array, count: int, values: Floats) -> Floats:
    """The median row of each group."""
    order = np.argsort(groups, kind="stable")
    sizes = np.bincount(groups, minlength=count)
    firsts = np.cumsum(sizes) - sizes
    medians = np.full((count, values.shape[1]), np.nan)
    for size in factorize(sizes[sizes > 0])[1]:
        alike = np.flatnonzero(sizes == size)
        members = values[order[firsts[alike, None] + np.arange(size)]]
        medians[alike] = members[:, 0] if size == 1 else nan_median(members, 1)
    return medians


def _scored_columns(history: History) -> Ints:
    waiting = {name for name, kind in history.kernels.labels if kind == "communication"}
    shapes = history.shapes
    time = np.bincount(shapes.column, shapes.total, len(shapes.labels))
    time = time * [name not in waiting for name, _ in shapes.labels]
    longest = np.argsort(-time, kind="stable")[:SCORED_SHAPES]
    return longest[time[longest] > 0]


def _matrices(history: History, columns: Ints) -> tuple[Floats, Floats]:
    place = np.full(len(history.shapes.labels), -1)
    place[columns] = np.arange(len(columns))
    scored = history.shapes.take(place[history.shapes.column] >= 0)
    median_ns, total_ns = np.zeros((2, len(history.captures), len(columns)))
    median_ns[scored.capture, place[scored.column]] = scored.value
    total_ns[scored.capture, place[scored.column]] = scored.total
    return median_ns, total_ns


def _references(level: Floats, run: Array, host: Array, time: Ints) -> tuple[Floats, Ints]:
    """What other hosts took at the time of each visit, and one such visit or else itself."""
    own = np.arange(len(run))
    near = own[:, None] + _NEIGHBOURS
    usable = (near >= 0) & (near < len(run))
    near = near.clip(0, len(run) - 1)
    usable &= (host[near] != host[:, None]) & (host[near] >= 0) & (host >= 0)[:, None]
    same_run = usable & (run[near] == run[:, None])
    same_night = usable & (np.abs(time[near] - time[:, None]) < _SAME_NIGHT_US)
    at_once = np.where(same_run.any(axis=1)[:, None], same_run, same_night)

    def typical(rows: Flags, chosen: Flags) -> Floats:
        low, high = _middle_pair(np.where(chosen[rows, :, None], level[near[rows]], np.nan), 1)
        # If the two middle peers disagree, their mean fits neither: clip the visit's own value.
        return np.where(high - low > _DISAGREEMENT, level[rows].clip(low, high), (low + high) / 2)

    reference = np.full(level.shape, np.nan)
    rows = at_once.any(axis=1)
    reference[rows] = typical(rows, at_once)
    # Otherwise it must be slower than the hosts both before and after it, or a change of the
    # workload would be blamed on whichever host came next.
    rows = ~rows & usable.any(axis=1)
    reference[rows] = np.maximum(
        typical(rows, usable & (_NEIGHBOURS < 0)), typical(rows, usable & (_NEIGHBOURS > 0))
    )
    closeness = (at_once + usable * 0.5) * 100 - np.abs(_NEIGHBOURS)
    return reference, np.where(usable.any(axis=1), near[own, closeness.argmax(axis=1)], own)
