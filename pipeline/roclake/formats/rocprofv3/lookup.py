"""Joins on whole columns: ids to what they stand for, and nested lists to their rows."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from roclake.formats.rocprofv3.records import Columns, columns_of
from roclake.schema.tables.table import TEXT


class Lookup:
    def __init__(self, keys: pa.Array, values: Columns) -> None:
        """Of several rows with one key, the first counts."""
        rows = np.flatnonzero(keys.is_valid().to_numpy(zero_copy_only=False))
        self._keys, firsts = np.unique(keys.drop_null().to_numpy(), return_index=True)
        self._rows = rows[firsts]
        self._values = values

    def find(self, ids: pa.Array, *names: str) -> Columns:
        """The named values of each id, null if it is unknown. Text comes dictionary-encoded."""
        coded = ids.dictionary_encode()
        rows = self._rows_of(coded.dictionary)
        found = {}
        for name in names:
            values = self._values[name].take(rows)
            if pa.types.is_large_string(values.type) or values.type == TEXT:
                values = values.cast(TEXT).dictionary_encode()
            found[name] = values.take(coded.indices)
        return found

    def one(self, ids: pa.Array, name: str) -> pa.Array:
        return self.find(ids, name)[name]

    def _rows_of(self, distinct: pa.Array) -> pa.Array:
        if not len(self._keys):
            return pa.nulls(len(distinct), pa.int64())
        wanted = distinct.to_numpy()
        places = np.searchsorted(self._keys, wanted).clip(max=len(self._keys) - 1)
        return pa.array(self._rows[places], mask=self._keys[places] != wanted)


def flatten(lists: pa.Array) -> tuple[NDArray[np.int64], NDArray[np.int64], Columns]:
    """For each item of a column of lists: its row, its position in that row, and its fields."""
    lengths = lists.value_lengths().fill_null(0).to_numpy().astype(np.int64)
    owners = np.repeat(np.arange(len(lengths)), lengths)
    positions = np.arange(len(owners)) - (lengths.cumsum() - lengths)[owners]
    return owners, positions, columns_of(pa.RecordBatch.from_struct_array(lists.flatten()))
