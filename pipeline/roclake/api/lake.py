"""The lake, from Python."""

import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

import duckdb
import pyarrow as pa

from roclake.api import catalog
from roclake.api.query import run_query
from roclake.lake.query import Parameters
from roclake.settings.load import load_settings
from roclake.storage.locations import absolute

if TYPE_CHECKING:
    from roclake.ingest.outcome import IngestReport

Location = str | os.PathLike[str]


class Lake:
    """A lake at a path or URL. Settings come from `config` and the environment, as for commands."""

    def __init__(self, path: Location | None = None, *, config: Location | None = None) -> None:
        settings = load_settings(config, lake=None if path is None else os.fspath(path))
        self._config = config
        self.path = absolute(settings.lake)

    def __repr__(self) -> str:
        return f"Lake({self.path!r})"

    def ingest(
        self,
        *sources: Location | Iterable[Location],
        labels: Mapping[str, str] | None = None,
        workers: int | None = None,
        scheduler: str | None = None,
    ) -> "IngestReport":
        """Ingest and publish, creating the lake if need be. A bad capture raises nothing."""
        from roclake.api.ingest import ingest

        settings = load_settings(
            self._config,
            lake=self.path,
            labels=labels and {key: str(value) for key, value in labels.items()},
            workers=workers,
            scheduler=scheduler,
        )
        listed = ([s] if isinstance(s, str | os.PathLike) else s for s in sources)
        return ingest([source for some in listed for source in some], settings)

    def sql(self, query: str, parameters: Parameters = None) -> pa.Table:
        """The result of one read-only query. `parameters` fill its `?` or `$name` places."""
        with run_query(load_settings(self._config, lake=self.path), query, parameters) as rows:
            return pa.Table.from_batches(rows.batches, rows.schema)

    def connect(self) -> duckdb.DuckDBPyConnection:
        """A read-only DuckDB connection to the views as they are now. Close it when done."""
        return catalog.connect(load_settings(self._config, lake=self.path))
