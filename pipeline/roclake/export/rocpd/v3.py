"""Schema 3: a record holds its own place and times, and an event its stack as JSON."""

from collections.abc import Callable

import orjson
import pyarrow as pa

from roclake.export.rocpd.output import Output, Row, bindable
from roclake.formats.rocpd.tableset import Fields, split_lines
from roclake.formats.toolkit.arrow.columns import column_dict, per_distinct, per_distinct_row
from roclake.schema.tables.table import INT, TEXT


class V3Output(Output):
    def categories(self, names: pa.Array) -> pa.Array:
        return per_distinct(names, self.string, INT)

    def timed(self, table: str, columns: Fields) -> None:
        if table == "sample":
            lane = {name: columns[name] for name in ("pid", "tid", "name_id")}
            columns = columns | {"track_id": self.shared_rows("track", lane)}
        self.insert(table, self.owner | columns)

    def frames(self, call_stacks: pa.RecordBatch) -> None:
        self._append("call_stack", "frames", call_stacks.drop_columns("depth"), _code_place)

    def source_lines(self, line_info: pa.RecordBatch) -> None:
        self._append("line_info", "entries", line_info, _entry)

    def _append(
        self, column: str, key: str, rows: pa.RecordBatch, item: Callable[[Row], Row]
    ) -> None:
        places = column_dict(rows.drop_columns("event_id"))
        items = per_distinct_row(places, lambda row: orjson.dumps(_known(item(row))).decode(), TEXT)
        self.connection.executemany(
            f"UPDATE {self.schema.stored('event')} SET {column} = json_insert("
            f"json_insert({column}, '$.{key}', json('[]')), '$.{key}[#]', json(?)) WHERE id = ?",
            zip(bindable(items), bindable(rows["event_id"]), strict=True),
        )


def _code_place(row: Row) -> Row:
    counter = {"function": row["function"], "filename": row["file"], "line_number": row["line"]}
    addresses = {name: row[name] for name in ("address_base", "address_low", "address_high")}
    return {"program_counter": _known(counter), "address_range": _known(addresses)}


def _entry(row: Row) -> Row:
    source = {
        "filename": row["source_file"],
        "starting_line_number": row["source_line"],
        "source_code_lines": split_lines(row["source_code"]) or None,
        "assembly_instruction_lines": split_lines(row["assembly"]) or None,
    }
    return _code_place(row) | {"source_code": _known(source)}


def _known(item: Row) -> Row:
    return {key: value for key, value in item.items() if value not in (None, {})}
