"""One file is one process, with all its GPUs."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from roclake.formats.listing import RAW_ONLY, Entry, Listing, Match
from roclake.formats.probe import Probe
from roclake.formats.reader import Capture, Group, Reader, Source
from roclake.formats.toolkit.arrow.spool import open_spool

_ENDING = ".xplane.pb"
# The first plane: its length, perhaps an id, and its name.
_FIRST_PLANE = re.compile(
    rb"\n[\x80-\xff]{0,5}[\0-\x7f](\x08[\x80-\xff]{0,9}[\0-\x7f])?"
    rb"\x12[\0-\x7f](/host:|/device:|Task Environment)"
)


class XplaneReader(Reader):
    format = "xplane"

    def recognize(self, probe: Probe) -> Match | None:
        is_named = probe.name.lower().endswith(_ENDING) and probe.head.startswith(b"\n")
        if is_named or _FIRST_PLANE.match(probe.head):
            return Match(self.format, capped=True)
        return None

    def group(self, listing: Listing) -> Iterable[Group]:
        folders: set[str] = set()
        for entry in listing.matching(self.format):
            # JAX writes the same events again as JSON, for trace viewers.
            names = [entry.name[: -len(_ENDING)] + ".trace.json"]
            names += [] if entry.folder in folders else ["perfetto_trace.json"]
            folders.add(entry.folder)
            paths = (posixpath.join(entry.folder, name) for name in names)
            timelines = (found for path in paths for found in listing.versions_of(path))
            kept = (_raw_only(timeline) for timeline in timelines if timeline.is_unclaimed)
            yield Group(entry.path, entry.path, (entry, *kept))

    def read(self, source: Source) -> Iterator[Capture]:
        from roclake.formats.toolkit.protobuf import open_message
        from roclake.formats.xplane.profile import WHAT, Profile

        file = source.files[0]
        with open_message(file, WHAT) as root, open_spool(source) as spool:
            yield Profile(root, file, spool).capture


def _raw_only(entry: Entry) -> Entry:
    name = entry.match.name if entry.match else ""
    return replace(entry, match=Match(XplaneReader.format, RAW_ONLY, name=name, companion=True))
