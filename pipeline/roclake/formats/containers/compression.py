"""Single-file compression, told by content."""

import bz2
import gzip
import io
import lzma
import zlib
from collections.abc import Callable
from typing import BinaryIO, cast

import pyarrow as pa

# What a decompressor raises on a stream that is cut or corrupt.
DAMAGE = (EOFError, zlib.error, lzma.LZMAError, OSError)


def _unzstd(stream: BinaryIO) -> object:
    """Arrow's `read` leaks its buffer on damage. This calls `readinto`, and reads nothing ahead."""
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
    """Wrap a stream that starts with `head` so that it reads one layer unpacked."""
    [opener] = [opener for magic, opener in _OPENERS.items() if head.startswith(magic)]
    return cast(BinaryIO, opener(stream))
