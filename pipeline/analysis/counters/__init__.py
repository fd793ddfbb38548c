"""Derived counters."""

from pipeline.analysis.rollup import Rollup

ROLLUPS: tuple[Rollup, ...] = ()
