"""`kernel_summary` and `kernel_shapes`."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from roclake.analysis.groups import Array, Distribution, Ints, factorize, first_rows
from roclake.analysis.rollups.categories import kernel_categories
from roclake.analysis.rollups.columns import MISSING, Names, build, ints, null_where
from roclake.analysis.rollups.intervals import union_by
from roclake.analysis.rollups.rollup import CaptureTables
from roclake.analysis.rollups.work import CLASS_NAMES, Kernels, read_kernels
from roclake.schema.tables.rollups import KERNEL_SHAPES, KERNEL_SUMMARY, RESOURCES

_SIZES = [f"{part}_{axis}" for part in ("grid", "workgroup") for axis in ("x", "y", "z", "size")]
_MIXER = np.int64(0x2545F4914F6CDD1D)


def kernel_summary(events: CaptureTables) -> pa.Table:
    kernels = events.shared(read_kernels)
    codes, count = kernels.name.codes, len(kernels.name.texts)
    union = union_by(codes, count, kernels.start, kernels.end)
    times = Distribution.of(codes, count, kernels.end - kernels.start)
    left_out = kernels.left_out.tally(kernels.left_out.name, count)
    calls = times.counts + left_out["invalid_calls"] + left_out["overrun_calls"]
    total = times.total()
    timed = {
        "total_ns": total,
        "union_ns": union,
        "mean_ns": times.mean(),
        "median_ns": times.quantile(0.5),
        "p95_ns": times.quantile(0.95),
        "min_ns": times.nth(0),
        "max_ns": times.largest(),
        "share": total / max(total.sum(), 1),
    }
    resources = _resources(events, kernels)
    categories = kernel_categories(events, kernels)
    rows = np.flatnonzero(calls)
    rows = rows[np.argsort(-total[rows], kind="stable")]
    return build(
        KERNEL_SUMMARY,
        {
            "kernel_name": Names(rows, kernels.name.texts),
            "kernel_class": Names(kernels.classes[rows], CLASS_NAMES),
            "category": [categories[row] for row in rows],
            "calls": calls[rows],
            "stddev_ns": null_where(times.counts[rows] < 2, times.stddev()[rows]),
            **{key: null_where(times.empty[rows], value[rows]) for key, value in timed.items()},
            **{key: null_where(value[rows] < 0, value[rows]) for key, value in resources.items()},
            **{key: value[rows] for key, value in left_out.items()},
        },
    )


def kernel_shapes(events: CaptureTables) -> pa.Table:
    kernels = events.shared(read_kernels)
    # Group launches by a 64-bit hash of name and sizes, so that the sizes can be streamed.
    numbers: dict[int, int] = {}
    examples: list[tuple[int, str | None]] = []
    groups = np.empty(len(kernels.name_of_row), np.int32)
    for rows, batch in _batches(events, _SIZES):
        sizes = {name: ints(batch[name]) for name in _SIZES}
        codes = kernels.name_of_row[rows]
        local, keys = factorize(_hash([codes, *sizes.values()]))
        for key, row in zip(keys.tolist(), first_rows(local, len(keys)).tolist(), strict=True):
            if numbers.setdefault(key, len(numbers)) == len(examples):
                examples.append((codes[row], _shape_text(sizes, row)))
        groups[rows] = np.array([numbers[key] for key in keys.tolist()])[local]

    # Sizes that are recorded in two ways can still be one shape.
    shapes = list(dict.fromkeys(examples))
    if len(shapes) < len(examples):
        place = {shape: number for number, shape in enumerate(shapes)}
        groups = np.array([place[example] for example in examples], np.int32)[groups]
    times = Distribution.of(groups[kernels.rows], len(shapes), kernels.end - kernels.start)
    timed = np.flatnonzero(times.counts)
    return build(
        KERNEL_SHAPES,
        {
            "kernel_name": Names(np.array([code for code, _ in shapes])[timed], kernels.name.texts),
            "shape": [shapes[number][1] for number in timed],
            "calls": times.counts[timed],
            "total_ns": times.total()[timed],
            "median_ns": times.quantile(0.5)[timed],
        },
    )


def _batches(
    events: CaptureTables, columns: Sequence[str]
) -> Iterator[tuple[slice, pa.RecordBatch]]:
    first = 0
    for batch in events.batches("dispatches", columns):
        yield slice(first, first + batch.num_rows), batch
        first += batch.num_rows


def _resources(events: CaptureTables, kernels: Kernels) -> dict[str, Ints]:
    columns = [*(column.name for column in RESOURCES), "static_lds_bytes"]
    most = {name: np.full(len(kernels.name.texts), MISSING) for name in columns}
    for rows, batch in _batches(events, columns):
        codes = kernels.name_of_row[rows].astype(np.intp)
        for name in columns:
            if batch[name].null_count < batch.num_rows:
                np.maximum.at(most[name], codes, ints(batch[name]))
    static = most.pop("static_lds_bytes")
    return most | {"lds_bytes": np.where(most["lds_bytes"] < 0, static, most["lds_bytes"])}


def _hash(columns: Sequence[Array]) -> Ints:
    key = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        key *= _MIXER
        key += column
    return key


def _shape_text(sizes: dict[str, Ints], row: int) -> str | None:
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
