"""Evaluates scalar expressions over the series of one capture."""

import re
from collections.abc import Mapping, Sequence
from functools import reduce

import numpy as np
import pyarrow as pa

from roclake.analysis.counters.grids import as_rows
from roclake.analysis.counters.recorded import POINTS, CounterSeries, Query
from roclake.analysis.counters.tensors import ELEMENTWISE, unknown_name
from roclake.analysis.groups import Floats, Ints
from roclake.settings.formulas.limits import CounterLimits
from roclake.settings.formulas.syntax import Definition, Step

UNIT = "user-defined"

_NUMBERED = re.compile(r"C([0-9]{1,18})")
# Rows of one dispatch are its instances. Anywhere else, a time that repeats has its last value.
_VALUES = f"""
SELECT time, CASE min(part) WHEN 0 THEN sum(value) ELSE arg_max(value, position) END AS value
FROM {POINTS}
WHERE scope = $scope AND counter_name = $name AND counter_id IS NOT DISTINCT FROM $id::UBIGINT
    AND value IS NOT NULL
GROUP BY time ORDER BY time
"""
_KERNELS = """
SELECT dispatch_id, min(kernel_name) AS kernel_name FROM counters
WHERE dispatch_id IS NOT NULL GROUP BY ALL ORDER BY dispatch_id
"""


def evaluate_scalars(
    query: Query,
    series: Sequence[CounterSeries],
    definitions: Sequence[Definition],
    limits: CounterLimits,
) -> pa.Table:
    bindings, cost = [bind(definition, series) for definition in definitions], 0
    for definition, bound in zip(definitions, bindings, strict=True):
        points = sum(one.points for one in set(bound.values()))
        limits.require(definition.place, points, "points", "max_scalar_points")
        cost += points * len(definition.formula)
        limits.require(definition.place, cost, "points times characters", "max_scalar_cost")
    tables = [_rows(query, *pair) for pair in zip(definitions, bindings, strict=True)]
    joined = pa.concat_tables(tables, promote_options="default")
    return joined.select(sorted(joined.column_names, key=lambda name: name == "value"))


def bind(definition: Definition, series: Sequence[CounterSeries]) -> dict[str, CounterSeries]:
    """The series that each name in the formula refers to."""
    bound: dict[str, CounterSeries] = {}
    for step in definition.references:
        one = bound[step.text] = bound.get(step.text) or _find(step, series)
        if one.scope != (scope := next(iter(bound.values())).scope):
            cause = f"{step.text} has the scope '{one.scope}', and the first series '{scope}'"
            raise step.place.error(cause, "Use series of one scope, or a definition file")
    if not bound:
        raise definition.place.error("it uses no counter", "Name one, such as C0")
    return bound


def compute(definition: Definition, times: Ints, inputs: Mapping[str, Floats]) -> Floats:
    """A zero divisor or a result that is not finite, at any point, is an error."""

    def forbid(step: Step, faulty: np.typing.ArrayLike, fault: str) -> None:
        if len(at := np.flatnonzero(np.broadcast_to(faulty, times.shape))):
            raise step.place.error(
                f"{fault} at {len(at):,} of {len(times):,} points, the first being {times[at[0]]}",
                "Guard it, as in max(x, 1), or use a definition file, where it is a missing value",
            )

    stack: list[Floats] = []
    with np.errstate(all="ignore"):
        for step in definition.steps:
            if step.operands == 2:
                if step.text == "/":
                    forbid(step, stack[-1] == 0, "it divides by zero")
                stack[-2:] = [ELEMENTWISE[step.text](*stack[-2:])]
            elif step.operands:
                stack[-1] = 0 - stack[-1] if step.kind == "negate" else abs(stack[-1])
            else:
                stack.append(
                    inputs[step.text] if step.kind == "name" else np.array(float(step.text))
                )
    forbid(definition.steps[-1], ~np.isfinite(stack[0]), "the result is not finite")
    return stack[0]


def _find(step: Step, series: Sequence[CounterSeries]) -> CounterSeries:
    if numbered := _NUMBERED.fullmatch(step.text):
        if int(numbered[1]) >= len(series):
            cause = f"there is no series {step.text}"
            raise step.place.error(cause, f"This capture has C0 to C{len(series) - 1}")
        return series[int(numbered[1])]
    numbers = [number for number, one in enumerate(series) if one.name == step.text]
    if not numbers:
        raise unknown_name(step, (one.name for one in series))
    if len(numbers) > 1:
        raise step.place.error(
            f"{len(numbers):,} series are named {step.text}",
            f"Choose one, such as C{numbers[0]}, or reduce over them in a definition file",
        )
    return series[numbers[0]]


def _rows(query: Query, definition: Definition, bound: Mapping[str, CounterSeries]) -> pa.Table:
    recorded = {
        name: query(_VALUES, {"scope": one.scope, "name": one.counter_name, "id": one.counter_id})
        for name, one in bound.items()
    }
    times = reduce(np.intersect1d, (points["time"].to_numpy() for points in recorded.values()))
    if not len(times):
        raise definition.place.error("its series have no time in common", "Use other series")
    inputs = {
        name: _at(points, "time", times)["value"].to_numpy() for name, points in recorded.items()
    }
    first = next(iter(bound.values()))
    texts = {"scope": f"{first.scope} · {definition.formula}", "unit": UNIT}
    zeros = np.zeros(len(times), np.int32)
    columns = {key: pa.DictionaryArray.from_arrays(zeros, [text]) for key, text in texts.items()}
    columns[first.clock] = times
    if first.clock == "dispatch_id":
        columns["kernel_name"] = _at(query(_KERNELS, None), "dispatch_id", times)["kernel_name"]
    return as_rows(definition.name, columns, compute(definition, times, inputs))


def _at(rows: pa.Table, sorted_column: str, wanted: Ints) -> pa.Table:
    return rows.take(np.searchsorted(rows[sorted_column].to_numpy(), wanted))
