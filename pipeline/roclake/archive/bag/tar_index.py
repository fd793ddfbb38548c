"""Lists the members of a tar without reading their content.

`tarfile.open` treats a damaged header as the end, and loads an extended header of any size.
"""

import re
import tarfile
from collections.abc import Iterator
from typing import IO

from roclake.archive.bag.tags import require_inside, unsafe

_BLOCK = tarfile.BLOCKSIZE
_EXTENSIONS = (tarfile.XHDTYPE, tarfile.XGLTYPE, tarfile.GNUTYPE_LONGNAME, tarfile.GNUTYPE_LONGLINK)
_LONGEST_EXTENSION = 64 * 1024
_PAX_RECORD = re.compile(rb"^\d+ (path|size)=(.*)$", re.MULTILINE)


class BrokenTar(Exception):
    """The tar is damaged. The files before the damage can still be read."""


def tar_files(location: str, stream: IO[bytes], size: int) -> Iterator[tuple[str, int, int]]:
    """The name, offset and size of each regular file. Links and devices are refused."""
    offset, extended = 0, dict[bytes, bytes]()
    while header := _header_at(stream, offset):
        start, length = offset + _BLOCK, header.size
        if header.type not in _EXTENSIONS and extended.get(b"size", b"")[:20].isdigit():
            length = int(extended[b"size"][:20])
        if length < 0 or (header.type in _EXTENSIONS and length > _LONGEST_EXTENSION):
            raise BrokenTar(f"its header at byte {offset} is damaged")
        offset = start + length + -length % _BLOCK
        if offset > size:
            raise BrokenTar(f"it is cut short at byte {size}")
        if header.type in _EXTENSIONS:
            extended |= _parse_extension(header.type, stream.read(length))
            continue
        name = extended.get(b"path", b"").decode(errors="replace") or header.name
        name, extended = re.sub(r"^(\./)+|/$", "", name), {}
        if header.isdir() and name in ("", "."):
            continue
        require_inside(location, name)
        if header.issym() or header.islnk():
            raise unsafe(location, name, "is a link")
        if header.type in (tarfile.REGTYPE, tarfile.AREGTYPE):
            yield name, start, length
        elif not header.isdir():
            raise unsafe(location, name, "is not a regular file")
    if size < offset + 2 * _BLOCK:
        raise BrokenTar(f"it is cut short at byte {size}")
    # Some programs read past the end-of-archive marker, and would find unchecked files.
    while rest := stream.read(2**20):
        if rest.strip(b"\0"):
            raise BrokenTar(f"it has data after its end at byte {offset}")


def _header_at(stream: IO[bytes], offset: int) -> tarfile.TarInfo | None:
    stream.seek(offset)
    block = stream.read(_BLOCK)
    if len(block) < _BLOCK:
        raise BrokenTar(f"it is cut short at byte {offset + len(block)}")
    if block == bytes(_BLOCK):
        return None
    try:
        return tarfile.TarInfo.frombuf(block, "utf-8", "replace")
    except tarfile.HeaderError:
        raise BrokenTar(f"its header at byte {offset} is damaged") from None


def _parse_extension(kind: bytes, data: bytes) -> dict[bytes, bytes]:
    if kind == tarfile.GNUTYPE_LONGNAME:
        return {b"path": data.partition(b"\0")[0]}
    return dict(_PAX_RECORD.findall(data)) if kind == tarfile.XHDTYPE else {}
