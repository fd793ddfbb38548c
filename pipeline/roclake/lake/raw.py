"""The raw copy of a source: one file as `.zst`, several as `.tar.zst`, for any tool to read."""

import hashlib
import tarfile
import uuid
from collections.abc import Callable, Mapping
from concurrent.futures import CancelledError
from pathlib import Path
from threading import Event
from typing import BinaryIO

import zstandard

from roclake.schema.manifest import OriginalFile, SourceCopy, StoredFile
from roclake.support.errors import LakeError

_CHUNK_BYTES = 256 * 1024  # stays in the CPU's cache from reading to hashing to compressing
_LEVEL = 1


def describe(file: Path, key: str) -> StoredFile:
    """The manifest's entry for a local file that is to be stored under `key`."""
    with file.open("rb") as stream:
        digest = hashlib.file_digest(stream, "sha256")
        return StoredFile(path=key, size=stream.tell(), sha256=digest.hexdigest())


def pack(
    location: str,
    folder: str,
    files: Mapping[str, Path],
    target: Path,
    abandoned: Event | None = None,
) -> SourceCopy:
    """Compress a source's files, given by their names relative to `folder`, into `target`.

    Raises CancelledError once another thread sets `abandoned`.
    """
    as_tar = len(files) > 1
    originals = []
    compressor = zstandard.ZstdCompressor(level=_LEVEL)
    with target.open("wb") as stream, compressor.stream_writer(stream) as packed:

        def write(chunk: bytes) -> None:
            if abandoned and abandoned.is_set():
                raise CancelledError
            packed.write(chunk)

        for name, file in sorted(files.items()):
            if as_tar:
                header = tarfile.TarInfo(name)
                header.size = file.stat().st_size
                packed.write(header.tobuf())
            with file.open("rb") as original:
                size, sha256 = _copy(original.read, write)
            originals.append(OriginalFile(name=name, size=size, sha256=sha256))
            if as_tar:
                packed.write(bytes(-size % tarfile.BLOCKSIZE))
        if as_tar:
            packed.write(bytes(2 * tarfile.BLOCKSIZE))
    key = f"raw/{uuid.uuid4().hex}{'.tar' if as_tar else ''}.zst"
    raw = describe(target, key)
    return SourceCopy(location=location, folder=folder, files=tuple(originals), raw=raw)


def unpack(copy: SourceCopy, raw: BinaryIO, folder: Path) -> None:
    """Write a source's original files under `folder`, checking each against the manifest."""
    try:
        with zstandard.ZstdDecompressor().stream_reader(raw, closefd=False) as stream:
            if len(copy.files) == 1:
                _restore(copy.files[0], stream.read, folder)
                return
            with tarfile.open(fileobj=stream, mode="r|") as bundle:
                # The names come from the manifest, so the tar cannot choose where a file lands.
                for original, member in zip(copy.files, bundle, strict=True):
                    content = bundle.extractfile(member) if member.isfile() else None
                    if content is None:
                        raise ValueError(f"{original.name} is not a file")
                    _restore(original, content.read, folder)
    except (zstandard.ZstdError, tarfile.TarError, ValueError) as error:
        raise LakeError(
            copy.raw.path if copy.raw else copy.location,
            f"the raw copy of {copy.location} is damaged ({error})",
            "Restore the capture from an archive, or ingest its source again",
        ) from None


def _restore(original: OriginalFile, read: Callable[[int], bytes], folder: Path) -> None:
    target = folder / original.name
    target.parent.mkdir(parents=True, exist_ok=True)
    with target.open("wb") as stream:
        found = _copy(read, stream.write, limit=original.size)
    if found != (original.size, original.sha256):
        raise ValueError(f"{original.name} does not match its checksum")


def _copy(
    read: Callable[[int], bytes], write: Callable[[bytes], object], limit: float = float("inf")
) -> tuple[int, str]:
    digest, size = hashlib.sha256(), 0
    while size <= limit and (chunk := read(_CHUNK_BYTES)):
        digest.update(chunk)
        write(chunk)
        size += len(chunk)
    return size, digest.hexdigest()
