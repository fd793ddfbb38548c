"""The fast path: decodes a table's pages straight into Arrow. Importing it loads Numba.

It avoids mmap, which counts as resident memory and crashes the process if the file shrinks.
"""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from roclake.formats.toolkit.sqlite import cells
from roclake.formats.toolkit.sqlite.layout import ALL_ROWS, FileHeader, Ids, TableLayout, ascending
from roclake.formats.toolkit.sqlite.values import Columns, Kind, ValueDecoder

BATCH_BYTES = 8 * 2**20
_MAX_LEVELS = 20
_EVERY_ID = np.empty(0, np.int64)
_CELL_KINDS = {
    Kind.INTEGER: cells.INTEGER,
    Kind.UNSIGNED: cells.INTEGER,
    Kind.REAL: cells.REAL,
    Kind.TEXT: cells.TEXT,
}

Piece: TypeAlias = pa.RecordBatch | tuple[int, int]
"""Decoded rows, or the first and last row id of a range that sqlite3 must read instead."""


@dataclass(frozen=True)
class Leaves:
    """Leaf n is page `pages[n]`, with row ids above `floors[n]` and up to `ceilings[n]`."""

    pages: Ids
    floors: Ids
    ceilings: Ids

    def __getitem__(self, chosen: slice | Ids) -> "Leaves":
        return Leaves(self.pages[chosen], self.floors[chosen], self.ceilings[chosen])


