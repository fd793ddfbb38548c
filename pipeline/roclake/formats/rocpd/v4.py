"""Schema 4: categories, stacks and source lines have tables of their own.

`TableSet` detects its tracks and its optional timestamp table from a table's columns.
"""

from collections.abc import Iterator
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from roclake.formats.reader import Rows
from roclake.formats.rocpd import overflow
from roclake.formats.rocpd.tableset import REAL, UNSIGNED, Fields, TableSet, joined_lines
from roclake.formats.toolkit.arrow.columns import column_dict, map_text, per_distinct
from roclake.formats.toolkit.sqlite import ROWID, Columns
from roclake.formats.toolkit.sqlite.values import integers, texts

_ADDRESSES = dict.fromkeys(("address_base", "address_low", "address_high"), UNSIGNED)
_EXTDATA = texts("extdata")
_PC = texts("function", "file") | integers("line", "address_id")
_SOURCE = texts("file", "lines", "instructions") | integers("line_number", "address_id")


class Schema4Tables(TableSet):
    category_names = ("info_category", "name")

    def is_empty(self, table: str) -> bool:
        return super().is_empty(table) and not self._is_in_events(table)

    def time_column(self, table: str, name: str) -> str:
        return name if self._is_in_events(table) else super().time_column(table, name)

    def scan(self, table: str, columns: Columns) -> Iterator[pa.RecordBatch]:
        if table not in self._overflowing:
            yield from super().scan(table, columns)
        elif self._is_in_events(table):
            for events in super().scan("event", integers("category_id") | _EXTDATA):
                if len(own := events.filter(pc.equal(events[0], self._overflowing[table]))):
                    yield self._unpacked(table, own, columns)
        else:
            for batch in super().scan(table, {**columns, **_EXTDATA}):
                yield self._unpacked(table, batch, columns)

    def lookup(self, table: str, ids: pa.Array, columns: Columns) -> pa.RecordBatch:
        if table not in self._overflowing:
            return super().lookup(table, ids, columns)
        return self._unpacked(table, super().lookup(table, ids, {**columns, **_EXTDATA}), columns)

    def code_places(self) -> Iterator[Rows]:
        for batch in self.scan("call_stack", integers("event_id", "pc_id", "depth")):
            frames = self._code_place(batch["pc_id"], pa.nulls(len(batch), pa.int64()))
            frames |= {"event_id": batch["event_id"], "depth": batch["depth"]}
            yield "call_stacks", pa.record_batch(frames)
        for batch in self.scan("line_info", integers("event_id", "pc_id", "source_code_id")):
            source = self.lookup("info_source_code", batch["source_code_id"], _SOURCE)
            entries = self._code_place(batch["pc_id"], source["address_id"]) | {
                "event_id": batch["event_id"],
                "source_file": source["file"],
                "source_line": source["line_number"],
                "source_code": per_distinct(source["lines"], self._lines, pa.string()),
                "assembly": per_distinct(source["instructions"], self._lines, pa.string()),
            }
            yield "line_info", pa.record_batch(entries)

    @cached_property
    def _overflowing(self) -> dict[str, int]:
        """The category id of each table that a roclake export stored in `extdata`."""
        rows = self.database.records(self.stored("info_category"), integers("id") | texts("name"))
        names = {f"{overflow.CATEGORY_PREFIX}{table}": table for table in overflow.TABLES}
        return {names[row["name"]]: row["id"] for row in rows if row["name"] in names and row["id"]}

    def _is_in_events(self, table: str) -> bool:
        return table in self._overflowing and table in overflow.WHOLE_TABLES

    def _unpacked(self, table: str, rows: pa.RecordBatch, columns: Columns) -> pa.RecordBatch:
        stored = () if self._is_in_events(table) else (*self.columns(table), ROWID)
        return pa.record_batch(
            {
                name: rows[name]
                if name in stored or kind is REAL
                else overflow.unpacked(rows["extdata"], name, kind)
                for name, kind in columns.items()
            }
        )

    def _code_place(self, pc_ids: pa.Array, other_address_ids: pa.Array) -> Fields:
        counter = self.lookup("info_pc", pc_ids, _PC)
        address_ids = pc.coalesce(counter["address_id"], other_address_ids)
        return {
            "function": map_text(counter["function"], lambda name: name or None),
            "file": counter["file"],
            "line": counter["line"],
            **column_dict(self.lookup("info_address_range", address_ids, _ADDRESSES)),
        }

    def _lines(self, text: str) -> str | None:
        return joined_lines(self.json(text))
