"""Schema 4: categories, stacks and source lines have tables of their own.

Its tracks, and the timestamp table of one of its two layouts, show in a table's columns, so
`TableSet` follows those wherever it finds them.
"""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.formats.reader import Rows
from pipeline.formats.rocpd.arrays import per_distinct, renamed
from pipeline.formats.rocpd.loose import joined_lines
from pipeline.formats.rocpd.tableset import UNSIGNED, Fields, TableSet, fields_of, integers, texts

_ADDRESSES = dict.fromkeys(("address_base", "address_low", "address_high"), UNSIGNED)
_PC = texts("function", "file") | integers("line", "address_id")
_SOURCE = texts("file", "lines", "instructions") | integers("line_number", "address_id")


class Version4(TableSet):
    category_names = ("info_category", "name")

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

    def _code_place(self, pc_ids: pa.Array, other_address_ids: pa.Array) -> Fields:
        counter = self.lookup("info_pc", pc_ids, _PC)
        address_ids = pc.coalesce(counter["address_id"], other_address_ids)
        return {
            "function": renamed(counter["function"], lambda name: name or None),
            "file": counter["file"],
            "line": counter["line"],
            **fields_of(self.lookup("info_address_range", address_ids, _ADDRESSES)),
        }

    def _lines(self, text: str) -> str | None:
        return joined_lines(self.json(text))
