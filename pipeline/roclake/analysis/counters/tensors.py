"""Evaluates tensor definitions. A missing cell is NaN, and no cell is ever infinite."""

import difflib
import math
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from roclake.analysis.groups import Floats, Ints
from roclake.settings.formulas.limits import CounterLimits
from roclake.settings.formulas.syntax import AXES, Definition, Step
from roclake.support.errors import UsageError

AxisLabels = tuple[Ints | None, ...]

ELEMENTWISE: dict[str, np.ufunc] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "==": np.equal,
    "<": np.less,
    ">": np.greater,
    "<=": np.less_equal,
    ">=": np.greater_equal,
    "&": np.logical_and,
    "|": np.logical_or,
    "min": np.minimum,
    "max": np.maximum,
}


@dataclass(frozen=True)
class Tensor:
    values: Floats
    """By XCC, SE, CU and Time. A fifth axis holds dispatches, and no operation crosses it."""
    labels: AxisLabels = (None,) * len(AXES)
    """The coordinates along each axis; None for a reduced axis or a scalar."""

    @classmethod
    def number(cls, value: float) -> "Tensor":
        return cls(np.full((1,) * 5, value if math.isfinite(value) else np.nan, np.float64))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape[: len(AXES)]


def evaluate(
    definitions: Sequence[Definition], inputs: Mapping[str, Tensor], limits: CounterLimits
) -> dict[str, Tensor]:
    """`definitions` are in dependency order. An error in one fails them all."""
    require_names(definitions, inputs.keys())
    evaluator, cells = _Evaluator(dict(inputs), limits), 0
    with np.errstate(all="ignore"):
        for definition in definitions:
            cells += evaluator.run(definition).values.size
            limits.require(definition.place, cells, "cells of results", "max_result_cells")
    return {definition.name: evaluator.named[definition.name] for definition in definitions}


def require_names(definitions: Sequence[Definition], inputs: Collection[str]) -> None:
    known = {*inputs, *(definition.name for definition in definitions)}
    for definition in definitions:
        if definition.name in inputs:
            cause = f"{definition.name} is the name of a raw counter"
            raise definition.place.error(cause, "Give the definition another name")
        for step in definition.references:
            if step.text not in known:
                raise unknown_name(step, known - {definition.name})


def unknown_name(step: Step, known: Iterable[str]) -> UsageError:
    by_capitals = {name.upper(): name for name in sorted(known)}
    close = difflib.get_close_matches(step.text.upper(), by_capitals, n=1, cutoff=0.75)
    remedy = "`roclake counters CAPTURE` lists those of a capture"
    if close:
        remedy = f"Write {by_capitals[close[0]]}, if that was meant"
    return step.place.error(f"there is no counter {step.text}", remedy)


