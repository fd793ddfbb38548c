"""The shapes of HLO operations, from the compiled modules that a profile embeds."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import orjson

from roclake.formats.kernel_names import canonical_name
from roclake.formats.toolkit.protobuf import (
    Damaged,
    Message,
    binary,
    integer,
    message,
    parse,
    repeated,
)
from roclake.formats.xplane.planes import Plane, text_of

MAX_MODULES = 65_536

_ARRAY = {"type": integer(2), "dims": repeated(integer(3))}
_TUPLE = repeated(message(4, **_ARRAY, parts=repeated(message(4, **_ARRAY))))
_INSTRUCTION = {
    "name": binary(1),
    "opcode": binary(2),
    "shape": message(3, **_ARRAY, parts=_TUPLE),
    "axes": message(16, filters=integer(4)),
    "target": binary(28),
    "dot": message(30, contracted=repeated(integer(1))),
    "id": integer(35),
    "operands": repeated(integer(36)),
    "called": repeated(integer(38)),
    "config": binary(43),
}
_COMPUTATION = message(3, instructions=repeated(message(2, **_INSTRUCTION)), id=integer(5))
_HLO = {"module": message(1, computations=repeated(_COMPUTATION))}
_TYPES = {
    **dict(enumerate(("bool", "int8", "int16", "int32", "int64"), 1)),
    **dict(enumerate(("uint8", "uint16", "uint32", "uint64", "float16", "float32", "float64"), 6)),
    15: "complex64",
    16: "bfloat16",
    18: "complex128",
    19: "float8_e5m2",
    20: "float8_e4m3fn",
    21: "int4",
    22: "uint4",
    23: "float8_e4m3b11fnuz",
    24: "float8_e5m2fnuz",
    25: "float8_e4m3fnuz",
    28: "float8_e4m3",
    29: "float8_e3m4",
    32: "float4_e2m1fn",
    33: "float8_e8m0fnu",
}
_MAX_RANK = 64
_MAX_ELEMENTS = 2**62
_MODULE_NAME = re.compile(r"(.*)\(([0-9]{1,20})\)", re.DOTALL)
_COLLECTIVE = re.compile(
    r"(all-reduce|all-gather|reduce-scatter|all-to-all|collective-(?:permute|broadcast))(-start)?"
)
# These touch only a part of an operand or of the result.
_PARTIAL = {b"slice", b"dynamic-slice", b"dynamic-update-slice", b"gather", b"scatter"}
_PRODUCTS = {b"dot", b"ragged-dot", b"scaled-dot", b"convolution", b"custom-call"}


class Operation(NamedTuple):
    """Columns of `operators` and of `dispatches`."""

    name: str
    module: str | None
    input_dims: str | None = None
    input_types: str | None = None
    concrete_inputs: str | None = None
    collective: str | None = None
    collective_dtype: str | None = None
    collective_in_elements: int | None = None
    collective_out_elements: int | None = None


class _Array(NamedTuple):
    dims: list[int]
    type: str

    @property
    def elements(self) -> int:
        return math.prod(self.dims)


class Modules:
    """A module is parsed only if it ran."""

    def __init__(self, plane: Plane | None, warnings: list[str]) -> None:
        self._plane, self._warnings = plane, warnings
        self._parsed: dict[Message, dict[str, Operation]] = {}

    def operation(
        self, program: int | None, module: str | None, name: str, kernel: str | None
    ) -> Operation:
        """With `kernel`, the fusion that it is named after comes first."""
        found = self._index.get(module if program is None else program)
        if found and found not in self._parsed:
            self._parsed[found] = self._parse(found, module)
        known = self._parsed[found] if found else {}
        fusion = known.get(canonical_name(kernel)) if kernel else None
        return fusion or known.get(name) or Operation(name, module)

    @cached_property
    def _index(self) -> dict[int | str | None, Message | None]:
        """By program id, and by name for older writers unless two modules share it."""
        index: dict[int | str | None, Message | None] = {}
        for entry in self._plane.message.children(4, MAX_MODULES) if self._plane else ():
            for metadata in entry.children(2, 1):
                values = metadata.values({"id": integer(1), "name": binary(2)})
                index[values.get("id", 0)] = metadata
                if named := _MODULE_NAME.fullmatch(text_of(values.get("name"))):
                    index[int(named[2])] = metadata
                    index[named[1]] = None if named[1] in index else metadata
        return index

    def _parse(self, metadata: Message, module: str | None) -> dict[str, Operation]:
        try:
            stats = metadata.values({"stats": repeated(message(5, data=binary(6)))})
            data = max((stat.data for stat in stats.get("stats", ())), key=len, default=b"")
            operations = list(_operations(parse(data, _HLO).module, module))
        except Damaged as damage:
            self._warnings.append(f"The operators of {module!r} have no shapes: {damage}.")
            return {}
        by_kernel = {re.sub(r"\W", "_", operation.name): operation for operation in operations}
        return by_kernel | {operation.name: operation for operation in operations}


def _operations(module: Any, module_name: str | None) -> Iterator[Operation]:
    bodies = {computation.id: computation.instructions for computation in module.computations}
    every = (one for body in bodies.values() for one in body)
    fused = {id for one in every if one.opcode == b"fusion" for id in one.called}
    for body in (body for id, body in bodies.items() if id not in fused):
        by_id = {one.id: one for one in body}
        for one in body:
            if not all(id in by_id for id in one.operands):
                continue
            inputs = [array for id in one.operands for array in _arrays(by_id[id].shape)]
            outputs = list(_arrays(one.shape))
            inner = [each for id in one.called[:1] for each in bodies.get(id, ())]
            yield Operation(
                text_of(one.name),
                module_name,
                _json([array.dims for array in inputs]),
                _json([array.type for array in inputs]),
                _json(_work(one, inner, inputs, outputs)),
                *_collective([one, *inner] if one.opcode == b"async-start" else [one], inputs),
            )


def _arrays(shape: Any) -> Iterator[_Array]:
    """The arrays of a shape. A tuple has several, and a token has none."""
    if shape.type in _TYPES and len(shape.dims) <= _MAX_RANK:
        yield _Array(list(shape.dims), _TYPES[shape.type])
    for part in getattr(shape, "parts", ()):
        yield from _arrays(part)


def _work(
    one: Any, inner: list[Any], inputs: list[_Array], outputs: list[_Array]
) -> dict[str, Any]:
    """What the roofline needs besides the inputs. `kind` names a formula, where one applies."""
    work: dict[str, Any] = {"opcode": text_of(one.target or one.opcode)}
    opcodes = {each.opcode for each in inner}
    with suppress(LookupError, TypeError, ValueError, ZeroDivisionError):
        if one.target.startswith(b"__cublas"):
            axes = orjson.loads(one.config)["gemm_backend_config"]["dot_dimension_numbers"]
            depth = math.prod(
                inputs[0].dims[int(n)] for n in axes["lhs_contracting_dimensions"][:8]
            )
            outputs = outputs[:1]  # the last is a workspace
            work |= {"kind": "gemm", "products": _counted(outputs[0].elements * depth)}
        elif one.target.startswith(b"__cudnn$conv"):
            outputs = outputs[:1]
            work |= _convolution(one, inputs, outputs[0])
        elif one.opcode == b"fusion" and not opcodes & _PARTIAL:
            if not opcodes & _PRODUCTS:
                work["kind"] = "fusion"
            elif opcodes & _PRODUCTS == {b"dot"}:
                work |= _fused_gemm(inner)
        elif one.opcode == b"copy":
            work["kind"] = "fusion"
    return work | {
        "output_dims": [array.dims for array in outputs],
        "output_types": [array.type for array in outputs],
    }


def _convolution(one: Any, inputs: list[_Array], output: _Array) -> dict[str, Any]:
    """Each gradient takes as many products as the forward pass."""
    kind, result, weights = "convolution", output, inputs[1]
    if one.target.endswith(b"BackwardInput"):
        kind, result = "convolution_backward", inputs[0]
    elif one.target.endswith(b"BackwardFilter"):
        kind, result, weights = "convolution_backward", inputs[1], output
    products = result.elements * weights.elements // weights.dims[one.axes.filters]
    return {"kind": kind, "products": _counted(products)}


def _fused_gemm(inner: list[Any]) -> dict[str, Any]:
    """The dot's operands may have been converted from another type than the fusion's inputs."""
    [dot] = [each for each in inner if each.opcode == b"dot"]
    [left] = (a for each in inner if each.id == dot.operands[0] for a in _arrays(each.shape))
    [result] = _arrays(dot.shape)
    depth = math.prod(left.dims[axis] for axis in dot.dot.contracted[:8])
    return {"kind": "gemm", "products": _counted(result.elements * depth), "type": left.type}


def _collective(candidates: list[Any], inputs: list[_Array]) -> tuple[Any, ...]:
    for one in candidates:
        if named := _COLLECTIVE.fullmatch(text_of(one.opcode)):
            name = named[1].replace("-", "_")
            # The result of a `-start` may list the operands again, before the results.
            outputs = list(_arrays(one.shape))
            if named[2] and len(outputs) > len(inputs):
                outputs = outputs[len(inputs) : 2 * len(inputs)]
            with suppress(ValueError):
                [type] = {array.type for array in inputs}
                counts = (sum(array.elements for array in side) for side in (inputs, outputs))
                return name, type, *map(_counted, counts)
            return (name,)
    return ()


def _counted(count: int) -> int:
    if not 0 <= count < _MAX_ELEMENTS:
        raise ValueError("no tensor is that large")
    return count


def _json(value: object) -> str:
    return orjson.dumps(value).decode()
