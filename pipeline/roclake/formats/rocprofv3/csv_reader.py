"""rocprofv3's CSV files: those of one folder and prefix are one source."""

import hashlib
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from roclake.formats.capture_names import without_copy_mark
from roclake.formats.listing import Entry, Listing, Match
from roclake.formats.probe import Probe
from roclake.formats.reader import Capture, Group, LocalFile, Reader, Rows, Source, process_key
from roclake.formats.rocprofv3 import csv_layouts as layouts
from roclake.formats.rocprofv3 import file_names, metadata
from roclake.formats.rocprofv3.csv_processes import CsvProcess, find_processes, prefix_of
from roclake.formats.rocprofv3.csv_rows import CsvRows
from roclake.formats.toolkit.arrow.spool import Spool, open_spool
from roclake.formats.toolkit.csv import find_header, first_cell
from roclake.schema.facts import Facts
from roclake.support.display import plural
from roclake.support.errors import COPY_AGAIN, CaptureRefused

CONFIG = "config"
_HEADLESS = "headless"
_EVENT_KINDS = {_HEADLESS, *(layout.kind for layout in layouts.EVENT_LAYOUTS)}
_SIGNATURES = [names for layout in layouts.LAYOUTS.values() for names in layout.signatures]
_PROSE = re.compile(r"\.(py|sh|ipynb|[ch](pp)?|rs|md|rst|html?|log|out|err)$", re.IGNORECASE)
_TRACE_SUFFIXES = ("_trace", "counter_collection")
_NEWER_REGIONS = re.compile(r"api_|^(kfd|ompt)_")
_RICHER_FORMS = ("results.json", "results.db")


class CsvReader(Reader):
    format = "rocprofv3-csv"
    version = 2
    richness = 10

    def recognize(self, probe: Probe) -> Match | None:
        if metadata.is_config(probe):
            return Match(self.format, CONFIG, capped=True)
        header = find_header(probe.text, *_SIGNATURES)
        # Scripts, notes and job logs can quote these headers too, below their first line.
        if header and (header.line == 1 or not _PROSE.search(probe.name)):
            # The JSON reader checks this time to see whether both forms are of one run.
            start = first_cell(probe.text, header, "Start_Timestamp") or ""
            notes = (start,) if re.fullmatch("[1-9][0-9]{0,18}", start) else ()
            return Match(self.format, layouts.layout_of(header).kind, capped=True, notes=notes)
        return Match(self.format, _HEADLESS) if _lost_its_header(probe) else None

    def group(self, listing: Listing) -> Iterable[Group]:
        by_prefix: dict[tuple[str, str], list[Entry]] = defaultdict(list)
        copies: dict[tuple[str, str], list[Entry]] = defaultdict(list)
        prefixes = _prefixes(listing)
        for entry in listing.matching(self.format):
            if name := _name_of(entry, prefixes[entry.folder]):
                by_prefix[entry.folder, name.prefix].append(entry)
            elif name := file_names.split_name(without_copy_mark(entry.name)):
                # `x (1).csv` may be from another run, so group it only with the same copy mark.
                mark = posixpath.splitext(entry.name)[0].lower().replace(name.suffix, "")
                copies[entry.folder, mark].append(entry)
            elif _kind(entry) in _EVENT_KINDS:
                yield Group(entry.path, entry.path, (entry,))
        for entries in copies.values():
            entries.sort(key=_main_file_first)
            if _kind(entries[0]) in _EVENT_KINDS:
                yield Group(entries[0].path, entries[0].path, tuple(entries))
        unreadable = _unreadable_traces(listing)
        unknown = _unknown_traces(listing, prefixes)
        for (folder, prefix), entries in by_prefix.items():
            entries.sort(key=_main_file_first)
            # Agents and settings alone are not a capture, but are kept with a JSON or rocpd one.
            has_records = _kind(entries[0]) not in (layouts.AGENTS.kind, CONFIG)
            if has_records or file_names.siblings(listing, folder, prefix, _RICHER_FORMS):
                # Refuse the process if a trace is unreadable, or the rest would look complete.
                readable = {entry.name.lower() for entry in entries}
                lost = [e for e in unreadable[folder, prefix] if e.name.lower() not in readable]
                problem = lost[0].refusal if lost else None
                files = (*lost, *entries, *unknown[folder, prefix])
                yield Group(process_key(folder, prefix), files[0].path, files, problem)

    def companion_folder(self, path: str) -> str | None:
        """Version 1 took the trace of an API that it did not know for a process of its own."""
        api = re.search(r"([a-z]+)_api_trace\.csv", posixpath.basename(path))
        known = ("hip", "hsa", "rccl", "rocdecode", "rocjpeg", "marker")
        return posixpath.dirname(path) if api and api[1] not in known else None

    def read(self, source: Source) -> Iterator[Capture]:
        for file in source.of_kind(_HEADLESS):
            raise CaptureRefused(
                file.origin,
                "it is empty or stops in line 1, or its header lacks columns that rocprofv3 writes",
                COPY_AGAIN,
            )
        if not source.of_kind(*_EVENT_KINDS, layouts.STATS.kind):
            raise CaptureRefused(
                source.location, "it has no records", "Copy the trace files of its process too"
            )
        with open_spool(source) as spool:
            yield from _captures(source, spool)


