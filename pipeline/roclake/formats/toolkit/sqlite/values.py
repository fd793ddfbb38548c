"""SQLite lets any column hold any type. These rules give each column one Arrow type."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from typing import Any

import pyarrow as pa

from roclake.schema.tables.table import FLOAT, INT, NAME, UINT

Value = int | float | bytes | None
"""What sqlite3 returns when its text factory is `bytes`."""

_WHOLE_NUMBER = re.compile(rb"\s*(?:([+-]?[0-9]{1,20})|0[xX]([0-9a-fA-F]{1,16}))\s*")


class Kind(Enum):
    """How a column is read. A non-numeric value, such as '', is NULL in the numeric kinds."""

    INTEGER = INT
    UNSIGNED = UINT
    REAL = FLOAT
    TEXT = NAME


Columns = Mapping[str, Kind]


def integers(*names: str) -> dict[str, Kind]:
    return dict.fromkeys(names, Kind.INTEGER)


def texts(*names: str) -> dict[str, Kind]:
    return dict.fromkeys(names, Kind.TEXT)


def as_integer(value: Value) -> int | None:
    """The value as a signed 64-bit integer. From 2^63 up, writers store a negative or a REAL."""
    if isinstance(value, bytes):
        match = _WHOLE_NUMBER.fullmatch(value)
        value = (int(match[1]) if match[1] else int(match[2], 16)) if match else None
    if value is None or not -(2**63) <= value <= 2**64:
        return None
    whole = min(int(value), 2**64 - 1)
    return whole - 2**64 if whole >= 2**63 else whole


def as_real(value: Value) -> float | None:
    try:
        number = None if value is None else float(value)
    except ValueError:
        return None
    return None if number is None or math.isnan(number) else number


def as_bytes(value: Value) -> bytes | None:
    return value if value is None or isinstance(value, bytes) else repr(value).encode()


class ValueDecoder:
    """Turns stored values into Arrow arrays, and counts the texts that were not UTF-8."""

    def __init__(self) -> None:
        self.repaired = 0

    def array(self, values: Sequence[Value], kind: Kind) -> pa.Array:
        if kind is Kind.TEXT:
            encoded = _convert(values, pa.binary(), as_bytes).dictionary_encode()
            return self.dictionary(encoded.indices, encoded.dictionary)
        if kind is Kind.REAL:
            return _convert(values, FLOAT, as_real)
        return _convert(values, INT, as_integer).view(kind.value)

    def dictionary(self, codes: pa.Array, distinct: pa.Array) -> pa.Array:
        try:
            texts = distinct.cast(pa.string())
        except pa.ArrowInvalid:
            # Two byte strings can repair to one text, so they are encoded again.
            repaired = pa.array(map(self.text, distinct.to_pylist()), pa.string())
            return repaired.dictionary_encode().take(codes)
        return pa.DictionaryArray.from_arrays(codes, texts, safe=False)

    def text(self, data: bytes) -> str:
        try:
            return data.decode()
        except UnicodeDecodeError:
            self.repaired += 1
            return data.decode(errors="replace")

    def scalar(self, value: Value, kind: Kind) -> Any:
        if kind is Kind.TEXT:
            data = as_bytes(value)
            return None if data is None else self.text(data)
        if kind is Kind.REAL:
            return as_real(value)
        whole = as_integer(value)
        return whole % 2**64 if whole and kind is Kind.UNSIGNED else whole


def _convert(values: Sequence[Value], to: pa.DataType, coerce: Callable[[Value], Any]) -> pa.Array:
    try:
        return pa.array(values, to)
    except (pa.ArrowException, OverflowError):
        return pa.array([coerce(value) for value in values], to)
