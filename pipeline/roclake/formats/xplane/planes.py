"""A plane holds the events of one device or of the host, with a line per stream or thread."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from roclake.formats.toolkit.protobuf import (
    PIECE_BYTES,
    Attributes,
    Interned,
    Message,
    as_text,
    binary,
    decode,
    integer,
    message,
    repeated,
)

MAX_LINES = 65_536
_BATCH_ROWS = 32 * 1024
_LINES, _EVENT_NAMES, _STAT_NAMES, _EVENTS = 3, 4, 5, 4
_LINE = {"id": integer(1), "name": binary(2), "start_ns": integer(3)}
_EVENT = {
    "name": integer(1),
    "offset_ps": integer(2),
    "duration_ps": integer(3),
    "stats": repeated(binary(4)),
}
_STAT = {
    "name": integer(1),
    "unsigned": integer(3),
    "signed": integer(4),
    "text": binary(5),
    "reference": integer(7),
}
_UNIX_TIME_NS = 10**18
"""A line that starts later than this counts from 1970, and not from the start of the profile."""


class Line(NamedTuple):
    id: int
    name: str
    start_ns: int
    message: Message


class Plane:
    def __init__(self, plane: Message) -> None:
        self.message = plane
        self.name = text_of(plane.values({"name": binary(2)}).get("name"))

    def stats(self) -> dict[str, Any]:
        """The integers and texts that describe the plane itself."""
        stats = self.message.values({"stats": repeated(message(6, **_STAT))}).get("stats", [])
        names = self._stat_names.find(pa.array([stat.name for stat in stats], pa.int64()))
        return {
            name: text_of(stat.text) or stat.unsigned or stat.signed
            for name, stat in zip(names.to_pylist(), stats, strict=True)
        }

    def lines(self, profile_start_ns: int) -> list[Line]:
        found = []
        for line in self.message.children(_LINES, MAX_LINES):
            values = line.values(_LINE)
            start_ns = values.get("start_ns", 0)
            start_ns += profile_start_ns if start_ns < _UNIX_TIME_NS else 0
            found.append(Line(values.get("id", 0), text_of(values.get("name")), start_ns, line))
        return found

    def events(
        self, lines: Sequence[Line], integers: Sequence[str], texts: Sequence[str]
    ) -> Iterator[pa.RecordBatch]:
        """The columns `line`, `name`, `start_ns` and `end_ns`, and one for each named stat."""
        for messages, owners in _batches(lines):
            events = decode(messages, _EVENT)
            ids, starts = np.array([(line.id, line.start_ns) for line, _ in owners]).T
            counts = [count for _, count in owners]
            offset, duration = (
                events[name].fill_null(0).to_numpy() // 1000
                for name in ("offset_ps", "duration_ps")
            )
            start = np.repeat(starts, counts) + offset
            columns = {
                "line": np.repeat(ids, counts),
                "name": self._event_names.find(events["name"].fill_null(0)),
                "start_ns": start,
                "end_ns": start + duration,
            }
            yield pa.record_batch(columns | self._stat_columns(events["stats"], integers, texts))

    def _stat_columns(
        self, lists: pa.Array, integers: Sequence[str], texts: Sequence[str]
    ) -> dict[str, pa.Array]:
        stats = Attributes(lists, _STAT)
        distinct, find = stats.distinct, self._stat_names.find
        stats.choose([*integers, *texts], find(distinct["name"].fill_null(0)).take(stats.codes))
        number = pc.coalesce(distinct["unsigned"], distinct["signed"])
        text = pc.coalesce(as_text(distinct["text"]), find(distinct["reference"]).cast(pa.string()))
        coded = text.dictionary_encode()
        return {name: stats.column(name, number) for name in integers} | {
            name: stats.column(name, coded) for name in texts
        }

    @cached_property
    def _event_names(self) -> Interned:
        return self._names(_EVENT_NAMES)

    @cached_property
    def _stat_names(self) -> Interned:
        return self._names(_STAT_NAMES)

    def _names(self, number: int) -> Interned:
        names = Interned()
        for batch in self.message.batches(number):
            entries = decode(batch, {"key": integer(1), "value": binary(2)})
            names.add(entries["key"], decode(entries["value"], {"name": binary(2)})["name"])
        return names


def text_of(data: bytes | None) -> str:
    return (data or b"").decode(errors="replace")


def _batches(lines: Sequence[Line]) -> Iterator[tuple[pa.Array, list[tuple[Line, int]]]]:
    """Events, and how many each line has of them. Short lines share a batch, and its fixed cost."""
    parts, owners, rows, size = [], [], 0, 0
    for line in lines:
        for events in line.message.batches(_EVENTS):
            parts.append(events)
            owners.append((line, len(events)))
            rows, size = rows + len(events), size + events.nbytes
            if rows >= _BATCH_ROWS or size >= PIECE_BYTES:
                yield pa.concat_arrays(parts), owners
                parts, owners, rows, size = [], [], 0, 0
    if parts:
        yield pa.concat_arrays(parts), owners