def _captures(source: Source, spool: Spool) -> Iterator[Capture]:
    warnings: list[str] = []
    processes = find_processes(source, spool, warnings)
    warnings += [_unknown_kind_warning(file) for file in source.files if file.match is None]
    configs = source.of_kind(CONFIG)
    recorded = metadata.facts_from_config(configs[0], warnings) if configs else Facts()
    for process in processes:
        capture = Capture(
            _facts(source, process, recorded),
            part=process.name if len(processes) > 1 else "",
            warnings=list(warnings),
        )
        if not process.events:
            capture.warnings.append("It has statistics but no trace files, so no events.")
        capture.rows = _rows(process, capture)
        yield capture


def _rows(process: CsvProcess, capture: Capture) -> Iterator[Rows]:
    yield from CsvRows(process, capture)
    # Only reading shows whether the times were rounded.
    if not any(part.timed for part in process.events):
        capture.facts.identity = _content_hash(process)


def _prefixes(listing: Listing) -> dict[str, set[str]]:
    """The output prefixes of the recognized files, by folder."""
    found = defaultdict(set)
    for format in ("rocprofv3-csv", "rocprofv3-json", "rocpd"):
        for entry in listing.all_of(format):
            if name := file_names.split_name(entry.name.removesuffix(".db")):
                found[entry.folder].add(name.prefix)
    return found


def _name_of(entry: Entry, prefixes: set[str]) -> file_names.FileName | None:
    """`x_old_trace.csv` with a kernel trace's columns is a renamed file, not a new kind."""
    name = file_names.split_name(entry.name)
    if name is None and _kind(entry) in (layouts.REGIONS.kind, layouts.STATS.kind):
        name = file_names.split_newer_name(entry.name, prefixes)
        return name if name and _NEWER_REGIONS.search(name.suffix) else None
    return name


def _unknown_traces(
    listing: Listing, prefixes: dict[str, set[str]]
) -> dict[tuple[str, str], list[Entry]]:
    """The files that are named like traces and have columns that no reader knows."""
    found = defaultdict(list)
    for folder, known in prefixes.items():
        for entry in listing.beside(folder) if known else ():
            if not entry.match and (name := file_names.split_newer_name(entry.name, known)):
                found[folder, name.prefix].append(entry)
    return found


def _unknown_kind_warning(file: LocalFile) -> str:
    with file.path.open("rb") as stream:
        lines = sum(block.count(b"\n") for block in iter(lambda: stream.read(2**20), b""))
    records = plural(max(lines - 1, 0), "record")
    return f"The kind of {file.name} is unknown, so only the raw copy has its {records}."


def _kind(entry: Entry) -> str:
    return entry.match.kind if entry.match else ""


def _main_file_first(entry: Entry) -> tuple[int, str]:
    """Sort key for a source's location: the kernel trace, else the first file with records."""
    kind = _kind(entry)
    if kind == layouts.KERNELS.kind:
        return 0, entry.path
    if kind in _EVENT_KINDS:
        return 1, entry.path
    return (2 if kind == layouts.STATS.kind else 3), entry.path


def _unreadable_traces(listing: Listing) -> dict[tuple[str, str], list[Entry]]:
    """The refused CSV files that are named like traces, by folder and prefix."""
    found = defaultdict(list)
    for entry in listing.matching("unsupported"):
        name = file_names.split_name(entry.name)
        if name and name.suffix.endswith(_TRACE_SUFFIXES) and entry.name.lower().endswith(".csv"):
            found[entry.folder, name.prefix].append(entry)
    return found


def _lost_its_header(probe: Probe) -> bool:
    """A trace truncated before its first row can be recognized only by its name."""
    name = file_names.split_name(probe.name)
    if name is None or not name.suffix.endswith(_TRACE_SUFFIXES):
        return False
    if not probe.name.lower().endswith(".csv"):
        return False
    start = probe.text.lstrip('"').lower()
    # rocprofv2 uses some of these names too, but starts its headers with other columns.
    openings = ('kind"', 'domain","function","process', 'correlation_id"', 'guid"')
    return any(start.startswith(opening) or opening.startswith(start) for opening in openings)


def _facts(source: Source, process: CsvProcess, recorded: Facts) -> Facts:
    first = source.files[0]
    prefix = prefix_of(source)
    is_stale = process.pid and recorded.pid and process.pid != recorded.pid
    facts = Facts() if is_stale else recorded.model_copy()
    facts.guid = process.guid
    facts.pid = process.pid or facts.pid
    if facts.pid is None and prefix.isdigit():
        threads = set().union(*(part.first_threads for part in process.events))
        facts.pid = file_names.pid_from_prefix(prefix, threads)
    folder = posixpath.dirname(first.origin)
    facts.host = facts.host or file_names.host_from_folder(folder, prefix, facts.pid)
    return facts


def _content_hash(process: CsvProcess) -> str:
    """The identity of a process without timestamps: only statistics, or untimed counters."""
    digest = hashlib.sha256(process.name.encode())
    for part in sorted(process.events or process.stats, key=lambda part: part.suffix):
        with part.file.path.open("rb") as stream:
            digest.update(hashlib.file_digest(stream, "sha256").digest())
    return digest.hexdigest()
