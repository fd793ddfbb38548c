"""Analyses of captures: rollups, comparisons and regressions."""
