"""Operations on Arrow columns. Python functions run once per distinct value, never per row."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from roclake.schema.tables.table import BOOL, INT, TEXT

Column: TypeAlias = pa.Array | pa.ChunkedArray

_ZERO = pa.scalar(0, INT)
_NO_INT = pa.scalar(None, INT)


def column_dict(rows: pa.Table | pa.RecordBatch) -> dict[str, pa.Array]:
    return {
        name: column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
        for name, column in zip(rows.schema.names, rows.columns, strict=True)
    }


def encoded(values: Column) -> pa.DictionaryArray:
    if isinstance(values, pa.ChunkedArray):
        values = values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()
    return values if pa.types.is_dictionary(values.type) else values.dictionary_encode()


def per_distinct(values: Column, function: Callable[[Any], Any], to: pa.DataType) -> pa.Array:
    """Apply `function` to each value. NULL stays NULL."""
    coded = encoded(values)
    results = pa.array([function(value) for value in coded.dictionary.to_pylist()], to)
    return results.take(coded.indices)


def map_text(values: Column, function: Callable[[Any], str | None]) -> pa.DictionaryArray:
    """Like `per_distinct`, but the result is dictionary-encoded text."""
    coded = encoded(values)
    results = pa.array([function(value) for value in coded.dictionary.to_pylist()], TEXT)
    return results.dictionary_encode().take(coded.indices)


def per_distinct_row(
    columns: Mapping[str, pa.Array], function: Callable[[dict[str, Any]], Any], to: pa.DataType
) -> pa.Array:
    """`function` of each row, called in order of first appearance."""
    rows = pa.record_batch(dict(columns))
    codes = np.zeros(len(rows), np.int64)
    for column in rows.columns:
        values = column.indices if pa.types.is_dictionary(column.type) else column
        own = values.dictionary_encode(null_encoding="encode")
        if len(own.dictionary) > 1:
            paired = codes * len(own.dictionary) + own.indices.to_numpy()
            codes = pa.array(paired).dictionary_encode().indices.to_numpy().astype(np.int64)
    # Codes count up in order of appearance, so each new maximum is a first appearance.
    firsts = np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))
    return pa.array([function(row) for row in rows.take(firsts).to_pylist()], to).take(codes)


def where(values: pa.Array, test: Callable[[Any], bool]) -> pa.Array:
    """A mask of the values that pass `test`. It is false for NULL."""
    return per_distinct(values, test, BOOL).fill_null(False)


def matches(texts: Column, pattern: str) -> pa.Array:
    """A mask of the texts that contain the RE2 pattern. It is false for NULL."""
    coded = encoded(texts)
    return pc.match_substring_regex(coded.dictionary, pattern).take(coded.indices).fill_null(False)


def any_of(flags: Column) -> bool:
    return bool(pc.any(flags).as_py())


def null_where(condition: pa.Array, values: pa.Array) -> pa.Array:
    mask = condition.fill_null(False).to_numpy(zero_copy_only=False)
    return values.take(pa.array(np.arange(len(values)), mask=mask)) if mask.any() else values


def unless_zero(ids: Column) -> Column:
    """Replace 0 by NULL. Profilers write 0 for "no id", and two such ids must never join."""
    return pc.if_else(pc.equal(ids, _ZERO), _NO_INT, ids)


def constant(value: str | int | None, length: int) -> pa.Array:
    if isinstance(value, str):
        return pa.DictionaryArray.from_arrays(np.zeros(length, np.int32), pa.array([value], TEXT))
    return pa.repeat(pa.scalar(value, INT), length)


def first_text(*choices: pa.Array) -> pa.Array:
    return pc.coalesce(*(choice.cast(TEXT) for choice in choices)).dictionary_encode()


class FirstRows:
    """Deduplicates by id across a series of batches."""

    def __init__(self) -> None:
        self._seen: list[NDArray[np.int64]] = []

    def among(self, column: Column) -> NDArray[np.intp]:
        """The indices of the rows whose id appears for the first time."""
        ids, rows = np.unique(column.fill_null(-1).to_numpy(), return_index=True)
        for seen in self._seen:
            if len(ids) and seen[0] <= ids[-1] and ids[0] <= seen[-1]:
                new = ~np.isin(ids, seen, assume_unique=True)
                ids, rows = ids[new], rows[new]
        if len(ids):
            self._seen.append(ids)
        return np.sort(rows)
