"""Separates kernel replay passes from a counter's instances: rocpd labels neither.

Each pass writes the instances of one counter in a row, and then those of the next.
"""

from collections import Counter
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from roclake.formats.rocpd.host import is_on
from roclake.schema.facts import Facts


def is_replayed(facts: Facts) -> bool:
    """An export keeps the environment, but has only the first pass."""
    return is_on(facts.environment.get("ROCPROF_KERNEL_REPLAY", "")) and not facts.exported_from


def passes(
    dispatch_ids: pa.Array, owners: pa.Array, names: pa.Array, environment: Mapping[str, str]
) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    """The instance of each value, and whether an earlier pass had read its counter.

    `owners` are the rows of `kernel_dispatch`: a writer may give each pass its own.
    """
    coded = names.dictionary_encode()
    known = coded.dictionary.to_pylist()
    counter = coded.indices.fill_null(len(known)).to_numpy().astype(np.int64)
    _, dispatch = np.unique(pc.coalesce(dispatch_ids, pc.negate(owners)), return_inverse=True)
    pairs = dispatch * (len(known) + 1) + counter
    _, first, pair, values = np.unique(
        pairs, return_index=True, return_inverse=True, return_counts=True
    )

    # A counter that ends one pass and starts the next makes a run of twice its instances.
    starts = np.flatnonzero(np.r_[True, (np.diff(pair) != 0) | (np.diff(owners.to_numpy()) != 0)])
    instances = np.zeros(len(values), np.int64)
    np.gcd.at(instances, pair[starts], np.diff(starts, append=len(pair)))

    # The requested counter groups decide, unless the dispatch ran only once, as in a graph.
    groups = _groups_by_counter(environment)
    expected = np.array([*(groups[name] for name in known), 0])[counter[first]]
    asked_for = np.bincount(dispatch[first], weights=expected > 0)[dispatch[first]]
    settled = (expected > 0) & (asked_for == len(groups)) & (values % np.maximum(expected, 1) == 0)
    instances[settled] = values[settled] // expected[settled]

    order = np.argsort(pair, kind="stable")
    position = np.empty(len(pair), np.int64)
    position[order] = np.arange(len(pair)) - np.repeat(values.cumsum() - values, values)
    return position % instances[pair], position >= instances[pair]


def _groups_by_counter(environment: Mapping[str, str]) -> Counter[str]:
    """The variable has a line for each pass, such as `pmc: SQ_WAVES GRBM_COUNT`."""
    lines = environment.get("ROCPROF_COUNTER_GROUPS", "").splitlines()
    groups = (set(line.replace("pmc:", " ").replace(",", " ").split()) for line in lines)
    return Counter(name for group in groups for name in group)
