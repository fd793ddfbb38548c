"""The cost of each instruction over the traced waves."""

import numpy as np
import pyarrow as pa

from roclake.analysis.rollups.capture_tables import Events
from roclake.analysis.traces.listing import PLACE, Listing, Numbers, filled

_SUMS = {"latency": "duration_cycles", "stall": "stall_cycles", "idle": "idle_cycles"}


def instruction_stats(events: Events) -> pa.Table:
    listing = events.shared(Listing)
    size = len(listing) + 1
    totals = {name: np.zeros(size, np.int64) for name in ("hitcount", *_SUMS)}
    functions = _function_numbers(listing.rows)
    visits = [np.empty(0, np.int64)]
    for issued in events.batches("wave_instructions", ["wave_id", *PLACE, *_SUMS.values()]):
        lines = listing.lines_of(issued)
        totals["hitcount"] += np.bincount(lines, minlength=size)
        for name, column in _SUMS.items():
            totals[name] += np.bincount(lines, filled(issued[column], 0), size).astype(np.int64)
        # Each pair of a wave and a function that it ran. Dropping repeats first saves the sort.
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
