"""Cuts a large source tree into parts that are grouped one at a time, so that memory stays flat.

Whether a part starts at a folder depends on that folder's path alone. A new source thus changes
one part, and the others are recognized by a hash of their listing.
"""

import posixpath
import zlib
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from roclake.formats.listing import Entry, Match, join_reference
from roclake.formats.registry import readers
from roclake.formats.trace.names import DECODED_FOLDER
from roclake.ingest.discover.label_files import LABELS_FORMAT
from roclake.storage.locations import is_within, with_parents

FIRST_PART_FILES = 1000
FOLDERS_PER_PART = 32

_GROUPED_WITHIN_A_FOLDER = frozenset(
    {"bundle", "kineto", "rgp", "rocpd", "rpd", "viewer", "unsupported", LABELS_FORMAT}
    | {"rocprof-v1", "rocprof-v2", "rocprofv3-csv", "rocprofv3-json"}
)
_KINDS_THAT_LOOK_BELOW = frozenset({"index", "otf2", "archive", "lake"})


class Part(NamedTuple):
    entries: list[Entry]
    start: str | None
    """The folder at which it was cut from the part before. The first part has none."""
    end: str | None
    """The next part's start."""

    def divides(self, folders: Collection[str]) -> set[str]:
        """Those of the folders that have files on both sides of a cut, or may have."""
        cuts = filter(None, (self.start, self.end)) if folders else ()
        above = (folder for cut in cuts for folder in with_parents(posixpath.dirname(cut)))
        return {folder for folder in above if folder in folders}


def parts_of(folders: Iterable[tuple[str, list[Entry]]], whole: Collection[str]) -> Iterator[Part]:
    """`folders` come before their subfolders. What is under one of `whole` is in one part."""
    entries: list[Entry] = []
    start = None
    for folder, files in folders:
        if (
            zlib.crc32(folder.encode()) % FOLDERS_PER_PART == 0
            and (start or len(entries) >= FIRST_PART_FILES)
            and not (part := Part(entries, start, folder)).divides(whole)
        ):
            yield part
            entries, start = [], folder
        entries += files
    yield Part(entries, start, None)


def folders_grouped_whole(entries: Collection[Entry], root: str) -> set[str]:
    """The folders under which a reader may gather files from several folders with these."""
    companions = {name for reader in readers().values() for name in reader.subfolders}
    whole = set()
    for parent, name in map(posixpath.split, {entry.folder for entry in entries}):
        if name in companions or DECODED_FOLDER.fullmatch(name):
            whole.add(parent)
    for entry in entries:
        if entry.match and _looks_into_other_folders(entry.match):
            # The notes of a manifest or an index are the paths that it lists.
            listed = [join_reference(entry.path, note) for note in entry.match.notes]
            listed = [path for path in listed if is_within(path, root)]
            above = with_parents(entry.folder)
            whole.add(next(one for one in above if all(is_within(path, one) for path in listed)))
    return whole


def _looks_into_other_folders(match: Match) -> bool:
    return match.format not in _GROUPED_WITHIN_A_FOLDER or match.kind in _KINDS_THAT_LOOK_BELOW
