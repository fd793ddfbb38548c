"""Zip and tar files that hold captures. Their links are resolved by name, never made on disk."""

import posixpath
import re
import stat
import tarfile
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import accumulate
from pathlib import Path
from typing import IO

from roclake.formats.compression import (
    ZIP_DAMAGE,
    ZIP_MAGIC,
    decompressing,
    is_compressed,
    open_zip,
)
from roclake.formats.listing import Match
from roclake.formats.probe import Probe
from roclake.settings.caps import GIB, MIB, Caps, how_to_raise
from roclake.support.errors import CaptureRefused

FORMAT = "bundle"
FOLLOW_LINKS = "Pack it again with links followed, as `tar -h` does"
BUNDLE_DAMAGE = (*ZIP_DAMAGE, tarfile.TarError)

# Zip files that are something else: checkpoints, documents and packages.
_NOT_BUNDLES = (".pt", ".pth", ".ckpt", ".bin", ".npz", ".xlsx", ".ods", ".docx", ".whl", ".jar")
_EXTENDED_HEADERS = (
    *(tarfile.XHDTYPE, tarfile.XGLTYPE, tarfile.SOLARIS_XHDTYPE),
    *(tarfile.GNUTYPE_LONGNAME, tarfile.GNUTYPE_LONGLINK),
)
_LONGEST_HEADER_BYTES = 16 * MIB
_TAR_CHECKSUM = re.compile(rb" *[0-7]{3,7}[ \0]+")

BROKEN_LINK = Match(
    "unsupported", "link", notes=("it is a link to a file that was not packed", FOLLOW_LINKS)
)
_MAX_HOPS = 40
_MAX_FOLDERS = 64


def recognize_bundle(probe: Probe) -> Match | None:
    if probe.head.startswith(ZIP_MAGIC) and not probe.name.lower().endswith(_NOT_BUNDLES):
        return Match(FORMAT, "zip")
    return _outermost(probe) if _is_tar(probe.head) else None


def recognize_damage(probe: Probe) -> Match | None:
    """Treat a file that fails to decompress as a bundle, since it may hold a capture."""
    is_log = probe.name.lower().endswith((".log", ".txt", ".out", ".err"))
    return _outermost(probe) if probe.damage and not is_log else None


def _outermost(probe: Probe) -> Match:
    return Match(FORMAT, "zip" if probe.member else "tar")


def _is_tar(head: bytes) -> bool:
    """The oldest tar format has no magic number, only a checksum in each header."""
    if head[257:262] == b"ustar":
        return True
    if not _TAR_CHECKSUM.fullmatch(head[148:156]):
        return False
    try:
        tarfile.TarInfo.frombuf(head[: tarfile.BLOCKSIZE], "utf-8", "replace")
    except tarfile.HeaderError:
        return False
    return True


@dataclass(frozen=True)
class BundleMember:
    name: str
    size: int
    modified: float
    content: IO[bytes]
    """Readable until the next member is taken."""


@dataclass(frozen=True)
class Link:
    """A hard or symbolic link."""

    name: str
    target: str
    """Relative to the root of the bundle."""


@dataclass
class UnpackBudget:
    """Counts the files and bytes unpacked from one source, nested bundles included."""

    location: str
    caps: Caps
    files: int = 0
    bytes: int = 0

    def spend(self, files: int = 0, size: int = 0) -> None:
        self.files += files
        self.bytes += size
        if self.files > self.caps.max_source_files:
            limit = f"{self.caps.max_source_files}"
            self._refuse(f"at least {self.files} files", limit, "max_source_files")
        if self.bytes > self.caps.max_source_gib * GIB:
            limit = f"{self.caps.max_source_gib:g} GiB"
            self._refuse(f"at least {self.bytes} unpacked bytes", limit, "max_source_gib")

    def require_depth(self, depth: int) -> None:
        if depth > self.caps.max_nesting:
            self._refuse(f"{depth} layers of packing", f"{self.caps.max_nesting}", "max_nesting")

    def _refuse(self, found: str, limit: str, cap: str) -> None:
        raise CaptureRefused(
            self.location,
            f"{found} are over the limit of {limit} for one source",
            f"Unpack or split it, or raise {how_to_raise(cap)}",
        )


def members(
    location: str, path: Path, kind: str, budget: UnpackBudget
) -> Iterator[BundleMember | Link]:
    """The regular files and links of a bundle, in stored order. The caller counts their sizes."""
    names: set[str] = set()
    read_members = _zip_members if kind == "zip" else _tar_members
    for member in read_members(location, path, budget):
        if isinstance(member, Link) and member.target == member.name:
            continue  # how tar stores a file that it was given twice
        if member.name in names:
            raise CaptureRefused(location, f"it holds {member.name!r} twice", "Pack it again")
        names.add(member.name)
        if isinstance(member, Link) and _escapes(member.target):
            cause = f"the member {member.name!r} is a link that escapes its folder"
            raise CaptureRefused(location, cause, FOLLOW_LINKS)
        yield member


