"""Views that compare captures across the fleet."""

from pipeline.model.tables.table import Table

TABLES: tuple[Table, ...] = ()
