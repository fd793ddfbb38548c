"""Strings that a file writes once, and then refers to by number."""

import numpy as np
import pyarrow as pa

from roclake.formats.toolkit.protobuf.columns import as_text
from roclake.formats.toolkit.protobuf.fields import Damaged
from roclake.schema.tables.table import NAME
from roclake.settings.caps import MIB

MAX_BYTES = 256 * MIB


class Interned:
    def __init__(self) -> None:
        self._ids = np.empty(0, np.int64)
        self._texts = pa.array([], pa.string())

    def add(self, ids: pa.Array, texts: pa.Array) -> None:
        """`texts` are bytes. An absent id is 0, and an absent text is empty."""
        self._ids = np.append(self._ids, ids.fill_null(0).to_numpy())
        self._texts = pa.concat_arrays([self._texts, as_text(texts).fill_null("")])
        if self._ids.nbytes + self._texts.nbytes > MAX_BYTES:
            raise Damaged(f"its names take over {MAX_BYTES // MIB} MiB")
        if (self._ids[1:] < self._ids[:-1]).any():
            order = np.argsort(self._ids, kind="stable")
            self._ids, self._texts = self._ids[order], self._texts.take(order)

    def find(self, ids: pa.Array) -> pa.DictionaryArray:
        """The latest text of each id, or NULL."""
        if ids.null_count == len(ids):
            return pa.nulls(len(ids), NAME)
        coded = ids.dictionary_encode()
        wanted = coded.dictionary.to_numpy()
        after = self._ids.searchsorted(wanted, "right")
        unknown = after == self._ids.searchsorted(wanted, "left")
        texts = self._texts.take(pa.array(after - 1, mask=unknown))
        return texts.dictionary_encode().take(coded.indices)
