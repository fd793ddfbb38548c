"""Recognizes an `.rpd` file, and gives each process that wrote to it as a capture."""

from collections.abc import Iterable, Iterator

from roclake.formats.listing import Listing, Match
from roclake.formats.probe import Probe
from roclake.formats.reader import Capture, Group, Reader, Source
from roclake.formats.rpd.tables import Tables
from roclake.formats.toolkit.arrow.spool import open_spool
from roclake.formats.toolkit.sqlite import Database, Kind, Sidecars, header_notes, open_database
from roclake.schema.facts import Facts
from roclake.support.errors import CaptureRefused

_VERSIONS = ("1", "2", "3")
_REQUIRED = {
    "rocpd_string": ("id", "string"),
    "rocpd_api": ("id", "pid", "start", "end", "apiname_id"),
    "rocpd_op": ("id", "start", "end", "description_id", "optype_id"),
}


class RpdReader(Reader):
    format = "rpd"
    version = 2

    def recognize(self, probe: Probe) -> Match | None:
        # rocprofv3's databases share the prefix, but have neither of these tables.
        own_tables = {"rocpd_op", "rocpd_api_ops"} & probe.sqlite_tables
        named = probe.is_sqlite and probe.name.lower().endswith(".rpd")
        if own_tables or (named and not any("info_node" in t for t in probe.sqlite_tables)):
            return Match(self.format, notes=header_notes(probe.head))
        return None

    def group(self, listing: Listing) -> Iterable[Group]:
        sidecars = Sidecars(listing)
        for entry in listing.matching(self.format):
            yield Group(entry.path, entry.path, (entry, *sidecars.of(entry)))

    def read(self, source: Source) -> Iterator[Capture]:
        [file] = source.of_kind("main")
        with open_database(file, source) as database, open_spool(source) as spool:
            version = _checked_version(database)
            tables = Tables(database, spool)
            if not tables.has_events:
                raise CaptureRefused(
                    file.origin,
                    "it is unfinished: the tracer made the tables but wrote no events",
                    "Rerun the job, and let it exit normally",
                )
            for process in tables.processes():
                facts = Facts(pid=process.owner, format_version=version)
                capture = Capture(facts, tables.rows(process), process.part())
                if tables.grids_in_work_items:
                    capture.notes["dispatches"] = (
                        "grids were taken as work-items, as the rocprofiler-sdk back end has them"
                    )
                if tables.unread:
                    types = ", ".join(repr(name) for name, _ in tables.unread.most_common(8))
                    capture.warnings.append(
                        f"{tables.unread.total()} GPU operations of the file are of unknown types, "
                        f"and are in the raw copy only: {types}."
                    )
                if repaired := database.decoder.repaired:
                    capture.warnings.append(
                        f"{repaired} texts have U+FFFD for bytes that are not UTF-8."
                    )
                yield capture


def _checked_version(database: Database) -> str | None:
    metadata = database.records("rocpd_metadata", {"tag": Kind.TEXT, "value": Kind.TEXT})
    version: str | None = next((r["value"] for r in metadata if r["tag"] == "schema_version"), None)
    if version is not None and version not in _VERSIONS:
        raise CaptureRefused(
            database.origin,
            f"its schema is version {version[:20]!r}, and {', '.join(_VERSIONS)} are supported",
            "Upgrade roclake, or trace with an earlier rocmProfileData",
        )
    for table, columns in _REQUIRED.items():
        if missing := [name for name in columns if name not in database.columns(table)]:
            raise CaptureRefused(
                database.origin,
                f"it has no table {table} with the column {missing[0]}",
                "Ingest the file as the tracer wrote it",
            )
    return version
