"""Every rollup, in the order of computing."""

from pipeline.analysis import counters, rollups, traces
from pipeline.analysis.rollup import Rollup

ROLLUPS: tuple[Rollup, ...] = (*rollups.ROLLUPS, *traces.ROLLUPS, *counters.ROLLUPS)
