"""The lake's storage: layout, Parquet, raw copies, commits and the catalog."""
