"""What is left of a decoded thread trace when neither its waves nor its raw files came along."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator

from roclake.formats.capture_names import without_copy_mark
from roclake.formats.listing import Entry, Listing
from roclake.formats.reader import Group
from roclake.formats.trace import names
from roclake.formats.trace.folder_reader import FORMAT, RAW_FORMAT
from roclake.support.errors import CaptureRefused

_REMEDY = "Copy the whole ui_output_* folder, or the dispatch's .att files"
_RENAMED = "*"


def orphans(listing: Listing) -> Iterator[Group]:
    """To be asked once the readers have formed their groups."""
    left = listing.matching(FORMAT)
    traces = _traces_by_folder(listing) if left else {}
    remains: dict[str, list[Entry]] = defaultdict(list)
    for entry in left:
        if entry.match and entry.match.kind == "stats":
            own = without_copy_mark(entry.name).lower().removeprefix("stats_").removesuffix(".csv")
            if traces.get(entry.folder, set()).isdisjoint((own, _RENAMED)):
                cause = "it holds a thread trace's statistics, and the trace is missing"
                problem = CaptureRefused(entry.path, cause, _REMEDY)
                yield Group(entry.path, entry.path, (entry,), problem)
        elif names.DECODED_FOLDER.fullmatch(posixpath.basename(entry.folder)):
            remains[entry.folder].append(entry)
    for folder, files in remains.items():
        cause = f"this decoded thread trace has no waves and no usable {names.INDEX}"
        yield Group(folder, folder, tuple(files), CaptureRefused(folder, cause, _REMEDY))


def _traces_by_folder(listing: Listing) -> dict[str, set[str]]:
    """The decoded folder's name of each trace in a folder, or up to two below it."""
    found: dict[str, set[str]] = defaultdict(set)
    for entry in (*listing.all_of(FORMAT), *listing.all_of(RAW_FORMAT)):
        kind, folder = entry.match and entry.match.kind, entry.folder
        if kind == "index":
            name = posixpath.basename(folder).lower()
        elif kind in ("trace", "manifest"):
            raw = names.raw_name(entry.name)
            name = raw.decoded_folder if raw else _RENAMED
        else:
            continue
        for _ in range(3):
            found[folder].add(name if names.DECODED_FOLDER.fullmatch(name) else _RENAMED)
            folder = posixpath.dirname(folder)
    return found
