"""Compares a newly read capture with the one that already has its identity."""

from dataclasses import dataclass, field

import numpy as np

from roclake.ingest.load.event_tables import Spooled
from roclake.ingest.load.fingerprint import row_hashes
from roclake.lake.parquet import TableFile
from roclake.lake.tables import fetch_tables
from roclake.schema.manifest import Manifest
from roclake.schema.tables import TABLES
from roclake.schema.tables.table import READ_ROLES
from roclake.storage.store import Store

_HASHES_IN_MEMORY = 8_000_000


@dataclass
class Overlap:
    """The views in which the new reading has more rows, fewer, or different ones."""

    more: list[str] = field(default_factory=list)
    fewer: list[str] = field(default_factory=list)
    other: list[str] = field(default_factory=list)


def overlap(store: Store, old: Manifest, new: Spooled, format: str) -> Overlap:
    found = Overlap()
    for view, table in TABLES.items():
        old_rows, new_rows = old.counts.get(view, 0), new.counts.get(view, 0)
        if table.role not in READ_ROLES:
            continue
        if _contradicts(store, view, old, new, format):
            found.other.append(view)
        elif old_rows != new_rows:
            (found.more if new_rows > old_rows else found.fewer).append(view)
    return found


def _contradicts(store: Store, view: str, old: Manifest, new: Spooled, format: str) -> bool:
    old_mark, new_mark = old.fingerprints.get(view), new.fingerprints.get(view)
    if not old_mark or not new_mark or old_mark.digest == new_mark.digest:
        return False
    # Formats agree on kernels, but not on the rest: one sums a counter's instances, another
    # drops the name of a call that took no time. A provisional reading lacks addresses.
    if (format != old.format and view != "dispatches") or old.provisional != new.provisional:
        return False
    if old.counts[view] == new.counts[view]:
        return True
    if view not in old.tables:
        return False
    stored = fetch_tables(store, old, [view], new.folder)[view]
    smaller, larger = sorted((stored, new.files[view]), key=lambda file: file.rows)
    return not _is_subset(smaller, larger)


def _is_subset(smaller: TableFile, larger: TableFile) -> bool:
    names = smaller.table.identity
    passes = np.uint64(larger.rows // _HASHES_IN_MEMORY + 1)

    def hashes(file: TableFile, share: int) -> np.ndarray:
        batches = (row_hashes(batch, names) for batch in file.batches(names))
        return np.concatenate([some[some % passes == share] for some in batches])

    return all(np.isin(hashes(smaller, n), hashes(larger, n)).all() for n in range(passes))
