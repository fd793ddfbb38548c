"""Remembers which runs the previous detector had judged, and what it found in them.

A new detector finds changes in old runs that the previous one did not, and those are not news.
Only the previous catalog knows its findings, so they are saved under state/upgrades before it is
replaced, and loaded from there into each new catalog.
"""

from contextlib import suppress
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from roclake.lake import engine
from roclake.lake.catalog_cache import fetch_catalog
from roclake.lake.records import Records
from roclake.storage.store import Store

_RECORD = "detector-2.json"
_TABLES = {
    "_judged_workloads": "SELECT workload, max(epoch_us(last_at)) AS until_us "
    "FROM series GROUP BY ALL",
    "_judged_regressions": "SELECT regression_id, state FROM regressions",
}
"""Each table of a new catalog, with the query that fills it from the previous one."""


def carry_over(store: Store, catalog: duckdb.DuckDBPyConnection, folder: Path) -> None:
    """Fill a new catalog's tables of what was judged before the upgrade."""
    records = Records(store, "upgrades")
    if _RECORD in records.names():
        judged = records.read(_RECORD)
    elif judged := _read_previous_catalog(store, folder):
        with suppress(OSError):  # the user may have read-only access
            records.append(judged, _RECORD)
    for table in _TABLES:
        if rows := judged.get(table):
            catalog.from_arrow(pa.Table.from_pylist(rows)).insert_into(table)


def _read_previous_catalog(store: Store, folder: Path) -> dict[str, Any]:
    """Empty if there is no readable catalog, or if today's detector filled it."""
    with suppress(duckdb.Error, FileNotFoundError):
        path = fetch_catalog(store, folder / "previous.duckdb")
        with engine.connect() as previous:
            previous.execute(f"ATTACH {engine.literal(str(path))} AS lake (READ_ONLY); USE lake")
            tables = previous.execute("SELECT table_name FROM duckdb_tables()").fetchall()
            if ("_judged_workloads",) not in tables:
                return {
                    table: previous.sql(query).to_arrow_table().to_pylist()
                    for table, query in _TABLES.items()
                }
    return {}
