"""When the compiled page reader is worth loading."""

import os
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from roclake.formats.toolkit.sqlite.pages import PageReader

WORTHWHILE_BYTES = 48 * 2**20
"""sqlite3 takes about as long over this much as Numba takes to start."""

_opened_bytes = 0


def page_reader_for(size: int) -> "type[PageReader] | None":
    """One small file is read sooner without it; a large one, or a night's small ones, with it."""
    global _opened_bytes
    _opened_bytes += size
    return _load() if _opened_bytes >= WORTHWHILE_BYTES else None


@cache
def _load() -> "type[PageReader] | None":
    try:
        from roclake.formats.toolkit.sqlite.pages import PageReader
    except (ImportError, RuntimeError):  # Numba has nowhere to keep its cache
        return None
    return PageReader if hasattr(os, "preadv") else None
