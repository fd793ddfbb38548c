"""The thresholds of the change detector."""

MIN_CHANGE = 0.05
MIN_BASELINE_RUNS = 5
"""The fewest points that must precede a change."""
BASELINE_RUNS = 30
"""The most points used to estimate a level and its noise."""
CONFIRMING_RUNS = 3
BRIEF_RUNS = 5
"""A level that ends within this many runs did not last."""
MEMORY_RUNS = 120
"""How far back a drift is traced, and earlier outliers are remembered."""
SAMPLING_MARGIN = 1.5
"""Noise within this factor of the points' standard error is explained by it."""
