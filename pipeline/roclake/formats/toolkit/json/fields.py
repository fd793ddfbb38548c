"""Specifies the columns to extract from each element of an array.

A path is a series of keys and indexes; the empty path is the element itself. A value that is
absent or `null` gives NULL, unless the field is `required`. A number may be written as a string.
A value of another type is refused with its offset, or is NULL if the field is `lenient`.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import pyarrow as pa

Step = str | int


@dataclass(frozen=True)
class Field:
    path: tuple[Step, ...]
    type: pa.DataType
    required: bool = False
    lenient: bool = False
    decimals: int = 0
    children: Mapping[str, "Field"] | None = None

    @property
    def label(self) -> str:
        return ".".join(map(str, self.path)) or "an element"


def integer(*path: Step, decimals: int = 0, required: bool = False, lenient: bool = False) -> Field:
    """An int64. `decimals=3` gives microseconds as nanoseconds, without floating-point rounding."""
    return Field(path, pa.int64(), required, lenient, decimals)


def unsigned(*path: Step, required: bool = False, lenient: bool = False) -> Field:
    return Field(path, pa.uint64(), required, lenient)


def number(*path: Step, required: bool = False, lenient: bool = False) -> Field:
    return Field(path, pa.float64(), required, lenient)


def boolean(*path: Step, required: bool = False, lenient: bool = False) -> Field:
    """`true` or `false`, 1 or 0."""
    return Field(path, pa.bool_(), required, lenient)


def text(*path: Step, required: bool = False) -> Field:
    """A string; any other value gives its JSON text."""
    return Field(path, pa.string(), required)


def records(
    *path: Step, fields: Mapping[str, Field], required: bool = False, lenient: bool = False
) -> Field:
    """An array inside the element, as a list of structs."""
    struct = pa.struct([(name, field.type) for name, field in fields.items()])
    return Field(path, pa.list_(struct), required, lenient, children=fields)
