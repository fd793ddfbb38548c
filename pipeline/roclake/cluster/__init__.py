"""Runs tasks in this process, on a local Dask cluster, on an existing one or on Slurm."""
