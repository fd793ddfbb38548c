"""Converts between Arrow columns and the numpy arrays that rollups work on."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from roclake.analysis.groups import Array, Flags, Ints
from roclake.analysis.rollups.rollup import CaptureTables
from roclake.schema.tables.table import NAME, Table

MISSING = -1
"""Stands for NULL in ids, sizes and row numbers."""
_WORTH_NARROWING = 10_000


@dataclass(frozen=True)
class Names:
    """A dictionary-encoded text column. One of the distinct texts may be None."""

    codes: Array
    texts: Sequence[str | None]

    def take(self, rows: Array | slice) -> "Names":
        return Names(self.codes[rows], self.texts)


def read_ints(events: CaptureTables, view: str, column: str) -> Ints:
    """Batch by batch, so that no Arrow copy of the whole column is ever held."""
    values, filled = np.empty(events.counts.get(view, 0), np.int64), 0
    for batch in events.batches(view, [column]):
        values[filled : filled + batch.num_rows] = ints(batch[0])
        filled += batch.num_rows
    return values


def read_valid(events: CaptureTables, view: str, column: str = "valid_time") -> Flags:
    parts = (batch[0].fill_null(False) for batch in events.batches(view, [column]))
    return np.concatenate([np.empty(0, bool), *(p.to_numpy(zero_copy_only=False) for p in parts)])


def read_names(events: CaptureTables, view: str, column: str) -> Names:
    return names(batch[0] for batch in events.batches(view, [column]))


def ints(array: pa.Array) -> Ints:
    return (array.fill_null(MISSING) if array.null_count else array).to_numpy()


def narrow(values: Array) -> Array:
    """Downcast to a smaller integer type. A constant column takes no memory."""
    if len(values) < _WORTH_NARROWING:
        return values
    low, high = int(values.min()), int(values.max())
    if low == high:
        return np.broadcast_to(values[0], len(values))
    return values.astype(np.min_scalar_type(-max(-low, high + 1)), copy=False)


def names(chunks: Iterable[pa.DictionaryArray]) -> Names:
    """Each chunk has a dictionary of its own, which may repeat a text or hold unused ones."""
    numbers: dict[str | None, int] = {}
    parts = [np.empty(0, np.int32)]
    for chunk in chunks:
        texts = [*chunk.dictionary.to_pylist(), None]
        renumber = np.array([numbers.setdefault(text, len(numbers)) for text in texts], np.int32)
        indices = chunk.indices.fill_null(len(texts) - 1) if chunk.null_count else chunk.indices
        parts.append(renumber[indices.to_numpy()])
    return Names(np.concatenate(parts), list(numbers))


def null_where(missing: Flags, values: Array) -> pa.Array:
    return pa.array(values, mask=missing)


def build(table: Table, columns: Mapping[str, Any]) -> pa.Table:
    """The rows of a view from arrays, lists or `Names`. Columns left out are NULL."""
    arrays = {
        column.name: _to_arrow(columns[column.name], column.type)
        for column in table.own_columns
        if column.name in columns
    }
    rows = len(next(iter(arrays.values()))) if arrays else 0
    return pa.table(
        {
            column.name: arrays[column.name]
            if column.name in arrays
            else pa.nulls(rows, column.type)
            for column in table.own_columns
        }
    )


def _to_arrow(values: Any, kind: pa.DataType) -> pa.Array:
    if isinstance(values, Names):
        # Parquet cannot store a NULL inside a dictionary, so it goes into the indices.
        nameless = np.array([text is None for text in values.texts], bool)
        used, codes = np.unique(values.codes, return_inverse=True)
        return pa.DictionaryArray.from_arrays(
            pa.array(codes.astype(np.int32), mask=nameless[values.codes]),
            pa.array([values.texts[code] or "" for code in used], NAME.value_type),
        )
    return values if isinstance(values, pa.Array) else pa.array(values, kind)
