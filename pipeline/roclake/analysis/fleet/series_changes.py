"""Finds the changes in all of a history's series, once the noise of whole runs is taken out."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from roclake.analysis.changes import Change, Evidence, find_changes_with
from roclake.analysis.fleet.history import History
from roclake.analysis.fleet.run_noise import without_spells
from roclake.analysis.fleet.series import TOTALS, Series
from roclake.analysis.groups import Floats
from roclake.settings.analysis import AnalysisSettings

_RETURN_RUNS = 5


@dataclass(frozen=True)
class SeriesChanges:
    series: Series
    values: Floats
    """Without run-wide noise."""
    evidence: Evidence
    changes: Sequence[Change]

    def finer(self, min_change: float) -> list[Change]:
        """The changes under a lower floor than the settings give."""
        return find_changes_with(self.values, min_change, self.evidence)


def changes_in(
    history: History, series: Sequence[Series], settings: AnalysisSettings
) -> list[SeriesChanges]:
    floor = settings.min_change_percent / 100
    judged = []
    for one, (values, settled) in zip(series, without_spells(history, series, floor), strict=True):
        if one.subject.unit != "ns":  # a slow run says nothing about its memory
            values, settled = one.value, len(one.value)
        evidence = Evidence(settled, one.error)
        changes = _changes_of(history, one, values, evidence, floor)
        judged.append(SeriesChanges(one, values, evidence, changes))
    return judged


def _changes_of(
    history: History, series: Series, values: Floats, evidence: Evidence, floor: float
) -> list[Change]:
    """Points from captures that lack kernels may show a slowdown, but never an improvement."""
    changes = find_changes_with(values, floor, evidence)
    if not changes or series.subject.kind in TOTALS or not history.partial.any():
        return changes
    partial = np.isin(series.run, history.run_of[history.partial])
    values = values.copy()
    while doubtful := [span for span in _improvements(changes) if partial[slice(*span)].any()]:
        first, end = doubtful[0]
        as_low = values < np.nanmax(values[first:end]) * (1 + floor / 2)
        cleared = partial & (np.arange(len(values)) >= first) & as_low
        cleared[first:end] = partial[first:end]
        values[cleared], partial[cleared] = np.nan, False
        changes = find_changes_with(values, floor, evidence)
    return changes


def _improvements(changes: Sequence[Change]) -> list[tuple[int, int]]:
    """The range of points that is the evidence for each improvement or recovery."""
    spans = [
        (change.index, change.end if change.confirmed_index is None else change.confirmed_index + 1)
        for change in changes
        if change.ratio < 1
    ]
    returns = [change.recovered_index for change in changes if change.recovered_index]
    return sorted(spans + [(index, index + _RETURN_RUNS) for index in returns])
