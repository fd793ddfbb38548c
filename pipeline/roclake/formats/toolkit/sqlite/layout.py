"""How one table is stored."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

ROWID = "_rowid_"
"""The name under which any table's row id can be asked for."""
ALL_ROWS = (-(2**63), 2**63 - 1)

Ids = NDArray[np.int64]


@dataclass(frozen=True)
class Layout:
    declared: tuple[str, ...]
    columns: tuple[str, ...]
    """The declared names in lower case."""
    root_page: int
    has_rowid: bool
    rowid_alias: str | None
    """The INTEGER PRIMARY KEY, if any."""
    real_columns: frozenset[str]
    """Those whose whole numbers SQLite stores as integers, and hands out as floats."""
    computed: bool
    """It has generated columns, which are never read: they are the file's own SQL."""

    def is_rowid(self, column: str) -> bool:
        return self.has_rowid and column in (ROWID, self.rowid_alias)


def ascending(ids: Ids) -> bool:
    return bool((ids[1:] > ids[:-1]).all())
