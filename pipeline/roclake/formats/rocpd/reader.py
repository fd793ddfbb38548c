"""Finds rocpd databases, and reads each process in them as one capture."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from roclake.formats.listing import Entry, Listing, Match
from roclake.formats.probe import Probe
from roclake.formats.reader import Capture, Group, Reader, Source, process_key
from roclake.formats.rocpd import package
from roclake.formats.rocpd.capture import read_processes
from roclake.formats.toolkit.sqlite import Sidecars, header_notes, open_database

_RESULTS_NAME = re.compile(r"(?:(.*)_)?results\.db", re.DOTALL)
_RPD_TABLES = frozenset({"rocpd_op", "rocpd_api"})  # the older format shares the prefix
_WAL_MAGICS = (b"\x37\x7f\x06\x82", b"\x37\x7f\x06\x83")


class RocpdReader(Reader):
    format = "rocpd"
    version = 2
    richness = 30

    def recognize(self, probe: Probe) -> Match | None:
        if _is_database(probe):
            return Match(self.format, "database", notes=header_notes(probe.head))
        if probe.head.startswith(_WAL_MAGICS) and b"rocpd_info_node" in probe.read(2**20):
            return Match(self.format, "log")
        if package.is_index(probe):
            return Match(self.format, "index", notes=package.references(probe))
        return None

    def group(self, listing: Listing) -> Iterable[Group]:
        """Each database is a source of its own, so a package's ranks are read in parallel."""
        by_kind: dict[str, list[Entry]] = defaultdict(list)
        for entry in listing.matching(self.format):
            by_kind[entry.match.kind if entry.match else ""].append(entry)
        databases = {entry.path: entry for entry in by_kind["database"]}
        for log in by_kind["log"]:  # until a checkpoint, even the schema is in the log alone
            if log.path.endswith("-wal") and (owner := listing.get(log.path.removesuffix("-wal"))):
                databases[owner.path] = owner

        indexes: dict[str, list[Entry]] = defaultdict(list)
        for index in by_kind["index"]:
            members, problem = package.members(index, listing, by_kind["database"])
            databases |= {member.path: member for member in members}
            if problem:
                yield Group(index.path, index.path, (index,), problem)
                continue
            for member in members:
                indexes[member.path].append(index)

        sidecars = Sidecars(listing)
        keys: set[str] = set()
        for path, entry in sorted(databases.items()):
            key = _key(entry)
            key = path if key in keys else key
            keys.add(key)
            yield Group(key, path, (entry, *sidecars.of(entry), *indexes[path]))

    def read(self, source: Source) -> Iterator[Capture]:
        file = next((f for f in source.files if f.origin == source.location), source.files[0])
        with open_database(file, source) as database:
            yield from read_processes(database, source.caps)


def _is_database(probe: Probe) -> bool:
    if tables := probe.sqlite_tables:
        ours = any(name.startswith(("rocpd_metadata", "rocpd_info_node")) for name in tables)
        return ours and not tables & _RPD_TABLES
    # A database truncated before its schema can be recognized only by its name.
    is_stub = probe.is_sqlite or b"SQLite format 3".startswith(probe.head)
    return is_stub and bool(_RESULTS_NAME.fullmatch(probe.name))


def _key(database: Entry) -> str:
    named = _RESULTS_NAME.fullmatch(database.name)
    return process_key(database.folder, named[1] or "") if named else database.path
