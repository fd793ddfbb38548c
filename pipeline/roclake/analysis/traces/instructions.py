"""Maps issued instructions to the rows of a trace's listing, and sums the cost of each row."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from roclake.analysis.rollups.rollup import CaptureTables
from roclake.formats.trace.decoded.json_files import positions_in
from roclake.schema.tables.traces import INSTRUCTION_LISTING

_SUMS = {"latency": "duration_cycles", "stall": "stall_cycles", "idle": "idle_cycles"}

Numbers = NDArray[Any]

PLACE = ("code_object_id", "address")


class SortedListing:
    """The listing, sorted for look-ups by address. Get it with `events.shared(SortedListing)`."""

    def __init__(self, events: CaptureTables) -> None:
        rows = events.columns("instruction_listing", INSTRUCTION_LISTING.file_schema.names)
        self.rows: pa.Table = rows.unify_dictionaries().sort_by([(n, "ascending") for n in PLACE])
        ids, addresses = (self.rows[name].to_numpy() for name in PLACE)
        self._ids, self._addresses = np.unique(ids), np.unique(addresses)
        self._keys = self._keys_of(ids, addresses)

    def __len__(self) -> int:
        return len(self.rows)

    def lines_of(self, issued: pa.RecordBatch) -> Numbers:
        """Each instruction's row, or len(self) for one that is not listed."""
        ids, addresses = (filled(issued[name], 0) for name in PLACE)
        if len(self._ids) == 1:
            return np.where(
                ids == self._ids[0], positions_in(self._addresses, addresses), len(self)
            )
        return positions_in(self._keys, self._keys_of(ids, addresses))

    def _keys_of(self, ids: Numbers, addresses: Numbers) -> Numbers:
        stride = len(self._addresses) + 1
        return positions_in(self._ids, ids) * stride + positions_in(self._addresses, addresses)


def filled(column: pa.Array, missing: int) -> Numbers:
    values: Numbers = (column.fill_null(missing) if column.null_count else column).to_numpy()
    return values


def instruction_stats(events: CaptureTables) -> pa.Table:
    listing = events.shared(SortedListing)
    size = len(listing) + 1
    totals = {name: np.zeros(size, np.int64) for name in ("hitcount", *_SUMS)}
    functions = _function_numbers(listing.rows)
    visits = [np.empty(0, np.int64)]
    for issued in events.batches("wave_instructions", ["wave_id", *PLACE, *_SUMS.values()]):
        lines = listing.lines_of(issued)
        totals["hitcount"] += np.bincount(lines, minlength=size)
        for name, column in _SUMS.items():
            totals[name] += np.bincount(lines, filled(issued[column], 0), size).astype(np.int64)
        # Each pair of a wave and a function that it ran. Dropping adjacent repeats speeds the sort.
        pairs = issued["wave_id"].to_numpy() * size + functions[lines]
        visits.append(np.unique(pairs[np.diff(pairs, prepend=-1) != 0]))
    waves = np.bincount(np.unique(np.concatenate(visits)) % size, minlength=size)
    rows = listing.rows
    for name, values in (totals | {"waves_traced": waves[functions]}).items():
        rows = rows.append_column(name, [values[:-1]])
    return rows


def _function_numbers(rows: pa.Table) -> Numbers:
    """A number for each row's function, and a last one for instructions that are not listed."""
    names = filled(rows["kernel_name"].combine_chunks().indices, -1).astype(np.int64) + 1
    _, code_objects = np.unique(rows["code_object_id"].to_numpy(), return_inverse=True)
    _, numbers = np.unique(code_objects * (names.max() + 1) + names, return_inverse=True)
    return np.append(numbers, len(rows))
