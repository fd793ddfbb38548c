"""Single-file compression: gzip, zstd, xz, bzip2, and a zip named after its only member.

Any other zip is a bundle, which is read as a folder: `monday.zip` and `tuesday.zip` may each hold
a different `kernel_trace.csv`.
"""

import bz2
import gzip
import io
import lzma
import os
import posixpath
import stat
import struct
import zipfile
import zlib
from collections.abc import Callable
from typing import BinaryIO, cast

import pyarrow as pa

# What a decompressor raises on a stream that is truncated or corrupt.
DAMAGE = (EOFError, zlib.error, lzma.LZMAError, OSError)

ZIP_MAGIC = b"PK\x03\x04"
ZIP_ENDING = ".zip"
ZIP_DAMAGE = (*DAMAGE, zipfile.BadZipFile, NotImplementedError, RuntimeError, UnicodeError)
_FIRST_HEADER = struct.Struct("<4s22xH2x")


def _unzstd(stream: BinaryIO) -> object:
    """Arrow's `read` leaks its buffer on an error, so use `readinto`, without read-ahead."""
    return io.BufferedReader(pa.CompressedInputStream(stream, "zstd"), buffer_size=1)


_OPENERS: dict[bytes, Callable[[BinaryIO], object]] = {
    b"\x1f\x8b": lambda stream: gzip.GzipFile(fileobj=stream, mode="rb"),
    b"\x28\xb5\x2f\xfd": _unzstd,
    b"\xfd7zXZ\x00": lzma.LZMAFile,
    **dict.fromkeys((b"BZh%d1AY&" % level for level in range(1, 10)), bz2.BZ2File),
}


def is_compressed(head: bytes) -> bool:
    return head.startswith(tuple(_OPENERS))


def decompressing(stream: BinaryIO, head: bytes) -> BinaryIO:
    """Wrap a stream that starts with `head` to decompress one layer."""
    [opener] = [opener for magic, opener in _OPENERS.items() if head.startswith(magic)]
    return cast(BinaryIO, opener(stream))


def open_zip(stream: BinaryIO) -> zipfile.ZipFile:
    """Validate the central directory, since a bad offset would look like a disk error."""
    size = stream.seek(0, os.SEEK_END)
    packed = zipfile.ZipFile(stream)
    if not all(0 <= info.header_offset < size for info in packed.infolist()):
        raise zipfile.BadZipFile("its directory points outside the file")
    if not all(info.filename for info in packed.infolist()):
        raise zipfile.BadZipFile("a member has no name")
    return packed


def is_macos_metadata(member: str) -> bool:
    """Whether it is a metadata file that macOS adds to an archive."""
    return "__MACOSX" in member or posixpath.basename(member).startswith("._")


def sole_member(path: str, stream: BinaryIO) -> str | None:
    """The only member of `x.csv.zip` or `x.zip`, if the zip is named after it; else None."""
    stem = posixpath.basename(path).lower().removesuffix(ZIP_ENDING)
    try:
        # The first local header rules out most zips without reading the central directory.
        magic, length = _FIRST_HEADER.unpack(stream.read(_FIRST_HEADER.size))
        first = stream.read(length).decode(errors="replace") if magic == ZIP_MAGIC else "/"
        if "/" in first and not is_macos_metadata(first):
            return None
        with open_zip(stream) as packed:
            [info] = [info for info in packed.infolist() if not is_macos_metadata(info.filename)]
            packed.open(info).close()
    except (*ZIP_DAMAGE, ValueError, struct.error) as error:
        if getattr(error, "errno", None):
            raise
        return None
    name = info.filename.lower()
    is_named = stem in (name, posixpath.splitext(name)[0]) and "/" not in name and name != ".."
    return info.filename if is_named and not stat.S_ISLNK(info.external_attr >> 16) else None


def unzipping(stream: BinaryIO, member: str) -> BinaryIO:
    return cast(BinaryIO, open_zip(stream).open(member))
