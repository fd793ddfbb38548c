"""The queries in queries/, and the tables that pass values to them."""

from collections.abc import Iterable
from functools import cache
from importlib.resources import files
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from roclake.lake.catalog_schema import ORIGINALS
from roclake.lake.engine import literal, no_glob
from roclake.report.dashboard.comparisons import BASELINE_CAPTURE
from roclake.report.rows import Catalog

# A cast from TIMESTAMPTZ would consult the calendar of the time zone for every row.
_NIGHT = "make_timestamp(epoch_us(captured_at))::DATE"
MONTH = f"(year({_NIGHT}) * 100 + month({_NIGHT}))"


@cache
def query(name: str) -> str:
    text = (files("roclake.report.dashboard") / "queries" / f"{name}.sql").read_text("utf-8")
    for part in ("grouped_changes", "panels"):
        if f"{{{part}}}" in text:
            text = text.replace(f"{{{part}}}", query(part))
    text = text.replace("{originals}", ORIGINALS).replace("{baseline_capture}", BASELINE_CAPTURE)
    return text.replace("{month}", MONTH).replace("{night}", _NIGHT)


def give(catalog: Catalog, table: str, column: str, texts: Iterable[str]) -> None:
    catalog.register(table, pa.table({column: pa.array(list(texts), pa.string())}))


def keep(catalog: Catalog, table: str, select: str, parameters: object = None) -> None:
    catalog.execute(f"CREATE OR REPLACE TEMP TABLE {table} AS {select}", parameters)


def parquet(paths: Iterable[Path]) -> str:
    listed = ", ".join(literal(no_glob(str(path))) for path in paths)
    return f"read_parquet([{listed}], hive_partitioning = false)"


def as_parquet(catalog: Catalog, select: str) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(catalog.sql(select).to_arrow_table(), sink, compression="zstd")
    return bytes(sink.getvalue())
