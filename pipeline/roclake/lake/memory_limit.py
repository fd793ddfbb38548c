"""Bounds DuckDB's memory on a large catalog, since it caches every block that it reads."""

import re
from collections.abc import Callable
from functools import partial
from typing import TypeVar

import duckdb

from roclake.lake.engine import literal
from roclake.settings import Settings
from roclake.storage.scratch import spill_folder
from roclake.support.errors import causes

T = TypeVar("T")
Limit = Callable[[duckdb.DuckDBPyConnection], None]

LARGE_CATALOG_BYTES = 256 * 2**20
_MIB_A_THREAD = 128
_MAX_THREADS = 8
_NO_MEMORY = re.compile("(failed to|could not) (pin|allocate) (block|data)")
_SIZE_AND_THREADS = """
SELECT block_size * total_blocks, current_setting('threads')
FROM pragma_database_size() WHERE database_name = 'lake'
"""


def with_memory_limit(work: Callable[[Limit], T], settings: Settings) -> T:
    """Run `work`, which applies the limit that it is given. If that is too low, run it without."""
    try:
        return work(partial(_limit, settings))
    except Exception as error:
        if not is_out_of_memory(error):
            raise
    return work(lambda catalog: None)


def is_out_of_memory(error: BaseException) -> bool:
    # DuckDB reports it under other types too, as when a commit or a checkpoint fails.
    return any(
        isinstance(cause, duckdb.OutOfMemoryException)
        or (isinstance(cause, duckdb.Error) and _NO_MEMORY.search(str(cause)))
        for cause in causes(error)
    )


def _limit(settings: Settings, catalog: duckdb.DuckDBPyConnection) -> None:
    [(size, threads)] = catalog.execute(_SIZE_AND_THREADS).fetchall()
    if size >= LARGE_CATALOG_BYTES:
        threads = min(threads, _MAX_THREADS)
        catalog.execute(
            f"SET temp_directory = {literal(spill_folder(settings))}; SET threads = {threads};"
            f"SET memory_limit = '{threads * _MIB_A_THREAD} MiB'"
        )
