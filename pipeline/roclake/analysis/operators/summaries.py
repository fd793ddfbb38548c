"""`operator_time`, `operator_kernels` and `operator_children`."""

import numpy as np
import pyarrow as pa

from roclake.analysis.groups import Distribution, Flags, max_by, min_by, sum_by
from roclake.analysis.operators.roofline import rooflines
from roclake.analysis.operators.tree import group_by, one_of_each_pair, read_tree
from roclake.analysis.operators.work import has_steps, read_work, total_ns
from roclake.analysis.rollups.categories import OTHER, kernel_category, operator_category
from roclake.analysis.rollups.columns import MISSING, Names, build, names, null_where
from roclake.analysis.rollups.rollup import CaptureTables
from roclake.analysis.rollups.steps import read_steps
from roclake.formats.step_names import TRAINING
from roclake.schema.tables.operators import OPERATOR_CHILDREN, OPERATOR_KERNELS, OPERATOR_TIME

_MAX_DEPTH = 16
"""Work is listed under this many enclosing operators."""


def operator_time(events: CaptureTables) -> pa.Table:
    if not events.has("operators") and not has_steps(events):
        time = total_ns(events)
        row = {"direct_ns": [time], "total_ns": [time], "step_share": [1.0]}
        return build(OPERATOR_TIME, row if time else {})
    work, tree = events.shared(read_work), events.shared(read_tree)
    group, count = tree.group, len(tree.examples)
    outer = ~tree.is_recursive()
    times = Distribution.of(group[outer], count, tree.total(work.duration)[outer])
    in_steps = (work.step != MISSING) | (not has_steps(events))
    in_step_ns = sum_by(group, count, tree.total(work.duration * in_steps) * outer)
    strides = tree.strides.codes.astype(np.int64)
    differ = min_by(group, count, strides) != max_by(group, count, strides)
    one_stride = np.where(differ, tree.strides.texts.index(None), strides[tree.examples])
    labels, modelled = events.shared(_labels), rooflines(events)
    unattributed = labels["name"].codes == labels["name"].texts.index(None)
    rows = build(
        OPERATOR_TIME,
        {
            **labels,
            "input_strides": Names(one_stride, tree.strides.texts),
            "calls": null_where(unattributed, np.bincount(group, minlength=count)),
            "direct_ns": sum_by(group[tree.of_work], count, work.duration),
            "total_ns": times.total(),
            "median_ns": null_where(unattributed, times.quantile(0.5)),
            "step_share": in_step_ns / np.maximum(times.total(), 1),
            **{
                column: [modelled.get(row, {}).get(column) for row in range(count)]
                for column in set().union(*modelled.values())
            },
        },
    )
    return rows.sort_by([("direct_ns", "descending")])


def operator_kernels(events: CaptureTables) -> pa.Table:
    work, tree = events.shared(read_work), events.shared(read_tree)
    kind, group = _step_kinds(events).take(work.step), tree.group[tree.of_work]
    operator, operators = group_by(kind.codes, group)
    one_per_call = one_of_each_pair(operator, tree.of_work)
    calls = np.bincount(operator[one_per_call], minlength=len(operators))
    steady = events.shared(_is_steady)
    steady_calls = sum_by(operator[one_per_call], len(operators), steady[one_per_call].astype(int))
    row, first = group_by(operator, work.name.codes)
    labels = {key: text.take(group[first]) for key, text in events.shared(_labels).items()}
    unattributed = labels["name"].codes == labels["name"].texts.index(None)
    return build(
        OPERATOR_KERNELS,
        {
            "step_kind": kind.take(first),
            **labels,
            "kernel_name": work.name.take(first),
            "calls": null_where(unattributed, calls[operator[first]]),
            "launches": np.bincount(row, minlength=len(first)),
            "total_ns": sum_by(row, len(first), work.duration),
            "steady_calls": null_where(unattributed, steady_calls[operator[first]]),
            "steady_ns": sum_by(row, len(first), work.duration * steady),
        },
    )


