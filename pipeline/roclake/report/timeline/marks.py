"""Reads the records of one capture that fall in a range."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from importlib.resources import files

import numpy as np

from roclake.analysis.groups import Ints
from roclake.analysis.launches import device_name_sql
from roclake.lake.file_pruning import prune_to_capture
from roclake.report.rows import Catalog, Row, rows
from roclake.report.timeline.options import (
    KINDS,
    TimelineBudget,
    TimelineOptions,
    offset_of,
)
from roclake.support.errors import AnalysisRefused, UsageError

_VIEWS = (
    *("dispatches", "memory_copies", "memsets", "agents"),
    *("markers", "operators", "api_calls", "occupancy"),
)

_CAPTURE = """
SELECT capture_id, workload, run, host, rank, captured_at, format, synthetic, warnings, time_unit,
    verdict, reason
FROM captures LEFT JOIN coverage USING (capture_id) WHERE capture_id = $capture_id
"""
# Ranges are half-open, so a zero-length record needs one more unit.
_EXTENT = """
SELECT min(start) FILTER (timed) AS first,
    max(greatest("end"::HUGEINT, start::HUGEINT + 1)) FILTER (timed) AS finish,
    count(*) FILTER (NOT timed) AS untimed
FROM _records
"""
_CHOSEN = """
CREATE OR REPLACE TEMP VIEW _chosen AS
SELECT * REPLACE (start - {origin} AS start, "end" - {origin} AS "end")
FROM _records
WHERE timed AND start < {origin} + {end}::HUGEINT
    AND ("end" > {origin} + {start}::HUGEINT OR start >= {origin} + {start}::HUGEINT)
"""
_WANTED = """(
    FROM _chosen
    WHERE list_contains($kinds, kind) AND (len($lanes::TEXT[]) = 0 OR list_bool_or(
        list_transform($lanes::TEXT[], lambda part:
            contains(lower(lane) || ' ', lower(part)) OR contains(lower(alias) || ' ', lower(part))
        )
    ))
)"""
_LANES = f"""
SELECT lane, kind, any_value(tid) AS tid, count(*) AS records, max(strlen(name)) AS longest
FROM {_WANTED} GROUP BY lane, kind, family, place
ORDER BY list_position($order, kind), min(min(start)) OVER (PARTITION BY family), place, lane
"""
_NAMES = f"""
CREATE OR REPLACE TEMP TABLE _names AS
SELECT name, row_number() OVER (ORDER BY name) - 1 AS code FROM {_WANTED} GROUP BY name
"""
_MARKS = f"""
SELECT lanes.code AS lane, _names.code AS name, position, start, "end"
FROM {_WANTED} JOIN _names USING (name)
JOIN (SELECT unnest($listed::TEXT[]) AS lane, unnest(range(len($listed))) AS code) AS lanes
    USING (lane)
ORDER BY lanes.code, start, "end" DESC, position
"""


@dataclass(frozen=True)
class Marks:
    """Records by lane and then by start. Times count from the scene's origin."""

    lane: Ints
    name: Ints
    position: Ints
    start: Ints
    end: Ints

    def __len__(self) -> int:
        return len(self.lane)

    def take(self, chosen: Ints | slice) -> "Marks":
        return Marks(*(getattr(self, field.name)[chosen] for field in fields(self)))

    def within(self, start: int, end: int) -> "Marks":
        """A span that overlaps the range belongs to it, and so does a point at its start."""
        inside = (self.start < end) & ((self.end > start) | (self.start >= start))
        return self.take(np.flatnonzero(inside))


@dataclass(frozen=True)
class Scene:
    capture: Row
    origin: int
    start: int
    end: int
    marks: Marks
    lanes: Sequence[str]
    kinds: Sequence[str]
    """The kind of each lane."""
    names: Sequence[str]
    untimed: int
    """The number of records without a valid time."""
    threads: Sequence[int | None] = ()
    """The thread of each lane."""

    @property
    def unit(self) -> str:
        return str(self.capture["time_unit"])

    def marks_of(self, kinds: Sequence[str], among: Marks | None = None) -> Marks:
        marks = self.marks if among is None else among
        return marks.take(np.flatnonzero(np.isin(self.kinds, kinds)[marks.lane]))


def read_scene(catalog: Catalog, options: TimelineOptions, budget: TimelineBudget) -> Scene:
    """It leaves the views `_work` and `_records`, of the whole capture, on the connection."""
    [capture] = rows(catalog, _CAPTURE, capture_id=budget.capture_id)
    prune_to_capture(catalog, budget.capture_id, _VIEWS)
    catalog.execute(
        f"CREATE OR REPLACE TEMP MACRO device_name(agent) AS {device_name_sql(catalog)}"
    )
    for view in ("work", "records"):
        query = (files(__package__) / f"{view}.sql").read_text()
        catalog.execute(f"CREATE OR REPLACE TEMP VIEW _{view} AS {query}")
    [(first, finish, untimed)] = catalog.execute(_EXTENT).fetchall()
    if first is None:
        cause = "it has no timed kernel, copy, call, marker or wave"
        raise AnalysisRefused(budget.capture_id, cause, "The view `evidence` says what it holds")
    # Nanoseconds since boot are too long to read. Cycles stay absolute, as in wave queries.
    origin = first if capture["time_unit"] == "ns" else 0
    start, end = _range(options, capture["time_unit"], origin, first - origin, finish - origin)
    catalog.execute(_CHOSEN.format(origin=origin, start=start, end=end))

    wanted = {"kinds": list(options.kinds), "lanes": list(options.lanes)}
    lanes = rows(catalog, _LANES, **wanted, order=list(KINDS))
    budget.require_records(sum(lane["records"] for lane in lanes))
    longest = max((lane["longest"] for lane in lanes), default=0)
    budget.require(longest, "bytes for one name", "max_text_kib", 1024)
    catalog.execute(_NAMES, wanted)
    names = catalog.sql("SELECT name FROM _names ORDER BY code").to_arrow_table()["name"]
    listed = [lane["lane"] for lane in lanes]
    columns = catalog.sql(_MARKS, params={**wanted, "listed": listed}).to_arrow_table().columns
    marks = Marks(*(column.to_numpy() for column in columns))
    return Scene(
        capture,
        origin,
        start,
        end,
        marks,
        lanes=listed,
        kinds=[lane["kind"] for lane in lanes],
        names=names.to_pylist(),
        untimed=untimed,
        threads=[lane["tid"] for lane in lanes],
    )


def _range(
    options: TimelineOptions, unit: str, origin: int, first: int, last: int
) -> tuple[int, int]:
    start = first if options.start is None else offset_of(options.start, unit, origin)
    end = last if options.end is None else offset_of(options.end, unit, origin)
    if end - start < options.time_pages:
        fault = "is empty" if end <= start else f"is too short for {options.time_pages} pages"
        remedy = f"The capture runs from {first:,} to {last:,} {unit}"
        if unit == "ns":
            remedy += "; put @ before a start_ns"
        raise UsageError("range", f"{start:,} to {end:,} {unit} {fault}", remedy)
    return start, end
