"""One process's tables, the joins that all schema versions share, and typed access to JSON."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator
from typing import Any, ClassVar

import orjson
import pyarrow as pa
import pyarrow.compute as pc

from roclake.formats.reader import Rows
from roclake.formats.toolkit.arrow.columns import unless_zero
from roclake.formats.toolkit.sqlite import Columns, Database, Kind
from roclake.formats.toolkit.sqlite.values import integers
from roclake.support.errors import CaptureRefused

INTEGER, UNSIGNED, REAL, TEXT = Kind.INTEGER, Kind.UNSIGNED, Kind.REAL, Kind.TEXT
PLACE = ("pid", "tid", "agent_id", "queue_id", "stream_id")
NO_AGENT = -1
"""The `logical_index` of the device that an export names where a record has none."""

Fields = dict[str, pa.Array]
"""Columns of equal length, by name."""


class TableSet(ABC):
    """Tables are named here without `rocpd_` and the suffix. A subclass adds one major version."""

    category_names: ClassVar[tuple[str, str]]
    """The table and column to which `event.category_id` leads."""

    def __init__(self, database: Database, suffix: str) -> None:
        self.database, self.suffix = database, suffix
        self.unparsed_json = 0
        self.unread_samples: Counter[str] = Counter()
        """By category, the samples that are not a mark, a call or the time of a counter value."""
        self._empty: dict[str, bool] = {}

    @abstractmethod
    def code_places(self) -> Iterator[Rows]:
        """Rows of `call_stacks` and `line_info`."""

    def stored(self, table: str) -> str:
        return f"rocpd_{table}{self.suffix}"

    def columns(self, table: str) -> tuple[str, ...]:
        return self.database.columns(self.stored(table))

    def is_empty(self, table: str) -> bool:
        if table not in self._empty:
            self._empty[table] = self.database.is_empty(self.stored(table))
        return self._empty[table]

    def records(self, table: str, columns: Columns) -> Iterator[dict[str, Any]]:
        empty = self.is_empty(table)
        return iter(()) if empty else self.database.records(self.stored(table), columns)

    def scan(self, table: str, columns: Columns) -> Iterator[pa.RecordBatch]:
        return iter(()) if self.is_empty(table) else self.database.scan(self.stored(table), columns)

    def lookup(self, table: str, ids: pa.Array, columns: Columns) -> pa.RecordBatch:
        return self.database.lookup(self.stored(table), ids, columns)

    def value(self, table: str, ids: pa.Array, column: str, kind: Kind = INTEGER) -> pa.Array:
        return self.lookup(table, ids, {column: kind}).column(0)

    def strings(self, ids: pa.Array) -> pa.Array:
        return self.value("string", ids, "string", TEXT)

    def agents(self, ids: pa.Array) -> pa.Array:
        numbers = self.lookup("info_agent", ids, integers("logical_index", "absolute_index"))
        found = pc.coalesce(*numbers.columns)
        return pc.if_else(pc.equal(found, NO_AGENT), pa.scalar(None, found.type), found)

    def categories(self, ids: pa.Array) -> pa.Array:
        table, column = self.category_names
        return self.value(table, ids, column, TEXT)

    def correlations(self, event_ids: pa.Array) -> pa.Array:
        """What every other format calls the correlation id is `stack_id` here."""
        return unless_zero(self.value("event", event_ids, "stack_id"))

    def place_columns(self, table: str) -> dict[str, Kind]:
        """The columns that `places` needs. Schema 4 moved them to `track`."""
        stored = self.columns(table)
        return integers("track_id") if "track_id" in stored else integers(*PLACE)

    def places(self, batch: pa.RecordBatch) -> Fields:
        """The OS's process and thread ids, and the device, queue and stream of each row."""
        if "track_id" in batch.schema.names:
            batch = self.lookup("track", batch["track_id"], integers(*PLACE))
        return {
            "pid": self.value("info_process", batch["pid"], "pid"),
            "tid": unless_zero(self.value("info_thread", batch["tid"], "tid")),
            "agent": self.agents(batch["agent_id"]),
            "queue": batch["queue_id"],
            "stream": batch["stream_id"],
        }

    def time_column(self, table: str, name: str) -> str:
        """The column that gives `start`, `end` or `timestamp`, directly or by reference."""
        for column in (name, f"{name}_id"):
            if column in self.columns(table):
                return column
        raise self.unknown_layout(table, name)

    def times(self, batch: pa.RecordBatch, name: str) -> pa.Array:
        if name in batch.schema.names:
            return batch[name]
        return self.value("timestamp", batch[f"{name}_id"], "value")

    def spans(self, table: str, columns: Columns) -> Iterator[tuple[pa.RecordBatch, Fields]]:
        """Batches of a table of timed records, each with its times and places resolved."""
        if self.is_empty(table):
            return
        times = integers(self.time_column(table, "start"), self.time_column(table, "end"))
        wanted = {**columns, **times, **self.place_columns(table), "event_id": INTEGER}
        for batch in self.scan(table, wanted):
            span = {"start_ns": self.times(batch, "start"), "end_ns": self.times(batch, "end")}
            yield batch, {**span, **self.places(batch), "event_id": batch["event_id"]}

    def json(self, text: str | None) -> Any:
        """One branch of the profiler compresses its JSON, so invalid JSON counts as absent."""
        try:
            return orjson.loads(text) if text else None
        except orjson.JSONDecodeError:
            self.unparsed_json += 1
            return None

    def json_object(self, text: str | None) -> dict[str, Any]:
        return as_object(self.json(text))

    def unknown_layout(self, table: str, column: str) -> CaptureRefused:
        return CaptureRefused(
            self.database.origin,
            f"its table rocpd_{table} has no column {column}, unlike any known layout",
            "Upgrade roclake, or capture again with --output-format json",
        )


def as_object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def as_text(value: Any) -> str | None:
    return value if isinstance(value, str) else None


def signed(value: Any) -> int | None:
    return value if type(value) is int and -(2**63) <= value < 2**63 else None


def unsigned(value: Any) -> int | None:
    return value % 2**64 if type(value) is int else None


def joined_lines(value: Any) -> str | None:
    lines = [line for line in as_list(value) if isinstance(line, str)]
    return "\n".join(lines) if lines else None


def split_lines(text: str | None) -> list[str]:
    return [] if text is None else text.split("\n")
