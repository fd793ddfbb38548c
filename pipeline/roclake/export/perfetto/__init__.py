"""Writes one capture as a JSON trace, which Perfetto and chrome://tracing open."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc
from duckdb import DuckDBPyConnection

from roclake.analysis.launches import device_name_sql
from roclake.export.perfetto import queries
from roclake.export.perfetto.lanes import MOST_LANES, Lanes
from roclake.export.sql_text import batches_of, joined
from roclake.schema.facts import Facts

CARRIED = frozenset(
    {"dispatches", "api_calls", "markers", "operators", "memory_copies", "memory_allocations"}
    | {"memsets", "counter_samples", "waves", "trace_counters"}
)
_FIRST_SYNTHETIC_TID = 2**24  # above any Linux thread id


def write_perfetto(
    path: Path, views: DuckDBPyConnection, name: str, facts: Facts, labels: Mapping[str, str]
) -> list[str]:
    """Write the capture that `views` shows, and return which rows of CARRIED had to be left out."""
    views.execute(f"CREATE MACRO device_name(agent) AS {device_name_sql(views)}")
    views.execute(queries.prepare(facts.pid if facts.pid and 0 < facts.pid < 2**22 else 1))
    [(origin,)] = views.execute(queries.ORIGIN).fetchall()
    # Microseconds since boot would lose their nanoseconds in a double.
    views.execute(f"CREATE MACRO micros_from_origin(time) AS micros(time - {origin}::BIGINT)")
    about = {**labels, "origin": str(origin), "time_unit": facts.time_unit}
    with path.open("wb") as stream:
        stream.write(
            b'{"displayTimeUnit":"ns","otherData":%b,"traceEvents":[' % orjson.dumps(about)
        )
        for number, piece in enumerate(_events(views, name)):
            stream.write(b",\n" + piece if number else piece)
        stream.write(b"]}\n")
    left_out = {
        "rows without a sound time or value": views.execute(queries.UNTIMED).fetchall()[0][0],
        "arrows to work that starts before its launch": views.execute(queries.EARLY).fetchall()[0][
            0
        ],
    }
    return [f"{what} ({count:,})" for what, count in left_out.items() if count]


def _events(views: DuckDBPyConnection, name: str) -> Iterator[bytes]:
    for pid, process in views.execute(queries.PROCESSES).fetchall():
        yield _name_event("process_name", pid, 0, process or name)
    tracks = views.execute(queries.TRACKS).fetchall()
    own_tids = np.array([tid or 0 for _, tid, _ in tracks], np.int64)
    used: dict[int, int] = {}
    lanes = Lanes()
    for batch in filter(len, batches_of(views, queries.SLICES)):
        track, start, end, may_nest = (batch[n].to_numpy(zero_copy_only=False) for n in range(4))
        places = track * MOST_LANES + (lane := lanes.assign(track, start, end, may_nest))
        is_own = (lane == 0) & (own_tids[track] > 0)
        tids = np.where(is_own, own_tids[track], _FIRST_SYNTHETIC_TID + places)
        unique, first = np.unique(places, return_index=True)
        used |= zip(unique.tolist(), tids[first].tolist(), strict=True)
        texts = batch[4].cast(pa.string())
        yield joined(
            pc.binary_join_element_wise('{"tid":', pa.array(tids).cast(pa.string()), texts, "")
        )
    for place, tid in used.items():
        (pid, _, track_name), number = tracks[place // MOST_LANES], place % MOST_LANES
        thread_name = f"{track_name} ({number + 1})" if number else track_name
        yield _name_event("thread_name", pid, tid, thread_name)
    yield from (joined(batch[0]) for batch in batches_of(views, queries.COUNTERS) if len(batch))


def _name_event(what: str, pid: int, tid: int, name: Any) -> bytes:
    return orjson.dumps({"ph": "M", "name": what, "pid": pid, "tid": tid, "args": {"name": name}})
