"""Random access to a member of a zip or tar, which is unpacked only as far as it is read."""

import io
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from roclake.formats.containers.bundles import BundleMember, UnpackBudget
from roclake.settings.caps import MIB

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

_FREE_BYTES = 32 * MIB
"""How much of a member may be unpacked to recognize it, before it counts against the caps."""


class SpooledMember:
    def __init__(self, member: BundleMember, path: Path, budget: UnpackBudget) -> None:
        self._member, self._path, self._budget = member, path, budget
        self._unpacked, self._is_counted = 0, False
        self._error: Exception | None = None
        path.touch()

    def open(self) -> BinaryIO:
        return io.BufferedReader(_Stream(self._path, self._member.size, self.unpack))

    def count(self) -> None:
        """Count the whole member against the caps, once."""
        if not self._is_counted:
            self._is_counted = True
            self._budget.spend(size=self._member.size)

    def unpack(self, size: int) -> None:
        """Extend the file to `size` bytes. An error is raised again, in case a reader caught it."""
        if self._error:
            raise self._error
        size = min(size, self._member.size)
        if size <= self._unpacked:
            return
        try:
            if size > _FREE_BYTES:
                self.count()
            with self._path.open("ab") as file:
                while chunk := self._member.content.read(min(MIB, size - self._unpacked)):
                    self._unpacked += file.write(chunk)
        except Exception as error:
            self._error = error
            raise


class _Stream(io.RawIOBase):
    def __init__(self, path: Path, size: int, unpack: Callable[[int], None]) -> None:
        self._file, self._size, self._unpack = io.FileIO(path), size, unpack

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if whence == os.SEEK_END:
            return self._file.seek(self._size + offset)
        return self._file.seek(offset, whence)

    def readinto(self, buffer: "WriteableBuffer") -> int | None:
        self._unpack(self._file.tell() + memoryview(buffer).nbytes)
        return self._file.readinto(buffer)

    def close(self) -> None:
        self._file.close()
        super().close()
