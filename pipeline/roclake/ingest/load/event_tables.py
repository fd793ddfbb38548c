"""Writes a reader's rows to local Parquet files, checking the caps as they stream."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow.compute as pc

from roclake.formats.reader import Capture, Reader, Rows
from roclake.ingest.load.derived_columns import add_derived, with_signed_times
from roclake.ingest.load.fingerprint import Fingerprinter
from roclake.ingest.load.flags import MARGIN_NS, flag_leftovers, flag_overruns
from roclake.ingest.load.operator_links import link_operators
from roclake.ingest.load.secrets import without_secrets
from roclake.lake.parquet import TableFile, columns_of, full_batch
from roclake.schema.facts import Facts
from roclake.schema.labels import Labels
from roclake.schema.manifest import Fingerprint
from roclake.schema.tables import TABLES
from roclake.schema.tables.table import Role
from roclake.settings import Settings


@dataclass
class LoadedCapture:
    """A capture that was read whole, within the caps, into Parquet files in a scratch folder."""

    source: str
    format: str
    reader_version: int
    richness: int
    facts: Facts
    files: dict[str, TableFile]
    fingerprints: dict[str, Fingerprint]
    folder: Path
    warnings: list[str] = field(default_factory=list)
    notes: dict[str, str] = field(default_factory=dict)
    provisional: bool = False
    labels: Labels = field(default_factory=Labels)
    paths: frozenset[str] = frozenset()
    """The files that it was read from."""

    @property
    def counts(self) -> dict[str, int]:
        return {view: file.rows for view, file in self.files.items()}


def write_tables(
    capture: Capture, source: str, reader: Reader, settings: Settings, folder: Path
) -> LoadedCapture:
    writer = _TableWriter(source, settings, folder, reader.format)
    try:
        for rows in capture.rows:
            writer.add(rows)
        for file in writer.files.values():
            file.finish()
    finally:
        for file in writer.files.values():
            file.close()
        # A generator that was left early still holds its database or child process.
        getattr(capture.rows, "close", lambda: None)()
    warnings = capture.warnings + [
        f"{count} rows of {view} have a zero, inverted or impossible time. "
        "They are kept, with valid_time false and no duration."
        for view, count in (+writer.impossible_times).items()
    ]
    if writer.longest_dispatch_ns > MARGIN_NS:
        warnings += flag_overruns(writer.files, folder)
    warnings += flag_leftovers(writer.files, reader.format, folder)
    link_operators(writer.files, reader.format, folder)
    return LoadedCapture(
        source,
        reader.format,
        reader.version,
        reader.richness,
        without_secrets(capture.facts, settings),
        writer.files,
        {view: each.result() for view, each in writer.fingerprinters.items()},
        folder,
        warnings,
        dict(capture.notes),
        capture.provisional,
    )


class _TableWriter:
    def __init__(self, source: str, settings: Settings, folder: Path, format: str) -> None:
        self._source, self._caps, self._folder = source, settings.caps, folder
        self._format = format
        self.files: dict[str, TableFile] = {}
        self.fingerprinters: dict[str, Fingerprinter] = {}
        self.impossible_times: Counter[str] = Counter()
        self.longest_dispatch_ns = 0

    def add(self, rows: Rows) -> None:
        view, data = rows
        table, count = TABLES[view], data.num_rows
        if view not in self.files:
            self.files[view] = TableFile(table, self._folder / f"{view}.parquet")
        if not count:
            return
        if table.role is not Role.UNCOUNTED:
            total, detail = self.files[view].rows + count, table.role is Role.DETAIL
            self._caps.require_rows(self._source, self._format, view, total, detail=detail)
        columns = columns_of(with_signed_times(data), table)
        self.impossible_times[view] += add_derived(table, columns, count)
        batch = full_batch(columns, count, table)
        if table.identity:
            self.fingerprinters.setdefault(view, Fingerprinter(table)).add(batch)
        if view == "dispatches":
            longest = pc.max(batch["duration_ns"]).as_py() or 0
            self.longest_dispatch_ns = max(self.longest_dispatch_ns, longest)
        self.files[view].append(batch)
