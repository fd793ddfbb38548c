"""Refuses files that look like captures but that no reader supports, each with a remedy.

A rocprofv3 timeline beside a supported format is kept with that capture instead.
"""

import posixpath
import re
from collections.abc import Collection, Iterable, Iterator

from roclake.formats.listing import Entry, Listing, Match
from roclake.formats.probe import Probe
from roclake.formats.reader import Capture, Group, Reader, Source, process_key
from roclake.formats.trace.decoded.reader import orphans
from roclake.formats.unsupported.kinds import KINDS
from roclake.support.errors import CaptureRefused

_ROCPROFV3_NAME = re.compile(r"(?is)(?:(.*)_)?results\.(pftrace|otf2)")
_RAW_COPIES = {"archive": "data", "lake": "raw"}
_FAILED = "reader-failed"


class UnsupportedReader(Reader):
    format = "unsupported"
    version = 3
    richness = -2

    def recognize(self, probe: Probe) -> Match | None:
        for name, kind in KINDS.items():
            if kind.test(probe):
                cause = f"it is {kind.what}, {kind.trouble}"
                return Match(self.format, name, notes=(cause, kind.remedy))
        return None

    def group(self, listing: Listing) -> Iterable[Group]:
        yield from orphans(listing)
        for entry in listing.matching(self.format):
            assert entry.match
            named = _ROCPROFV3_NAME.fullmatch(entry.name)
            key = process_key(entry.folder, named[1] or "") if named else entry.path
            parts = _otf2_parts(entry, listing) if entry.match.kind == "otf2" else []
            yield Group(key, entry.path, (entry, *parts), entry.refusal)

    def read(self, source: Source) -> Iterator[Capture]:
        file = source.files[0]
        assert file.match
        raise CaptureRefused(file.origin, *file.match.notes)


def failure_of(reader: Reader, error: Exception) -> Match:
    """The match for a file on which a reader raised an error. It may be that reader's capture."""
    detail = (str(error).splitlines() or [""])[0][:300].encode(errors="replace").decode()
    cause = f"the {reader.format} reader failed on it ({type(error).__name__}: {detail})"
    remedy = "Upgrade or uninstall that reader's package, or move the file out of the source folder"
    return Match(UnsupportedReader.format, _FAILED, notes=(cause, remedy))


def is_failure(match: Match | None) -> bool:
    return match is not None and (match.format, match.kind) == (UnsupportedReader.format, _FAILED)


def without_raw_copies(entries: Collection[Entry]) -> list[Entry]:
    """Exclude the raw copies in an archive or a lake, which look like compressed captures."""
    folders = tuple(
        f"{entry.folder}/{_RAW_COPIES[entry.match.kind]}/"
        for entry in entries
        if entry.match and entry.is_unclaimed and entry.match.kind in _RAW_COPIES
    )
    return [entry for entry in entries if not entry.path.startswith(folders)]


def _otf2_parts(anchor: Entry, listing: Listing) -> list[Entry]:
    """`x.otf2` is only an anchor: the records are in `x.def` and the folder `x`."""
    stem = posixpath.join(anchor.folder, posixpath.splitext(anchor.name)[0])
    parts = [listing.get(f"{stem}.def"), *listing.beside(stem)]
    return [p for p in parts if p and p.match is None and p.name.endswith((".def", ".evt"))]
