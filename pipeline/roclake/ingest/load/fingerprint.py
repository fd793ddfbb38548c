"""Reduces a view's rows to a fingerprint that does not depend on their order or format."""

import hashlib

import numpy as np
import pyarrow as pa

from roclake.schema.manifest import Fingerprint
from roclake.schema.tables.table import Table
from roclake.support.hashing import Hashes, mix

_TIME_COLUMNS = ("start_ns", "timestamp_ns")
_NULL = np.uint64(0x9E3779B97F4A7C15)
_NEVER = np.iinfo(np.int64).max


class Fingerprinter:
    """Capture ids are made from this, so it must give the same values in every release."""

    def __init__(self, table: Table) -> None:
        self._names = table.identity
        self._sum = 0
        self._earliest: tuple[int, int, int | None] | None = None

    def add(self, batch: pa.RecordBatch) -> None:
        hashes = row_hashes(batch, self._names)
        self._sum = (self._sum + int(hashes.sum(dtype=np.uint64))) % 2**64
        if self._names[0] not in _TIME_COLUMNS:
            return
        times = batch[self._names[0]].fill_null(0).to_numpy()
        times = np.where(times > 0, times, _NEVER)
        if (first := int(times.min())) == _NEVER:
            return
        tied = np.flatnonzero(times == first)
        row = int(tied[hashes[tied].argmin()])
        if self._earliest is None or (first, int(hashes[row])) < self._earliest[:2]:
            tid = batch["tid"][row].as_py() if "tid" in batch.schema.names else None
            self._earliest = (first, int(hashes[row]), tid)

    def result(self) -> Fingerprint:
        digest = f"{self._sum:016x}"
        if self._earliest is None:
            return Fingerprint(digest=digest)
        first, row_hash, tid = self._earliest
        return Fingerprint(digest=digest, earliest=f"{first}:{row_hash:016x}", tid=tid)


def row_hashes(batch: pa.RecordBatch, names: tuple[str, ...]) -> Hashes:
    hashes = np.zeros(batch.num_rows, np.uint64)
    for name in names:
        hashes += _as_words(batch[name])
        mix(hashes)
    return hashes


def _as_words(column: pa.Array) -> Hashes:
    if pa.types.is_string(column.type):
        column = column.dictionary_encode()
    if pa.types.is_dictionary(column.type):
        texts = column.dictionary.cast(pa.binary()).to_pylist()
        digests = b"".join(hashlib.blake2b(text, digest_size=8).digest() for text in texts)
        words = np.append(np.frombuffer(digests, "<u8"), _NULL)
        return words[column.indices.fill_null(len(texts)).to_numpy()]
    if pa.types.is_floating(column.type):
        # CSV prints six decimals of what the other formats hold in full.
        column = pa.array(np.round(column.fill_null(np.nan).to_numpy() * 1e3) + 0.0)
    elif column.type.bit_width != 64:
        column = column.cast(pa.int64())
    words = column.view(pa.uint64())
    return (words.fill_null(_NULL) if words.null_count else words).to_numpy()
