"""Tables of an untrusted SQLite file as Arrow batches, without running its SQL or changing it."""

from pipeline.formats.sqlite.database import Database, open_database
from pipeline.formats.sqlite.layout import ROWID
from pipeline.formats.sqlite.sidecars import Sidecars, header_notes
from pipeline.formats.sqlite.values import Columns, Kind

__all__ = ["ROWID", "Columns", "Database", "Kind", "Sidecars", "header_notes", "open_database"]
