"""Pages of a query result, as the desktop viewer defines them. A page is never truncated."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import duckdb
import orjson
import pyarrow as pa

from roclake.lake.engine import literal
from roclake.lake.query import explain
from roclake.settings.caps import MIB
from roclake.settings.queries import PagingSettings
from roclake.support.errors import AnalysisRefused

Row = dict[str, Any]

_BATCH_ROWS = 64


@dataclass(frozen=True)
class PageRequest:
    offset: int = 0
    limit: int = 100
    query: str = ""
    """Keeps the rows whose compact JSON holds this text, in any case."""


@dataclass(frozen=True)
class Page:
    rows: list[Row]
    total: int
    offset: int
    limit: int

    @property
    def next_offset(self) -> int | None:
        return self.offset + self.limit if self.offset + self.limit < self.total else None

    def to_json(self) -> dict[str, Any]:
        return {
            "rows": self.rows,
            "total": self.total,
            "offset": self.offset,
            "nextOffset": self.next_offset,
            "effectiveLimit": self.limit,
        }


@dataclass(frozen=True)
class Pager:
    connection: duckdb.DuckDBPyConnection
    request: PageRequest
    limits: PagingSettings

    def of_query(self, query: str, *, is_ordered: bool = True) -> Page:
        """`is_ordered` says that the query's ORDER BY leaves no ties."""
        try:
            # A column of the same name would hide the row.
            rows = self.connection.sql(_without_semicolons(query)).set_alias("_roclake_row")
            return self._page(rows.project("to_json(_roclake_row)::VARCHAR AS text"), is_ordered)
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            raise explain(error) from None

    def of_rows(self, rows: Iterable[Row]) -> Page:
        texts = pa.array([orjson.dumps(row) for row in rows], pa.large_string())
        return self._page(self.connection.from_arrow(pa.table({"text": texts})), True)

    def _page(self, texts: duckdb.DuckDBPyRelation, is_ordered: bool) -> Page:
        offset, limit = self.request.offset, min(self.request.limit, self.limits.max_rows)
        if self.request.query:
            matches = f"contains(lower(text), lower({_text_sql(self.request.query)}))"
            summary = texts.aggregate(f"count(*) FILTER ({matches}), max(strlen(text))")
            [(total, longest)] = summary.fetchall()
            self._require_row(longest or 0)
            texts = texts.filter(matches)
        else:
            [(total,)] = texts.aggregate("count(*)").fetchall()
        if not limit or offset >= total:
            return Page([], total, offset, limit)
        if not is_ordered and (offset or total > limit):
            # Row order varies between threads, so pages could repeat or skip rows.
            self.connection.execute("SET threads = 1")
        return Page(self._read(texts.limit(limit, offset)), total, offset, limit)

    def _read(self, texts: duckdb.DuckDBPyRelation) -> list[Row]:
        rows, size = [], len("[]") - len(",")
        for batch in texts.to_arrow_reader(_BATCH_ROWS):
            for text in batch["text"].to_pylist():
                self._require_row(row_size := len(text.encode()))
                size += row_size + len(",")
                if size > self.limits.max_page_mib * MIB:
                    raise AnalysisRefused(
                        "MCP_QUERY_PAGE_BUDGET",
                        f"the page is over the {self.limits.max_page_mib:g} MiB limit",
                        "Ask for fewer rows, or raise paging.max_page_mib in the settings",
                    )
                # JSON has no NaN or infinity, though DuckDB writes them.
                rows.append(json.loads(text, parse_constant=lambda _: None))
        return rows

    def _require_row(self, size: int) -> None:
        if size > self.limits.max_row_mib * MIB:
            raise AnalysisRefused(
                "MCP_QUERY_ROW_BUDGET",
                f"a row of {size} bytes is over the {self.limits.max_row_mib:g} MiB limit",
                "Select less of it, or raise paging.max_row_mib in the settings",
            )


def _without_semicolons(query: str) -> str:
    """Blank out the semicolons, so that the statement can be a subquery."""
    text = bytearray(query.encode())
    for position, _ in duckdb.tokenize(query):
        if text[position : position + 1] == b";":
            text[position] = ord(" ")
    return f"{text.decode()}\n"


def _text_sql(text: str) -> str:
    """A string literal. NUL characters are written as chr(0), since they end a statement."""
    return " || chr(0) || ".join(map(literal, text.split("\0")))