class _Evaluator:
    def __init__(self, named: dict[str, Tensor], limits: CounterLimits) -> None:
        self.named, self._limits = named, limits
        self._created, self._began = 0, time.thread_time()

    def run(self, definition: Definition) -> Tensor:
        stack: list[Tensor] = []
        for step in definition.steps:
            first = len(stack) - step.operands
            stack[first:] = [self._apply(step, stack[first:])]
            seconds = time.thread_time() - self._began
            self._limits.require(step.place, seconds, "seconds of CPU", "max_seconds")
        [self.named[definition.name]] = stack
        return stack[0]

    def _apply(self, step: Step, operands: list[Tensor]) -> Tensor:
        match step.kind, operands:
            case "name", _:
                return self.named[step.text]
            case "number", _:
                self._create(step, (1,))
                return Tensor.number(float(step.text))
            case "negate" | "cells", [x]:
                self._create(step, x.values.shape)
                return Tensor(0 - x.values if step.kind == "negate" else abs(x.values), x.labels)
            case "cells", _:
                return reduce(partial(self._pair, step), operands)
            case "reduce", [x]:
                return self._reduce(step, x)
            case "linear", [count]:
                return self._linear(step, _whole(step, count))
            case _:
                return self._pick(step, operands[0], [_whole(step, i) for i in operands[1:]])

    def _create(self, step: Step, shape: Sequence[int]) -> None:
        """Account for a tensor before it is allocated."""
        self._created += (cells := math.prod(shape))
        self._limits.require(step.place, cells, "cells in one tensor", "max_tensor_cells")
        self._limits.require(step.place, self._created, "cells created", "max_created_cells")

    def _pair(self, step: Step, left: Tensor, right: Tensor) -> Tensor:
        for axis, ours, theirs in zip(AXES, left.shape, right.shape, strict=True):
            if ours != theirs and 1 not in (ours, theirs):
                raise step.place.error(
                    f"the operands of {step.text} have lengths {ours} and {theirs} along {axis}",
                    "Reduce or select one of them, so that the lengths are equal or one is 1",
                )
        self._create(step, np.broadcast_shapes(left.values.shape, right.values.shape))
        values = ELEMENTWISE[step.text](left.values, right.values).astype(np.float64, copy=False)
        values[np.isinf(values) | np.isnan(left.values) | np.isnan(right.values)] = np.nan
        labels = tuple(
            theirs if other > own or (other == own and ours is None) else ours
            for ours, theirs, own, other in zip(
                left.labels, right.labels, left.shape, right.shape, strict=True
            )
        )
        return Tensor(values, labels)

    def _reduce(self, step: Step, x: Tensor) -> Tensor:
        self._create(step, [1 if axis in step.axes else n for axis, n in enumerate(x.values.shape)])
        if step.text in ("min", "max"):
            values = (np.fmin if step.text == "min" else np.fmax).reduce(
                x.values, axis=step.axes, keepdims=True
            )
        else:
            kept = np.sum(~np.isnan(x.values), axis=step.axes, keepdims=True)
            values = np.nansum(x.values, axis=step.axes, keepdims=True)
            values = values / kept if step.text == "mean" else values
            values[(kept == 0) | np.isinf(values)] = np.nan
        return Tensor(values, tuple(None if a in step.axes else n for a, n in enumerate(x.labels)))

    def _linear(self, step: Step, count: int) -> Tensor:
        if count < 1:
            raise step.place.error(f"linear({count}) is empty", "Give it a length of 1 or more")
        shape = [count if axis in step.axes else 1 for axis in range(5)]
        self._create(step, shape)
        return Tensor(np.arange(count, dtype=np.float64).reshape(shape))

    def _pick(self, step: Step, x: Tensor, indices: list[int]) -> Tensor:
        """`select`, `remove` and `delta`, which each keep some positions along one axis."""
        [axis] = step.axes
        kept = _positions(step, x.shape[axis], indices)
        self._create(step, [len(kept) if a == axis else n for a, n in enumerate(x.values.shape)])
        values = x.values.take(kept, axis)
        if step.kind == "delta":
            values -= x.values.take(kept - 1, axis)
            values[np.isinf(values)] = np.nan
        labels = (n[kept] if a == axis and n is not None else n for a, n in enumerate(x.labels))
        return Tensor(values, tuple(labels))


def _positions(step: Step, length: int, indices: list[int]) -> Ints:
    extent = f"{AXES[step.axes[0]]} has length {length}"
    if step.kind == "delta":
        kept = np.arange(1, length)
    else:
        first = indices[0] + length if indices[0] < 0 else indices[0]
        end = indices[1] if len(indices) > 1 else first + 1
        stride = indices[2] if len(indices) > 2 else 1
        if not (0 <= first < end <= length and stride >= 1):
            raise step.place.error(
                f"{':'.join(f'{index:g}' for index in indices)} is out of range, since {extent}",
                "In i:j:k, keep 0 <= i < j <= length and k >= 1; a negative i counts from the end",
            )
        kept = np.arange(first, end, min(stride, length))
        kept = np.delete(np.arange(length), first) if step.kind == "remove" else kept
    if not len(kept):
        cause = f"{step.kind} leaves nothing, since {extent}"
        raise step.place.error(cause, "Name a longer axis with axis=")
    return kept


def _whole(step: Step, index: Tensor) -> int:
    value = float(index.values.flat[0])
    if max(index.shape) > 1 or not value.is_integer() or np.any(index.values != value):
        cause = f"an index or length of {step.text} is not one whole number"
        raise step.place.error(cause, "Give a number, or an expression that is reduced to one")
    return int(value)
