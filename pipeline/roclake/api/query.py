"""A user's SQL query, and the status of the lake."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import duckdb
import pyarrow as pa

from roclake.api.catalog import connect
from roclake.api.stored_settings import stored_settings
from roclake.lake.catalog_schema import ORIGINALS
from roclake.lake.file_pruning import prune_files
from roclake.lake.layout import open_lake
from roclake.lake.manifests import manifest_differences
from roclake.lake.query import Parameters, explain, parse_query
from roclake.lake.stored_settings import inherit_settings
from roclake.settings import Settings

_TOTALS = f"""
SELECT count(*) AS captures,
       count(DISTINCT (workload, run)) AS runs,
       count(*) FILTER (synthetic) AS synthetic,
       count(archived_to) AS archived,
       (SELECT coalesce(sum(source_bytes), 0)::BIGINT FROM ({ORIGINALS})) AS source_bytes,
       (SELECT coalesce(sum(size), 0)::BIGINT FROM _files WHERE view_name NOTNULL) AS table_bytes,
       (SELECT coalesce(sum(size), 0)::BIGINT
        FROM (SELECT DISTINCT path, size FROM _files WHERE view_name ISNULL)) AS raw_bytes,
       (SELECT published_at FROM _lake) AS published_at
FROM captures
"""
_WORKLOADS = """
SELECT workload, count(DISTINCT run) AS runs, count(*) AS captures,
       coalesce(min(captured_at) FILTER (epoch(captured_at) > 0), min(captured_at)) AS first,
       max(captured_at) AS latest, bool_or(synthetic) AS synthetic
FROM captures GROUP BY workload ORDER BY latest DESC, workload
"""
_BATCH_ROWS = 64 * 1024


@dataclass(frozen=True)
class QueryResult:
    schema: pa.Schema
    batches: Iterator[pa.RecordBatch]


@contextmanager
def run_query(
    settings: Settings, query: str, parameters: Parameters = None
) -> Iterator[QueryResult]:
    with connect(settings) as connection:
        prune_files(connection, parse_query(connection, query), parameters)
        try:
            reader = connection.sql(query, params=parameters).to_arrow_reader(_BATCH_ROWS)
        except duckdb.Error as error:
            raise explain(error) from None
        yield QueryResult(reader.schema, _batches(reader))


def _batches(reader: pa.RecordBatchReader) -> Iterator[pa.RecordBatch]:
    try:
        yield from reader
    except (duckdb.Error, pa.ArrowException, OSError) as error:
        raise explain(error) from None


def status(settings: Settings) -> dict[str, Any]:
    from roclake.publish.rederive.plan import backlog  # loads the readers and the rollups

    store = open_lake(settings)
    with connect(settings) as connection:

        def rows(query: str) -> list[dict[str, Any]]:
            return list(connection.sql(query).to_arrow_table().to_pylist())

        differences = manifest_differences(connection, store)
        return {
            "lake": store.root,
            **rows(_TOTALS)[0],
            "unpublished": sum(revision is not None for _, revision, _ in differences),
            "rederivation": backlog(connection, inherit_settings(store, settings)),
            "workloads": rows(_WORKLOADS),
            "settings": stored_settings(settings),
            "quarantine": rows("SELECT source, reason FROM quarantine ORDER BY source"),
        }
