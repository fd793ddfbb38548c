"""Compares a bag's files with its checksums."""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass

from roclake.archive.bag import tags
from roclake.archive.bag.reading import Container
from roclake.archive.bag.tags import CHECKSUMS, DECLARATION, INFO, TAG_CHECKSUMS, ArchiveRefused
from roclake.lake.checksums import measure


@dataclass(frozen=True, order=True)
class Problem:
    path: str
    fault: str
    """`changed`, `missing`, `unexpected` or `invalid`."""
    detail: str = ""

    def __str__(self) -> str:
        text = f"{self.fault}: {self.path}"
        return f"{text} ({self.detail})" if self.detail else text


class Bag:
    """A bag. Opening it checks the tag files and the file list; `check` reads the payload."""

    def __init__(self, container: Container) -> None:
        self.container, self.location = container, container.location
        self.problems: dict[str, Problem] = {}
        self._checked: set[str] = set()
        sizes = container.sizes
        if not sizes.keys() & set(tags.TAGS):
            raise self._no_bag()
        if container.fault:
            self.note(self.location, "changed", container.fault)
        listed_tags = self._parse(TAG_CHECKSUMS)
        if listed_tags.keys() != {DECLARATION, INFO, CHECKSUMS} and TAG_CHECKSUMS in sizes:
            self.note(TAG_CHECKSUMS, "changed")
        self.checksums = self._parse(CHECKSUMS) | listed_tags
        expected = self.checksums.keys() | set(tags.TAGS)
        for path in expected - sizes.keys():
            self.note(path, "missing")
        if CHECKSUMS in sizes:
            for path in sizes.keys() - expected:
                self.note(path, "unexpected")
        self.check(listed_tags.keys())
        self.info = tags.parse_info(self.read(INFO) or b"")

    def note(self, path: str, fault: str, detail: str = "") -> None:
        self.problems.setdefault(path, Problem(path, fault, detail))

    def check(self, paths: Collection[str]) -> None:
        for path in self.container.sizes:
            if path in paths and path in self.checksums and path not in self._checked:
                self._compare(path, measure(self.container.chunks(path))[1])

    def read(self, path: str) -> bytes | None:
        """A small file, or None if it is not intact."""
        if path not in self.container.sizes or path not in self.checksums:
            return None
        data = self.container.read(path)
        return data if self._compare(path, hashlib.sha256(data).hexdigest()) else None

    def _compare(self, path: str, sha256: str) -> bool:
        self._checked.add(path)
        if sha256 != self.checksums[path]:
            self.note(path, "changed")
        return sha256 == self.checksums[path]

    def _parse(self, path: str) -> dict[str, str]:
        if path not in self.container.sizes:
            return {}
        checksums, is_sound = tags.parse_checksums(self.location, self.container.read(path))
        if not is_sound:
            self.note(path, "changed")
        return checksums

    def _no_bag(self) -> ArchiveRefused:
        if any("data/tables/" in path or "data/README" in path for path in self.container.sizes):
            cause = self.container.fault or "it was never finished"
            return ArchiveRefused(self.location, cause, "Copy or create it again")
        return ArchiveRefused(
            self.location,
            f"it is not an archive, since it has no {DECLARATION}",
            "Name what `roclake archive create` wrote; `roclake ingest` reads captures",
        )
