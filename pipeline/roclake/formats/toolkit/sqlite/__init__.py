"""Tables of an untrusted SQLite file as Arrow batches, without running its SQL or changing it."""

from roclake.formats.toolkit.sqlite.database import Database, open_database
from roclake.formats.toolkit.sqlite.layout import ROWID
from roclake.formats.toolkit.sqlite.sidecars import Sidecars, header_notes
from roclake.formats.toolkit.sqlite.values import Columns, Kind

__all__ = ["ROWID", "Columns", "Database", "Kind", "Sidecars", "header_notes", "open_database"]
