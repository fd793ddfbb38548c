"""Summaries of one capture's kernels, copies and calls."""

from pipeline.analysis.rollup import Rollup

ROLLUPS: tuple[Rollup, ...] = ()
