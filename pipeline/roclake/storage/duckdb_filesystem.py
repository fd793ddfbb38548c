"""An fsspec filesystem through which DuckDB reads S3, with no extension.

DuckDB asks for each file's existence, size and mtime several times, even to define a view. Table
files are immutable, so one cached request for a file's tail answers all of those. The tail also
holds the Parquet footer, or all of a small file.
"""

from datetime import UTC, datetime
from functools import lru_cache, partial
from typing import Any

from fsspec import AbstractFileSystem
from fsspec.spec import AbstractBufferedFile

from roclake.storage.store import TABLE_FOLDERS

_TAIL_BYTES = 128 * 1024
_TAILS_KEPT = 512
_NEVER = datetime.fromtimestamp(0, UTC)


class TableFiles(AbstractFileSystem):
    """Read-only. Paths outside the lake's tables are passed through, with no cache."""

    protocol = "s3"
    cachable = False

    def __init__(self, s3: Any, root: str) -> None:
        super().__init__()
        self.s3 = s3
        self._tables = tuple(f"{self._strip_protocol(root)}/{name}/" for name in TABLE_FOLDERS)
        self.tail = lru_cache(_TAILS_KEPT)(partial(s3.read_tail, count=_TAIL_BYTES))

    def glob(self, path: str, **options: Any) -> Any:
        if self._is_table_file(path) and not set("*?[").intersection(path):
            return [self._strip_protocol(path)]
        return self.s3.glob(path, **options)

    def isfile(self, path: str) -> bool:
        return self._is_table_file(path) or bool(self.s3.isfile(path))

    def modified(self, path: str) -> Any:
        return _NEVER if self._is_table_file(path) else self.s3.modified(path)

    def info(self, path: str, **options: Any) -> Any:
        if not self._is_table_file(path):
            return self.s3.info(path, **options)
        path = self._strip_protocol(path)
        return {"name": path, "type": "file", "size": self.tail(path)[0]}

    def ls(self, path: str, detail: bool = True, **options: Any) -> Any:
        return self.s3.ls(path, detail, **options)

    def _open(self, path: str, mode: str = "rb", **_: Any) -> Any:
        if mode != "rb":
            raise PermissionError(f"s3://{path}: queries only read")
        return _File(self, path) if self._is_table_file(path) else self.s3.open(path)

    def _is_table_file(self, path: str) -> bool:
        return path.endswith(".parquet") and self._strip_protocol(path).startswith(self._tables)


class _File(AbstractBufferedFile):
    def __init__(self, fs: TableFiles, path: str) -> None:
        size, self._tail = fs.tail(path)
        super().__init__(fs, path, size=size, block_size=2**20, cache_type="readahead")

    def _fetch_range(self, start: int, end: int) -> bytes:
        boundary = self.size - len(self._tail)
        before = (
            self.fs.s3.cat_file(self.path, start, min(end, boundary)) if start < boundary else b""
        )
        return bytes(before + self._tail[max(start - boundary, 0) : max(end - boundary, 0)])
