"""The few storage operations that a lake needs. Keys are paths relative to its root."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

MARKER = "lake.json"
TABLE_FOLDERS = ("tables", "warehouse")
"""Where the Parquet files of the views are. None is ever overwritten."""


@dataclass(frozen=True)
class Stat:
    size: int
    modified: float
    """Seconds since the epoch."""
    version: str
    """The ETag, or the inode and mtime of a local file. It changes when the file is replaced."""


class Store(ABC):
    """A missing key raises FileNotFoundError, and any other failure some OSError."""

    def __init__(self, root: str, fs: Any = None) -> None:
        self.root = root
        self.fs = fs
        """The fsspec filesystem of a remote store."""

    def url(self, key: str) -> str:
        return f"{self.root}/{key}"

    def read(self, key: str) -> bytes:
        with self.open(key) as stream:
            return stream.read()

    @abstractmethod
    def require_safe_writes(self) -> None:
        """Raise LakeError unless `create` and `swap` are safe against concurrent writers."""

    @abstractmethod
    def open(self, key: str) -> BinaryIO: ...

    @abstractmethod
    def fetch(self, key: str, target: Path) -> Path:
        """Download a key to `target` and return that path. A local key returns its own path."""

    @abstractmethod
    def stat(self, key: str) -> Stat | None: ...

    @abstractmethod
    def names(self, folder: str) -> list[str]:
        """Names of the files in a flat folder, sorted; none if the folder is absent."""

    @abstractmethod
    def walk(self, folder: str) -> dict[str, Stat]:
        """Every file under a folder, by key, left-over temporary files included."""

    @abstractmethod
    def put(self, files: Mapping[str, Path]) -> None:
        """Copy local files to new keys, durably. The copy is not atomic."""

    @abstractmethod
    def create(self, key: str, data: bytes) -> None:
        """Create a key atomically if it is absent. After an OSError, read it to see who won."""

    @abstractmethod
    def replace(self, key: str, data: bytes) -> None:
        """Write a key atomically, replacing any old content."""

    @abstractmethod
    def swap(self, key: str, file: Path, expected_version: str | None) -> bool:
        """Compare and swap: replace a key atomically if it still has `expected_version`."""

    @abstractmethod
    def delete(self, key: str) -> None:
        """Delete a key if it exists."""
