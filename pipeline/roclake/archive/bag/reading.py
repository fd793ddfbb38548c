"""Lists and reads the files of a bag in a folder or a tar, within the caps."""

import os
import stat
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

from fsspec.core import strip_protocol

from roclake.archive.bag.tags import TAGS, ArchiveRefused, unsafe
from roclake.archive.bag.tar_index import BrokenTar, tar_files
from roclake.formats.compression import is_compressed
from roclake.lake.checksums import CHUNK_BYTES, chunks_of
from roclake.settings import Settings
from roclake.settings.caps import GIB, MIB
from roclake.storage.locations import filesystem, is_local

_READ_AHEAD_BYTES = 4 * MIB


class Container(ABC):
    def __init__(self, location: str, fs: Any, settings: Settings) -> None:
        self.location, self._fs, self._caps = location, fs, settings.archive
        self.sizes: dict[str, int] = {}
        """The size of every file, in the order that is fastest to read."""
        self.fault: str | None = None
        """Damage to the container itself."""
        self._total = 0

    @abstractmethod
    def chunks(self, path: str) -> Iterator[bytes]: ...

    def read(self, path: str) -> bytes:
        """Read a metadata file, such as a manifest, into memory."""
        if self.sizes[path] > self._caps.max_manifest_mib * MIB:
            found = f"the {self.sizes[path]} bytes of {path}"
            raise self._over(found, f"{self._caps.max_manifest_mib:g} MiB", "max_manifest_mib")
        return b"".join(self.chunks(path))

    def _add(self, path: str, size: int) -> None:
        if path in self.sizes:
            raise unsafe(self.location, path, "is listed twice")
        self.sizes[path] = size
        self._total += size
        if len(self.sizes) > self._caps.max_files:
            raise self._over("its files", str(self._caps.max_files), "max_files")
        if self._total > self._caps.max_gib * GIB:
            raise self._over("its files", f"{self._caps.max_gib:g} GiB", "max_gib")

    def _over(self, found: str, limit: str, cap: str) -> ArchiveRefused:
        return ArchiveRefused(
            self.location,
            f"{found} are over the limit of {limit} for one archive",
            f"If you trust it, raise archive.{cap} in the settings",
        )


class _Folder(Container):
    def __init__(self, location: str, fs: Any, settings: Settings) -> None:
        super().__init__(location, fs, settings)
        for path, size in self._local_files() if is_local(location) else self._remote_files():
            self._add(path, size)

    def chunks(self, path: str) -> Iterator[bytes]:
        with _open(self._fs, f"{self.location}/{path}") as stream:
            yield from chunks_of(stream)

    def _local_files(self) -> Iterator[tuple[str, int]]:
        folders = [""]
        while folders:
            folder = folders.pop()
            for name in sorted(os.listdir(f"{self.location}/{folder}")):
                path = folder + name
                found = os.lstat(f"{self.location}/{path}")
                if stat.S_ISDIR(found.st_mode):
                    folders.append(f"{path}/")
                elif stat.S_ISREG(found.st_mode):
                    yield path, found.st_size
                else:
                    fault = "is a link" if stat.S_ISLNK(found.st_mode) else "is not a regular file"
                    raise unsafe(self.location, path, fault)

    def _remote_files(self) -> Iterator[tuple[str, int]]:
        start = len(strip_protocol(self.location)) + 1
        for path, info in self._fs.find(self.location, detail=True).items():
            if info.get("islink") or info["type"] == "link":
                raise unsafe(self.location, path[start:], "is a link")
            if info["type"] == "file" and not path.endswith("/"):
                yield path[start:], info["size"]


class _Tar(Container):
    def __init__(self, location: str, fs: Any, settings: Settings, stream: IO[bytes]) -> None:
        super().__init__(location, fs, settings)
        self._stream, self._offsets = stream, {}
        if is_compressed(head := stream.read(512)) and head[257:262] != b"ustar":
            raise ArchiveRefused(location, "it is compressed", "Unpack it to a .tar or a folder")
        try:
            for name, offset, size in tar_files(location, stream, stream.seek(0, os.SEEK_END)):
                self._add(name, size)
                self._offsets[name] = offset
        except BrokenTar as broken:
            self.fault = str(broken)
        # A bag is packed with its folder, but people also pack it from inside.
        tops = [name.partition("/") for name in self.sizes]
        folder = next((f"{top}/" for top, _, rest in tops if rest in TAGS), "")
        self.sizes = {_within(name, folder): size for name, size in self.sizes.items()}
        self._offsets = {_within(name, folder): at for name, at in self._offsets.items()}

    def chunks(self, path: str) -> Iterator[bytes]:
        offset, size = self._offsets[path], self.sizes[path]
        for done in range(0, size, CHUNK_BYTES):
            self._stream.seek(offset + done)
            yield self._stream.read(min(CHUNK_BYTES, size - done))


@contextmanager
def open_container(location: str, settings: Settings) -> Iterator[Container]:
    fs = filesystem(location, settings)
    if fs.isdir(location):
        yield _Folder(location, fs, settings)
    elif fs.isfile(location):
        with _open(fs, location) as stream:
            yield _Tar(location, fs, settings, stream)
    else:
        raise ArchiveRefused(location, "there is no such file or folder", "Check the path")


def _open(fs: Any, location: str) -> IO[bytes]:
    if is_local(location):
        return open(location, "rb")
    stream: IO[bytes] = fs.open(location, "rb", block_size=_READ_AHEAD_BYTES)
    return stream


def _within(name: str, folder: str) -> str:
    return name[len(folder) :] if name.startswith(folder) else f"../{name}"
