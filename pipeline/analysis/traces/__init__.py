"""Analyses of thread traces."""

from pipeline.analysis.rollup import Rollup

ROLLUPS: tuple[Rollup, ...] = ()
