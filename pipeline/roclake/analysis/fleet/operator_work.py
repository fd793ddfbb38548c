"""The GPU work under the operators of a few captures, to explain a change between them."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import duckdb

from roclake.analysis.fleet.series import NO_SYMBOL, Subject

_WORK = """
SELECT capture_id, false, name, input_dims, input_types, nullif(step_kind, 'step'), steady_calls,
    name, input_dims, input_types, kernel_name, steady_ns
FROM operator_kernels WHERE steady_ns > 0 AND capture_id IN (SELECT unnest($ids::VARCHAR[]))
UNION ALL
SELECT capture_id, true, name, input_dims, input_types, nullif(step_kind, 'step'), calls,
    child_name, child_dims, child_types, kernel_name, total_ns
FROM operator_children WHERE capture_id IN (SELECT unnest($ids::VARCHAR[]))
ORDER BY ALL
"""


class Operator(NamedTuple):
    """The calls that are compared with each other."""

    name: str | None
    input_dims: str | None
    input_types: str | None
    step_kind: str | None
    """Only a server's."""


class Part(NamedTuple):
    """A kernel, and the operator that launched it."""

    operator: Operator
    kernel: str


@dataclass
class Calls:
    count: float = 1
    parts: dict[Part, float] = field(default_factory=dict)
    """The time of each part in one call."""


@dataclass
class OperatorWork:
    """One capture's, after warm-up."""

    direct: dict[Operator, Calls] = field(default_factory=dict)
    nested: dict[Operator, Calls] = field(default_factory=dict)
    """For operators whose descendants launch work: theirs and its own."""

    def kernels_of(self, operator: Operator) -> dict[str, float]:
        """The time in one call of each kernel that it launches itself."""
        return {part.kernel: ns for part, ns in self.direct.get(operator, Calls()).parts.items()}


def operator_of(subject: Subject) -> Operator:
    return Operator(subject.name, *json.loads(subject.case or ""))


def parts_of(
    subjects: Sequence[Subject], classes: Mapping[str | None, str | None]
) -> Callable[[Part], bool]:
    """A test of whether some series measure a part. `classes` gives each kernel's class."""
    operators = {operator_of(one) for one in subjects if one.kind == "operator"}
    kernels = {one.name for one in subjects if one.kind in ("kernel", "shape")}
    kernels |= {name or NO_SYMBOL for one in subjects for name in one.members}
    named = {one.name for one in subjects if one.kind == "class"}
    kernels |= {name or NO_SYMBOL for name, kind in classes.items() if f"{kind} kernels" in named}
    return lambda part: part.operator in operators or part.kernel in kernels


def read_operator_work(
    catalog: duckdb.DuckDBPyConnection, capture_ids: Iterable[str]
) -> dict[str, OperatorWork]:
    """By capture. One without operators has an empty entry."""
    work: dict[str, OperatorWork] = defaultdict(OperatorWork)
    for row in catalog.execute(_WORK, {"ids": list(capture_ids)}).fetchall():
        capture_id, is_nested, name, dims, types, step_kind, count, *child, kernel, total_ns = row
        operators = work[capture_id].nested if is_nested else work[capture_id].direct
        calls = operators.setdefault(Operator(name, dims, types, step_kind), Calls(count or 1))
        launcher = Operator._make((*child, step_kind))
        calls.parts[Part(launcher, kernel or NO_SYMBOL)] = total_ns / calls.count
    return work
