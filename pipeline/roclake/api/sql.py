"""A user's query against the lake."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import duckdb
import pyarrow as pa

from roclake.api.catalog import connect
from roclake.lake.file_pruning import narrow
from roclake.lake.query import Parameters, explain, parse_query
from roclake.settings import Settings

_BATCH_ROWS = 64 * 1024


@dataclass(frozen=True)
class Result:
    schema: pa.Schema
    batches: Iterator[pa.RecordBatch]


@contextmanager
def run_query(settings: Settings, query: str, parameters: Parameters = None) -> Iterator[Result]:
    with connect(settings) as connection:
        narrow(connection, parse_query(connection, query), parameters)
        try:
            reader = connection.sql(query, params=parameters).to_arrow_reader(_BATCH_ROWS)
        except duckdb.Error as error:
            raise explain(error) from None
        yield Result(reader.schema, _batches(reader))


def _batches(reader: pa.RecordBatchReader) -> Iterator[pa.RecordBatch]:
    try:
        yield from reader
    except (duckdb.Error, pa.ArrowException, OSError) as error:
        raise explain(error) from None
