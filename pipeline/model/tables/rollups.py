"""Views that summarize one capture."""

from pipeline.model.tables.table import Table

TABLES: tuple[Table, ...] = ()