def operator_children(events: CaptureTables) -> pa.Table:
    work, tree = events.shared(read_work), events.shared(read_tree)
    is_parent = np.zeros(len(tree.examples), bool)
    is_parent[tree.group[tree.parent[tree.parent != MISSING]]] = True
    has_shapes = tree.dims.codes != tree.dims.texts.index(None)
    listed = is_parent[tree.group] & has_shapes & ~tree.is_recursive()

    # Pair each launch with every listed call around it.
    launches = np.flatnonzero(events.shared(_is_steady))
    calls, pairs = tree.of_work[launches], []
    for _ in range(_MAX_DEPTH):
        pairs.append((launches[listed[calls]], calls[listed[calls]]))
        inner = tree.parent[calls] != MISSING
        launches, calls = launches[inner], tree.parent[calls[inner]]
    launches, calls = map(np.concatenate, zip(*pairs, strict=True))
    if not len(launches):
        return build(OPERATOR_CHILDREN, {})

    kind, child = _step_kinds(events).take(work.step[launches]), tree.of_work[launches]
    parent, parents = group_by(kind.codes, tree.group[calls])
    counts = np.bincount(parent[one_of_each_pair(parent, calls)], minlength=len(parents))
    row, first = group_by(parent, tree.group[child], work.name.codes[launches])
    return build(
        OPERATOR_CHILDREN,
        {
            "step_kind": kind.take(first),
            "name": tree.name.take(calls[first]),
            "input_dims": tree.dims.take(calls[first]),
            "input_types": tree.types.take(calls[first]),
            "calls": counts[parent[first]],
            "child_name": tree.name.take(child[first]),
            "child_dims": tree.dims.take(child[first]),
            "child_types": tree.types.take(child[first]),
            "kernel_name": work.name.take(launches[first]),
            "total_ns": sum_by(row, len(first), work.duration[launches]),
        },
    )


def _is_steady(events: CaptureTables) -> Flags:
    """Whether each entry of `Work` was launched in a step after warm-up, if there are steps."""
    step = events.shared(read_work).step
    if not has_steps(events):
        return np.ones(len(step), bool)
    steps = events.shared(read_steps)
    warmup = 0 if steps.batches else events.settings.analysis.warmup_steps
    return step >= min(warmup, len(steps.ranges) - 1)


def _labels(events: CaptureTables) -> dict[str, Names]:
    """The columns that name each group of calls."""
    work, tree = events.shared(read_work), events.shared(read_tree)
    name, group = tree.name.take(tree.examples), tree.group[tree.of_work]
    of_kernels: list[set[str]] = [set() for _ in tree.examples]
    for first in group_by(group, work.name.codes)[1].tolist():
        of_kernels[group[first]].add(kernel_category(work.name.texts[work.name.codes[first]]))
    categories = map(_category, (name.texts[code] for code in name.codes), of_kernels)
    return {
        "name": name,
        "category": _as_names(list(categories)),
        "input_dims": tree.dims.take(tree.examples),
        "input_types": tree.types.take(tree.examples),
    }


def _category(name: str | None, of_kernels: set[str]) -> str | None:
    """An operator that its name does not place has its kernels' category, if they agree."""
    if name is None:
        return None
    category = operator_category(name)
    return min(of_kernels) if category == OTHER and len(of_kernels) == 1 else category


def _step_kinds(events: CaptureTables) -> Names:
    """The kind of each step, and a last None for MISSING."""
    if not has_steps(events):
        return _as_names([None])
    steps = events.shared(read_steps)
    kinds = [batch.kind or batch.phase for batch in steps.batches] or [TRAINING] * len(steps.ranges)
    return _as_names([*kinds, None])


def _as_names(texts: list[str | None]) -> Names:
    return names([pa.array(texts, pa.string()).dictionary_encode()])
