"""A capture's operator calls that launched GPU work, as a tree, grouped by name and inputs."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from roclake.analysis.groups import Array, Flags, Ints, factorize, first_rows, sum_by
from roclake.analysis.operators.work import read_work
from roclake.analysis.rollups.categories import operator_rows
from roclake.analysis.rollups.columns import (
    MISSING,
    Names,
    names,
    read_ints,
    read_names,
    read_valid,
)
from roclake.analysis.rollups.ranges import fold_numbers
from roclake.analysis.rollups.rollup import CaptureTables

_MAX_RECURSION = 64


@dataclass(frozen=True)
class Tree:
    """One entry per call. Work that found no operator belongs to a last call, with no name."""

    parent: Array
    name: Names
    dims: Names
    types: Names
    strides: Names
    values: Names
    group: Array
    """Its row in `operator_time`."""
    examples: Ints
    """The first call of each group."""
    of_work: Array
    """The call that launched each entry of `Work`."""

    def direct(self, amounts: Array) -> Ints:
        """For each call, the sum of an amount over the work that it launched itself."""
        return sum_by(self.of_work, len(self.parent), amounts)

    def total(self, amounts: Array) -> Ints:
        """The same with its descendants' work."""
        return _with_descendants(self.parent, self.direct(amounts))

    def has_ancestor(self, among: Flags) -> Flags:
        found = np.append(among, False)[self.parent]
        for calls, ancestors in jumps(self.parent):
            found[calls] |= found[ancestors]
        return found

    def is_recursive(self) -> Flags:
        """Whether a call is inside another of its own group."""
        found = np.zeros(len(self.parent), bool)
        calls = ancestors = np.arange(len(self.parent))
        for _ in range(_MAX_RECURSION):
            further = (self.parent[ancestors] != MISSING) & ~found[calls]
            calls, ancestors = calls[further], self.parent[ancestors[further]]
            found[calls] = self.group[calls] == self.group[ancestors]
        return found


def read_tree(events: CaptureTables) -> Tree:
    parent = operator_rows(events, read_ints(events, "operators", "parent_id"))
    parent = np.append(parent, MISSING)
    launcher = events.shared(read_work).operator % len(parent)  # MISSING becomes the last call
    kept = _with_descendants(parent, np.bincount(launcher, minlength=len(parent))) > 0
    renumbered = np.append(np.cumsum(kept) - 1, MISSING)

    def column(name: str) -> Names:
        read = read_names(events, "operators", name)
        texts = read.texts if None in read.texts else [*read.texts, None]
        return Names(np.append(read.codes, texts.index(None))[kept], texts)

    name = _plain(column("name"), bool(read_valid(events, "operators", "from_marker").any()))
    dims, types = column("input_dims"), column("input_types")
    group, examples = group_by(name.codes, dims.codes, types.codes)
    return Tree(
        renumbered[parent[kept]],
        name,
        dims,
        types,
        column("input_strides"),
        column("concrete_inputs"),
        group,
        examples,
        renumbered[launcher],
    )


def group_by(*keys: Array) -> tuple[Array, Ints]:
    """Number the distinct combinations of small codes: each row's number, and each first row."""
    groups = np.zeros(len(keys[0]), np.int32)
    for key in keys:
        groups, distinct = factorize((groups.astype(np.int64) << 32) + key)
    return groups, first_rows(groups, len(distinct))


def one_of_each_pair(left: Array, right: Array) -> Array:
    """A row of each distinct pair. Where most are distinct, hashing would take far more memory."""
    return np.unique((left.astype(np.int64) << 32) + right, return_index=True)[1]


def jumps(parent: Array) -> Iterator[tuple[Array, Array]]:
    """The calls that have an ancestor 1, 2, 4… levels up, with that ancestor."""
    for _ in range(len(parent).bit_length()):
        calls = np.flatnonzero(parent != MISSING)
        if not len(calls):
            return
        yield calls, parent[calls]
        parent = np.append(parent, MISSING)[parent]


def _with_descendants(parent: Array, amounts: Ints) -> Ints:
    for calls, ancestors in jumps(parent):
        amounts = amounts + sum_by(ancestors, len(parent), amounts[calls])
    return amounts


def _plain(name: Names, are_ranges: bool) -> Names:
    """Without the numbers in a ROCTx range's text, nor the line number that SGLang appends."""
    texts = pa.array(name.texts, pa.string())
    if are_ranges:
        return fold_numbers(texts).take(name.codes)
    texts = pc.replace_substring_regex(texts, r"^(sglang_profiler::.*)_\d+$", r"\1")
    return names([texts.dictionary_encode()]).take(name.codes)
