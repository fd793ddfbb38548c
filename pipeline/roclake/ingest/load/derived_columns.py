"""The columns that ingestion computes, in the same way for every format."""

from functools import lru_cache

import pyarrow as pa
import pyarrow.compute as pc

from roclake.formats.kernel_names import canonical_name
from roclake.schema.tables.table import Table

Columns = dict[str, pa.Array]

_WITH_KERNEL_NAMES = ("dispatches", "counters", "profiler_metrics", "profiler_roofline")
# Arrow is slow to infer the type of a Python value.
_LONGEST_NS = pa.scalar(365 * 24 * 3600 * 10**9)
_ZERO, _FALSE = pa.scalar(0), pa.scalar(False)

_canonical_name = lru_cache(maxsize=16 * 1024)(canonical_name)


def with_signed_times(rows: pa.Table | pa.RecordBatch) -> pa.Table | pa.RecordBatch:
    """A time past 2^63 is garbage. It is kept, as a negative number, and then flagged."""
    for index, name in enumerate(rows.schema.names):
        if name.endswith("_ns") and rows.column(index).type == pa.uint64():
            signed = rows.column(index).cast(pa.int64(), safe=False)
            rows = rows.set_column(index, name, signed)
    return rows


def add_derived(table: Table, columns: Columns, rows: int) -> int:
    """Add the view's derived columns. Returns how many rows have a recorded but impossible time."""
    if "leftover" in table.file_types:
        columns.setdefault("leftover", pa.repeat(_FALSE, rows))
    if table.name == "operators":
        columns.setdefault("from_graph", pa.repeat(_FALSE, rows))
        columns.setdefault("from_marker", pa.repeat(_FALSE, rows))
    if table.name == "dispatches":
        columns.setdefault("overrun", pa.repeat(_FALSE, rows))
        _add_products(columns)
        if "kernel_name" in columns:
            columns.setdefault("recorded_name", columns["kernel_name"])
    if table.name in _WITH_KERNEL_NAMES and "kernel_name" in columns:
        columns["kernel_name"] = _canonical(columns["kernel_name"])
    if table.name == "markers" and {"start_ns", "end_ns"} <= columns.keys():
        columns.setdefault("instant", pc.equal(columns["start_ns"], columns["end_ns"]))
    return _add_durations(columns, rows) if "valid_time" in table.file_types else 0


def _add_durations(columns: Columns, rows: int) -> int:
    start, end = columns.get("start_ns"), columns.get("end_ns")
    if start is None or end is None:
        columns["valid_time"] = pa.repeat(_FALSE, rows)
        return 0
    duration = pc.subtract(end, start)
    ordered = pc.and_(pc.greater(start, _ZERO), pc.greater_equal(end, start))
    valid = pc.and_(ordered, pc.less_equal(duration, _LONGEST_NS))
    impossible = int(valid.false_count)
    if valid.true_count < rows:
        valid = valid.fill_null(False)
        duration = pc.if_else(valid, duration, None)
    columns["duration_ns"], columns["valid_time"] = duration, valid
    return impossible


def _add_products(columns: Columns) -> None:
    for shape in ("grid", "workgroup"):
        if all(f"{shape}_{axis}" in columns for axis in "xyz"):
            x, y, z = (columns[f"{shape}_{axis}"] for axis in "xyz")
            product = pc.multiply(pc.multiply(x, y), z)
            recorded = columns.get(f"{shape}_size")
            columns[f"{shape}_size"] = (
                product if recorded is None else pc.coalesce(product, recorded)
            )


def _canonical(names: pa.DictionaryArray) -> pa.DictionaryArray:
    recorded = names.dictionary.to_pylist()
    canonical = [_canonical_name(name) for name in recorded]
    if canonical == recorded:
        return names
    merged = pa.array(canonical, pa.string()).dictionary_encode()
    return pa.DictionaryArray.from_arrays(merged.indices.take(names.indices), merged.dictionary)
