"""The JSON files of a decoded folder.

Nearly all their bytes are lists of integer rows. Those are cut out of the text and given to Arrow's
CSV parser, which makes no Python object per number. The rest is small and is parsed as JSON.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from json import detect_encoding
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.csv
from numpy.typing import NDArray

from roclake.formats.reader import LocalFile
from roclake.formats.trace.decoder import Array
from roclake.settings.caps import Caps
from roclake.support.errors import CaptureRefused

_WHITESPACE = b" \t\r\n"
_NUMBERS_AS_ZEROS = bytes(ord("0" if byte in b"-0123456789" else " ") for byte in range(256))
_PLACEHOLDER = "\0rows "


def malformed(origin: str, cause: str) -> CaptureRefused:
    return CaptureRefused(
        origin, cause, "Copy the folder again, or decode the raw trace into a new one"
    )


@dataclass(frozen=True)
class IntegerRows:
    """One list of rows, as unparsed CSV."""

    origin: str
    what: str
    text: bytes = b""
    count: int = 0


@dataclass(frozen=True)
class JsonFile:
    origin: str
    content: dict[str, Any]
    _cut: dict[str, bytes] = field(default_factory=dict)

    def rows(self, value: object, what: str) -> IntegerRows:
        """The rows behind the placeholder `value`. rocprofv3 writes an empty list as null."""
        if value is None or value == []:
            return IntegerRows(self.origin, what)
        text = self._cut.get(value, b"") if isinstance(value, str) else b""
        if any(space in text for space in _WHITESPACE):
            numbers = text.translate(_NUMBERS_AS_ZEROS).count(b" 0")
            text = text.translate(None, _WHITESPACE)
            # Removing whitespace must not have joined two numbers into one.
            text = text if numbers == text.count(b",") + 1 else b""
        lines = text[2:-2].replace(b"],[", b"\n")
        # Each separator became two bytes shorter, which counts the rows without another pass.
        if not text.endswith(b"]]") or lines.translate(None, b"0123456789,\n-"):
            raise malformed(self.origin, f"its {what} are not rows of integers")
        return IntegerRows(self.origin, what, lines, (len(text) - len(lines)) // 2 - 1)

    def mapping(self, value: object, what: str) -> dict[str, Any]:
        if value is not None and not isinstance(value, dict):
            raise malformed(self.origin, f"{what} is not a JSON object")
        return value or {}

    def sequence(self, value: object, what: str) -> list[Any]:
        if value is not None and not isinstance(value, list):
            raise malformed(self.origin, f"{what} is not a list")
        return value or []

    def integer(self, value: object, what: str, limit: int = 2**63) -> int:
        """A count or an id, which is a string where it is a key."""
        if isinstance(value, str) and re.fullmatch(r"[0-9]{1,20}", value):
            value = int(value)
        if type(value) is not int or not 0 <= value < limit:
            raise malformed(self.origin, f"{what} is {value!r:.40}, not an integer below {limit}")
        return value


def rows_under(keys: str) -> re.Pattern[bytes]:
    """Finds the start of a list of rows whose key matches `keys`."""
    return re.compile(rb'"(?:%b)"\s*:\s*(?=\[\s*\[)' % keys.encode())


def load(file: LocalFile, caps: Caps, row_lists: re.Pattern[bytes] | None = None) -> JsonFile:
    caps.require_file_size(file.origin, file.path.stat().st_size)
    data = _as_utf8(file.path.read_bytes())
    rest, cut = _cut_out(data, row_lists) if row_lists else (data, {})
    try:
        content = orjson.loads(rest)
    except orjson.JSONDecodeError as error:
        ending = data.rstrip().endswith(b"}")
        cause = f"it is not valid JSON ({error.msg})" if ending else f"it stops at byte {len(data)}"
        raise malformed(file.origin, cause) from None
    if content is not None and not isinstance(content, dict):
        raise malformed(file.origin, "it is not a JSON object")
    return JsonFile(file.origin, content or {}, cut)


def parse_rows(lists: Sequence[IntegerRows], dtype: np.dtype[np.void]) -> Array:
    """Lists of rows as one array with a field per column. Extra columns are ignored."""
    filled = [rows for rows in lists if rows.count]
    if not filled:
        return np.empty(0, dtype)
    try:
        return _parse_csv(b"\n".join([*(rows.text for rows in filled), b""]), dtype)
    except (pa.ArrowInvalid, pa.ArrowKeyError):
        if len(filled) > 1:
            return np.concatenate([parse_rows([rows], dtype) for rows in filled])
        columns = ", ".join(dtype.names or ())
        cause = f"its {filled[0].what} are not rows of [{columns}], or a value is out of range"
        raise malformed(filled[0].origin, cause) from None


def copy_fields(rows: Array, dtype: np.dtype[np.void]) -> Array:
    """Rows of another type, with the fields that both have and zero in the rest."""
    result = np.zeros(len(rows), dtype)
    for name in set(dtype.names or ()) & set(rows.dtype.names or ()):
        result[name] = rows[name]
    return result


def positions_in(keys: NDArray[Any], wanted: NDArray[Any]) -> NDArray[np.intp]:
    """The index of each wanted value in the sorted `keys`, or len(keys) if it is absent."""
    if not len(keys):
        return np.zeros(len(wanted), np.intp)
    found = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
    return np.where(keys[found] == wanted, found, len(keys))


def _as_utf8(data: bytes) -> bytes:
    if data.isascii() and detect_encoding(data) == "utf-8":
        return data
    return data.decode(detect_encoding(data), errors="replace").encode()


def _cut_out(data: bytes, row_lists: re.Pattern[bytes]) -> tuple[bytes, dict[str, bytes]]:
    kept: list[bytes] = []
    cut: dict[str, bytes] = {}
    position = 0
    while match := row_lists.search(data, position):
        # The list holds no string or object, so it ends before the next of either.
        quote = data.find(b'"', match.end())
        end = len(data) if quote < 0 else quote
        if (brace := data.find(b"}", match.end(), end)) >= 0:
            end = brace
        text = data[match.end() : end].rstrip()
        placeholder = f"{_PLACEHOLDER}{len(cut)}"
        cut[placeholder] = text.removesuffix(b",").rstrip()
        kept += [data[position : match.end()], orjson.dumps(placeholder)]
        if text.endswith(b","):
            kept.append(b",")
        position = end
    return b"".join([*kept, data[position:]]), cut


def _parse_csv(text: bytes, dtype: np.dtype[np.void]) -> Array:
    names = dtype.names or ()
    types = {f"f{n}": pa.from_numpy_dtype(dtype[name]) for n, name in enumerate(names)}
    table = pyarrow.csv.read_csv(
        pa.BufferReader(text),
        pyarrow.csv.ReadOptions(autogenerate_column_names=True, use_threads=False),
        pyarrow.csv.ParseOptions(quote_char=False, ignore_empty_lines=False),
        pyarrow.csv.ConvertOptions(column_types=types, include_columns=list(types), null_values=[]),
    )
    rows = np.empty(table.num_rows, dtype)
    for name, column in zip(names, table.columns, strict=True):
        rows[name] = column.to_numpy()
    return rows
