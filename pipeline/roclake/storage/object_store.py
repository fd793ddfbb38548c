"""A lake in S3. Each write of a key is atomic."""

import errno
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO, cast

from roclake.storage.store import Stat, Store
from roclake.support.atomic_files import temporary_name
from roclake.support.errors import LakeError

_UPLOADS_AT_ONCE = 4


class ObjectStore(Store):
    def require_safe_writes(self) -> None:
        _require_conditional_writes(self.fs, self.root)

    def open(self, key: str) -> BinaryIO:
        return cast(BinaryIO, self.fs.open(self.url(key), "rb", block_size=8 * 2**20))

    def read(self, key: str) -> bytes:
        return cast(bytes, self.fs.cat_file(self.url(key)))

    def fetch(self, key: str, target: Path) -> Path:
        try:
            self.fs.get_file(self.url(key), str(target))
        except OSError:
            target.unlink(missing_ok=True)
            raise
        return target

    def stat(self, key: str) -> Stat | None:
        try:
            found = self.fs.request("head_object", self.url(key))
        except FileNotFoundError:
            return None
        return _stat(found["ContentLength"], found)

    def names(self, folder: str) -> list[str]:
        names = (key[len(folder) + 1 :] for key, _ in self._list(folder))
        return sorted(name for name in names if name[0] != "." and "/" not in name)

    def walk(self, folder: str) -> dict[str, Stat]:
        return {key: _stat(found["Size"], found) for key, found in self._list(folder)}

    def put(self, files: Mapping[str, Path]) -> None:
        with ThreadPoolExecutor(_UPLOADS_AT_ONCE) as pool:
            list(pool.map(self.fs.upload, files.values(), map(self.url, files)))

    def create(self, key: str, data: bytes) -> None:
        self.require_safe_writes()
        self.fs.put_bytes(self.url(key), data, IfNoneMatch="*")

    def replace(self, key: str, data: bytes) -> None:
        self.fs.put_bytes(self.url(key), data)

    def swap(self, key: str, file: Path, expected_version: str | None) -> bool:
        """If the response is lost, the retry fails its ETag check and returns False."""
        self.require_safe_writes()
        condition = {"IfMatch": expected_version} if expected_version else {"IfNoneMatch": "*"}
        try:
            self.fs.upload(file, self.url(key), **condition)
        except FileExistsError:
            return False
        except FileNotFoundError:
            # Amazon S3 answers 404 to If-Match on a deleted key.
            current = self.stat(key)
            if (current and current.version) == expected_version:
                raise
            return False
        return True

    def delete(self, key: str) -> None:
        with suppress(FileNotFoundError):
            self.fs.request("delete_object", self.url(key))

    def _list(self, folder: str) -> Iterator[tuple[str, dict[str, Any]]]:
        root = self.root.removeprefix("s3://").partition("/")[2]
        start = len(root) + 1 if root else 0
        return ((found["Key"][start:], found) for found in self.fs.objects(self.url(folder)))


def _stat(size: int, found: dict[str, Any]) -> Stat:
    return Stat(size, found["LastModified"].timestamp(), found["ETag"])


@lru_cache(maxsize=8)
def _require_conditional_writes(fs: Any, root: str) -> None:
    """Probe with real writes, since some stores accept the headers and ignore them."""
    url = f"{root}/state/{temporary_name()}"

    def writes(**condition: str) -> bool:
        try:
            fs.put_bytes(url, b"probe", **condition)
        except FileExistsError:
            return False
        return True

    try:
        version = fs.put_bytes(url, b"probe")["ETag"]
    except FileNotFoundError:
        raise LakeError(root, "its bucket does not exist", "Create the bucket first") from None
    try:
        is_safe = (
            not writes(IfNoneMatch="*")
            and not writes(IfMatch=f'"{"0" * 32}"')
            and writes(IfMatch=version)
        )
    except OSError as error:
        if error.errno != errno.ENOSYS:
            raise
        is_safe = False
    finally:
        with suppress(OSError):
            fs.request("delete_object", url)
    if not is_safe:
        raise LakeError(
            root,
            "this store lacks conditional writes (If-None-Match and If-Match), "
            "so two writers could overwrite each other's work",
            "Upgrade the store, or put the lake elsewhere; it can still hold sources and archives",
        )
