"""What an ingest would cost if reading its format were free."""

import hashlib
import time

import zstandard

from roclake.lake.parquet import TableFile, read_batches
from roclake.schema.tables import TABLES


def floor(source, lake, target):
    """CPU seconds to read, hash and compress the source, and to write its rows as Parquet."""
    tables = [
        (table, list(read_batches(path, table, table.file_schema.names)))
        for table in TABLES.values()
        for path in (lake / "tables" / table.name).rglob("*.parquet")
    ]
    started, digest = time.process_time(), hashlib.sha256()
    compressor = zstandard.ZstdCompressor(level=1)
    with source.open("rb") as stream, compressor.stream_writer(target.open("wb")) as packed:
        while chunk := stream.read(2**20):
            digest.update(chunk)
            packed.write(chunk)
    for table, batches in tables:
        file = TableFile(table, target)
        for batch in batches:
            file.append(batch)
        file.finish()
    return time.process_time() - started
