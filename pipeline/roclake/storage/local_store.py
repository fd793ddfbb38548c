"""A lake on a local or network filesystem.

fsspec's local filesystem has neither an atomic create nor fsync, so writes use the OS directly.
"""

import errno
import fcntl
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from roclake.storage.store import MARKER, Stat, Store
from roclake.support.atomic_files import (
    OWNER_AND_GROUP,
    atomic_file,
    fsync,
    temporary_beside,
    temporary_name,
)
from roclake.support.errors import LakeError

_UNSUPPORTED = (errno.EPERM, errno.ENOSYS, errno.EOPNOTSUPP, errno.ENOLCK)


class LocalStore(Store):
    def require_safe_writes(self) -> None:
        _make_folder(self.root)
        first, second = (Path(self.root, temporary_name()) for _ in range(2))
        try:
            with first.open("xb") as probe:
                try:
                    os.link(first, second)
                    fcntl.flock(probe, fcntl.LOCK_EX)
                except OSError as error:
                    if error.errno not in _UNSUPPORTED:
                        raise
                    raise LakeError(
                        self.root,
                        f"its filesystem lacks hard links or locks ({error.strerror}), "
                        "so two writers could overwrite each other's work",
                        "Move the lake; for a mounted bucket, give its s3:// URL",
                    ) from None
        finally:
            first.unlink(missing_ok=True)
            second.unlink(missing_ok=True)

    def open(self, key: str) -> BinaryIO:
        return open(self.url(key), "rb")

    def fetch(self, key: str, target: Path) -> Path:
        return Path(self.url(key)).resolve(strict=True)

    def stat(self, key: str) -> Stat | None:
        try:
            found = os.stat(self.url(key))
        except (FileNotFoundError, NotADirectoryError):
            return None
        return Stat(found.st_size, found.st_mtime, f"{found.st_ino}:{found.st_mtime_ns}")

    def names(self, folder: str) -> list[str]:
        try:
            return sorted(name for name in os.listdir(self.url(folder)) if name[0] != ".")
        except FileNotFoundError:
            return []

    def walk(self, folder: str) -> dict[str, Stat]:
        keys = (
            f"{parent[len(self.root) + 1 :]}/{name}".lstrip("/")
            for parent, _, names in os.walk(self.url(folder), onerror=_raise_unless_missing)
            for name in names
        )
        return {key: stat for key in keys if (stat := self.stat(key))}

    def put(self, files: Mapping[str, Path]) -> None:
        unsynced = []
        for key, file in files.items():
            target = self.url(key)
            unsynced += [target, *self._make_folder_for(key)]
            mode = OWNER_AND_GROUP if key.startswith("raw/") else 0o666
            os.close(os.open(target, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode))
            shutil.copyfile(file, target)
        # Syncing after all the copies lets one journal commit cover them.
        for path in dict.fromkeys(unsynced):
            fsync(path)

    def create(self, key: str, data: bytes) -> None:
        with self._in_synced_folder(key) as path, atomic_file(path, replace=False) as temporary:
            temporary.write_bytes(data)

    def replace(self, key: str, data: bytes) -> None:
        with self._in_synced_folder(key) as path, atomic_file(path) as temporary:
            temporary.write_bytes(data)

    def swap(self, key: str, file: Path, expected_version: str | None) -> bool:
        with self._in_synced_folder(key) as path, temporary_beside(path) as temporary:
            shutil.copyfile(file, temporary)
            fsync(temporary)
            with self._locked():
                current = self.stat(key)
                if (current and current.version) != expected_version:
                    return False
                # DuckDB would replay the old file's write-ahead log over the new one.
                self.delete(f"{key}.wal")
                os.replace(temporary, path)
        return True

    def delete(self, key: str) -> None:
        with suppress(FileNotFoundError):
            os.unlink(self.url(key))

    @contextmanager
    def _in_synced_folder(self, key: str) -> Iterator[Path]:
        """Yield the key's path. Create its folders first, and fsync them afterwards."""
        changed = self._make_folder_for(key)
        yield Path(self.url(key))
        for path in changed:
            fsync(path)

    def _make_folder_for(self, key: str) -> list[str]:
        # If the lake is not mounted, commits would go to the empty mount point and be lost.
        if key != MARKER and not os.path.exists(self.url(MARKER)):
            raise OSError(errno.ENODEV, "the lake is not there; is it mounted?", self.root)
        return _make_folder(os.path.dirname(self.url(key)))

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with open(self.url(".lock"), "ab") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield


def _make_folder(folder: str) -> list[str]:
    """Create a folder. Return the folders to fsync so that a new file in it is durable."""
    if os.path.isdir(folder):
        return [folder]
    changed = _make_folder(os.path.dirname(folder))
    with suppress(FileExistsError):
        os.mkdir(folder)
    return [folder, *changed]


def _raise_unless_missing(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError):
        raise error
