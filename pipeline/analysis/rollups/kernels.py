"""`kernel_summary`, `kernel_shapes` and `collectives`."""

import hashlib

import numpy as np
import pyarrow as pa

from pipeline.analysis.events import Events
from pipeline.analysis.groups import Distribution, Ints, factorize, first_rows, max_by
from pipeline.analysis.rollups.columns import Names, build, ints, null_where
from pipeline.analysis.rollups.intervals import union_by
from pipeline.analysis.rollups.work import CLASS_NAMES, KernelClass, read_kernels
from pipeline.model.tables.rollups import COLLECTIVES, KERNEL_SHAPES, KERNEL_SUMMARY, RESOURCES

COLLECTIVE_BLOCKS = 256
_MIXER = np.int64(0x2545F4914F6CDD1D)


def kernel_summary(events: Events) -> pa.Table:
    kernels = events.shared(read_kernels)
    codes, count = kernels.name.codes, len(kernels.name.texts)
    times = Distribution.of(codes, count, kernels.end - kernels.start)
    left_out = kernels.left_out.tally(kernels.left_out.name, count)
    calls = times.counts + left_out["invalid_calls"] + left_out["overrun_calls"]
    total = times.total()
    timed = {
        "total_ns": total,
        "union_ns": union_by(codes, count, kernels.start, kernels.end),
        "mean_ns": times.mean(),
        "median_ns": times.quantile(0.5),
        "p95_ns": times.quantile(0.95),
        "min_ns": times.nth(0),
        "max_ns": times.largest(),
        "share": total / max(total.sum(), 1),
    }
    resources = {
        column.name: max_by(codes, count, _column(events, column.name)[kernels.rows])
        for column in RESOURCES
    }
    if resources["lds_bytes"].max() < 0:
        static = _column(events, "static_lds_bytes")[kernels.rows]
        resources["lds_bytes"] = max_by(codes, count, static)

    rows = np.flatnonzero(calls)
    rows = rows[np.argsort(-total[rows], kind="stable")]
    return build(
        KERNEL_SUMMARY,
        {
            "kernel_name": Names(rows, kernels.name.texts),
            "kernel_class": Names(kernels.classes[rows], CLASS_NAMES),
            "calls": calls[rows],
            "stddev_ns": null_where(times.counts[rows] < 2, times.stddev()[rows]),
            **{key: null_where(times.empty[rows], value[rows]) for key, value in timed.items()},
            **{key: null_where(value[rows] < 0, value[rows]) for key, value in resources.items()},
            **{key: value[rows] for key, value in left_out.items()},
        },
    )


def kernel_shapes(events: Events) -> pa.Table:
    kernels = events.shared(read_kernels)
    # Shapes are told apart by a 64-bit hash, so that one size column is unpacked at a time.
    key = kernels.name.codes.astype(np.int64)
    sizes: dict[str, Ints] = {}
    for part in ("grid", "workgroup"):
        for axis in ("x", "y", "z", "size"):
            if axis == "size" and sizes[f"{part}_x"].min(initial=0) >= 0:
                continue
            size = sizes[f"{part}_{axis}"] = _narrow(_column(events, f"{part}_{axis}"))
            if size.strides != (0,):
                key *= _MIXER
                key ^= key >> 32
                key += size[kernels.rows]
    groups, distinct = factorize(key)
    del key
    times = Distribution.of(groups, len(distinct), kernels.end - kernels.start)
    first = first_rows(groups, len(distinct))
    rows = first if isinstance(kernels.rows, slice) else kernels.rows[first]
    examples = {name: size[rows].tolist() for name, size in sizes.items()}
    return build(
        KERNEL_SHAPES,
        {
            "kernel_name": kernels.name.take(first),
            "shape": [_shape_text(examples, row) for row in range(len(rows))],
            "calls": times.counts,
            "total_ns": times.total(),
            "median_ns": times.quantile(0.5),
        },
    )


def collectives(events: Events) -> pa.Table:
    kernels = events.shared(read_kernels)
    communicates = kernels.classes == KernelClass.COMMUNICATION
    rows = np.flatnonzero(communicates[kernels.name.codes]) if communicates.any() else ()
    if not len(rows):
        return build(COLLECTIVES, {})
    sequence, used = factorize(kernels.name.codes[rows])
    digest = hashlib.sha256(repr([kernels.name.texts[code] for code in used]).encode())
    digest.update(sequence.astype("<i4").tobytes())
    blocks = min(len(rows), COLLECTIVE_BLOCKS)
    durations = np.add.reduceat(
        kernels.end[rows] - kernels.start[rows], np.arange(blocks) * len(rows) // blocks
    )
    return build(
        COLLECTIVES,
        {"calls": [len(rows)], "sequence": [digest.hexdigest()[:16]], "durations_ns": [durations]},
    )


def _column(events: Events, name: str) -> Ints:
    return ints(events.columns("dispatches", [name])[name])


def _narrow(size: Ints) -> Ints:
    """The same values in less memory: none at all for a constant."""
    low, high = size.min(), size.max()
    if low == high:
        return np.broadcast_to(low, len(size))
    return size.astype(np.int32) if max(-int(low), int(high)) < 1 << 31 else size


def _shape_text(sizes: dict[str, list[int]], row: int) -> str | None:
    parts = []
    for part in ("grid", "workgroup"):
        extent = [sizes[f"{part}_{axis}"][row] for axis in "xyz"]
        if extent[0] < 0:
            extent = [sizes[f"{part}_size"][row]]
        while len(extent) > 1 and extent[-1] <= 1:
            extent.pop()
        # Graph kernels are recorded with sizes of zero.
        parts.append("x".join(map(str, extent)) if extent[0] > 0 else "?")
    return None if parts == ["?", "?"] else "/".join(parts)
