"""An open database: whole tables in batches, and rows by id. Memory does not grow with either."""

import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

from roclake.formats.reader import LocalFile, Source
from roclake.formats.toolkit.sqlite.layout import (
    ALL_ROWS,
    ROWID,
    Ids,
    TableLayout,
    ascending,
    read_header,
)
from roclake.formats.toolkit.sqlite.sidecars import self_contained
from roclake.formats.toolkit.sqlite.values import Columns, Kind, ValueDecoder
from roclake.support.errors import COPY_AGAIN, CaptureDeferred, CaptureRefused

WORTHWHILE_BYTES = 48 * 2**20
"""A process loads the compiled page reader once it has opened this much in total. sqlite3 takes
about as long to read that as Numba takes to start."""
_opened_bytes = 0

PLAIN_BATCH_ROWS = 16_384
_LOOKUP_CACHE_SIZE = 64
_REAL_AFFINITY = re.compile(rb"(?!.*(INT|CHAR|CLOB|TEXT|BLOB)).*(REAL|FLOA|DOUB)", re.I | re.S)
_SYSTEM_ERRORS = (
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_PERM,
)


@contextmanager
def open_database(file: LocalFile, source: Source) -> Iterator["Database"]:
    """Open one file of a source, with any `-wal` or `-journal` among the source's files."""
    with refusing_damage(file.origin):
        path = self_contained(file, source)
        with closing(Database(path, file.origin)) as database:
            yield database


@contextmanager
def refusing_damage(origin: str) -> Iterator[None]:
    try:
        yield
    # SQLite's message quotes the damaged schema, and sqlite3 fails on one that is not UTF-8.
    except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
        if getattr(error, "sqlite_errorcode", 0) & 0xFF in _SYSTEM_ERRORS:
            remedy = "Check the disk and the space for temporary files, then run again"
            raise CaptureDeferred(origin, f"SQLite could not read it ({error})", remedy) from None
        detail = "its schema is not text" if isinstance(error, UnicodeDecodeError) else error
        raise CaptureRefused(
            origin,
            f"the database is damaged ({detail})",
            COPY_AGAIN,
        ) from None


