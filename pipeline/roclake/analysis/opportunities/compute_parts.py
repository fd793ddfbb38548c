"""Splits a GPU's compute time among spilling kernels, fusion chains, operators and the rest."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from roclake.analysis.groups import Array, Flags, Ints, factorize, max_by, sum_by
from roclake.analysis.operators.tree import jumps, read_tree
from roclake.analysis.opportunities.timeline import WORK_VIEWS, Work, work_column
from roclake.analysis.rollups.columns import MISSING, read_ints
from roclake.analysis.rollups.rollup import CaptureTables
from roclake.analysis.rollups.work import KernelClass, read_copies, read_kernels, read_memsets
from roclake.support.kernel_display import functor_name

Row = dict[str, Any]

SMALL_KERNEL_NS = 100_000
SHORTEST_CHAIN = 3
_MOST_CHAINS, _NAMES_IN_CHAIN = 30, 5
_KEY = ("name", "input_dims", "input_types")
# Tensile writes the type after the layout: `S` or `SB` is single precision.
_FP32_GEMM = re.compile(r"Cijk_[^_]+_[^_]+_SB?_(?!MX_)|(?<![a-z])sgemm")


@dataclass(frozen=True)
class Owners:
    """The row of `operator_time` that each launch counts for."""

    keys: list[Row]
    of_row: Array
    """By `Work.row`; MISSING without an operator."""
    modelled: Flags
    """For each key, and a last False for MISSING."""


def compute_parts(events: CaptureTables, work: Work, time: Ints) -> Iterator[Row]:
    """`time` is what each launch adds to the compute time. The first part that fits takes it."""
    names, owners = events.shared(read_kernels).name.texts, events.shared(_owners)
    owner = owners.of_row[work.row] if owners.keys else np.full(len(time), MISSING, np.int8)
    free = work.kernel_class == KernelClass.COMPUTE
    spills, elementwise, fp32 = events.shared(_kernel_traits)

    def take(part: str, chosen: Flags, code: Array, keys: list[Row]) -> Iterator[Row]:
        rows = np.flatnonzero(chosen & free)
        free[rows] = False
        counts = np.bincount(code[rows], minlength=len(keys))
        times = sum_by(code[rows], len(keys), time[rows])
        for key in np.flatnonzero(counts).tolist():
            yield {"part": part, **keys[key], "count": int(counts[key]), "time_ns": int(times[key])}

    kernels = [{"name": name} for name in names]
    if spills.any():
        scratch = np.append(read_ints(events, "dispatches", "scratch_bytes"), 0)
        spilling = scratch[np.minimum(work.row, len(scratch) - 1)] > 0
        yield from take("spill", spilling, work.kernel, kernels)
    if elementwise.any():
        small = free & elementwise[work.kernel] & (work.end - work.start <= SMALL_KERNEL_NS)
        for row, members in _chains(events, work, small, time, owner):
            free[members] = False
            yield row
    if owners.keys:
        yield from take("operator", owners.modelled[owner], owner, owners.keys)
    if fp32.any():
        yield from take("fp32_gemm", fp32[work.kernel], work.kernel, kernels)
    if owners.keys:
        yield from take("operator", owner != MISSING, owner, owners.keys)
        owned = owner != MISSING
        totals = sum_by(owner[owned], len(owners.keys), (work.end - work.start)[owned])
        for key in np.flatnonzero(totals).tolist():
            yield {"part": "operator", **owners.keys[key], "total_ns": int(totals[key])}
    yield {"part": "compute", "count": int(free.sum()), "time_ns": int(time[free].sum())}


def _kernel_traits(events: CaptureTables) -> tuple[Flags, Flags, Flags]:
    """By name, and last for MISSING: whether it spills, is elementwise, and is an fp32 GEMM."""
    summary = events.columns("kernel_summary", ["kernel_name", "category", "scratch_bytes"])
    known = {row["kernel_name"]: row for row in summary.to_pylist()}
    names = events.shared(read_kernels).name.texts
    rows: list[Row] = [*(known.get(name, {}) for name in names), {}]
    return (
        np.array([bool(row.get("scratch_bytes")) for row in rows]),
        np.array([row.get("category") == "elementwise" for row in rows]),
        np.array([bool(_FP32_GEMM.search(name or "")) for name in (*names, None)]),
    )


def _chains(
    events: CaptureTables, work: Work, small: Flags, time: Ints, owner: Array
) -> Iterator[tuple[Row, Array]]:
    """The costliest sequences of small kernels in a row on one stream, with their launches."""
    if np.count_nonzero(small) < SHORTEST_CHAIN:
        return
    members, chain = _chain_members(events, work, small)
    if not len(members):
        return
    count = int(chain[-1]) + 1
    first = np.searchsorted(chain, np.arange(count))
    # Chains of the same kernels in the same order have the same hash.
    place = np.arange(len(members)) - first[chain]
    hashes = sum_by(chain, count, (work.kernel[members] + 1 + (place << 20)) ** 3)
    kind, kinds = factorize(hashes)
    times = sum_by(kind[chain], len(kinds), time[members])
    fused = sum_by(kind, len(kinds), max_by(chain, count, time[members]))
    for code in np.argsort(fused - times, kind="stable")[:_MOST_CHAINS].tolist():
        own, own_chains = members[kind[chain] == code], np.flatnonzero(kind == code)
        example = members[chain == own_chains[0]]
        row: Row = {
            "part": "chain",
            "name": _chain_name(events, work.kernel[example], owner[example]),
        }
        row |= {"count": len(own), "chains": len(own_chains)}
        yield row | {"time_ns": int(times[code]), "fused_ns": int(fused[code])}, own


def _chain_members(events: CaptureTables, work: Work, small: Flags) -> tuple[Array, Array]:
    """The launches of all chains, one chain after another, and the number of each one's chain."""
    members, starts = _runs_of_small(events, work, small)
    lengths = np.diff(np.flatnonzero(starts), append=len(members))
    long_enough = np.repeat(lengths >= SHORTEST_CHAIN, lengths)
    return members[long_enough], np.cumsum(starts[long_enough]) - 1


