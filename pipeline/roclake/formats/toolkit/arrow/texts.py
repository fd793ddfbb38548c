"""Tests and translations of a text column, each done once per distinct value."""

from collections.abc import Callable
from typing import TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

Column: TypeAlias = pa.Array | pa.ChunkedArray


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
