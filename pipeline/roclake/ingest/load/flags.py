"""Sets `overrun` and `leftover`, the flags that keep a row out of a capture's summaries.

Both follow from the stored events alone, so they can be set again without the original files.
"""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from roclake.ingest.load.overrun import Ints, find_overruns
from roclake.lake.parquet import TableFile
from roclake.support.display import duration

OVERRUN_WARNING = "dispatches end over 1 ms after the next on their queue starts"
LEFTOVER_WARNING = "queued before profiling began"

_FORMATS_WITH_LEFTOVERS = ("kineto", "rpd")
"""Their tracer records all that finishes on the GPU while it is on, whenever that was launched."""
_GPU_WORK = ("dispatches", "memory_copies", "memsets")


def flag_overruns(files: dict[str, TableFile], scratch: Path) -> list[str]:
    """Replace the dispatches in `files` if their flags change, and return any warning."""
    rows, total_ns = find_overruns(files["dispatches"])
    files["dispatches"] = _with_flag(files["dispatches"], "overrun", rows, scratch)
    if not len(rows):
        return []
    return [
        f"{len(rows)} {OVERRUN_WARNING}. They are flagged as overruns, and their {total_ns} ns are "
        "in no statistic."
    ]


def flag_leftovers(files: dict[str, TableFile], format: str, scratch: Path) -> list[str]:
    """Flag GPU work whose correlation id is below that of every recorded API call."""
    if format not in _FORMATS_WITH_LEFTOVERS or "api_calls" not in files:
        return []
    first_call = _lowest_id(files["api_calls"])
    ids = {view: _ids(files[view]) for view in _GPU_WORK if view in files}
    # With no launch call at all, nothing tells the profiled work from the rest.
    if first_call is None or not any((own >= first_call).any() for own in ids.values()):
        return []
    counts, total_ns = [], 0
    for view, own in ids.items():
        rows = np.flatnonzero((own > 0) & (own < first_call))
        if len(rows):
            files[view] = _with_flag(files[view], "leftover", rows, scratch)
            counts.append(f"{len(rows):,} in {view}")
            total_ns += pc.sum(files[view].read(["duration_ns"])[0].take(rows)).as_py() or 0
    if not counts:
        return []
    return [
        f"Work {LEFTOVER_WARNING} is flagged as leftover, and is in no summary: "
        f"{duration(total_ns)} in all ({', '.join(counts)})."
    ]


def _ids(file: TableFile) -> Ints:
    return file.read(["correlation_id"])[0].fill_null(0).to_numpy()


def _lowest_id(calls: TableFile) -> int | None:
    batches = (batch[0] for batch in calls.batches(["correlation_id"]))
    lowest = (pc.min(ids.filter(pc.greater(ids, 0))).as_py() for ids in batches)
    return min(filter(None, lowest), default=None)


def _with_flag(file: TableFile, column: str, rows: Ints, scratch: Path) -> TableFile:
    """The file with the flag true in exactly those rows. It is rewritten only if that differs."""
    flags = np.zeros(file.rows, bool)
    flags[rows] = True
    if np.array_equal(flags, file.read([column])[0].fill_null(False).to_numpy()):
        return file
    flagged = TableFile(file.table, scratch / f"{file.table.name}.{column}")
    for batch in file.batches():
        own = pa.array(flags[flagged.rows : flagged.rows + batch.num_rows])
        flagged.append(batch.set_column(batch.schema.get_field_index(column), column, own))
    flagged.finish()
    return flagged
