"""Evaluates the metrics whose counters lie in different passes of a run.

A pass is a table with a column for each input. Rows of two passes match if they have the same `key`
and the same `signature`, which describes the kernel's launches. A NULL signature matches nothing.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence, Set

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from roclake.analysis.counters.builtin.formulas import VARIABLES, Formulas, formulas_for, inputs_of
from roclake.analysis.counters.builtin.per_capture import repeated

MISMATCH = (
    "Its counters are in different passes, whose launches of this kernel do not match. "
    "Make the passes run the same work, or collect the counters together."
)


def split_metrics(arch: str | None, passes: Sequence[Set[str]]) -> tuple[Formulas, list[str]]:
    """The formulas for the inputs of all passes, and the metrics that no one pass can give."""
    formulas = formulas_for(arch, frozenset().union(*passes))
    return formulas, [
        metric
        for metric in formulas.metrics
        if not any(formulas.needs[metric] <= inputs for inputs in passes)
    ]


def join_passes(
    arch: str | None, passes: Sequence[pa.Table], kept: list[str]
) -> Iterator[pa.Table]:
    """For each such metric, the `kept` columns of the pass that has most of its counters."""
    inputs = [inputs_of(one) for one in passes]
    formulas, metrics = split_metrics(arch, inputs)
    by_order: dict[tuple[int, ...], list[str]] = defaultdict(list)
    for metric in metrics:
        by_order[_sources(formulas.needs[metric], inputs)].append(metric)
    for (first, *others), same in by_order.items():
        rows, matches = passes[first], np.ones(len(passes[first]), bool)
        columns = {name: rows[name] for name in inputs[first]}
        for other in others:
            positions = pc.index_in(rows["key"], passes[other]["key"].combine_chunks())
            theirs = passes[other].select(["signature", *inputs[other]]).take(positions)
            matches &= pc.equal(rows["signature"], theirs["signature"]).fill_null(False).to_numpy()
            columns = {name: theirs[name] for name in inputs[other]} | columns
        for metric, values in formulas.evaluate(same, pa.table(columns)).items():
            caveat = pa.scalar(formulas.caveat(metric), pa.string())
            notes = pc.dictionary_encode(pc.if_else(matches, caveat, MISMATCH))
            yield (
                rows.select(kept)
                .append_column("metric", repeated(metric, len(rows)))
                .append_column("value", pa.array(values, mask=~matches | np.isnan(values)))
                .append_column("note", notes)
            )


def _sources(needs: Set[str], inputs: Sequence[Set[str]]) -> tuple[int, ...]:
    """The passes to read, those with the most of the needed counters first."""
    chosen, missing = [], set(needs)
    while missing:
        counts = [(len(missing & one - VARIABLES), len(missing & one)) for one in inputs]
        chosen.append(counts.index(max(counts)))
        missing -= inputs[chosen[-1]]
    return tuple(chosen)
