"""How the mix of kernels and shapes differs across a change."""

from collections.abc import Collection
from functools import cached_property

import numpy as np

from roclake.analysis.fleet.history import History, Readings
from roclake.analysis.fleet.series import NO_SYMBOL
from roclake.analysis.groups import Floats

_RUNS = 3


class Mix:
    """Compares the runs before `start` with those up to `last`, per capture."""

    def __init__(self, history: History, start: int, last: int) -> None:
        self._history = history
        self._earlier = range(max(0, start - 2 * _RUNS), max(1, start - _RUNS))
        self._before = range(max(0, start - _RUNS), start)
        self._after = range(max(start, last + 1 - _RUNS), last + 1)

    def swapped(self, among: Collection[str | None] = ()) -> tuple[list[str], list[str]]:
        """The kernels that vanished and those that are new, longest first."""
        (calls, total), (calls_after, total_after) = self._kernels
        names = [name for name, _ in self._history.kernels.labels]

        def listed(chosen: Floats, time: Floats) -> list[str]:
            columns = sorted(np.flatnonzero(chosen), key=lambda column: -time[column])
            return [names[c] or NO_SYMBOL for c in columns if not among or names[c] in among]

        return (
            listed(calls * (calls_after == 0), total),
            listed(calls_after * (calls == 0), total_after),
        )

    def main_cause(self, lost_ns: float) -> str | None:
        """`kernels`, `calls` or `shape`, if one of them accounts for most of the time."""
        (calls, total), (calls_after, total_after) = self._kernels
        both = (calls > 0) & (calls_after > 0)
        from_calls = (calls_after - calls) * total / np.where(both, calls, 1) * both
        from_speed = (total_after - total - from_calls) * both
        names = [name for name, _ in self._history.kernels.labels]
        parts = {
            "kernels": (total_after - total)[~both].sum(),
            "calls": from_calls.sum(),
            "shape": sum(
                from_speed[column]
                for column in np.flatnonzero(from_speed / lost_ns > 0.02)
                if self.changed_shape(names[column])
            ),
        }
        cause = max(parts, key=lambda part: parts[part] / lost_ns)
        return cause if parts[cause] / lost_ns > 0.5 else None

    def changed_shape(self, kernel: str | None) -> tuple[str | None, str | None] | None:
        """The shapes that lost and won the most launches, if they differ more than is usual."""
        labels = self._history.shapes.labels
        columns = [column for column, (name, _) in enumerate(labels) if name == kernel]
        earlier, before, after = (
            calls[columns] / max(calls[columns].sum(), 1e-9) for calls in self._shape_calls
        )
        usual = np.minimum(earlier, before).sum() if earlier.any() else 1
        if not before.any() or not after.any() or np.minimum(before, after).sum() >= usual - 0.2:
            return None
        gain = after - before
        return labels[columns[gain.argmin()]][1], labels[columns[gain.argmax()]][1]

    @cached_property
    def _kernels(self) -> list[tuple[Floats, Floats]]:
        return [self._mean(self._history.kernels, runs) for runs in (self._before, self._after)]

    @cached_property
    def _shape_calls(self) -> list[Floats]:
        windows = (self._earlier, self._before, self._after)
        return [self._mean(self._history.shapes, runs)[0] for runs in windows]

    def _mean(self, readings: Readings, runs: range) -> tuple[Floats, Floats]:
        first, end = np.searchsorted(self._history.run_of, [runs.start, runs.stop])
        part = readings.take(slice(*np.searchsorted(readings.capture, [first, end])))
        calls, total = (
            np.bincount(part.column, values, len(readings.labels)) / max(end - first, 1)
            for values in (part.calls, part.total)
        )
        return calls, total
