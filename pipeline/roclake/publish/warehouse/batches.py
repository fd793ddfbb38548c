"""Decides which captures share their compacted files.

A batch is a set of captures from one month, with one file in each table. A new batch absorbs the
month's batches of up to twice its size, so a month has few files, and a row is rewritten only when
its file grows by half. A batch that holds a revised or removed capture is rewritten too.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import duckdb
import pyarrow as pa

from roclake.lake.warehouse.tables import FAMILIES
from roclake.publish.warehouse.data_files import MONTH

# Sizes are those of the captures' own files, which are several times larger.
MAX_BYTES = 256 * 2**20
ALWAYS_MERGED_BYTES = 2 * 2**20

_NEW_CAPTURES = f"""
CREATE OR REPLACE TEMP TABLE _new_captures AS
WITH new AS (
    SELECT capture_id, revision, {MONTH} AS month FROM captures
    ANTI JOIN (FROM _warehouse_captures WHERE family = $family) USING (capture_id, revision)
), sizes AS (
    SELECT capture_id, sum(size) AS size FROM _file_names SEMI JOIN new USING (capture_id)
    WHERE view_name IN (SELECT unnest($views)) GROUP BY ALL
)
SELECT capture_id, revision, month, coalesce(size, 0)::BIGINT AS size,
    concat(month, ' ', sum(size) OVER (PARTITION BY month ORDER BY capture_id) // $most) AS piece
FROM new LEFT JOIN sizes USING (capture_id)
"""
_PIECES = """
SELECT piece, month, sum(size), true FROM _new_captures GROUP BY ALL
UNION ALL
SELECT batch, month, coalesce(sum(size) FILTER (live), 0), NOT bool_and(live)
FROM (
    SELECT w.*, c.capture_id IS NOT NULL AS live
    FROM _warehouse_captures w LEFT JOIN captures c USING (capture_id, revision) WHERE family = ?
) GROUP BY ALL
ORDER BY ALL
"""
# A batch is named after what it holds, so that a retry recognizes one that was already written.
_PLAN = """
CREATE OR REPLACE TEMP TABLE _plan AS
SELECT capture_id, revision, captured_at, month, size, earlier_batch,
    concat(month, '_', $family, '_', sum(hash(capture_id, revision)) OVER (PARTITION BY number))
        AS part
FROM (
    SELECT capture_id, revision, month, size, piece, NULL AS earlier_batch FROM _new_captures
    UNION ALL
    SELECT capture_id, revision, month, size, batch, batch FROM _warehouse_captures
    WHERE family = $family
) JOIN _numbers USING (piece) JOIN captures USING (capture_id, revision)
"""


class Piece(NamedTuple):
    """An existing batch, or some new captures."""

    name: str
    month: str
    size: int
    must_be_written: bool


def plan_batches(catalog: duckdb.DuckDBPyConnection, family: str) -> list[str] | None:
    """Fill the table `_plan` with the new batches' captures, and return the batches they replace.

    The result is None if the family is up to date.
    """
    views = [table.name for table in FAMILIES[family]]
    catalog.execute(_NEW_CAPTURES, {"family": family, "views": views, "most": MAX_BYTES})
    pieces = [Piece(*row) for row in catalog.execute(_PIECES, [family]).fetchall()]
    numbers = {one.name: number for number, group in enumerate(merge(pieces)) for one in group}
    if not numbers:
        return None
    catalog.register(
        "_numbers", pa.table([list(numbers), list(numbers.values())], ["piece", "number"])
    )
    catalog.execute(_PLAN, {"family": family})
    catalog.unregister("_numbers")
    return list(numbers)


def merge(pieces: Iterable[Piece]) -> Iterator[list[Piece]]:
    """The pieces of each batch that is to be written."""
    months = defaultdict(list)
    for piece in sorted(pieces, key=lambda piece: piece.size):
        months[piece.month].append(piece)
    for waiting in months.values():
        while first := next((piece for piece in waiting if piece.must_be_written), None):
            waiting.remove(first)
            group, size = [first], first.size
            for piece in list(waiting):
                is_due = piece.must_be_written or piece.size <= max(2 * size, ALWAYS_MERGED_BYTES)
                if is_due and size + piece.size <= MAX_BYTES:
                    waiting.remove(piece)
                    group.append(piece)
                    size += piece.size
            yield group
