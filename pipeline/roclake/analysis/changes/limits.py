"""The thresholds of the change detector."""

MIN_CHANGE = 0.05
MIN_BASELINE_RUNS = 5
"""The fewest points that must precede a change."""
BASELINE_RUNS = 30
"""The most points used to estimate a level and its noise."""
CONFIRMING_RUNS = 3
