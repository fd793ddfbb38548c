"""Loads captures as ingestion does, without a lake, and follows their links to operators."""

import tempfile
from pathlib import Path

from roclake.formats.reader import Capture
from roclake.formats.registry import readers
from roclake.ingest.load.event_tables import write_tables
from tests.support.reading import SETTINGS, read_folder


class Linked:
    """The only capture in a folder."""

    def __init__(self, folder, format="kineto"):
        [read] = read_folder(folder, readers().values())
        rows = [(view, batch) for view, batches in read.batches.items() for batch in batches]
        with tempfile.TemporaryDirectory() as scratch:
            capture = Capture(read.capture.facts, rows, warnings=read.capture.warnings)
            loaded = write_tables(capture, "test", readers()[format], SETTINGS, Path(scratch))
            self.rows = {
                view: [row for batch in file.batches() for row in batch.to_pylist()]
                for view, file in loaded.files.items()
            }
        self.warnings = loaded.warnings
        self._operators = {row["operator_id"]: row for row in self.rows.get("operators", ())}

    def operators(self, column, view="dispatches"):
        """That column of each row's operator, in order of start."""
        return [self._operators.get(id, {}).get(column) for id in self._ids(view)]

    def stacks(self, view="dispatches"):
        """The names of each row's operators, outermost first."""
        return [self._stack(id) for id in self._ids(view)]

    def _ids(self, view):
        return [row["operator_id"] for row in sorted(self.rows[view], key=lambda r: r["start_ns"])]

    def _stack(self, id):
        if id is None:
            return []
        return [*self._stack(self._operators[id]["parent_id"]), self._operators[id]["name"]]