class PageReader:
    def __init__(self, path: Path, header: FileHeader, decoder: ValueDecoder) -> None:
        self._header, self._decoder = header, decoder
        self._file = path.open("rb", buffering=0)
        self._leaves: dict[int, Leaves | None] = {}
        self._batch_pages = max(1, min(BATCH_BYTES // header.page_bytes, header.pages))
        size = self._batch_pages * header.page_bytes + cells.PADDING
        self._data = np.empty(size, np.uint8)
        self._words = np.ndarray(size - 7, np.uint64, self._data, strides=(1,))

    def close(self) -> None:
        self._file.close()

    def read(
        self, layout: TableLayout, columns: Columns, rowids: tuple[int, int], ids: Ids = _EVERY_ID
    ) -> Iterator[Piece]:
        """The rows within `rowids`; if ascending `ids` are given, only those."""
        leaves = self._leaves_of(layout) if self._supports(layout, columns) else None
        if leaves is None:
            yield rowids
            return
        first, last = np.searchsorted(leaves.ceilings, rowids)
        leaves = leaves[first : last + 1]
        if len(ids) and len(leaves.pages) > 1:
            reached = np.searchsorted(ids, leaves.ceilings, "right")
            leaves = leaves[np.flatnonzero(np.diff(reached, prepend=0))]
        for start in range(0, len(leaves.pages), self._batch_pages):
            some = leaves[start : start + self._batch_pages]
            floor, ceiling = int(some.floors[0]), int(some.ceilings[-1])
            lowest = floor + 1 if floor > ALL_ROWS[0] else floor
            stretch = max(rowids[0], lowest), min(rowids[1], ceiling)
            batch = self._decode(some, layout, columns, stretch, ids)
            if batch is None:
                yield stretch
            elif len(batch):
                yield batch

    def _supports(self, layout: TableLayout, columns: Columns) -> bool:
        def is_converted(name: str, kind: Kind) -> bool:
            if layout.is_rowid(name):
                return _CELL_KINDS[kind] != cells.INTEGER
            return name in layout.real_columns and kind is not Kind.REAL

        ordinary = self._header.is_utf8 and layout.has_rowid and not layout.computed
        return ordinary and not any(map(is_converted, columns, columns.values()))

    def _leaves_of(self, layout: TableLayout) -> Leaves | None:
        if layout.root_page not in self._leaves:
            self._leaves[layout.root_page] = self._walk(layout.root_page)
        return self._leaves[layout.root_page]

    def _walk(self, root: int) -> Leaves | None:
        """Walk the B-tree level by level. Strictly ascending keys rule out cycles and repeats."""
        pages, ceilings = np.array([root], np.int64), np.array([ALL_ROWS[1]], np.int64)
        for _ in range(_MAX_LEVELS):
            if not (ascending(ceilings) and self._load(pages[:1])):
                return None
            if self._data[0] == cells.LEAF_PAGE:
                return Leaves(pages, np.concatenate(([ALL_ROWS[0]], ceilings[:-1])), ceilings)
            if (level := self._children(pages, ceilings)) is None:
                return None
            pages, ceilings = level
        return None

    def _children(self, pages: Ids, ceilings: Ids) -> tuple[Ids, Ids] | None:
        usable = self._header.usable_bytes
        found, total = [], 0
        for place, ceiling in enumerate(ceilings):
            if not self._load(pages[place : place + 1]):
                return None
            children, keys = np.empty((2, usable // 7), np.int64)
            count = cells.read_interior(self._data, self._words, usable, children, keys)
            total += count
            if count == cells.UNUSUAL or total > self._header.pages:
                return None
            keys[count - 1] = ceiling
            found.append((children[:count], keys[:count]))
        all_children, all_keys = map(np.concatenate, zip(*found, strict=True))
        return all_children, all_keys

    def _load(self, pages: Ids) -> bool:
        """Read pages to the start of the buffer, with one call per run of consecutive pages."""
        size, numbers = self._header.page_bytes, pages.tolist()
        if min(numbers) < 2 or max(numbers) > self._header.pages:
            return False
        breaks = (np.flatnonzero(pages[1:] - pages[:-1] != 1) + 1).tolist()
        buffer, descriptor = self._data.data, self._file.fileno()
        for start, end in pairwise((0, *breaks, len(numbers))):
            target = buffer[start * size : end * size]
            if os.preadv(descriptor, (target,), (numbers[start] - 1) * size) != len(target):
                return False
        return True

    def _decode(
        self,
        leaves: Leaves,
        layout: TableLayout,
        columns: Columns,
        stretch: tuple[int, int],
        ids: Ids,
    ) -> pa.RecordBatch | None:
        if not self._load(leaves.pages):
            return None
        size, usable = self._header.page_bytes, self._header.usable_bytes
        cell_counts = np.ndarray(len(leaves.pages), ">u2", self._data, 3, (size,))
        most = min(int(cell_counts.sum()), len(ids) or len(self._data) // 6)
        stored = [n for n in layout.columns if n in columns and not layout.is_rowid(n)]
        kinds = [_CELL_KINDS[columns[n]] if n in stored else cells.SKIP for n in layout.columns]
        while kinds and kinds[-1] == cells.SKIP:
            kinds.pop()
        rowids = np.empty(most, np.int64)
        values = np.empty((len(stored), most), np.int64)
        valid = np.empty((len(stored), most), np.uint8)
        wanted, cell_kinds = np.require(ids, requirements=("C", "W")), np.array(kinds, np.int64)
        pages = self._data, self._words, size, usable, leaves.floors, leaves.ceilings
        count = cells.read_leaves(*pages, wanted, cell_kinds, rowids, values, valid)
        if count == cells.UNUSUAL:
            return None
        rowids = rowids[:count]
        kept = slice(rowids.searchsorted(stretch[0]), rowids.searchsorted(stretch[1], "right"))
        arrays = []
        for name, kind in columns.items():
            if layout.is_rowid(name):
                arrays.append(_array(kind.value, rowids[kept], None))
            elif name in stored:
                slot = stored.index(name)
                arrays.append(self._column(kind, values[slot, kept], valid[slot, kept]))
            else:
                arrays.append(pa.nulls(kept.stop - kept.start, kind.value))
        if any(array is None for array in arrays):
            return None
        return pa.RecordBatch.from_arrays(arrays, list(columns))

    def _column(self, kind: Kind, values: Ids, valid: cells.Bytes) -> pa.Array | None:
        bitmap = None if valid.all() else pa.py_buffer(np.packbits(valid, bitorder="little"))
        if kind is not Kind.TEXT:
            return _array(kind.value, values, bitmap)
        rows = len(values)
        buckets = np.zeros(1 << (2 * rows).bit_length(), np.int32)
        codes, offsets = np.empty(rows, np.int32), np.empty(rows + 1, np.int32)
        starts, texts = np.empty(rows, np.int64), np.empty_like(self._data)
        count = cells.encode_texts(
            self._data, self._words, values, valid, buckets, starts, codes, offsets, texts
        )
        if count == cells.UNUSUAL:
            return None
        used = offsets[: count + 1].copy(), texts[: offsets[count]].copy()
        distinct = pa.Array.from_buffers(pa.binary(), count, [None, *map(pa.py_buffer, used)])
        return self._decoder.dictionary(_array(pa.int32(), codes, bitmap), distinct)


def _array(to: pa.DataType, values: np.ndarray, bitmap: pa.Buffer | None) -> pa.Array:
    nulls = 0 if bitmap is None else -1
    return pa.Array.from_buffers(to, len(values), [bitmap, pa.py_buffer(values)], nulls)
