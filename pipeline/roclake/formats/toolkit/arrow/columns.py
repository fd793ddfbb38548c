"""Operations on Arrow columns. Python functions run once per distinct value, never per row."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from roclake.schema.tables.table import BOOL, INT, TEXT

Column: TypeAlias = pa.Array | pa.ChunkedArray

_ZERO = pa.scalar(0, INT)
_NO_INT = pa.scalar(None, INT)


def encoded(texts: Column) -> pa.DictionaryArray:
    if isinstance(texts, pa.ChunkedArray):
        texts = texts.chunk(0) if texts.num_chunks == 1 else texts.combine_chunks()
    return texts if pa.types.is_dictionary(texts.type) else texts.dictionary_encode()


def matches(texts: Column, pattern: str) -> pa.Array:
    """Whether each text has a match of the RE2 pattern. NULL has none."""
    coded = encoded(texts)
    return pc.match_substring_regex(coded.dictionary, pattern).take(coded.indices).fill_null(False)


def translated(texts: Column, translate: Callable[[str], str | None]) -> pa.DictionaryArray:
    coded = encoded(texts)
    distinct = [text and translate(text) for text in coded.dictionary.to_pylist()]
    return pa.array(distinct, pa.string()).dictionary_encode().take(coded.indices)


def any_of(flags: Column) -> bool:
    return bool(pc.any(flags).as_py())


def per_distinct(values: pa.Array, function: Callable[[Any], Any], to: pa.DataType) -> pa.Array:
    """`function` of each value; NULL stays NULL."""
    encoded = values if pa.types.is_dictionary(values.type) else values.dictionary_encode()
    results = pa.array([function(value) for value in encoded.dictionary.to_pylist()], to)
    return results.take(encoded.indices)


def renamed(values: pa.Array, function: Callable[[Any], str | None]) -> pa.Array:
    """`per_distinct` for text that stays dictionary-encoded."""
    encoded = values if pa.types.is_dictionary(values.type) else values.dictionary_encode()
    results = pa.array([function(value) for value in encoded.dictionary.to_pylist()], TEXT)
    return results.dictionary_encode().take(encoded.indices)


def where(values: pa.Array, test: Callable[[Any], bool]) -> pa.Array:
    """A mask that is false for NULL."""
    return per_distinct(values, test, BOOL).fill_null(False)


def unless_zero(ids: pa.Array) -> pa.Array:
    """rocpd writes 0 for "none", and two such ids must never match."""
    return pc.if_else(pc.equal(ids, _ZERO), _NO_INT, ids)


def constant(text: str, length: int) -> pa.Array:
    return pa.DictionaryArray.from_arrays(np.zeros(length, np.int32), pa.array([text], TEXT))


def first_text(*choices: pa.Array) -> pa.Array:
    return pc.coalesce(*(choice.cast(TEXT) for choice in choices)).dictionary_encode()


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
