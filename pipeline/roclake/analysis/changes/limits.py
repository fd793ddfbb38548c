"""How much evidence the detector asks for."""

MIN_CHANGE = 0.05
MIN_BASELINE_RUNS = 5
"""Points before the first that can be judged."""
BASELINE_RUNS = 30
"""The most points that a level and its noise are taken from."""
CONFIRMING_RUNS = 3
