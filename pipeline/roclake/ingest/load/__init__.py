"""Reads one source into local Parquet files, within the caps."""
