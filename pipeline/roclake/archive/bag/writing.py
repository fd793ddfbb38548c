"""Streams a bag's members to a folder or a tar. Nothing that exists is ever replaced."""

import posixpath
import tarfile
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from fsspec.core import strip_protocol

from roclake.archive.bag.tags import DECLARATION, BagMember
from roclake.settings import Settings
from roclake.storage.locations import filesystem, is_local
from roclake.support.atomic_files import create_file, is_taken, staged
from roclake.support.errors import UsageError

# An upload to these is atomic. Other stores need a temporary file and a rename.
_OBJECT_STORES = ("s3", "s3a", "gs", "gcs")
_SMALLEST_PART_BYTES = 8 * 2**20
_MAX_PARTS = 9000


def is_tar(location: str) -> bool:
    return location.lower().endswith(".tar")


def write_bag(location: str, members: Sequence[BagMember], settings: Settings) -> None:
    if is_local(location):
        _write_locally(Path(location), members)
        return
    fs = filesystem(location, settings)
    if not is_tar(location):
        _upload_folder(fs, location, members)
        return
    if fs.exists(location):
        raise _taken(location)
    with upload(fs, location, sum(member.size + 2048 for member in members)) as stream:
        _write_tar(stream, location, members)


@contextmanager
def upload(fs: Any, url: str, size: int) -> Iterator[IO[bytes]]:
    """A stream to a remote file, which appears only if the block succeeds."""
    if url.partition("://")[0] in _OBJECT_STORES:
        part_bytes = max(_SMALLEST_PART_BYTES, size // _MAX_PARTS)
        stream = fs.open(url, "wb", block_size=part_bytes, autocommit=False)
        try:
            with stream:
                yield stream
            stream.commit()
        except BaseException:
            with suppress(Exception):
                stream.discard()
            raise
        return
    folder = posixpath.dirname(url)
    partial = f"{folder}/.roclake-{uuid.uuid4().hex[:16]}.partial"
    fs.makedirs(folder, exist_ok=True)
    try:
        with fs.open(partial, "wb") as stream:
            yield stream
        fs.mv(partial, url)
    except BaseException:
        with suppress(OSError):
            fs.rm_file(partial)
        raise


def _write_locally(target: Path, members: Sequence[BagMember]) -> None:
    if is_taken(target) or (is_tar(target.name) and target.exists()):
        raise _taken(str(target))
    with staged(target) as new:
        if is_tar(target.name):
            private = any(member.private for member in members)
            with open(create_file(new, private=private), "wb") as stream:
                _write_tar(stream, str(target), members)
            return
        for member in members:
            with open(create_file(new / member.path, private=member.private), "wb") as stream:
                stream.writelines(member.content())


def _upload_folder(fs: Any, url: str, members: Sequence[BagMember]) -> None:
    """A remote folder has no atomic rename, so the declaration is uploaded last."""
    start = len(strip_protocol(url)) + 1
    present = {path[start:] for path in fs.find(url) if not path.endswith((".partial", "/"))}
    # Files are named after their content, so an interrupted upload can be retried.
    if DECLARATION in present or present - {member.path for member in members}:
        raise _taken(url)
    for member in members:
        with upload(fs, f"{url}/{member.path}", member.size) as stream:
            for chunk in member.content():
                stream.write(chunk)


def _write_tar(stream: IO[bytes], location: str, members: Sequence[BagMember]) -> None:
    folder = posixpath.basename(location)[:-4].strip(".").replace("\\", "_") or "archive"
    now = int(time.time())
    for member in members:
        header = tarfile.TarInfo(f"{folder}/{member.path}")
        header.size, header.mtime = member.size, now
        header.mode = 0o640 if member.private else 0o644
        # A GNU header holds a large size without the extra block that PAX needs.
        stream.write(header.tobuf(tarfile.GNU_FORMAT, "utf-8"))
        for chunk in member.content():
            stream.write(chunk)
        stream.write(bytes(-member.size % tarfile.BLOCKSIZE))
    stream.write(bytes(2 * tarfile.BLOCKSIZE))


def _taken(location: str) -> UsageError:
    return UsageError(
        location, "it exists already, and an archive never replaces anything", "Choose another path"
    )
