"""The files under a source root, as readers see them when they form groups."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from roclake.formats.compression import ZIP_ENDING
from roclake.support.errors import CaptureRefused

UNREADABLE = "unreadable"
RAW_ONLY = "raw-only"
"""The kind of a file that only goes into the raw copy, and so is never unpacked."""
_COMPRESSED = re.compile(r"(?<=.)(\.(gz|zst|zstd|bz2|xz))+$", re.IGNORECASE)
_PACKED_ENDINGS = ("", ".gz", ".zst", ".zstd", ".bz2", ".xz", ZIP_ENDING)


def plain_name(path: str) -> str:
    """A file's base name without the endings that compression added."""
    return _COMPRESSED.sub("", posixpath.basename(path))


def join_reference(referrer: str, reference: str) -> str:
    """Resolve `reference` relative to the folder of the file `referrer`."""
    protocol, separator, path = referrer.rpartition("://")
    return (
        protocol
        + separator
        + posixpath.normpath(posixpath.join(posixpath.dirname(path), reference))
    )


@dataclass(frozen=True, slots=True)
class Match:
    """The result of `Reader.recognize` for one file."""

    format: str
    kind: str = "main"
    """The file's role in its format. Each reader defines its own kinds."""
    capped: bool = False
    """Whether ROCPROF_MAX_FILE_MIB covers it. If so it is checked before `read` is called."""
    notes: tuple[str, ...] = ()
    """What `group` needs from the content, such as the paths that a manifest lists."""
    name: str = ""
    """Set by ingestion for a file zipped on its own: its name in the zip."""
    companion: bool = False
    """Set by `group` for an optional file. If it is damaged or over its cap, `read` gets it
    still compressed, with the kind UNREADABLE and the cause and remedy as its notes."""


@dataclass(frozen=True, slots=True)
class Entry:
    """One file."""

    path: str
    size: int
    modified_ns: int
    stamp: str = ""
    """Changes whenever the content may have changed, even if size and mtime are the same."""
    match: Match | None = None

    @property
    def folder(self) -> str:
        return posixpath.dirname(self.path)

    @property
    def name(self) -> str:
        if self.match is None and self.path.lower().endswith(ZIP_ENDING):
            return plain_name(self.path[: -len(ZIP_ENDING)])  # a bundle would have a match
        return self.match.name if self.match and self.match.name else plain_name(self.path)

    @property
    def is_unclaimed(self) -> bool:
        """No reader recognizes it, so any reader may add it to a group by its name."""
        return self.match is None or self.match.format == "unsupported"

    @property
    def refusal(self) -> CaptureRefused:
        """The error for an `unsupported` file, whose match notes are the cause and the remedy."""
        assert self.match
        return CaptureRefused(self.path, *self.match.notes)


class Listing:
    """Readers group in registry order. A file is free until an earlier reader has grouped it."""

    def __init__(
        self,
        entries: Iterable[Entry],
        look_up: Callable[[str], Entry | None] = lambda path: None,
    ) -> None:
        """`look_up` finds an unlisted file, and raises PermissionError outside the roots."""
        self._look_up = look_up
        self._entries = {entry.path: entry for entry in sorted(entries, key=lambda e: e.path)}
        self._taken: set[str] = set()
        self._by_folder: dict[str, list[Entry]] = defaultdict(list)
        self._by_format: dict[str, list[Entry]] = defaultdict(list)
        self._subfolders: dict[str, set[str]] = defaultdict(set)
        for entry in self._entries.values():
            self._by_folder[entry.folder].append(entry)
            if entry.match:
                self._by_format[entry.match.format].append(entry)
        for folder in self._by_folder:
            while (parent := posixpath.dirname(folder)) != folder:
                self._subfolders[parent].add(folder)
                folder = parent

    def matching(self, format: str) -> list[Entry]:
        """The free files that the reader of `format` recognized, in path order."""
        return self._free(self._by_format.get(format, ()))

    def all_of(self, format: str) -> list[Entry]:
        """The files that the reader of `format` recognized, free or not."""
        return list(self._by_format.get(format, ()))

    def beside(self, folder: str) -> list[Entry]:
        """The free files directly in a folder, recognized or not."""
        return self._free(self._by_folder.get(folder, ()))

    def below(self, folder: str) -> list[Entry]:
        """The free files in a folder and all folders under it."""
        found = self.beside(folder)
        for subfolder in sorted(self._subfolders.get(folder, ())):
            found += self.below(subfolder)
        return found

    def get(self, path: str) -> Entry | None:
        """Any listed file, free or not."""
        return self._entries.get(path)

    def versions_of(self, path: str) -> list[Entry]:
        """The listed files, free or not, that are this file or a compressed form of it."""
        paths = [path + ending for ending in _PACKED_ENDINGS]
        paths.append(posixpath.splitext(path)[0] + ZIP_ENDING)
        found = filter(None, map(self._entries.get, paths))
        return [entry for entry in found if entry.name == posixpath.basename(path)]

    def resolve(self, referrer: Entry, reference: str) -> Entry:
        """The file that a manifest or an index names, or CaptureRefused if it is out of bounds."""
        path = join_reference(referrer.path, reference)
        try:
            entry = self._entries.get(path) or self._look_up(path)
        except PermissionError:
            raise CaptureRefused(
                referrer.path,
                f"{reference!r} leads outside the source folder",
                "Move that file under the source folder, or add its folder to extra_roots",
            ) from None
        if entry is None:
            raise CaptureRefused(
                referrer.path,
                f"{reference!r} is missing or is not a regular file",
                "Copy that file too, or correct the path",
            )
        return entry

    def take(self, entries: Iterable[Entry]) -> None:
        self._taken.update(entry.path for entry in entries)

    def left_over(self) -> list[Entry]:
        return self._free(list(self._entries.values()))

    def _free(self, entries: Sequence[Entry]) -> list[Entry]:
        return [entry for entry in entries if entry.path not in self._taken]
