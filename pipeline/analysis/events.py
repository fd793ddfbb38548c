"""One capture's tables, for a rollup to query."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from pipeline.model.facts import Facts
from pipeline.model.settings import Settings


@dataclass
class Events:
    """Each stored view is a table of its own name here; those not collected are empty.

    DuckDB runs under a memory limit and spills to scratch, so SQL stays bounded at any size.
    """

    connection: duckdb.DuckDBPyConnection
    settings: Settings
    facts: Facts
    counts: dict[str, int]
    """Rows by view. A view that was not collected has no entry."""
    scratch: Path
    warnings: list[str] = field(default_factory=list)
    """What a rollup adds here joins the capture's warnings."""

    def has(self, view: str) -> bool:
        return self.counts.get(view, 0) > 0

    def sql(self, query: str, parameters: Mapping[str, Any] | None = None) -> pa.Table:
        return self.connection.execute(query, parameters).to_arrow_table()

    def stream(
        self, query: str, parameters: Mapping[str, Any] | None = None
    ) -> Iterator[pa.RecordBatch]:
        """The result in batches. Finish with it before the next query."""
        yield from self.connection.execute(query, parameters).to_arrow_reader(128 * 1024)
