"""A zip that only compresses the one file that it is named after, as file managers make them.

Any other zip is a bundle, which stands for a folder: `monday.zip` and `tuesday.zip` may each hold
a `kernel_trace.csv`, and those are not one file.
"""

import os
import posixpath
import stat
import struct
import zipfile
from typing import BinaryIO, cast

from roclake.formats.containers.compression import DAMAGE

MAGIC = b"PK\x03\x04"
ENDING = ".zip"
ZIP_DAMAGE = (*DAMAGE, zipfile.BadZipFile, NotImplementedError, RuntimeError, UnicodeError)
_FIRST_HEADER = struct.Struct("<4s22xH2x")


def open_zip(stream: BinaryIO) -> zipfile.ZipFile:
    """zipfile trusts the directory, and a bad seek would pass for the disk's fault."""
    size = stream.seek(0, os.SEEK_END)
    packed = zipfile.ZipFile(stream)
    if not all(0 <= info.header_offset < size for info in packed.infolist()):
        raise zipfile.BadZipFile("its directory points outside the file")
    if not all(info.filename for info in packed.infolist()):
        raise zipfile.BadZipFile("a member has no name")
    return packed


def is_litter(member: str) -> bool:
    """The metadata that macOS adds for each file that it packs."""
    return "__MACOSX" in member or posixpath.basename(member).startswith("._")


def sole_member(path: str, stream: BinaryIO) -> str | None:
    """The name of the file that `x.csv.zip` or `x.zip` stands for; None if it is no such zip."""
    stem = posixpath.basename(path).lower().removesuffix(ENDING)
    try:
        # The first header settles most, and spares a packed folder the reading of its directory.
        magic, length = _FIRST_HEADER.unpack(stream.read(_FIRST_HEADER.size))
        first = stream.read(length).decode(errors="replace") if magic == MAGIC else "/"
        if "/" in first and not is_litter(first):
            return None
        with open_zip(stream) as packed:
            [info] = [info for info in packed.infolist() if not is_litter(info.filename)]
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
