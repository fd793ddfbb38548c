"""One file is one process, unless `rocpd convert` merged several into it."""

import re
from collections.abc import Iterable, Iterator

from roclake.formats.listing import Listing, Match
from roclake.formats.probe import Probe
from roclake.formats.reader import Capture, Group, Reader, Source, process_key
from roclake.formats.toolkit.arrow.spool import open_spool

_RESULTS_NAME = re.compile(r"(?is)(?:(.*)_)?results\.pftrace")
# A category of rocprofv3's, or one of its tracks, as a protobuf string.
_OWN_NAME = re.compile(
    rb"\x07(hip|hsa)_api|\nmarker_api|\x0fkernel_dispatch|\x0bmemory_copy|COMPUTE AGENT \["
)


class PftraceReader(Reader):
    format = "pftrace"
    richness = 7  # it has less than CSV, and may alter times

    def recognize(self, probe: Probe) -> Match | None:
        if not probe.head.startswith(b"\n"):
            return None
        is_own = b"\x08begin_ns" in probe.head and _OWN_NAME.search(probe.head)
        if is_own or probe.name.lower().endswith(".pftrace"):
            return Match(self.format, capped=True)
        return None

    def group(self, listing: Listing) -> Iterable[Group]:
        for entry in listing.matching(self.format):
            named = _RESULTS_NAME.fullmatch(entry.name)
            key = process_key(entry.folder, named[1] or "") if named else entry.path
            yield Group(key, entry.path, (entry,))

    def read(self, source: Source) -> Iterator[Capture]:
        from roclake.formats.pftrace.trace import Trace

        with open_spool(source) as spool:
            yield from Trace(source.files[0], spool, source.caps).captures()
