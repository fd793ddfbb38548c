"""SQLite's `-wal`, `-journal` and `-shm` files. Committed rows may exist only in them."""

import posixpath
import shutil
import sqlite3
import tempfile
from contextlib import closing, suppress
from pathlib import Path

from roclake.formats.listing import Entry, Listing
from roclake.formats.reader import LocalFile, Source
from roclake.support.errors import CaptureRefused

_LOGS = ("-wal", "-journal")
_ENDINGS = (*_LOGS, "-shm")
_WAL_MODE = "wal-mode"


def header_notes(head: bytes) -> tuple[str, ...]:
    """The `Match.notes` that `Sidecars` needs, for a database that starts with `head`."""
    return (_WAL_MODE,) if head[18:19] == b"\x02" else ()


class Sidecars:
    """Finds each database's sidecars in a listing."""

    def __init__(self, listing: Listing) -> None:
        self._listing = listing
        self._by_folder: dict[str, dict[str, Entry]] = {}

    def of(self, database: Entry) -> tuple[Entry, ...]:
        if database.folder not in self._by_folder:
            beside = self._listing.beside(database.folder)
            self._by_folder[database.folder] = {entry.name: entry for entry in beside}
        listed = self._by_folder[database.folder]
        found = {
            end: listed[database.name + end] for end in _ENDINGS if database.name + end in listed
        }
        # If only the database was given as a source, its log is not listed. Looking it up costs a
        # request, so do that only in WAL mode.
        if "-wal" not in found and database.match and _WAL_MODE in database.match.notes:
            with suppress(CaptureRefused):
                name = posixpath.basename(database.path) + "-wal"
                found["-wal"] = self._listing.resolve(database, name)
        return tuple(found.values())


def logs_of(file: LocalFile, source: Source) -> dict[str, LocalFile]:
    """The sidecars of `file` that hold pages, by ending."""
    folder = posixpath.dirname(file.origin)
    return {
        ending: other
        for other in source.files
        for ending in _LOGS
        if other.name == file.name + ending
        and posixpath.dirname(other.origin) == folder
        and other.path.stat().st_size
    }


def self_contained(file: LocalFile, source: Source) -> Path:
    """A file that holds every committed row: the original, or a copy with its log applied."""
    logs = logs_of(file, source)
    if not logs:
        return file.path
    copy = Path(tempfile.mkdtemp(dir=source.scratch)) / "database"
    shutil.copyfile(file.path, copy)
    for ending, log in logs.items():
        shutil.copyfile(log.path, f"{copy}{ending}")
    with closing(sqlite3.connect(copy)) as connection:
        connection.execute("PRAGMA synchronous = OFF")
        connection.execute("PRAGMA journal_mode = DELETE")
    return copy
