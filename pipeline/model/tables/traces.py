"""Views of thread traces. Times are shader clock cycles."""

from pipeline.model.tables.table import Table

TABLES: tuple[Table, ...] = ()
