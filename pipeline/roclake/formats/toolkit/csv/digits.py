"""Detects timestamps that a spreadsheet truncated to 15 digits, unlike those that just end in 0.

A GPU's clock ticks in steps such as 10, 40 or 160 ns, so the times of a short burst of kernels do
share their last digit. But the ticks are scaled to the host's clock, which drifts against them, so
that digit changes within milliseconds.
"""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

KEPT_DIGITS = 15
_ENOUGH_TO_WARN = 6
_ENOUGH_TO_REFUSE = 12
_DRIFT_NS = 10**7
_DRIFTS_TO_REFUSE = 5
_FINEST_TICK_NS = 10
_PEEK_ROWS = 64


class LastDigits:
    """Checks the timestamps of one file, until it finds one with a nonzero last digit."""

    def __init__(self, *, resaved: bool) -> None:
        """`resaved` is true if another program is known to have rewritten the file."""
        self._resaved = resaved
        self.are_precise = False
        self.example = 0
        self._step = 0
        self._times: set[int] = set()
        self._periods: set[int] = set()

    def see(self, clocks: Iterable[pa.Array]) -> None:
        for clock in clocks:
            if not self.are_precise:
                self._see(clock)

    @property
    def are_truncated(self) -> bool:
        """No real clock produces these timestamps."""
        if (
            not self.may_be_truncated
            or self._step != self._unit
            or len(self._times) < _ENOUGH_TO_REFUSE
        ):
            return False
        outlasts_drift = len(self._periods) >= _DRIFTS_TO_REFUSE
        return self._resaved or outlasts_drift or self._unit > _FINEST_TICK_NS

    @property
    def may_be_truncated(self) -> bool:
        if self.are_precise or len(self._times) < _ENOUGH_TO_WARN:
            return False
        if self.example % self._unit or self._step % self._unit:
            return False
        # A longer step is that of a coarse clock, or of times that were round to begin with.
        return self._step == self._unit or (self._resaved and bool(self._step % (10 * self._unit)))

    @property
    def _unit(self) -> int:
        """What a spreadsheet would have rounded the earliest time to."""
        return int(10 ** (len(str(min(self._times))) - KEPT_DIGITS))

    def _see(self, clock: pa.Array) -> None:
        times = clock.drop_null().to_numpy()
        times = times[times >= 10**KEPT_DIGITS]
        self.are_precise = bool((times[:_PEEK_ROWS] % 10).any() or (times % 10).any())
        if self.are_precise or not len(times):
            return
        self.example = self.example or int(times[0])
        self._step = int(np.gcd.reduce(times - self.example, initial=self._step))
        self._times.update(np.unique(times)[:_ENOUGH_TO_REFUSE].tolist())
        self._periods.update(np.unique(times // _DRIFT_NS)[:_DRIFTS_TO_REFUSE].tolist())
