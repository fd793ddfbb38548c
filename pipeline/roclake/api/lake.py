"""The lake, from Python."""

import os
from collections.abc import Iterable, Mapping
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

import duckdb
import pyarrow as pa

from roclake.api import catalog
from roclake.api.query import run_query
from roclake.lake.query import Parameters
from roclake.settings.load import load_settings
from roclake.storage.locations import absolute
from roclake.support.errors import RoclakeError

if TYPE_CHECKING:
    import pandas
    import polars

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
        """Ingest and publish, creating the lake if needed. A bad capture does not raise."""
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
        """The result of one read-only query. `parameters` bind its `?` or `$name` placeholders."""
        with run_query(load_settings(self._config, lake=self.path), query, parameters) as rows:
            return pa.Table.from_batches(rows.batches, rows.schema)

    def to_pandas(self, query: str, parameters: Parameters = None) -> "pandas.DataFrame":
        """The result of `sql` as a pandas frame, with integers and floats in place of decimals."""
        pandas = _import_optional("pandas")
        table = _without_decimals(self.sql(query, parameters))
        frame = table.to_pandas()
        # NumPy would turn these into floats, which cannot hold a timestamp in nanoseconds.
        nullable = {pa.int64(): pandas.Int64Dtype(), pa.uint64(): pandas.UInt64Dtype()}
        for index, column in enumerate(table.columns):
            if column.null_count and column.type in nullable:
                frame.isetitem(index, column.to_pandas(types_mapper=nullable.get))
        return frame

    def to_polars(self, query: str, parameters: Parameters = None) -> "polars.DataFrame":
        """The result of `sql` as a Polars frame, with integers and floats in place of decimals."""
        polars = _import_optional("polars")
        return polars.DataFrame(_without_decimals(self.sql(query, parameters)))

    def connect(self) -> duckdb.DuckDBPyConnection:
        """A read-only DuckDB connection to the views as they are now. Close it when done."""
        return catalog.connect(load_settings(self._config, lake=self.path))


def _import_optional(name: str) -> ModuleType:
    try:
        return import_module(name)
    except ImportError as error:
        remedy = f"Run `pip install {name}`, or use Lake.sql for an Arrow table"
        raise RoclakeError(f"Lake.to_{name}", f"{name} cannot be imported", remedy) from error


def _without_decimals(table: pa.Table) -> pa.Table:
    """DuckDB sums integers as HUGEINT, which Arrow holds as a decimal."""
    columns = []
    for column in table.columns:
        try:
            columns.append(column.cast(_plain_type(column.type, pa.int64())))
        except pa.ArrowInvalid:  # overflow
            columns.append(column.cast(_plain_type(column.type, pa.float64())))
    return pa.table(columns, names=table.column_names)


def _plain_type(kind: pa.DataType, whole: pa.DataType) -> pa.DataType:
    """`kind` with each decimal replaced: by `whole` if it has no fraction, else by float64."""
    if pa.types.is_decimal(kind):
        return pa.float64() if kind.scale else whole
    if pa.types.is_map(kind):
        return pa.map_(_plain_type(kind.key_type, whole), _plain_type(kind.item_type, whole))
    if pa.types.is_list(kind):
        return pa.list_(_plain_type(kind.value_type, whole))
    if pa.types.is_struct(kind):
        return pa.struct(field.with_type(_plain_type(field.type, whole)) for field in kind)
    return kind
