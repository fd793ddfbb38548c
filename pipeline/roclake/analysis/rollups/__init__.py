"""Rollups: views that are computed once per capture. `analysis.rollup_registry` lists them."""
