"""Reads the warehouse with other engines, and compares that with roclake's views."""

import subprocess
import sys
from collections import Counter
from decimal import Decimal

import polars as pl
from pyiceberg.table import StaticTable

from roclake import Lake
from roclake.api.warehouse import metadata_locations
from roclake.settings import Settings


def iceberg_options(s3):
    """PyIceberg's properties for the test server."""
    if not s3:
        return {}
    return {
        "s3.endpoint": s3.env["AWS_ENDPOINT_URL"],
        "s3.access-key-id": s3.env["AWS_ACCESS_KEY_ID"],
        "s3.secret-access-key": s3.env["AWS_SECRET_ACCESS_KEY"],
        "s3.region": "us-east-1",
    }


def by_pyiceberg(location, s3=None):
    return StaticTable.from_metadata(location, iceberg_options(s3)).scan().to_arrow()


def by_polars(location, s3=None):
    table = StaticTable.from_metadata(location, iceberg_options(s3))
    return pl.scan_iceberg(table, storage_options=iceberg_options(s3) or None).collect().to_arrow()


def with_plain_duckdb(lake, query):
    script = (
        "import duckdb, sys;"
        "print(duckdb.connect(sys.argv[1], read_only=True).sql(sys.argv[2]).fetchall()[0][0])"
    )
    command = [sys.executable, "-c", script, str(lake / "catalog.duckdb"), query]
    return int(subprocess.run(command, cwd="/", capture_output=True, check=True).stdout)


def rows_of(table, names=None):
    """A multiset of rows, in which the engines' own ways to hold a type make no difference."""
    rows = table.select(sorted(names or table.column_names)).to_pylist()
    return Counter(repr(_plain(row)) for row in rows)


def _plain(value):
    if isinstance(value, dict):
        return [_plain(item) for item in value.values()]
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if hasattr(value, "timestamp"):
        return value.timestamp()
    return int(value) if isinstance(value, Decimal) else value


def locations_of(lake):
    return metadata_locations(Settings(lake=str(lake)))


def require_same_rows(lake, engines=(by_pyiceberg, by_polars), s3=None, only=None):
    """Each table, opened by its folder, has its view's rows. Returns how many those are."""
    counts = {}
    with Lake(lake).connect() as catalog:
        revisions = dict(catalog.sql("SELECT capture_id, revision FROM captures").fetchall())
        for name in only or locations_of(lake):
            view = catalog.sql(f"FROM {name}").to_arrow_table()
            counts[name] = view.num_rows
            for read in engines:
                table = read(f"{lake}/warehouse/{name}", s3)
                assert rows_of(table, view.column_names) == rows_of(view), (name, read.__name__)
                if "revision" in table.column_names:
                    pairs = zip(
                        *table.select(["capture_id", "revision"]).to_pydict().values(), strict=True
                    )
                    assert set(pairs) <= revisions.items(), name
    return counts
