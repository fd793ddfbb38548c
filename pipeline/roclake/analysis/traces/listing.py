"""A trace's instruction listing, and the row of it that each issued instruction belongs to."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from roclake.analysis.rollups.capture_tables import Events
from roclake.formats.trace.documents import positions_in
from roclake.schema.tables.traces import INSTRUCTION_LISTING

Numbers = NDArray[Any]

PLACE = ("code_object_id", "address")


class Listing:
    """Get it with `events.shared(Listing)`."""

    def __init__(self, events: Events) -> None:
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
