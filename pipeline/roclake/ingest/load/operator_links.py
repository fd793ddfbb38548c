"""Links operators to their parents, and GPU work to the operator around its launch call.

An operator's id is its row number. A reader sets `operator_id` and `parent_id` itself only for
graph replays, whose operators did not run at the time of the launch, or if work names its operator.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from roclake.formats.operator_names import operator_columns
from roclake.formats.toolkit.arrow.nesting import Nesting, numbered
from roclake.formats.toolkit.arrow.spool import Lookup, Spool, spool_in
from roclake.lake.parquet import TableFile, columns_of, full_batch
from roclake.schema.tables.events import OPERATORS
from roclake.schema.tables.table import Table

GPU_WORK = ("dispatches", "memory_copies", "memsets")
LINKED_VIEWS = ("operators", "markers", "api_calls", *GPU_WORK)

_LAUNCH = pa.schema([("tid", pa.int64()), ("start_ns", pa.int64())])
_OF_A_RANGE = ("pid", "tid", "start_ns", "end_ns", "duration_ns", "valid_time")


def link_operators(
    files: dict[str, TableFile], format: str, scratch: Path, *, again: bool = False
) -> None:
    """Replace `operators` and the GPU work in `files`. With `again`, earlier links are dropped."""
    work = [view for view in GPU_WORK if _has(files, view)]
    is_recorded = _has(files, "operators") and not _is_from_markers(files["operators"])
    # A framework's trace tells its operators from its annotations. ROCTx has only ranges.
    if not is_recorded and (
        format in ("kineto", "xplane") or not work or not _has(files, "markers")
    ):
        return
    folder = Path(mkdtemp(dir=scratch))

    def operators() -> Iterator[pa.RecordBatch]:
        if not is_recorded:
            return _ranges_as_operators(files["markers"])
        batches = files["operators"].batches()
        return (b.filter(pc.invert(_from_graph(b))) for b in batches) if again else batches

    with spool_in(folder, format) as spool:
        nesting = Nesting(spool)
        for batch, ids in numbered(operators()):
            ran = np.flatnonzero(~_from_graph(batch).to_numpy(zero_copy_only=False))
            nesting.add(batch.select(["tid", "start_ns", "end_ns"]).take(ran), ids[ran])
        linked = _write(OPERATORS, _with_parents(operators(), nesting), folder)
        if not linked.rows:
            return
        files["operators"] = linked
        launches = _launches(files, spool) if work else None
        for view in work:
            assert launches
            batches = (_with_operator(b, launches, nesting, again) for b in files[view].batches())
            files[view] = _write(files[view].table, batches, folder)


def _has(files: dict[str, TableFile], view: str) -> bool:
    return view in files and files[view].rows > 0


def _is_from_markers(operators: TableFile) -> bool:
    return bool(next(operators.batches(["from_marker"]))[0].true_count)


def _from_graph(operators: pa.RecordBatch) -> pa.Array:
    return operators["from_graph"].fill_null(False)


def _ranges_as_operators(markers: TableFile) -> Iterator[pa.RecordBatch]:
    for batch in markers.batches(["name", *_OF_A_RANGE]):
        ranges = batch.filter(pc.greater(batch["duration_ns"], 0))
        columns = {
            **{name: ranges[name] for name in _OF_A_RANGE},
            **operator_columns(ranges["name"]),
            "from_graph": pa.repeat(False, len(ranges)),
            "from_marker": pa.repeat(True, len(ranges)),
        }
        yield full_batch(columns_of(pa.record_batch(columns), OPERATORS), len(ranges), OPERATORS)


def _with_parents(
    operators: Iterable[pa.RecordBatch], nesting: Nesting
) -> Iterator[pa.RecordBatch]:
    for batch, ids in numbered(operators):
        given = pc.if_else(_from_graph(batch), batch["parent_id"], None)
        batch = _replace(batch, "parent_id", pc.coalesce(given, nesting.parents(batch, ids)))
        yield _replace(batch, "operator_id", pa.array(ids))


def _launches(files: dict[str, TableFile], spool: Spool) -> Lookup:
    """Without traced calls, work may have the correlation id of the range that was open."""
    view = "api_calls" if _has(files, "api_calls") else "markers"
    launches = Lookup(spool, "correlation_id", _LAUNCH)
    for batch in files[view].batches(["correlation_id", *_LAUNCH.names]) if view in files else ():
        launches.add(batch.filter(pc.greater(batch["correlation_id"], 0)))
    return launches


def _with_operator(
    work: pa.RecordBatch, launches: Lookup, nesting: Nesting, again: bool
) -> pa.RecordBatch:
    found = nesting.around(launches.find(work["correlation_id"]))
    return _replace(
        work, "operator_id", found if again else pc.coalesce(work["operator_id"], found)
    )


def _replace(batch: pa.RecordBatch, name: str, values: pa.Array) -> pa.RecordBatch:
    return batch.set_column(batch.schema.get_field_index(name), name, values)


def _write(table: Table, batches: Iterable[pa.RecordBatch], folder: Path) -> TableFile:
    file = TableFile(table, folder / f"{table.name}.parquet")
    try:
        for batch in batches:
            file.append(batch)
        file.finish()
    finally:
        file.close()
    return file
