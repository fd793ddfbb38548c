"""From an event to the record that owns it, which the schema links only the other way."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from roclake.formats.rocpd.tableset import TableSet, integers
from roclake.formats.toolkit.sqlite import ROWID, Columns

_LINK = integers(ROWID, "event_id")


class Owners:
    """Remembers only the range of events in each batch of a table.

    Writers number events as they go, so a search reads one or two batches again.
    """

    def __init__(self, tables: TableSet, table: str) -> None:
        self._database, self._table = tables.database, tables.stored(table)
        self._ranges: list[tuple[int, int, tuple[int, int]]] = []
        for batch in tables.scan(table, _LINK):
            if batch[ROWID].null_count:
                raise tables.unknown_layout(table, "rowid")
            if len(events := batch["event_id"].drop_null().to_numpy()):
                rowids = batch[ROWID][0].as_py(), batch[ROWID][-1].as_py()
                self._ranges.append((events.min(), events.max(), rowids))

    def rowids(self, event_ids: pa.Array) -> pa.Array:
        """The first row that has each event, or NULL."""
        wanted = event_ids.drop_null().unique().to_numpy()
        found = pa.nulls(len(event_ids), pa.int64())
        for lowest, highest, rowids in self._ranges:
            if np.any((wanted >= lowest) & (wanted <= highest)):
                for batch in self._database.scan(self._table, _LINK, rowids):
                    places = pc.index_in(event_ids, value_set=batch["event_id"], skip_nulls=True)
                    found = pc.coalesce(found, batch[ROWID].take(places))
        return found

    def rows(self, rowids: pa.Array, columns: Columns) -> pa.RecordBatch:
        return self._database.lookup(self._table, rowids, columns, key=ROWID)
