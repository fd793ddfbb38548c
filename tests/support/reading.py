"""Runs readers on a folder without a lake, for tests and fuzzers of the readers alone."""

import tempfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from roclake.formats.listing import Entry, Listing
from roclake.formats.probe import Probe
from roclake.formats.reader import Capture, LocalFile, Source
from roclake.formats.registry import readers
from roclake.ingest.load.event_tables import write_tables
from roclake.schema.tables import TABLES
from roclake.settings import Settings

SETTINGS = Settings()


@dataclass
class Read:
    capture: Capture
    batches: dict

    def rows(self, view):
        return [row for batch in self.batches[view] for row in batch.to_pylist()]

    def column(self, view, name):
        return [row.get(name) for row in self.rows(view)]


def read_folder(folder, readers, settings=SETTINGS):
    """Every capture of every group, with each batch checked against its view's columns."""
    paths = sorted(path for path in Path(folder).rglob("*") if path.is_file())
    listing = Listing(_entry(path, readers) for path in paths)
    found = []
    for reader in readers:
        for group in list(reader.group(listing)):
            if group.problem:
                raise group.problem
            listing.take(group.files)
            files = tuple(LocalFile(e.path, e.name, Path(e.path), e.match) for e in group.files)
            with tempfile.TemporaryDirectory() as scratch:
                source = Source(group.location, files, settings, Path(scratch))
                found += map(_drain, reader.read(source))
    return found


def _entry(path, readers):
    size = path.stat().st_size
    probe = Probe(str(path), size, lambda: path.open("rb"))
    matches = (reader.recognize(probe) for reader in readers)
    return Entry(str(path), size, 0, match=next(filter(None, matches), None))


def _drain(capture):
    batches = defaultdict(list)
    for view, rows in capture.rows:
        schema = TABLES[view].schema
        for name, column in zip(rows.schema.names, rows.columns, strict=True):
            column.validate(full=True)
            if column.type != schema.field(name).type:
                column.cast(schema.field(name).type)
        batches[view].append(rows)
    return Read(capture, dict(batches))


def load(capture, folder):
    """A capture's rows as ingestion writes them, with derived columns and flags."""
    return write_tables(capture, "test", readers()["rocpd"], SETTINGS, Path(folder))
