"""Counter values. One table holds per-dispatch, streamed and polled values."""

from collections.abc import Iterator
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from roclake.formats.reader import Capture, Rows
from roclake.formats.rocpd import device, replay
from roclake.formats.rocpd.tableset import REAL, UNSIGNED, Fields, TableSet
from roclake.formats.rocprofv3.replay import Replay
from roclake.formats.toolkit.arrow.columns import constant, map_text
from roclake.formats.toolkit.sqlite import ROWID, Columns
from roclake.formats.toolkit.sqlite.values import integers, texts

_LINK = integers(ROWID, "event_id")

_LOCATION = ("xcc", "shader_engine", "instance")
_FINER_LOCATION = ("shader_array", "wgp")
_VALUE = integers("event_id", "pmc_id", "sample_id", *_LOCATION) | {"value": REAL}
_COUNTER = texts("name") | integers("agent_id", *_LOCATION, *_FINER_LOCATION)
DESCRIPTION = {
    "name": "counter_name",
    "description": "description",
    "units": "unit",
    "block": "block",
    "expression": "expression",
}


class Owners:
    """Finds the record that owns an event. The schema links only from record to event.

    It stores only the range of event ids in each batch of a table. Ids mostly ascend, so a
    lookup rereads one or two batches.
    """

    def __init__(self, tables: TableSet, table: str) -> None:
        self._database, self._table = tables.database, tables.stored(table)
        self._ranges: list[tuple[int, int, tuple[int, int]]] = []
        for batch in tables.scan(table, _LINK):
            if batch[ROWID].null_count:
                raise tables.unknown_layout(table, "rowid")
            if len(events := batch["event_id"].drop_null().to_numpy()):
                rowids = batch[ROWID][0].as_py(), batch[ROWID][-1].as_py()
                self._ranges.append((events.min(), events.max(), rowids))

    def rowids(self, event_ids: pa.Array) -> pa.Array:
        """The first row that has each event, or NULL."""
        wanted = event_ids.drop_null().unique().to_numpy()
        found = pa.nulls(len(event_ids), pa.int64())
        for lowest, highest, rowids in self._ranges:
            if np.any((wanted >= lowest) & (wanted <= highest)):
                for batch in self._database.scan(self._table, _LINK, rowids):
                    places = pc.index_in(event_ids, value_set=batch["event_id"], skip_nulls=True)
                    found = pc.coalesce(found, batch[ROWID].take(places))
        return found

    def rows(self, rowids: pa.Array, columns: Columns) -> pa.RecordBatch:
        return self._database.lookup(self._table, rowids, columns, key=ROWID)


def descriptions(tables: TableSet) -> Iterator[Rows]:
    """A counter has a row for each device or place that reports it; the first describes it."""
    first: dict[str, dict[str, str | bool | None]] = {}
    for row in tables.records("info_pmc", texts(*DESCRIPTION) | integers("is_derived")):
        derived = None if row["is_derived"] is None else bool(row["is_derived"])
        described = {ours: row[stored] or None for stored, ours in DESCRIPTION.items()}
        first.setdefault(row["name"], described | {"is_derived": derived})
    yield "counter_info", pa.RecordBatch.from_pylist(list(first.values()))


def values(tables: TableSet, capture: Capture, passes: Replay) -> Iterator[Rows]:
    if tables.is_empty("pmc_event"):
        return
    dispatches, samples = Owners(tables, "kernel_dispatch"), Owners(tables, "sample")
    regions = cache(lambda: Owners(tables, "region"))
    positions = _Positions()
    replayed: list[pa.RecordBatch] | None = [] if replay.is_replayed(capture.facts) else None
    ownerless = 0
    for batch in tables.scan("pmc_event", _VALUE):
        batch = batch.append_column("dispatch", dispatches.rowids(batch["event_id"]))
        is_streamed = batch["sample_id"].is_valid()
        is_counted = pc.and_not(batch["dispatch"].is_valid(), is_streamed)
        if len(rows := batch.filter(is_counted)):
            fields = _dispatch_fields(tables, dispatches, rows["dispatch"])
            fields["counter_name"] = tables.lookup("info_pmc", rows["pmc_id"], texts("name"))[0]
            fields |= {"instance": positions.of(rows), "value": rows["value"]}
            if replayed is None:
                yield "counters", pa.record_batch(fields)
            else:
                replayed.append(pa.record_batch(fields | {"owner": rows["dispatch"]}))
        if len(rows := batch.filter(is_streamed)):
            times = _sample_times(tables, rows["sample_id"])
            yield _sampled(tables, dispatches, rows, times, constant("streamed", len(rows)))
        if len(rows := batch.filter(pc.invert(pc.or_(is_counted, is_streamed)))):
            sample_ids = samples.rows(samples.rowids(rows["event_id"]), integers("id"))[0]
            times, kinds = _sample_times(tables, sample_ids), constant("polled", len(rows))
            if sample_ids.null_count and not tables.is_empty("region"):
                # A KFD event is a region with a value, such as the bytes that migrated.
                start = integers(tables.time_column("region", "start"))
                owners = regions().rows(regions().rowids(rows["event_id"]), start)
                starts = tables.times(owners, "start")
                kinds = pc.if_else(pc.and_(times.is_null(), starts.is_valid()), "event", "polled")
                times = pc.coalesce(times, starts)
            ownerless += times.null_count
            yield _sampled(tables, dispatches, rows, times, kinds)
    if replayed:
        yield from _by_pass(replayed, capture, passes)
    if ownerless:
        capture.warnings.append(
            f"No dispatch or sample owns {ownerless} counter value(s), "
            "which are in counter_samples without a time."
        )


