"""BagIt's tag files: the declaration, the bag info and the checksum lists."""

import hashlib
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from roclake.support.errors import RoclakeError

DECLARATION = "bagit.txt"
INFO = "bag-info.txt"
CHECKSUMS = "manifest-sha256.txt"
TAG_CHECKSUMS = "tagmanifest-sha256.txt"
TAGS = (INFO, CHECKSUMS, TAG_CHECKSUMS, DECLARATION)

_DECLARED = b"BagIt-Version: 1.0\nTag-File-Character-Encoding: UTF-8\n"
# Stricter than the standard, so that any flipped bit in a line is detected.
_LINE = re.compile(rb"([0-9a-f]{64})  ([\x20-\x7e]+)")


class ArchiveRefused(RoclakeError):
    """An archive is unsafe, damaged or over a cap."""


@dataclass(frozen=True, slots=True)
class BagMember:
    """A file to be written into a bag."""

    path: str
    size: int
    sha256: str
    content: Callable[[], Iterable[bytes]]
    private: bool = False

    @classmethod
    def of(cls, path: str, data: bytes) -> "BagMember":
        return cls(path, len(data), hashlib.sha256(data).hexdigest(), lambda: [data])


def with_tags(payload: list[BagMember], info: Mapping[str, object]) -> list[BagMember]:
    """Add the tag files. The declaration is last, so an unfinished bag is never valid."""
    size = sum(member.size for member in payload)
    return [*payload, *_tags(info, size, len(payload), _listing(payload))]


def description_bytes(info: Mapping[str, object], payload_bytes: int, payload_files: int) -> int:
    """The size of the tag files, without the payload's checksum list."""
    return sum(tag.size for tag in _tags(info, payload_bytes, payload_files, b""))


def checksum_line(path: str, sha256: str) -> bytes:
    return f"{sha256}  {path}\n".encode()


def parse_checksums(location: str, data: bytes) -> tuple[dict[str, str], bool]:
    """The checksum of each path, and whether every line was well formed."""
    *lines, rest = data.split(b"\n")
    checksums: dict[str, str] = {}
    for match in filter(None, map(_LINE.fullmatch, lines)):
        path = match[2].decode()
        require_inside(location, path)
        if path in checksums:
            raise unsafe(location, path, "is listed twice")
        checksums[path] = match[1].decode()
    return checksums, len(checksums) == len(lines) and not rest


def parse_info(data: bytes) -> dict[str, str]:
    fields = (line.partition(":") for line in data.decode(errors="replace").splitlines())
    return {key: value.strip() for key, _, value in fields}


def require_inside(location: str, path: str) -> None:
    parts = path.replace("\\", "/").split("/")
    if {"", ".", ".."} & set(parts) or "\0" in path or path[1:3] in (":/", ":\\"):
        raise unsafe(location, path, "escapes the archive's folder")


def unsafe(location: str, path: str, fault: str) -> ArchiveRefused:
    return ArchiveRefused(
        location,
        f"the member {path!r} {fault}",
        "roclake writes no such archive, so get another copy of it",
    )


def _tags(info: Mapping[str, object], size: int, files: int, listing: bytes) -> list[BagMember]:
    fields = {**info, "Payload-Oxum": f"{size}.{files}"}
    described = "".join(f"{key}: {value}\n" for key, value in fields.items()).encode()
    tags = [BagMember.of(INFO, described), BagMember.of(CHECKSUMS, listing)]
    declaration = BagMember.of(DECLARATION, _DECLARED)
    return [*tags, BagMember.of(TAG_CHECKSUMS, _listing([*tags, declaration])), declaration]


def _listing(members: Iterable[BagMember]) -> bytes:
    return b"".join(checksum_line(member.path, member.sha256) for member in members)
