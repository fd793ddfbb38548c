"""Streams text that DuckDB renders, one cell a row, with no Python object per row."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

BATCH_ROWS = 32 * 1024


def batches_of(connection: "DuckDBPyConnection", query: str) -> Iterator[pa.RecordBatch]:
    """Uses its own cursor, so that several queries can be streamed at once."""
    with connection.cursor() as cursor:
        yield from cursor.sql(query).to_arrow_reader(BATCH_ROWS)


def joined(texts: pa.Array) -> bytes:
    """The cells with commas between them."""
    whole = pa.ListArray.from_arrays([0, len(texts)], texts.cast(pa.string()))
    return bytes(pc.binary_join(whole, ",").cast(pa.binary())[0].as_py())


def json_array(connection: "DuckDBPyConnection", query: str) -> Iterator[bytes]:
    """An array of the one column's cells, each of which is JSON."""
    yield from _array(joined(batch[0]) for batch in batches_of(connection, query) if len(batch))


class JsonArrays:
    """Groups rows of (integer key, JSON text), sorted by key, into one JSON array per key."""

    def __init__(self, connection: "DuckDBPyConnection", query: str) -> None:
        self._batches = (batch for batch in batches_of(connection, query) if len(batch))
        self._batch = next(self._batches, None)

    def take(self, key: int) -> Iterator[bytes]:
        """Keys must be taken in ascending order. Rows of a skipped key are dropped."""
        return _array(self._pieces(key))

    def _pieces(self, key: int) -> Iterator[bytes]:
        while (batch := self._batch) is not None:
            first, end = np.searchsorted(batch[0].to_numpy(), [key, key + 1])
            if first < end:
                yield joined(batch[1][first:end])
            if end < len(batch):
                self._batch = batch.slice(end)
                return
            self._batch = next(self._batches, None)


def _array(pieces: Iterator[bytes]) -> Iterator[bytes]:
    yield b"[" + next(pieces, b"")
    yield from (b"," + piece for piece in pieces)
    yield b"]"
