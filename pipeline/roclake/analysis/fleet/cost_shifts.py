"""Recognizes time that only moved between the children of the same operator calls."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from statistics import median
from typing import NamedTuple

from roclake.analysis.fleet.operator_work import Calls, Operator, OperatorWork, Part
from roclake.support.display import duration
from roclake.support.kernel_display import short_name
from roclake.support.operator_display import shapes

_MOST = 0.75
"""The part of a slowdown that must have moved. Noise keeps it from being all."""


class CostShift(NamedTuple):
    parent: Operator
    sources: list[Part]
    """The children that gave up the time, the largest first."""
    target: Part
    moved_ns: float
    """In one call of the parent, as are the totals."""
    before_ns: float
    after_ns: float
    calls: float

    def is_level(self, floor: float) -> bool:
        """False if the parent got faster as well."""
        return self.after_ns > self.before_ns * (1 - floor)

    def __str__(self) -> str:
        source, target = self.sources[0], self.target
        by_kernel = source.operator.name == target.operator.name
        names = [short_name(p.kernel if by_kernel else p.operator.name) for p in (source, target)]
        shape = shapes(self.parent.input_dims, self.parent.input_types) or self.parent.input_dims
        return (
            f"{duration(self.moved_ns)} a call moved from {names[0]} to {names[1]} within "
            f"{self.parent.name} at {shape}, whose total went from {duration(self.before_ns)} "
            f"to {duration(self.after_ns)}."
        )


class Sides:
    """The typical call of each operator, in some captures before a change and some after."""

    def __init__(self, before: Sequence[OperatorWork], after: Sequence[OperatorWork]) -> None:
        self._direct = [_typical([one.direct for one in side]) for side in (before, after)]
        self._whole = [
            _typical([one.direct | one.nested for one in side]) for side in (before, after)
        ]

    def cost_shift(
        self, slowed: Callable[[Part], bool], ratio: float, floor: float
    ) -> CostShift | None:
        """The largest shift, if shifts explain why the `slowed` parts rose by `ratio`."""
        before, after = self._whole
        shifts = defaultdict(list)
        for parent, calls in after.items():
            comparable = parent.input_dims is not None and parent in before
            if comparable and (shift := _within(parent, before[parent], calls, slowed, floor)):
                shifts[parent.name].append(shift)
        # Operators of different names may be nested, and then hold the same time.
        largest = max(shifts.values(), key=lambda same: sum(map(_moved, same)), default=None)
        if not largest or sum(map(_moved, largest)) < _MOST * self._growth(slowed, ratio):
            return None
        return max(largest, key=_moved)

    def _growth(self, slowed: Callable[[Part], bool], ratio: float) -> float:
        before, after = self._direct
        growth = 0.0
        for operator, calls in after.items():
            now = _time(calls, slowed)
            comparable = operator.input_dims is not None and operator in before
            earlier = _time(before[operator], slowed) if comparable else now / ratio
            growth += (now - earlier) * calls.count
        return growth


def _within(
    parent: Operator, before: Calls, after: Calls, slowed: Callable[[Part], bool], floor: float
) -> CostShift | None:
    growth = _time(after, slowed) - _time(before, slowed)
    before_ns, after_ns = sum(before.parts.values()), sum(after.parts.values())
    if growth <= 0 or after_ns >= before_ns * (1 + floor):
        return None
    # A large total stays level whatever a small child does, so a sibling must have got faster.
    # One that was renamed has not.
    drops = {
        part: ns - after.parts.get(part, 0)
        for part, ns in before.parts.items()
        if not slowed(part) and after.parts.get(part, 0) <= ns * (1 - floor)
    }
    added = sum(
        ns for part, ns in after.parts.items() if not (slowed(part) or part in before.parts)
    )
    if sum(drops.values()) - added < _MOST * growth:
        return None
    target = max(filter(slowed, after.parts), key=lambda p: after.parts[p] - before.parts.get(p, 0))
    sources = sorted(drops, key=lambda part: -drops[part])
    return CostShift(parent, sources, target, growth, before_ns, after_ns, after.count)


def _moved(shift: CostShift) -> float:
    return shift.moved_ns * shift.calls


def _time(calls: Calls, chosen: Callable[[Part], bool]) -> float:
    return sum(ns for part, ns in calls.parts.items() if chosen(part))


def _typical(captures: Sequence[Mapping[Operator, Calls]]) -> dict[Operator, Calls]:
    """The medians over the captures that have each operator."""
    seen = defaultdict(list)
    for capture in captures:
        for operator, calls in capture.items():
            seen[operator].append(calls)
    return {
        operator: Calls(
            median(calls.count for calls in own),
            {
                part: ns
                for part in dict.fromkeys(part for calls in own for part in calls.parts)
                if (ns := median(calls.parts.get(part, 0) for calls in own))
            },
        )
        for operator, own in seen.items()
    }
