"""The state of a lake at a glance."""

from typing import Any

from roclake.api.catalog import connect
from roclake.lake.layout import open_lake
from roclake.lake.manifests import Manifests
from roclake.settings import Settings

_TOTALS = """
SELECT count(*) AS captures,
       count(DISTINCT (workload, run)) AS runs,
       count(*) FILTER (synthetic) AS synthetic,
       count(archived_to) AS archived,
       coalesce(sum(source_bytes), 0)::BIGINT AS source_bytes,
       (SELECT coalesce(sum(size), 0)::BIGINT FROM _files WHERE view_name NOTNULL) AS table_bytes,
       (SELECT coalesce(sum(size), 0)::BIGINT
        FROM (SELECT DISTINCT path, size FROM _files WHERE view_name ISNULL)) AS raw_bytes,
       (SELECT published_at FROM _lake) AS published_at
FROM captures
"""
_WORKLOADS = """
SELECT workload, count(DISTINCT run) AS runs, count(*) AS captures,
       min(captured_at) AS first, max(captured_at) AS latest, bool_or(synthetic) AS synthetic
FROM captures GROUP BY workload ORDER BY latest DESC, workload
"""


def status(settings: Settings) -> dict[str, Any]:
    store = open_lake(settings)
    with connect(settings) as connection:

        def rows(query: str) -> list[dict[str, Any]]:
            return list(connection.sql(query).to_arrow_table().to_pylist())

        shown = set(connection.execute("SELECT capture_id, revision FROM _manifests").fetchall())
        return {
            "lake": store.root,
            **rows(_TOTALS)[0],
            "unpublished": len(Manifests(store).revisions().items() - shown),
            "workloads": rows(_WORKLOADS),
            "quarantine": rows("SELECT source, reason FROM quarantine ORDER BY source"),
        }
