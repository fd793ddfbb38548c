"""Schema 4, in the layout with a timestamp table: places, times and stacks have their own rows."""

from typing import Any

import orjson
import pyarrow as pa

from roclake.export.rocpd.output import Output, Row
from roclake.formats.rocpd import overflow
from roclake.formats.rocpd.tableset import PLACE, Fields, split_lines
from roclake.formats.toolkit.arrow.columns import column_dict, per_distinct, per_distinct_row
from roclake.schema.tables.table import INT

_PHASES = {"timestamp": 0, "start": 1, "end": 2}


class V4Output(Output):
    def categories(self, names: pa.Array) -> pa.Array:
        return per_distinct(names, lambda name: self.shared("info_category", {"name": name}), INT)

    def timed(self, table: str, columns: Fields) -> None:
        columns = dict(columns)
        if "track_id" in self.schema.tables[table]:
            keys = (*PLACE, "name_id") if table == "sample" else PLACE
            tracks = self.shared_rows(
                "track", {key: columns[key] for key in keys if key in columns}
            )
            columns["track_id"] = tracks
            for name, phase in _PHASES.items():
                if name in columns:
                    ids = columns[f"{name}_id"] = self.new_ids("timestamp", len(tracks))
                    moments = {"id": ids, "value": columns[name], "track_id": tracks}
                    self.insert("timestamp", moments | {"phase": phase})
        self.insert(table, self.owner | columns)

    def frames(self, call_stacks: pa.RecordBatch) -> None:
        places = column_dict(call_stacks.drop_columns(["event_id", "depth"]))
        counters = per_distinct_row(places, self._program_counter, INT)
        self.insert("call_stack", column_dict(call_stacks) | {"pc_id": counters})

    def source_lines(self, line_info: pa.RecordBatch) -> None:
        places = column_dict(line_info.drop_columns("event_id"))
        links = {
            "event_id": line_info["event_id"],
            "pc_id": per_distinct_row(places, self._program_counter, INT),
            "source_code_id": per_distinct_row(places, self._excerpt, INT),
        }
        self.insert("line_info", links)

    def finish(self) -> None:
        if self.schema.additions:
            added = ", ".join(addition.value for addition in self.schema.additions)
            self.note(f"Schema 4 has no place for {added}: they are kept as JSON in extdata.")
        for table in ("call_stack", "line_info"):  # the views gather each event's rows
            self.index(table, "event_id")
        super().finish()

    def _insert(self, table: str, kept: dict[str, Any], verb: str) -> None:
        if extra := self._take_overflow(table, kept):
            kept["extdata"] = overflow.packed(extra, kept.get("extdata"))
            if self.schema.is_in_events(table):
                kept |= {"id": self.new_ids("event", len(kept["extdata"]))}
                table, kept["category_id"] = "event", self._overflow_category(table)
        super()._insert(table, kept, verb)

    def _add(self, table: str, row: Row, wanted_id: int | None) -> int:
        if extra := self._take_overflow(table, row):
            row["extdata"] = orjson.dumps(extra).decode()
            if self.schema.is_in_events(table):
                wanted_id = self.new_ids("event", 1)[0].as_py()
                table, row["category_id"] = "event", self._overflow_category(table)
        return super()._add(table, row, wanted_id)

    def _take_overflow(self, table: str, columns: dict[str, Any]) -> dict[str, Any]:
        extra = {n: columns.pop(n) for n in self.schema.overflow.get(table, ()) if n in columns}
        if extra:
            self._overflow_category(table)
        return extra

    def _overflow_category(self, table: str) -> int:
        return self.shared("info_category", {"name": overflow.CATEGORY_PREFIX + table})

    def _addresses(self, row: Row) -> int | None:
        addresses = {name: row[name] for name in ("address_base", "address_low", "address_high")}
        known = any(address is not None for address in addresses.values())
        return self.shared("info_address_range", addresses) if known else None

    def _program_counter(self, row: Row) -> int:
        place = {"function": row["function"] or "", "file": row["file"], "line": row["line"]}
        return self.shared("info_pc", place | {"address_id": self._addresses(row)})

    def _excerpt(self, row: Row) -> int | None:
        if all(row[n] is None for n in ("source_file", "source_line", "source_code", "assembly")):
            return None
        excerpt = {
            "address_id": self._addresses(row),
            "file": row["source_file"],
            "line_number": row["source_line"],
            "lines": orjson.dumps(split_lines(row["source_code"])).decode(),
            "instructions": orjson.dumps(split_lines(row["assembly"])).decode(),
        }
        return self.shared("info_source_code", excerpt)
