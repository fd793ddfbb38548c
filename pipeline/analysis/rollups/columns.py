"""Between Arrow columns and the numpy arrays that rollups work on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from pipeline.analysis.groups import Array, Flags, Ints
from pipeline.model.tables.table import NAME, Table

MISSING = -1
"""Stands for NULL in ids, sizes and row numbers."""


@dataclass(frozen=True)
class Names:
    """A text column as numbers into its distinct texts, of which one may be None."""

    codes: Array
    texts: Sequence[str | None]

    def take(self, rows: Array | slice) -> "Names":
        return Names(self.codes[rows], self.texts)


def ints(column: pa.ChunkedArray) -> Ints:
    if column.null_count == len(column):
        return np.broadcast_to(np.int64(MISSING), len(column))
    return (column.fill_null(MISSING) if column.null_count else column).to_numpy()


def flags(column: pa.ChunkedArray) -> Flags:
    return (column.fill_null(False) if column.null_count else column).to_numpy()


def names(column: pa.ChunkedArray) -> Names:
    """Each chunk has a dictionary of its own, which may repeat a text or hold unused ones."""
    numbers: dict[str | None, int] = {}
    parts = [np.empty(0, np.int32)]
    previous, renumber = None, parts[0]
    for chunk in column.chunks:
        if previous is None or not chunk.dictionary.equals(previous):
            previous = chunk.dictionary
            texts = [*previous.to_pylist(), None]
            renumber = np.array([numbers.setdefault(t, len(numbers)) for t in texts], np.int32)
        indices = chunk.indices.fill_null(len(previous)) if chunk.null_count else chunk.indices
        parts.append(renumber[indices.to_numpy()])
    return Names(np.concatenate(parts), list(numbers))


def null_where(missing: Flags | bool, values: Array) -> pa.Array:
    return pa.array(values, mask=np.broadcast_to(missing, len(values)).copy())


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
