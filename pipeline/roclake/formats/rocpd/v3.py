"""Schema 3: categories are strings, and an event holds its stack and source lines as JSON."""

from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from roclake.formats.reader import Rows
from roclake.formats.rocpd.tableset import (
    INTEGER,
    TableSet,
    as_list,
    as_object,
    as_text,
    joined_lines,
    signed,
    unsigned,
)
from roclake.formats.toolkit.sqlite.values import texts
from roclake.schema.tables import events
from roclake.schema.tables.table import NAME, TEXT, Table

Item = dict[str, Any]
_EVENTS_AT_ONCE = 4096  # each may unfold into hundreds of frames


class Schema3Tables(TableSet):
    category_names = ("string", "string")

    def code_places(self) -> Iterator[Rows]:
        for batch in self.scan("event", {"id": INTEGER, **texts("call_stack", "line_info")}):
            yield from _unfold(events.CALL_STACKS, batch["id"], batch["call_stack"], self._frames)
            yield from _unfold(events.LINE_INFO, batch["id"], batch["line_info"], self._entries)

    def _frames(self, text: str) -> list[Item]:
        frames = map(_code_place, as_list(self.json_object(text).get("frames")))
        return [{**frame, "depth": depth} for depth, frame in enumerate(frames) if _any_set(frame)]

    def _entries(self, text: str) -> list[Item]:
        entries = as_list(self.json_object(text).get("entries"))
        return list(filter(_any_set, (_code_place(entry) | _excerpt(entry) for entry in entries)))


def _unfold(
    view: Table, event_ids: pa.Array, documents: pa.Array, parse: Callable[[str], list[Item]]
) -> Iterator[Rows]:
    parsed = [parse(text) for text in documents.dictionary.to_pylist()]
    if not any(parsed):
        return
    columns = (column for column in view.own_columns if column.name != "event_id")
    item = pa.struct([(c.name, TEXT if c.type == NAME else c.type) for c in columns])
    distinct = pa.array(parsed, pa.list_(item))
    for start in range(0, len(documents), _EVENTS_AT_ONCE):
        lists = distinct.take(documents.indices.slice(start, _EVENTS_AT_ONCE))
        if len(items := lists.flatten()):
            owners = event_ids.slice(start).take(pc.list_parent_indices(lists))
            yield (
                view.name,
                pa.RecordBatch.from_struct_array(items).append_column("event_id", owners),
            )


def _any_set(item: Item) -> bool:
    """rocprof-sys gives every region one frame with nothing in it."""
    return any(item.values())


def _code_place(item: Any) -> Item:
    counter = as_object(as_object(item).get("program_counter"))
    addresses = as_object(as_object(item).get("address_range"))
    return {
        "function": as_text(counter.get("function")) or None,
        "file": as_text(counter.get("filename")),
        "line": signed(counter.get("line_number")),
        **{
            f"address_{n}": unsigned(addresses.get(f"address_{n}")) for n in ("base", "low", "high")
        },
    }


def _excerpt(item: Any) -> Item:
    source = as_object(as_object(item).get("source_code"))
    return {
        "source_file": as_text(source.get("filename")),
        "source_line": signed(source.get("starting_line_number")),
        "source_code": joined_lines(source.get("source_code_lines")),
        "assembly": joined_lines(source.get("assembly_instruction_lines")),
    }
