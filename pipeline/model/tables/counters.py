"""Views of derived counters."""

from pipeline.model.tables.table import Table

TABLES: tuple[Table, ...] = ()