def _by_pass(batches: list[pa.RecordBatch], capture: Capture, passes: Replay) -> Iterator[Rows]:
    """The passes of a dispatch may lie in several batches."""
    whole = pa.Table.from_batches(batches)
    ids, owners, names = (
        whole[name].combine_chunks() for name in ("dispatch_id", "owner", "counter_name")
    )
    instances, later = replay.passes(ids, owners, names, capture.facts.environment)
    ends = np.cumsum([len(rows) for rows in batches])
    for rows, end in zip(batches, ends, strict=True):
        own = slice(end - len(rows), end)
        numbered = rows.drop_columns("instance").append_column("instance", pa.array(instances[own]))
        yield from passes.counters(numbered, later[own])


def _sample_times(tables: TableSet, sample_ids: pa.Array) -> pa.Array:
    time = "timestamp" if tables.is_empty("sample") else tables.time_column("sample", "timestamp")
    samples = tables.lookup("sample", sample_ids, integers(time, "event_id"))
    categories = tables.value("event", samples["event_id"], "category_id").unique()
    for category in tables.categories(categories).to_pylist():
        del tables.unread_samples[category]
    return tables.times(samples, "timestamp")


def _dispatch_fields(tables: TableSet, dispatches: Owners, rowids: pa.Array) -> Fields:
    columns = integers("dispatch_id", "kernel_id") | tables.place_columns("kernel_dispatch")
    dispatch = dispatches.rows(rowids, columns)
    return {
        "dispatch_id": dispatch["dispatch_id"],
        "kernel_name": device.symbols(tables, dispatch["kernel_id"])["kernel_name"],
        "agent": tables.places(dispatch)["agent"],
    }


def _sampled(
    tables: TableSet, dispatches: Owners, rows: pa.RecordBatch, times: pa.Array, kinds: pa.Array
) -> Rows:
    counter = tables.lookup("info_pmc", rows["pmc_id"], _COUNTER | {"event_code": UNSIGNED})
    dispatch = _dispatch_fields(tables, dispatches, rows["dispatch"])
    fields = {
        "counter_name": counter["name"],
        "timestamp_ns": times,
        "value": rows["value"],
        "kind": kinds,
        "dispatch_id": dispatch["dispatch_id"],
        # A dispatch's counter is described once, under whichever device first had it.
        "agent": pc.coalesce(dispatch["agent"], tables.agents(counter["agent_id"])),
        "counter_id": counter["event_code"],
        "scope": _scope(counter),
        **{name: pc.coalesce(rows[name], counter[name]) for name in _LOCATION},
    }
    return "counter_samples", pa.record_batch(fields)


def _scope(counter: pa.RecordBatch) -> pa.Array:
    """Such as `shader_array=1,wgp=3`."""
    parts = [
        map_text(counter[name], f"{name}={{}}".format).cast(pa.string()) for name in _FINER_LOCATION
    ]
    return pc.coalesce(pc.binary_join_element_wise(*parts, ","), *parts)


class _Positions:
    """Numbers the rows of one dispatch and counter: only their order identifies the instance."""

    def __init__(self) -> None:
        # A batch can end inside a dispatch, so the counts of its last one are carried over.
        self._last_dispatch: int | None = None
        self._counts: dict[int, int] = {}

    def of(self, rows: pa.RecordBatch) -> pa.Array:
        dispatches, counters = rows["dispatch"].to_numpy(), rows["pmc_id"].fill_null(-1).to_numpy()
        order = np.lexsort((counters, dispatches))
        is_first = np.ones(len(order), bool)
        is_first[1:] = (np.diff(dispatches[order]) != 0) | (np.diff(counters[order]) != 0)
        steps = np.arange(len(order))
        positions = np.empty_like(steps)
        positions[order] = steps - np.maximum.accumulate(steps * is_first)

        continued = np.flatnonzero(dispatches == self._last_dispatch)
        for counter, count in self._counts.items():
            positions[continued[counters[continued] == counter]] += count
        if dispatches[-1] != self._last_dispatch:
            self._last_dispatch, self._counts = dispatches[-1], {}
        last = dispatches == self._last_dispatch
        self._counts |= zip(counters[last].tolist(), (positions[last] + 1).tolist(), strict=True)
        return pa.array(positions)
