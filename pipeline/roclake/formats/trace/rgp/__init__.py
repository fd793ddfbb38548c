"""Radeon GPU Profiler files, in both of the containers that share the `.rgp` ending."""