def _runs_of_small(events: CaptureTables, work: Work, small: Flags) -> tuple[Array, Flags]:
    """The small launches, stream by stream, and whether each starts a new sequence."""
    stream = work_column(events, "stream")
    np.copyto(stream, work_column(events, "queue"), where=stream == MISSING)
    stream = stream[work.row]
    order = np.argsort(stream, kind="stable")
    stream, step, small = stream[order], work.step[order], small[order]
    follows = (stream[1:] == stream[:-1]) & (step[1:] == step[:-1]) & small[:-1]
    return order[small], ~np.r_[False, follows][small]


def _chain_name(events: CaptureTables, kernels: Array, owners: Array) -> str:
    """Its different operators in order, or its kernels where it has none."""
    texts, keys = events.shared(read_kernels).name.texts, events.shared(_owners).keys
    pairs = dict.fromkeys(zip(kernels[:1000].tolist(), owners[:1000].tolist(), strict=True))
    names = [
        *dict.fromkeys(
            functor_name(texts[kernel]) if owner == MISSING else keys[owner]["name"]
            for kernel, owner in pairs
        )
    ]
    return ", ".join(names[:_NAMES_IN_CHAIN] + ["…"] * (len(names) > _NAMES_IN_CHAIN))


def _owners(events: CaptureTables) -> Owners:
    """A launch counts for the outermost operator around it that has a cost formula."""
    if not events.has("operators"):
        return Owners([], np.empty(0, np.int32), np.zeros(1, bool))
    tree = events.shared(read_tree)
    columns = [text.take(tree.examples) for text in (tree.name, tree.dims, tree.types)]
    keys = list(zip(*([text.texts[code] for code in text.codes] for text in columns), strict=True))
    rows = events.columns("operator_time", [*_KEY, "modelled_ns"]).to_pylist()
    with_formula = {tuple(row[column] for column in _KEY) for row in rows if row["modelled_ns"]}
    modelled = np.array([*(key in with_formula for key in keys), False])
    # A user's own range, such as `step 12`, is no operator to optimize.
    of_framework = [bool(name and (dims or "::" in name)) for name, dims, _ in keys]
    owner = np.where(of_framework, np.arange(len(keys)), MISSING)[tree.group]
    for calls, ancestors in jumps(tree.parent):
        above = owner[ancestors]
        owner[calls] = np.where(modelled[above], above, owner[calls])
    # `tree.of_work` lists kernels without communication, then copies, then memsets.
    kernels, counts = events.shared(read_kernels), [events.counts.get(v, 0) for v in WORK_VIEWS]
    of_row = np.full(sum(counts), MISSING, np.int32)
    dispatches, copies, memsets = np.split(np.arange(sum(counts)), np.cumsum(counts[:-1]))
    computes = (kernels.classes != KernelClass.COMMUNICATION)[kernels.name.codes]
    listed = (
        dispatches[kernels.rows][computes],
        copies[events.shared(read_copies).rows],
        memsets[events.shared(read_memsets).rows],
    )
    of_row[np.concatenate(listed)] = owner[tree.of_work]
    return Owners([dict(zip(_KEY, key, strict=True)) for key in keys], of_row, modelled)
