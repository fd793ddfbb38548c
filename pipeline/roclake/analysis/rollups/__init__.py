"""Rollups: views that are computed once per capture, from its events. `registry` lists them."""
