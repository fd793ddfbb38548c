"""How a SQLite file and its tables are stored (https://www.sqlite.org/fileformat2.html)."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from roclake.support.errors import COPY_AGAIN, CaptureRefused

ROWID = "_rowid_"
"""The column name that selects any table's row id."""
ALL_ROWS = (-(2**63), 2**63 - 1)

Ids = NDArray[np.int64]

HEADER_BYTES = 100
_MAGIC = b"SQLite format 3\x00"
_PAGE_SIZES = frozenset(2**power for power in range(9, 17))
_UTF8 = 1


@dataclass(frozen=True)
class TableLayout:
    declared: tuple[str, ...]
    columns: tuple[str, ...]
    """The declared names in lower case."""
    root_page: int
    has_rowid: bool
    rowid_alias: str | None
    """The INTEGER PRIMARY KEY, if any."""
    real_columns: frozenset[str]
    """Columns with REAL affinity: SQLite stores whole numbers as integers, but returns floats."""
    computed: bool
    """It has generated columns. They are never read, since that would run the file's SQL."""

    def is_rowid(self, column: str) -> bool:
        return self.has_rowid and column in (ROWID, self.rowid_alias)


def ascending(ids: Ids) -> bool:
    return bool((ids[1:] > ids[:-1]).all())


@dataclass(frozen=True)
class FileHeader:
    page_bytes: int
    usable_bytes: int
    """The page size minus the bytes that extensions reserve."""
    pages: int
    is_utf8: bool


def read_header(path: Path, origin: str) -> FileHeader:
    """Refuse a truncated file at once. SQLite notices only when it reaches a missing page."""
    size = path.stat().st_size
    with path.open("rb") as stream:
        head = stream.read(HEADER_BYTES)
    if len(head) < HEADER_BYTES:
        raise CaptureRefused(origin, f"the database is truncated at byte {size}", COPY_AGAIN)

    def number(start: int, length: int) -> int:
        return int.from_bytes(head[start : start + length])

    page_bytes = 65_536 if number(16, 2) == 1 else number(16, 2)
    if not head.startswith(_MAGIC) or page_bytes not in _PAGE_SIZES:
        raise CaptureRefused(origin, "it does not start like a SQLite database", COPY_AGAIN)
    # The page count is valid only if the two change counters agree.
    counted = number(28, 4) if number(24, 4) == number(92, 4) else 0
    pages = counted or math.ceil(size / page_bytes)
    if size < pages * page_bytes:
        cause = f"the database is truncated at byte {size} of {pages * page_bytes}"
        raise CaptureRefused(origin, cause, COPY_AGAIN)
    return FileHeader(page_bytes, page_bytes - head[20], pages, number(56, 4) == _UTF8)