class Database:
    """Column names are lower case. A missing column reads as NULL, a missing table as empty."""

    def __init__(self, path: Path, origin: str) -> None:
        self.origin = origin
        self.decoder = ValueDecoder()
        header = read_header(path, origin)
        self._pages = None
        if _use_page_reader(header.pages * header.page_bytes):
            from roclake.formats.toolkit.sqlite.pages import PageReader

            self._pages = PageReader(path, header, self.decoder)
        self._layouts: dict[str, TableLayout] = {}
        self._lookup_cache: dict[tuple[Any, ...], list[pa.RecordBatch]] = {}
        # `immutable` takes no locks and leaves no -shm file beside the source.
        self._connection = sqlite3.connect(f"{path.absolute().as_uri()}?immutable=1", uri=True)
        self._connection.text_factory = bytes
        try:
            self._query("PRAGMA cell_size_check = ON")
            self._query("PRAGMA trusted_schema = OFF")
            listed = self._query(
                "SELECT CAST(name AS TEXT), CAST(rootpage AS INTEGER) FROM sqlite_master "
                "WHERE type = 'table' AND rootpage > 0 AND name NOT NULL "
                "AND name COLLATE NOCASE NOT IN (SELECT name FROM sqlite_master "
                "WHERE type = 'view' AND name NOT NULL)"
            )
        except BaseException:
            self.close()
            raise
        self.tables: dict[str, int] = {n.decode(errors="replace"): page for n, page in listed}
        """Stored tables in order of creation, with their root pages. Views are left out."""

    def close(self) -> None:
        self._connection.close()
        if self._pages:
            self._pages.close()

    def columns(self, table: str) -> tuple[str, ...]:
        return self._layout(table).columns if table in self.tables else ()

    def declared_columns(self, table: str) -> tuple[str, ...]:
        """`columns`, in the case that the file gives them."""
        return self._layout(table).declared if table in self.tables else ()

    def is_empty(self, table: str) -> bool:
        return table not in self.tables or not self._query(f"SELECT 1 FROM {quote(table)} LIMIT 1")

    def count(self, table: str) -> int:
        if table not in self.tables:
            return 0
        return int(self._query(f"SELECT count(*) FROM {quote(table)} NOT INDEXED")[0][0])

    def most_rows(self, table: str) -> int:
        """An upper bound on `count` that costs two page lookups."""
        if table not in self.tables or not self._layout(table).has_rowid:
            return self.count(table)
        ends = (f"(SELECT {end}({ROWID}) FROM {quote(table)})" for end in ("min", "max"))
        [(first, last)] = self._query(f"SELECT {', '.join(ends)}")
        return 0 if first is None or last is None else int(last - first + 1)

    def records(self, table: str, columns: Columns) -> Iterator[dict[str, Any]]:
        """Each row as Python values, for tables of a few rows."""
        if table not in self.tables:
            return
        for rows in self._select(table, columns, "", (), 16):
            for row in rows:
                cells = zip(columns.items(), row[1:], strict=True)
                yield {name: self.decoder.scalar(value, kind) for (name, kind), value in cells}

    def scan(
        self, table: str, columns: Columns, rowids: tuple[int, int] = ALL_ROWS
    ) -> Iterator[pa.RecordBatch]:
        """The rows whose row ids are within `rowids`, in that order. No batch is empty."""
        if table not in self.tables:
            return
        pieces = self._pages.read(self._layout(table), columns, rowids) if self._pages else [rowids]
        for piece in pieces:
            if isinstance(piece, tuple):
                yield from self._scan_with_sqlite(table, columns, piece)
            else:
                yield piece

    def lookup(
        self, table: str, ids: pa.Array, columns: Columns, key: str = "id"
    ) -> pa.RecordBatch:
        """One row for each of `ids`, all NULL where the table has none: a left join."""
        wanted, places = _distinct_ascending(ids)
        asked = {key: Kind.INTEGER, **columns}
        known = len(wanted) and (
            key in self.columns(table) or (key == ROWID and table in self.tables)
        )
        batches = self._fetch_cached(table, asked, key, wanted) if known else []
        if not batches:
            return pa.record_batch({n: pa.nulls(len(ids), k.value) for n, k in columns.items()})
        found = batches[0] if len(batches) == 1 else pa.concat_batches(batches)
        keys, found = found.column(key), found.select(list(columns))
        if not np.array_equal(keys.to_numpy(zero_copy_only=False), wanted):
            found = found.take(pc.index_in(pa.array(wanted), value_set=keys))
        return found if places is None else found.take(places)

    def _fetch_cached(
        self, table: str, columns: Columns, key: str, ids: Ids
    ) -> list[pa.RecordBatch]:
        """Cache small lookups: every batch asks for the same few threads, devices and names."""
        if len(ids) > _LOOKUP_CACHE_SIZE:
            return list(self._fetch(table, columns, key, ids))
        cache_key = (table, key, ids.tobytes(), *columns.items())
        if cache_key not in self._lookup_cache:
            if len(self._lookup_cache) >= _LOOKUP_CACHE_SIZE:
                self._lookup_cache.clear()
            self._lookup_cache[cache_key] = list(self._fetch(table, columns, key, ids))
        return self._lookup_cache[cache_key]

    def _fetch(self, table: str, columns: Columns, key: str, ids: Ids) -> Iterator[pa.RecordBatch]:
        layout = self._layout(table)
        if not (self._pages and layout.is_rowid(key)):
            yield from self._fetch_with_sqlite(table, columns, key, ids)
            return
        for piece in self._pages.read(layout, columns, (int(ids[0]), int(ids[-1])), ids):
            if not isinstance(piece, tuple):
                yield piece
            elif len(within := ids[(ids >= piece[0]) & (ids <= piece[1])]):
                yield from self._fetch_with_sqlite(table, columns, key, within)

    def _scan_with_sqlite(
        self, table: str, columns: Columns, rowids: tuple[int, int]
    ) -> Iterator[pa.RecordBatch]:
        if rowids == ALL_ROWS:
            return self._batches(table, columns, "", ())
        return self._batches(table, columns, f"WHERE {ROWID} BETWEEN ? AND ?", rowids)

    def _fetch_with_sqlite(
        self, table: str, columns: Columns, key: str, ids: Ids
    ) -> Iterator[pa.RecordBatch]:
        first, last = int(ids[0]), int(ids[-1])
        if last - first < 2 * len(ids):
            where = f"WHERE {quote(key)} BETWEEN ? AND ?"
            return self._batches(table, columns, where, (first, last))
        where = f"WHERE {quote(key)} IN (SELECT value FROM json_each(?))"
        return self._batches(table, columns, where, (orjson.dumps(ids.tolist()).decode(),))

    def _batches(
        self, table: str, columns: Columns, where: str, parameters: tuple[Any, ...]
    ) -> Iterator[pa.RecordBatch]:
        for rows in self._select(table, columns, where, parameters, PLAIN_BATCH_ROWS):
            _, *values = zip(*rows, strict=True)
            arrays = map(self.decoder.array, values, columns.values())
            yield pa.RecordBatch.from_arrays(list(arrays), list(columns))

    def _select(
        self, table: str, columns: Columns, where: str, parameters: tuple[Any, ...], size: int
    ) -> Iterator[list[Any]]:
        """Rows as sqlite3 gives them, each starting with its row id."""
        layout = self._layout(table)
        stored = {*layout.columns, ROWID} if layout.has_rowid else set(layout.columns)
        fields = ", ".join(quote(n) if n in stored else "NULL" for n in (ROWID, *columns))
        order = f"ORDER BY {ROWID}" if layout.has_rowid else ""
        query = f"SELECT {fields} FROM {quote(table)} NOT INDEXED {where} {order}"
        with refusing_damage(self.origin):
            cursor = self._connection.execute(query, parameters)
            previous: list[int] = []
            while rows := cursor.fetchmany(size):
                if layout.has_rowid:
                    # SQLite follows a damaged tree without complaint, repeating or skipping rows.
                    rowids = previous + [row[0] for row in rows]
                    if not ascending(np.array(rowids, np.int64)):
                        raise sqlite3.DatabaseError(f"the rows of {table} are out of order")
                    previous = rowids[-1:]
                yield rows

    def _query(self, sql: str, *parameters: Any) -> list[Any]:
        with refusing_damage(self.origin):
            return self._connection.execute(sql, parameters).fetchall()

    def _layout(self, table: str) -> TableLayout:
        if table not in self._layouts:
            described = self._query(f"PRAGMA table_xinfo({quote(table)})")
            stored = [row for row in described if not row[6]]
            names = tuple(row[1].lower().decode(errors="replace") for row in stored)
            types = {name: row[2] for name, row in zip(names, stored, strict=True)}
            keys = [name for name, row in zip(names, stored, strict=True) if row[5]]
            # A primary key that is not the row id gets an index, and a WITHOUT ROWID table is one.
            indexes = self._query(f"PRAGMA index_list({quote(table)})") if keys else []
            indexed_key = any(row[3] == b"pk" for row in indexes)
            is_index = indexed_key and self._query(f"PRAGMA index_info({quote(table)})")
            self._layouts[table] = TableLayout(
                declared=tuple(row[1].decode(errors="replace") for row in stored),
                columns=names,
                root_page=self.tables[table],
                has_rowid=not is_index and ROWID not in names,
                rowid_alias=keys[0] if len(keys) == 1 and not indexed_key else None,
                real_columns=frozenset(n for n in names if _REAL_AFFINITY.match(types[n])),
                computed=len(stored) != len(described),
            )
        return self._layouts[table]


