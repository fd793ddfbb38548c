"""The FLOPs, bytes and roofline time of each group of operator calls."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from roclake.analysis.groups import Array, Ints, max_by, sum_by
from roclake.analysis.operators.formulas import PAGED_ATTENTION, Cost, cost_of, formula_of
from roclake.analysis.operators.hlo_formulas import hlo_formula
from roclake.analysis.operators.inputs import Inputs
from roclake.analysis.operators.tree import Tree, group_by, jumps, read_tree
from roclake.analysis.operators.work import has_steps, read_work
from roclake.analysis.peaks import HBM, Peak, Peaks, common_peaks, peaks_by_agent
from roclake.analysis.rollups.columns import MISSING
from roclake.analysis.rollups.rollup import CaptureTables
from roclake.analysis.rollups.steps import read_steps
from roclake.analysis.rollups.work import read_kernels


@dataclass(frozen=True)
class _Calls:
    """Calls with the same name and inputs, and so the same cost."""

    formula: str
    each: Cost
    count: int
    measured_ns: int


def rooflines(events: CaptureTables) -> dict[int, dict[str, Any]]:
    """The modelled columns of `operator_time`, for the groups that have any."""
    by_agent, used = peaks_by_agent(events), np.unique(events.shared(read_kernels).agent).tolist()
    peaks = common_peaks([by_agent.get(agent, Peaks({}, {})) for agent in used or by_agent])
    return {group: _columns(calls, peaks) for group, calls in _modelled_calls(events).items()}


def _modelled_calls(events: CaptureTables) -> dict[int, list[_Calls]]:
    """A call inside another modelled call is left out, so that no GPU time counts twice."""
    work, tree = events.shared(read_work), events.shared(read_tree)
    formulas = [formula_of(name) for name in tree.name.texts]
    total = tree.total(work.duration)
    of_hlo = [hlo_formula(values) for values in tree.values.texts]
    has_formula = np.array([one is not None for one in formulas])[tree.name.codes]
    has_formula |= np.array([one is not None for one in of_hlo])[tree.values.codes]
    is_wrapper = np.array([bool(one and one.is_wrapper) for one in formulas])[tree.name.codes]
    delegates = is_wrapper & (total > tree.direct(work.duration))
    calls = np.flatnonzero(has_formula & ~delegates & (tree.total(work.leaves_device) == 0))

    batches = events.shared(read_steps).batches if has_steps(events) else []
    is_paged = np.array([bool(batches and f and f.name == PAGED_ATTENTION) for f in formulas])
    step = np.where(is_paged[tree.name.codes], _step_of_calls(tree, work.step), MISSING)
    texts = (tree.dims, tree.types, tree.strides, tree.values)
    keys = (tree.group, tree.strides.codes, tree.values.codes, step + 1)
    signature, examples = group_by(*(key[calls] for key in keys))

    costs: dict[int, tuple[int, str, Cost]] = {}
    for number, call in enumerate(calls[examples].tolist()):
        formula = formulas[tree.name.codes[call]] or of_hlo[tree.values.codes[call]]
        dims, types, strides, values = (text.texts[text.codes[call]] for text in texts)
        batch = None if step[call] == MISSING else batches[step[call]]
        if formula and (cost := cost_of(formula, Inputs(dims, types, strides, values, batch))):
            costs[number] = int(tree.group[call]), formula.name, cost

    has_cost = np.zeros(len(total), bool)
    has_cost[calls] = np.isin(signature, list(costs))
    counted = (has_cost & ~tree.has_ancestor(has_cost))[calls]
    counts = sum_by(signature, len(examples), counted).tolist()
    times = sum_by(signature, len(examples), total[calls] * counted).tolist()
    by_group = defaultdict(list)
    for number, (group, name, cost) in costs.items():
        if counts[number]:
            by_group[group].append(_Calls(name, cost, counts[number], times[number]))
    return by_group


def _step_of_calls(tree: Tree, step_of_work: Array) -> Ints:
    step = max_by(tree.of_work, len(tree.parent), step_of_work.astype(np.int64))
    for calls, ancestors in jumps(tree.parent):
        np.maximum.at(step, ancestors, step[calls])
    return step


def _columns(calls: list[_Calls], peaks: Peaks) -> dict[str, Any]:
    compute_type, measured_ns = calls[0].each.compute_type, sum(c.measured_ns for c in calls)
    flops = np.array([c.count * float(c.each.flops) for c in calls])
    moved = np.array([c.count * float(c.each.bytes) for c in calls])
    columns = {
        "formula": calls[0].formula,
        "compute_type": compute_type,
        "modelled_calls": sum(c.count for c in calls),
        "modelled_ns": measured_ns,
        "flops": flops.sum(),
        "bytes": moved.sum(),
    }
    rates = {"compute": compute_type, "memory": HBM}
    if not all(rate in peaks.datasheet for rate in rates.values()):
        return columns

    def least_ns(peak_of: dict[str, Peak]) -> tuple[float, str]:
        compute_ns = flops / peak_of[compute_type].per_second * 1e9
        memory_ns = moved / peak_of[HBM].per_second * 1e9
        bound = "compute" if compute_ns.sum() > memory_ns.sum() else "memory"
        return float(np.maximum(compute_ns, memory_ns).sum()), bound

    roofline_ns, bound = least_ns(peaks.datasheet)
    source = peaks.datasheet[rates[bound]].source
    # An achievable peak is needed only for the term that bounds the operator.
    achievable_ns, achievable_bound = least_ns(peaks.datasheet | peaks.achievable)
    if achievable := peaks.achievable.get(rates[achievable_bound]):
        columns["achievable_ns"] = achievable_ns
        source += f"; achievable: {achievable.source}"
    return columns | {
        "roofline_ns": roofline_ns,
        "bound": bound,
        "beats_roofline": measured_ns < roofline_ns,
        "peak_source": source,
    }
