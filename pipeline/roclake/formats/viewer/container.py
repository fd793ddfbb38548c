"""Opens one of the viewer's archives, and validates it as the viewer does."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

from roclake.formats.reader import LocalFile, Source
from roclake.formats.toolkit.json import Node, open_json, text, unsigned
from roclake.formats.viewer.layout import CHUNK_BYTES, HEADER, MAGIC, ViewerLimits
from roclake.settings.caps import MIB
from roclake.support.errors import CaptureRefused

_LONGEST_PATH_BYTES = 8192
_MEMBER = {
    "path": text("path", required=True),
    "size": unsigned("size", required=True),
    "sha256": text("sha256", required=True),
}


class _Member(NamedTuple):
    offset: int
    size: int
    sha256: str


class ViewerArchive:
    root: Node

    def __init__(self, source: Source, stream: BinaryIO) -> None:
        self.origin, self.settings = source.files[0].origin, source.settings
        self.scratch, self._stream = source.scratch, stream
        self.limits = ViewerLimits(source.settings, self._over_limit)
        self.members: dict[str, _Member] = {}
        self._size = stream.seek(0, 2)
        self.version, self._manifest = self._read_header()

    @property
    def digest(self) -> str:
        """Identifies the whole content, since the manifest has every member's checksum."""
        return self._manifest.sha256

    def malformed(self, cause: str) -> CaptureRefused:
        return CaptureRefused(self.origin, cause, "Copy it again, or save it again from the viewer")

    def require_member(self, path: object, role: str) -> str:
        if not isinstance(path, str) or path not in self.members:
            raise self.malformed(f"{role} {path!r:.80} is not one of its members")
        return path

    def extract(self, path: str) -> LocalFile:
        """Extract a member to a temporary file, which the next call overwrites."""
        self._check(path, self.members[path], self.scratch / "member")
        return LocalFile(f"{self.origin}/{path}", path, self.scratch / "member", None)

    def chunk_paths(self, key: str, folder: str) -> list[str]:
        listed = self.root.get(key)
        if listed is None:
            return []
        self.limits.require("members", listed.count)
        paths = listed.table({"path": text(required=True)})["path"].to_pylist()
        for path in paths:
            if not self.require_member(path, "the chunk").startswith(folder):
                raise self.malformed(f"the chunk {path!r:.80} is not under {folder}")
            if self.members[path].size > CHUNK_BYTES:
                raise self.malformed(f"the chunk {path!r:.80} is over {CHUNK_BYTES // MIB} MiB")
        if len(set(paths)) < len(paths):
            raise self.malformed(f"`{key}` lists a chunk twice")
        return list(paths)

    def chunks(self, paths: list[str]) -> Iterator[Node]:
        for path in paths:
            file = self.extract(path)
            with open_json(file.path, file.origin, self.scratch) as document:
                yield document.root

    @contextmanager
    def opened(self) -> Iterator["ViewerArchive"]:
        self._check("the manifest", self._manifest, self.scratch / "manifest")
        with open_json(self.scratch / "manifest", self.origin, self.scratch) as document:
            if document.replaced_bytes:
                raise self.malformed("its manifest is not UTF-8")
            self.root = document.root
            self._list_members()
            for path, member in self.members.items():
                self._check(f"the member {path!r:.80}", member)
            yield self

    def _read_header(self) -> tuple[int, _Member]:
        self._stream.seek(0)
        head = self._stream.read(HEADER.size)
        if not head.startswith(MAGIC[:5]):
            raise self.malformed("it does not start as one of the viewer's archives does")
        if len(head) < HEADER.size:
            raise self.malformed(f"it is cut short at byte {len(head)}")
        magic, length, digest = HEADER.unpack(head)
        if magic not in (MAGIC + b"1", MAGIC + b"2", MAGIC + b"3"):
            cause = f"its version is {magic.decode('latin-1')!a}, and versions 1 to 3 are known"
            raise CaptureRefused(self.origin, cause, "Upgrade roclake")
        self.limits.require("manifest bytes", length)
        self.limits.require("bytes", self._size)
        if self._size < HEADER.size + length:
            raise self.malformed(f"it is cut short at byte {self._size}, inside its manifest")
        return int(magic[-1:]), _Member(HEADER.size, length, digest.hex())

    def _list_members(self) -> None:
        self.limits.require("members", self.root["files"].count)
        offset = self._manifest.offset + self._manifest.size
        for row in self.root["files"].table(_MEMBER).to_pylist():
            path = row["path"]
            if not _is_plain(path):
                raise self.malformed(f"the member {path!r:.80} is not a plain relative path")
            if path in self.members:
                raise self.malformed(f"the member {path!r:.80} is listed twice")
            self.members[path] = _Member(offset, row["size"], row["sha256"])
            offset += row["size"]
        if offset != self._size:
            fault = "it is cut short" if self._size < offset else "it has bytes after its end"
            raise self.malformed(f"{fault}: {self._size} bytes, where its manifest says {offset}")

    def _check(self, name: str, member: _Member, copy: Path | None = None) -> None:
        digest = hashlib.sha256()
        self._stream.seek(member.offset)
        with open(copy or "/dev/null", "wb") as target:
            for done in range(0, member.size, MIB):
                chunk = self._stream.read(min(MIB, member.size - done))
                digest.update(chunk)
                target.write(chunk)
        if digest.hexdigest() != member.sha256:
            raise self.malformed(f"{name} does not match its checksum")

    def _over_limit(self, cause: str, setting: str) -> CaptureRefused:
        return CaptureRefused(self.origin, cause, f"Raise {setting} in the settings")


def _is_plain(path: str) -> bool:
    return (
        1 <= len(path.encode()) <= _LONGEST_PATH_BYTES
        and not path.startswith(("/", "./"))
        and path != "."
        and ".." not in path.split("/")
        and not set(path) & set("\\:\0")
    )
