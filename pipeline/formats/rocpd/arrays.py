"""Column operations that the reader and the writer share. Python sees distinct values only."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.model.tables.table import BOOL, INT, TEXT

_ZERO = pa.scalar(0, INT)
_NO_INT = pa.scalar(None, INT)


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
