"""A lake in object storage, where each write of a key is whole or absent."""

import posixpath
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, cast

from pipeline.lake.store import Stat, Store


class ObjectStore(Store):
    def open(self, key: str) -> BinaryIO:
        return cast(BinaryIO, self.fs.open(self.url(key), "rb"))

    def read(self, key: str) -> bytes:
        return cast(bytes, self.fs.cat_file(self.url(key)))

    def fetch(self, key: str, target: Path) -> Path:
        self.fs.get_file(self.url(key), str(target))
        return target

    def stat(self, key: str) -> Stat | None:
        try:
            return _stat(self.fs.info(self.url(key)))
        except FileNotFoundError:
            return None

    def names(self, folder: str) -> list[str]:
        return sorted(posixpath.basename(key) for key in self.walk(folder))

    def walk(self, folder: str) -> dict[str, Stat]:
        start = len(self.fs._strip_protocol(self.root)) + 1
        found = self.fs.find(self.url(folder), detail=True)
        return {path[start:]: _stat(info) for path, info in found.items()}

    def put(self, files: Mapping[str, Path]) -> None:
        for key, file in files.items():
            self.fs.put_file(str(file), self.url(key))

    def create(self, key: str, data: bytes) -> None:
        self.fs.pipe_file(self.url(key), data, mode="create")

    def replace(self, key: str, data: bytes) -> None:
        self.fs.pipe_file(self.url(key), data)

    def swap(self, key: str, file: Path, expected_version: str | None) -> bool:
        current = self.stat(key)
        if (current and current.version) != expected_version:
            return False
        self.fs.put_file(str(file), self.url(key))
        return True

    def delete(self, key: str) -> None:
        with suppress(FileNotFoundError):
            self.fs.rm_file(self.url(key))


def _stat(info: dict[str, Any]) -> Stat:
    modified = info.get("LastModified") or info["created"]
    seconds = modified if isinstance(modified, float) else modified.timestamp()
    return Stat(info["size"], seconds, str(info.get("ETag", seconds)))
