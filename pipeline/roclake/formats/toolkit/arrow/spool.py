"""Temporary storage for Arrow batches, in memory at first and spilled to disk when large."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from itertools import groupby, pairwise
from operator import attrgetter, itemgetter
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from roclake.formats.reader import Source
from roclake.settings.caps import MIB
from roclake.support.errors import CaptureRefused

MAX_PROCESSES = 4096
_IN_MEMORY_BYTES = 32 * MIB
_JOINED_BYTES = 4 * MIB
_KEY_GAP = 2**24
_MAX_RUNS_OF_A_TABLE = 256

Batch: TypeAlias = pa.Table | pa.RecordBatch


class Place(NamedTuple):
    start: int
    size: int


def open_spool(source: Source) -> AbstractContextManager["Spool"]:
    return spool_in(source.scratch, source.location)


@contextmanager
def spool_in(folder: Path, origin: str) -> Iterator["Spool"]:
    with SpooledTemporaryFile(_IN_MEMORY_BYTES, dir=str(folder)) as stream:
        yield Spool(stream, origin)


class Spool:
    def __init__(self, stream: IO[bytes], origin: str) -> None:
        self.origin = origin
        self._stream = stream
        self._size = 0

    def put(self, rows: Batch) -> Place:
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, rows.schema) as writer:
            writer.write(rows)
        self._stream.seek(self._size)
        place = Place(self._size, self._stream.write(sink.getvalue()))
        self._size += place.size
        return place

    def get(self, place: Place) -> pa.Table:
        self._stream.seek(place.start)
        return pa.ipc.open_stream(self._stream.read(place.size)).read_all()


class ByProcess:
    """Partitions a file's rows by process, in one pass."""

    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._places: dict[int | None, dict[str, list[Place]]] = defaultdict(dict)

    def add(self, kind: str, rows: Batch, owners: pa.Array | None) -> None:
        """`owners` has each row's process; NULL, or None for all, where that is unknown."""
        if not len(rows):
            return
        distinct = [None] if owners is None else pc.unique(owners).to_pylist()
        self._require_few(len(self._places.keys() | distinct))
        for owner in distinct:
            own = rows
            if owners is not None and len(distinct) > 1:
                own = rows.filter(pc.is_null(owners) if owner is None else pc.equal(owners, owner))
            self._places[owner].setdefault(kind, []).append(self._spool.put(own))

    def processes(self) -> list["Process"]:
        """Sorted by id. Rows without a process join the only one, or else form an extra one."""
        known = sorted(owner for owner in self._places if owner is not None)
        if len(known) <= 1:
            return [self.as_one(known[0] if known else None)]
        owners = [*known, None] if None in self._places else known
        return [Process(owner, False, self._places[owner], self._spool) for owner in owners]

    def as_one(self, owner: int | None) -> "Process":
        merged: dict[str, list[Place]] = defaultdict(list)
        for kinds in self._places.values():
            for kind, places in kinds.items():
                merged[kind] += places
        return Process(owner, True, dict(merged), self._spool)

    def _require_few(self, processes: int) -> None:
        if processes > MAX_PROCESSES:
            raise CaptureRefused(
                self._spool.origin,
                f"it holds over {MAX_PROCESSES} processes",
                "Check its process ids, or have each node write a file of its own",
            )


class Process:
    def __init__(
        self, owner: int | None, alone: bool, places: dict[str, list[Place]], spool: Spool
    ) -> None:
        self.owner, self.alone = owner, alone
        self._places, self._spool = places, spool

    def part(self, word: str = "pid") -> str:
        """The value for `Capture.part`."""
        return "" if self.alone else f"{word} {'unknown' if self.owner is None else self.owner}"

    def has(self, kind: str) -> bool:
        return kind in self._places

    def tables(self, kind: str) -> Iterator[pa.Table]:
        """Its rows in order. Small batches are joined, since each has a fixed cost."""
        places = self._places.get(kind, [])
        parts = np.cumsum([place.size for place in places]) // _JOINED_BYTES
        for _, part in groupby(zip(parts, places, strict=True), itemgetter(0)):
            tables = (self._spool.get(place) for _, place in part)
            for _, alike in groupby(tables, attrgetter("schema")):
                yield pa.concat_tables(alike).combine_chunks()

    def first_batch(self, kind: str) -> pa.Table:
        """The rows that were added first."""
        return self._spool.get(self._places[kind][0])


class Lookup:
    """A left join on an integer key. Keys mostly ascend, so a lookup reads few sorted runs."""

    def __init__(self, spool: Spool, key: str, columns: pa.Schema) -> None:
        self._spool, self._key = spool, key
        self._schema = columns.insert(0, pa.field(key, pa.int64()))
        self._places: list[Place] = []
        self._bounds: list[tuple[int, int]] = []

    def add(self, rows: Batch) -> None:
        rows = rows.select(self._schema.names)
        if rows[self._key].null_count:
            rows = rows.filter(pc.is_valid(rows[self._key]))
        keys = rows[self._key].to_numpy()
        if (keys[1:] < keys[:-1]).any():
            order = np.argsort(keys, kind="stable")
            rows, keys = rows.take(order), keys[order]
        # Each writer of a shared file counts from its own offset, and their rows interleave.
        gaps = np.flatnonzero(np.diff(keys) > _KEY_GAP)[:_MAX_RUNS_OF_A_TABLE] + 1
        for start, end in pairwise([0, *gaps, len(keys)] if len(keys) else []):
            self._places.append(self._spool.put(rows.slice(start, end - start)))
            self._bounds.append((keys[start], keys[end - 1]))

    def find(self, keys: pa.Array | pa.ChunkedArray) -> pa.Table:
        """The first row stored for each key, or one of NULLs."""
        found = self.find_all(keys)
        return found.take(pc.index_in(keys, found[self._key].combine_chunks()))

    def find_all(self, keys: pa.Array | pa.ChunkedArray) -> pa.Table:
        """Every row that has one of the keys."""
        wanted = pc.unique(keys).drop_null()
        ascending = np.sort(wanted.to_numpy())
        lowest, highest = np.array(self._bounds, np.int64).reshape(-1, 2).T
        overlaps = ascending.searchsorted(lowest) < ascending.searchsorted(highest, "right")
        runs = (self._spool.get(self._places[run]) for run in np.flatnonzero(overlaps))
        hits = [run.filter(pc.is_in(run[self._key], wanted)) for run in runs]
        return pa.concat_tables(hits or [self._schema.empty_table()])
