"""A text file as UTF-8, in blocks of whole lines."""

import codecs
from collections.abc import Iterator
from json import detect_encoding
from pathlib import Path
from typing import BinaryIO

from roclake.formats.toolkit.csv.header import Header
from roclake.settings.caps import MIB
from roclake.support.errors import CaptureRefused

BLOCK_BYTES = 4 * MIB
_LONGEST_LINE_MIB = 16


def line_blocks(path: Path, origin: str, header: Header, block_bytes: int) -> Iterator[bytes]:
    """The lines after the header. Only the last block can lack a final line feed."""
    rest, skip = b"", header.line
    for chunk in _utf8_chunks(path, origin, block_bytes):
        data = rest + (chunk.replace(b"\r", b"\n") if header.line_end == "\r" else chunk)
        start, end = 0, data.rfind(b"\n") + 1
        while skip and start < end:
            start, skip = data.index(b"\n", start) + 1, skip - 1
        if start < end:
            yield data[start:end]
        rest = data[end:]
        if len(rest) > _LONGEST_LINE_MIB * MIB:
            raise CaptureRefused(
                origin,
                f"a line is over {_LONGEST_LINE_MIB} MiB long",
                "The file is damaged: copy it again",
            )
    if rest and not skip:
        yield rest


def _utf8_chunks(path: Path, origin: str, size: int) -> Iterator[bytes]:
    with path.open("rb") as stream:
        encoding = detect_encoding(stream.read(4))
        stream.seek(0)
        chunks = iter(lambda: _read_to_a_line_end(stream, size), b"")
        if encoding.startswith("utf-8"):
            yield from chunks
            return
        try:
            for text in codecs.iterdecode(chunks, encoding):
                yield text.encode()
        except UnicodeError:
            raise CaptureRefused(
                origin,
                f"its {encoding.upper()} text is cut short or damaged before byte {stream.tell()}",
                "Copy the file again, or save it as UTF-8",
            ) from None


def _read_to_a_line_end(stream: BinaryIO, size: int) -> bytes:
    """Find the line end first, which avoids copying every block twice."""
    start = stream.tell()
    stream.seek(start + size)
    size += len(stream.readline(size))
    stream.seek(start)
    return stream.read(size)