def _zip_members(location: str, path: Path, budget: UnpackBudget) -> Iterator[BundleMember | Link]:
    with path.open("rb") as stream, open_zip(stream) as bundle:
        budget.spend(files=sum(not info.is_dir() for info in bundle.infolist()))
        names = [_safe_name(location, info.filename) for info in bundle.infolist()]
        for name, info in zip(names, bundle.infolist(), strict=True):
            with bundle.open(info) as content:
                if stat.S_ISLNK(info.external_attr >> 16):
                    yield _symlink(name, content.read(4096).decode(errors="replace"))
                elif not info.is_dir():
                    yield BundleMember(name, info.file_size, _zip_time(info), content)


def _tar_members(location: str, path: Path, budget: UnpackBudget) -> Iterator[BundleMember | Link]:
    with ExitStack() as stack:
        stream = stack.enter_context(path.open("rb"))
        if is_compressed(head := stream.peek(8)):
            stream = stack.enter_context(decompressing(stream, head))  # type: ignore[arg-type]
        bundle = stack.enter_context(tarfile.open(fileobj=stream, mode="r|", tarinfo=_Header))
        for count, info in enumerate(bundle):
            name = _safe_name(location, info.name)
            # Folders count against the cap only when there are very many of them.
            if not info.isdir() or count > 2 * budget.caps.max_source_files:
                budget.spend(files=1)
            if info.issym():
                yield _symlink(name, info.linkname)
            elif info.islnk():
                yield Link(name, _normalized(info.linkname))
            elif info.isfile() and (content := bundle.extractfile(info)):
                yield BundleMember(name, info.size, info.mtime, content)
            _skip_to_next_header(bundle)
        while stream.read(2**20):  # the checksum is verified only at the end of the stream
            budget.spend(size=2**20)


def _skip_to_next_header(bundle: tarfile.TarFile) -> None:
    """tarfile would go on reading past the end of the file, for as long as a header claims."""
    while (left := bundle.offset - bundle.fileobj.tell()) > 0:
        if not bundle.fileobj.read(min(left, MIB)):
            raise tarfile.ReadError("unexpected end of data")


class _Header(tarfile.TarInfo):
    """Raises on a truncated or corrupt header, which tarfile silently treats as end of file."""

    @classmethod
    def frombuf(cls, buf: bytes | bytearray, encoding: str, errors: str) -> "_Header":
        try:
            header = super().frombuf(buf, encoding, errors)
        except tarfile.HeaderError as error:
            if buf == bytes(tarfile.BLOCKSIZE):
                raise
            raise tarfile.ReadError(str(error)) from None
        # tarfile reads these into memory before any cap is checked.
        if header.type in _EXTENDED_HEADERS and not 0 <= header.size <= _LONGEST_HEADER_BYTES:
            raise tarfile.ReadError(f"a header of {header.size} bytes")
        return header

    @classmethod
    def fromtarfile(cls, bundle: tarfile.TarFile) -> "_Header":
        try:
            return super().fromtarfile(bundle)
        except (OverflowError, ValueError) as error:
            raise tarfile.ReadError(f"an extended header is malformed: {error}") from None


def _escapes(name: str) -> bool:
    return name.startswith("/") or name.split("/")[0] == ".." or name[1:3] == ":/"


def _normalized(recorded: str) -> str:
    return posixpath.normpath(recorded.replace("\\", "/")).encode(errors="replace").decode()


def _safe_name(location: str, recorded: str) -> str:
    if _escapes(name := _normalized(recorded)):
        raise CaptureRefused(
            location,
            f"the member {recorded!r} escapes its folder",
            "Pack it again with relative names",
        )
    return name


def _symlink(name: str, target: str) -> Link:
    return Link(name, _normalized(posixpath.join(posixpath.dirname(name), target)))


def _zip_time(info: zipfile.ZipInfo) -> float:
    try:
        return datetime(*info.date_time, tzinfo=UTC).timestamp()
    except ValueError:
        return 0


def destination(name: str, links: Mapping[str, str]) -> str | None:
    """The name that a link resolves to, which may be missing; None for a loop."""
    path = name
    for _ in range(_MAX_HOPS + 1):
        link = _first_link(path, links)
        if link is None:
            return path
        path = posixpath.normpath(links[link] + path[len(link) :])
    return None


def _first_link(path: str, links: Mapping[str, str]) -> str | None:
    """The shortest prefix of `path` that is a link: a parent folder can be one too."""
    parts = path.split("/", _MAX_FOLDERS)
    return next((start for start in accumulate(parts, "{}/{}".format) if start in links), None)
