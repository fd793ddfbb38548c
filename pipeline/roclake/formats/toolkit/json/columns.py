"""Turns a run of array elements into Arrow columns."""

from collections.abc import Mapping
from contextlib import suppress
from decimal import ROUND_HALF_UP, Decimal
from functools import lru_cache

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from roclake.formats.toolkit.json import decoding, scanning
from roclake.formats.toolkit.json.compiling import fastest
from roclake.formats.toolkit.json.fields import Field, Step
from roclake.formats.toolkit.json.scanning import Ints, Tokens

Flags = NDArray[np.bool_]

_BOOLEANS = {"true": True, "false": False, "1": True, "0": False}
_EXPECTED = {
    pa.int64(): "a 64-bit integer",
    pa.uint64(): "an unsigned 64-bit integer",
    pa.float64(): "a number",
    pa.bool_(): "true or false",
}


class Malformed(Exception):
    """A parse error and its byte offset in the given text."""

    def __init__(self, what: str, position: int) -> None:
        super().__init__(what, position)
        self.what, self.position = what, int(position)


class Shredder:
    def __init__(self, fields: Mapping[str, Field]) -> None:
        self._fields = fields
        paths = dict.fromkeys([(), *(field.path for field in fields.values())])
        self._slots = {path: slot for slot, path in enumerate(paths)}
        self._tree, self._keys = _tree_of(tuple(paths))
        self._inner = {name: Shredder(f.children) for name, f in fields.items() if f.children}

    def table(self, data: bytes, most_rows: int) -> pa.Table:
        """The elements in `data`, which is the inside of an array or a part of it."""
        _, columns = self._shred(data, np.array([[0, len(data)]], np.int64), most_rows)
        return pa.table(columns)

    def _shred(
        self, data: bytes, spans: Ints, most_rows: int
    ) -> tuple[Tokens, dict[str, pa.Array]]:
        tokens = np.zeros((len(self._slots), most_rows, 2), np.int32)
        offsets = np.zeros(len(spans) + 1, np.int32)
        stack = np.zeros((scanning.MAX_DEPTH, 3), np.int64)
        rows = fastest(scanning.shred)(data, spans, self._tree, self._keys, stack, tokens, offsets)
        if rows < 0:
            raise Malformed("the text is not valid JSON", ~rows)
        absences = tokens[:, :rows, 1] == 0
        missing = [np.count_nonzero(absent) for absent in absences]
        columns = {}
        for name, field in self._fields.items():
            slot = self._slots[field.path]
            found, absent = tokens[slot, :rows], absences[slot]
            if field.required and missing[slot]:
                raise Malformed(f"a record has no {field.label}", tokens[0, absent.argmax(), 0])
            if name in self._inner:
                columns[name] = self._inner[name]._lists(data, found, absent, field)
            elif missing[slot] == rows:
                columns[name] = pa.nulls(rows, field.type)
            else:
                columns[name] = _scalars(data, found, absent if missing[slot] else None, field)
        return offsets, columns

    def _lists(self, data: bytes, tokens: Tokens, absent: Flags, field: Field) -> pa.Array:
        is_array = ~absent
        is_array[is_array] = np.frombuffer(data, np.uint8)[tokens[is_array, 0]] == ord("[")
        wrong = ~absent & ~is_array
        if wrong.any() and not field.lenient:
            raise Malformed(f"{field.label} is not a list", tokens[wrong.argmax(), 0])
        insides = (tokens + np.array([1, -1])) * is_array[:, None]
        most_rows = data.count(b",") + len(tokens) if is_array.any() else 0
        offsets, columns = self._shred(data, insides, most_rows)
        structs = pa.StructArray.from_arrays(list(columns.values()), list(columns))
        return pa.ListArray.from_arrays(offsets, structs, field.type, mask=pa.array(~is_array))


@lru_cache(maxsize=256)
def _tree_of(paths: tuple[tuple[Step, ...], ...]) -> tuple[Ints, bytes]:
    """Number the paths' prefixes breadth first, so that each one's children are adjacent."""
    slots = {path: slot for slot, path in enumerate(paths)}
    prefixes: list[tuple[Step, ...]] = [()]
    nodes, keys = [], b""
    for prefix in prefixes:
        depth, first_child = len(prefix), len(prefixes)
        below = (path for path in slots if len(path) > depth and path[:depth] == prefix)
        prefixes += dict.fromkeys(path[: depth + 1] for path in below)
        step = prefix[-1] if prefix else -1
        key = step.encode() if isinstance(step, str) else b""
        key_size, index = (len(key), -1) if isinstance(step, str) else (-1, step)
        nodes.append(
            (first_child, len(prefixes), len(keys), key_size, index, slots.get(prefix, -1))
        )
        keys += key
    return np.array(nodes, np.int64), keys


def _scalars(data: bytes, tokens: Tokens, absent: Flags | None, field: Field) -> pa.Array:
    valid = None if absent is None else pa.py_buffer(np.packbits(~absent, bitorder="little"))
    if pa.types.is_integer(field.type):
        values = np.zeros(len(tokens), np.int64)
        plain = fastest(decoding.parse_integers)(data, tokens, field.decimals, values)
        if plain and (field.type == pa.int64() or not (values < 0).any()):
            return pa.Array.from_buffers(field.type, len(tokens), [valid, pa.py_buffer(values)])
    texts = _texts(data, tokens, valid)
    if field.type == pa.string():
        return texts
    if not field.decimals:
        with suppress(pa.ArrowInvalid):
            return texts.cast(field.type)
    return _convert_distinct(texts, tokens, field)


def _texts(data: bytes, tokens: Tokens, valid: pa.Buffer | None) -> pa.Array:
    out = np.empty((tokens[:, 1] - tokens[:, 0]).sum(), np.uint8)
    offsets = np.zeros(len(tokens) + 1, np.int32)
    fastest(decoding.gather_text)(data, tokens, out, offsets)
    buffers = [valid, pa.py_buffer(offsets), pa.py_buffer(out)]
    raw = pa.Array.from_buffers(pa.binary(), len(tokens), buffers)
    with suppress(pa.ArrowInvalid):
        return raw.cast(pa.string())
    coded = raw.dictionary_encode()
    repaired = [value.decode(errors="replace") for value in coded.dictionary.to_pylist()]
    return pa.array(repaired, pa.string()).take(coded.indices)


def _convert_distinct(texts: pa.Array, tokens: Tokens, field: Field) -> pa.Array:
    """The slow path, for a column with unusual number formats or values of another type."""
    coded = texts.dictionary_encode()
    values = []
    for written in coded.dictionary.to_pylist():
        values.append(_convert(written, field))
        if values[-1] is None and not field.lenient:
            what = f"{field.label} is {written[:40]!r}, not {_EXPECTED[field.type]}"
            raise Malformed(what, tokens[texts.index(written).as_py(), 0])
    return pa.array(values, field.type).take(coded.indices)


def _convert(written: str, field: Field) -> float | None:
    if field.type == pa.bool_():
        return _BOOLEANS.get(written.lower())
    with suppress(ValueError, ArithmeticError):
        if field.type == pa.float64():
            return float(written)
        if written[:2].lower() == "0x":
            exact = Decimal(int(written[:40], 16)).scaleb(field.decimals)
        else:
            exact = Decimal(written).scaleb(field.decimals)
        whole = exact.to_integral_value(ROUND_HALF_UP)
        lowest = -(2**63) if field.type == pa.int64() else 0
        if lowest <= whole < lowest + 2**64 and (field.decimals or whole == exact):
            return int(whole)
    return None
