"""Writes a table's Parquet files, uploads them, and lists them in the catalog."""

import shutil
import uuid
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import duckdb
import pyarrow as pa

from roclake.lake.engine import literal
from roclake.lake.warehouse.tables import FOLDER
from roclake.storage.store import Store

MONTH = "coalesce(strftime(captured_at, '%Y-%m'), 'undated')"


class DataFile(NamedTuple):
    """A row of `_warehouse_files`."""

    view_name: str
    part: str
    path: str
    size: int


def write_parts(
    catalog: duckdb.DuckDBPyConnection, store: Store, name: str, rows: str, folder: Path
) -> list[DataFile]:
    """Write the query `rows` in one pass, with separate files for each value of its `_part`."""
    from roclake.lake.warehouse.schemas import parquet_options, select_list  # slow to import

    target = folder / name
    catalog.execute(
        f"COPY (SELECT {select_list(name)}, _part FROM ({rows})) TO {literal(str(target))} "
        f"({parquet_options(name)}, PARTITION_BY _part)"
    )
    files = {file: file.parent.name.removeprefix("_part=") for file in target.glob("*/*.parquet")}
    uploaded = _upload(store, name, files)
    shutil.rmtree(target, ignore_errors=True)
    return uploaded


def write_part(
    connection: duckdb.DuckDBPyConnection, store: Store, name: str, rows: str, part: str, file: Path
) -> list[DataFile]:
    """Write the query `rows` to one file, in order. It is left out if it is empty."""
    from roclake.lake.warehouse.schemas import parquet_options, select_list

    [(count,)] = connection.execute(
        f"COPY (SELECT {select_list(name)} FROM ({rows})) TO {literal(str(file))} "
        f"({parquet_options(name)})"
    ).fetchall()
    return _upload(store, name, {file: part} if count else {})


def list_files(catalog: duckdb.DuckDBPyConnection, files: Iterable[DataFile]) -> None:
    if rows := [file._asdict() for file in files]:
        catalog.from_arrow(pa.Table.from_pylist(rows)).insert_into("_warehouse_files")


def _upload(store: Store, name: str, parts: Mapping[Path, str]) -> list[DataFile]:
    keys = {
        f"{FOLDER}/{name}/data/{part.partition('_')[0]}-{uuid.uuid4().hex[:16]}.parquet": file
        for file, part in parts.items()
    }
    store.put(keys)
    return [DataFile(name, parts[file], key, file.stat().st_size) for key, file in keys.items()]