def _use_page_reader(size: int) -> bool:
    global _opened_bytes
    _opened_bytes += size
    return _opened_bytes >= WORTHWHILE_BYTES and hasattr(os, "preadv")


def quote(name: str) -> str:
    """Backticks, because SQLite takes an unknown name in double quotes for a string."""
    return "`" + name.replace("`", "``") + "`"


def _distinct_ascending(ids: pa.Array) -> tuple[Ids, pa.Array | None]:
    """The sorted distinct ids, and each id's index among them; None if `ids` is already that."""
    if ids.null_count == len(ids):
        return np.empty(0, np.int64), None
    if not ids.null_count:
        if ascending(values := ids.to_numpy()):
            return values, None
        lowest, highest = int(values.min()), int(values.max())
        if highest - lowest < 8 * len(values):  # close together, so they need no hashing or sorting
            offsets, present = values - lowest, np.zeros(highest - lowest + 1, bool)
            present[offsets] = True
            places = (np.cumsum(present, dtype=np.int32) - 1)[offsets]
            return np.flatnonzero(present) + lowest, pa.array(places)
    encoded = ids.dictionary_encode()
    distinct = encoded.dictionary.to_numpy()
    if ascending(distinct):
        return distinct, encoded.indices
    order = np.argsort(distinct)
    ranks = np.empty(len(order), np.int32)
    ranks[order] = np.arange(len(order))
    return distinct[order], pa.array(ranks).take(encoded.indices)
