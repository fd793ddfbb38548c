"""Copies and checks files of any size in bounded memory."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO

from roclake.schema.manifest import StoredFile
from roclake.storage.store import Store
from roclake.support.errors import LakeError

CHUNK_BYTES = 2**20


class DamagedFile(LakeError):
    """A file is missing, or is not what its manifest says."""


def chunks_of(stream: IO[bytes]) -> Iterator[bytes]:
    while chunk := stream.read(CHUNK_BYTES):
        yield chunk


def measure(
    chunks: Iterable[bytes], write: Callable[[bytes], object] = lambda chunk: None
) -> tuple[int, str]:
    """The total size and SHA-256 of the chunks. Each is also passed to `write`."""
    digest, size = hashlib.sha256(), 0
    for chunk in chunks:
        digest.update(chunk)
        write(chunk)
        size += len(chunk)
    return size, digest.hexdigest()


def save(chunks: Iterable[bytes], target: Path) -> tuple[int, str]:
    with target.open("wb") as stream:
        return measure(chunks, stream.write)


def checked_chunks(store: Store, file: StoredFile) -> Iterator[bytes]:
    """Stream a file of the lake. Raise DamagedFile at the end unless it matches its manifest."""
    digest, size = hashlib.sha256(), 0
    try:
        with store.open(file.path) as stream:
            for chunk in chunks_of(stream):
                digest.update(chunk)
                size += len(chunk)
                yield chunk
    except FileNotFoundError:
        raise _damaged(store, file, "missing") from None
    if (size, digest.hexdigest()) != (file.size, file.sha256):
        raise _damaged(store, file, "changed")


def fault_of(store: Store, file: StoredFile) -> str | None:
    """`missing` or `changed`, after reading all of a file; None if it is intact."""
    try:
        with store.open(file.path) as stream:
            return None if measure(chunks_of(stream)) == (file.size, file.sha256) else "changed"
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError):
        return "missing"


def _damaged(store: Store, file: StoredFile, fault: str) -> DamagedFile:
    return DamagedFile(
        store.url(file.path),
        "it is missing" if fault == "missing" else "it does not match its manifest",
        "Run `roclake verify`, which says what can be repaired",
    )
