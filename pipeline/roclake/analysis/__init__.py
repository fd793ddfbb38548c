"""What is worked out from captures: rollups, comparisons and regressions."""
