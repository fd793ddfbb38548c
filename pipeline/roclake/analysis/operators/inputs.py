"""Parses the recorded inputs of an operator call, for the cost formulas."""

import json
import math
from typing import Any, NamedTuple

from roclake.formats.step_names import Batch
from roclake.schema.dtypes import ElementType, element_type

_MAX_RANK = 64
_MAX_ELEMENTS = 2**63


class Tensor(NamedTuple):
    dims: list[int]
    type: ElementType
    stored: int
    """Its elements in memory. An expanded tensor repeats them, with a stride of zero."""

    @property
    def elements(self) -> int:
        return math.prod(self.dims)

    @property
    def bytes(self) -> int:
        return self.stored * self.type.size


class Inputs:
    """The arguments of one call, by position. One that is absent or malformed raises ValueError."""

    def __init__(
        self,
        dims: str | None,
        types: str | None,
        strides: str | None = None,
        values: str | None = None,
        batch: Batch | None = None,
    ) -> None:
        self._dims, self._types = _json_list(dims), _json_list(types)
        self._strides, self._values = _json_list(strides), _json_list(values)
        self.batch = batch
        """The batch of the server's step in which it was called."""

    def __len__(self) -> int:
        return len(self._types)

    def is_tensor(self, position: int) -> bool:
        return _at(self._types, position) not in (None, "", "Scalar", "ScalarList")

    def tensor(self, position: int) -> Tensor:
        name, dims = _at(self._types, position), _integers(_at(self._dims, position))
        type = element_type(name) if isinstance(name, str) else None
        require(min(dims, default=0) >= 0 and math.prod(dims) < _MAX_ELEMENTS)
        if type is None:
            raise ValueError(f"input {position} is not a tensor of a known type")
        strides = _at(self._strides, position)
        if not isinstance(strides, list) or len(strides) != len(dims) or 0 in dims:
            return Tensor(dims, type, math.prod(dims))
        stored = (size for size, stride in zip(dims, strides, strict=True) if stride != 0)
        return Tensor(dims, type, math.prod(stored))

    def tensors(self, *positions: int) -> list[Tensor]:
        """Those of the arguments that are tensors."""
        return [self.tensor(position) for position in positions if self.is_tensor(position)]

    def integers(self, position: int) -> list[int]:
        """A list or a single integer. `None` gives an empty list."""
        value = self._value(position)
        return _integers([] if value is None else value if isinstance(value, list) else [value])

    def integer(self, position: int) -> int:
        (value,) = self.integers(position)
        return value

    def flags(self, position: int) -> list[bool]:
        value = self._value(position)
        flags = value if isinstance(value, list) else [value]
        require(all(isinstance(flag, bool) for flag in flags))
        return flags

    def flag(self, position: int) -> bool:
        (value,) = self.flags(position)
        return value

    def _value(self, position: int) -> Any:
        text = _at(self._values, position)
        require(isinstance(text, str))
        return _json(text.lower()) if text else None


def require(condition: object) -> None:
    if not condition:
        raise ValueError("the inputs do not fit the formula")


def _json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text  # which every caller rejects


def _json_list(text: str | None) -> list[Any]:
    value = _json(text) if text else []
    return value if isinstance(value, list) else []


def _at(values: list[Any], position: int) -> Any:
    return values[position] if position < len(values) else None


def _integers(values: Any) -> list[int]:
    require(isinstance(values, list) and len(values) <= _MAX_RANK)
    require(all(type(value) is int and abs(value) < _MAX_ELEMENTS for value in values))
    return list(values)
