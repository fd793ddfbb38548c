"""Decodes many messages of one type into columns, with no Python loop per message.

Protobuf merges messages that are concatenated, and appends to their repeated fields. So every field
is declared as repeated, and a whole batch is parsed as one message. A separator after each message
adds a sentinel to every field, which shows where its row ends.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from roclake.formats.toolkit.arrow.columns import per_distinct
from roclake.formats.toolkit.protobuf.fields import (
    BINARY,
    INTEGER,
    NUMBER,
    Damaged,
    Fields,
    message_class,
    parse,
    repeated,
)

# The numbers are arbitrary, and the byte is neither UTF-8 nor a message.
_SENTINELS: dict[Any, Any] = {
    INTEGER: 0x5EB1_7A9C_D3F0_6B25,
    NUMBER: -7.310586214490127e-291,
    BINARY: b"\xff",
}
_TYPES = {INTEGER: pa.int64(), NUMBER: pa.float64(), BINARY: pa.binary()}
_BINARY_SENTINEL = pa.scalar(_SENTINELS[BINARY], pa.binary())
_EMPTY = pa.scalar(b"", pa.binary())


def decode(messages: pa.Array, fields: Fields) -> dict[str, pa.Array]:
    """A column for each field: NULL where it is absent, or a list if it is repeated."""
    flat = {name: repeated(field) for name, field in fields.items()}
    # A sentinel costs as much as a value, so a first pass finds the fields that occur at all.
    merged = parse(_joined(messages, b""), flat)
    sentinels = {name: [_SENTINELS[flat[name].type]] for name in flat if getattr(merged, name)}
    separator = message_class(tuple(flat.items()))(**sentinels).SerializeToString()
    merged = parse(_joined(messages, separator), flat)
    columns, count = {}, len(messages)
    for name, field in fields.items():
        type = _TYPES[field.type]
        if name in sentinels:
            columns[name] = _split(getattr(merged, name), field.type, field.repeated, count)
        else:
            columns[name] = pa.nulls(count, pa.list_(type) if field.repeated else type)
    return columns


def _joined(messages: pa.Array, separator: bytes) -> memoryview:
    ended = pc.binary_join_element_wise(
        messages, _EMPTY, pa.scalar(separator, pa.binary()), null_handling="replace"
    )
    _, offsets, data = ended.buffers()
    return memoryview(data or b"")[: np.frombuffer(offsets, np.int32)[len(ended)]].cast("B")


def _split(container: Any, type: Any, as_lists: bool, count: int) -> pa.Array:
    if type == BINARY:
        values = pa.array(container[:], pa.binary())
        is_end = pc.equal(values, _BINARY_SENTINEL).to_numpy(zero_copy_only=False)
    else:
        values = np.asarray(container, np.int64 if type == INTEGER else np.float64)
        is_end = values == _SENTINELS[type]
    [ends] = is_end.nonzero()
    # A message that is cut short swallows a sentinel.
    if len(ends) != count or not is_end[-1]:
        raise Damaged("a message in it is shorter than its fields")
    if as_lists:
        offsets = np.concatenate([[0], ends - np.arange(count)]).astype(np.int32)
        return pa.ListArray.from_arrays(offsets, pc.filter(values, ~is_end))
    last = ends - 1
    if type == BINARY:
        return values.take(pa.array(last, mask=is_end[last]))
    return pa.array(values[last], mask=is_end[last])


def as_text(values: pa.Array) -> pa.Array:
    """Bytes as strings, with U+FFFD for what is not UTF-8."""
    try:
        return values.cast(pa.string())
    except pa.ArrowInvalid:
        return per_distinct(values, lambda data: data.decode(errors="replace"), pa.string())


class Attributes:
    """The named values that each row has as a list of messages. Equal ones are decoded once."""

    def __init__(self, lists: pa.Array, fields: Fields) -> None:
        coded = lists.flatten().dictionary_encode()
        self.distinct = decode(coded.dictionary, fields)
        self.codes = coded.indices.to_numpy()
        """For each attribute, its row in `distinct`."""
        self.rows = lists.value_parent_indices().to_numpy()
        """For each attribute, the row that has it."""
        self._count = len(lists)
        self._chosen: dict[str, pa.Array] = {}

    def choose(self, wanted: Sequence[str], names: pa.DictionaryArray) -> NDArray[np.bool_]:
        """Index the wanted ones, given each attribute's name. Returns a mask of the others."""
        slots = pc.index_in(names.dictionary, pa.array(wanted, pa.string())).take(names.indices)
        slot = slots.fill_null(-1).to_numpy()
        codes = np.full((len(wanted) + 1, self._count), -1, np.int32)
        codes[slot, self.rows] = self.codes
        self._chosen = {
            name: pa.array(own, mask=own < 0)
            for name, own in zip(wanted, codes, strict=False)
            if own.max(initial=-1) >= 0
        }
        return np.asarray(slot < 0)

    def column(self, name: str, values: pa.Array) -> pa.Array:
        """Each row's value of a chosen attribute. `values` has one for each row of `distinct`."""
        if name not in self._chosen:
            return pa.nulls(self._count, values.type)
        return values.take(self._chosen[name])
