"""rocprofv3's `results.json`: one document with every record of a process."""

import hashlib
import re
from collections.abc import Iterable, Iterator

from roclake.formats.listing import Entry, Listing, Match
from roclake.formats.probe import Probe
from roclake.formats.reader import Capture, Group, Reader, Rows, Source, process_key
from roclake.formats.rocprofv3 import csv_layouts, file_names, metadata
from roclake.formats.rocprofv3.csv_parts import open_part
from roclake.formats.rocprofv3.csv_processes import one_per_suffix
from roclake.formats.rocprofv3.csv_reader import CONFIG
from roclake.formats.rocprofv3.csv_rows import stats_rows
from roclake.formats.rocprofv3.json_counters import counter_rows
from roclake.formats.rocprofv3.json_events import event_rows
from roclake.formats.rocprofv3.json_process import JsonProcess
from roclake.formats.rocprofv3.records import stats, stats_totals, view_of_domain
from roclake.formats.toolkit.arrow.columns import (
    column_dict,
)
from roclake.formats.toolkit.arrow.spool import MAX_PROCESSES
from roclake.formats.toolkit.json import Node, integer, open_json, text
from roclake.schema.facts import Facts
from roclake.support.errors import CaptureRefused

_RESULTS = "results"
_SIDE_FILES = ("config.json", *(f"{suffix}.csv" for suffix in file_names.STATS_SUFFIXES))
_TRACES = ("kernel_trace.csv", "counter_collection.csv", "hip_api_trace.csv")
_LIFETIME = re.compile(r'"init_time"\s*:\s*([1-9]\d{0,19})\s*,\s*"fini_time"\s*:\s*([1-9]\d{0,19})')
_ANOTHER_RUN_NS = 10**9
_SUMMARY = {
    "name": text("domain"),
    "calls": integer("stats", "count", lenient=True),
    "total_ns": integer("stats", "sum", lenient=True),
}
_SUMMARY_BY_NAME = {
    "name": text("key"),
    "calls": integer("value", "count", lenient=True),
    "total_ns": integer("value", "sum", lenient=True),
}
_MAX_DOMAINS = 256


class JsonReader(Reader):
    format = "rocprofv3-json"
    version = 2
    richness = 20

    def recognize(self, probe: Probe) -> Match | None:
        if (metadata.is_tool_json(probe) and not metadata.is_config(probe)) or _cut_early(probe):
            lifetime = _LIFETIME.search(probe.text)
            notes = lifetime.groups() if lifetime else ()
            return Match(self.format, _RESULTS, capped=True, notes=notes)
        return None

    def group(self, listing: Listing) -> Iterable[Group]:
        for entry in listing.matching(self.format):
            name = file_names.split_name(entry.name)
            if name is None or name.suffix != _RESULTS or _is_stale(entry, name.prefix, listing):
                yield Group(entry.path, entry.path, (entry,))
                continue
            beside = file_names.siblings(listing, entry.folder, name.prefix, _SIDE_FILES)
            yield Group(process_key(entry.folder, name.prefix), entry.path, (entry, *beside))

    def read(self, source: Source) -> Iterator[Capture]:
        [file] = source.of_kind(_RESULTS)
        with open_json(file.path, file.origin, source.scratch) as document:
            nodes = _processes(document.root[metadata.TOP_KEY], file.origin)
            for number, node in enumerate(nodes, 1):
                capture = Capture(warnings=document.warnings)
                capture.part = f"process {number}" if len(nodes) > 1 else ""
                process = JsonProcess(node, file.origin, source.caps, capture)
                capture.rows = _rows(process, source, alone=len(nodes) == 1)
                capture.facts = _facts(process, source)
                yield capture


def _cut_early(probe: Probe) -> bool:
    opening = f'{{"{metadata.TOP_KEY}"'
    return probe.name.lower().endswith("_results.json") and opening.startswith(probe.text)


def _is_stale(entry: Entry, prefix: str, listing: Listing) -> bool:
    """Whether the CSV files with its prefix come from another run with the same `-o`."""
    if not (entry.match and entry.match.notes):
        return False
    first_ns, last_ns = map(int, entry.match.notes)
    return any(
        not first_ns - _ANOTHER_RUN_NS <= int(note) <= last_ns + _ANOTHER_RUN_NS
        for trace in file_names.siblings(listing, entry.folder, prefix, _TRACES)
        if trace.match and trace.match.format == "rocprofv3-csv"
        for note in trace.match.notes
    )


def _processes(tool: Node, origin: str) -> list[Node]:
    if tool.is_object:
        return [tool]
    if not 0 < tool.count <= MAX_PROCESSES:
        raise CaptureRefused(
            origin,
            f"it lists {tool.count} processes, not 1 to {MAX_PROCESSES}",
            "Ingest the file as rocprofv3 wrote it",
        )
    return list(tool.elements())


def _facts(process: JsonProcess, source: Source) -> Facts:
    node = process.node.get("metadata")
    recorded = node.load() if node else None
    facts = metadata.facts_from_metadata(recorded)
    for file in source.of_kind(CONFIG)[:1]:
        config = metadata.facts_from_config(file, process.capture.warnings)
        if config.pid in (None, facts.pid):
            facts.environment = config.environment
    if facts.host is None and (name := file_names.split_name(source.files[0].name)):
        folder = process.origin.rpartition("/")[0]
        facts.host = file_names.host_from_folder(folder, name.prefix, facts.pid)
    if not process.has_timed_records:
        facts.identity = hashlib.sha256(ascii(recorded).encode()).hexdigest()
    return facts


def _rows(process: JsonProcess, source: Source, *, alone: bool) -> Iterator[Rows]:
    if not any(process.node.get(section) for section in ("buffer_records", "callback_records")):
        raise CaptureRefused(
            process.origin,
            "it has neither buffer_records nor callback_records",
            "Ingest the file as rocprofv3 wrote it",
        )
    yield from process.context_rows()
    yield from event_rows(process)
    yield from counter_rows(process)
    process.replay.report()
    if not process.record_lists:
        process.warn("It holds no records. A thread trace keeps its own in separate files.")
    if summary := process.list_at("summary"):
        yield from process.replay.stats(_summary_rows(summary))
    elif alone:
        files = one_per_suffix(source.of_kind(csv_layouts.STATS.kind), process.capture.warnings)
        yield from process.replay.stats(stats_rows(map(open_part, files)))


def _summary_rows(summary: Node) -> Iterator[Rows]:
    domains = next(summary.tables(_SUMMARY)).slice(0, _MAX_DOMAINS).to_pylist()
    yield from stats_totals(domains)
    for domain, node in zip(domains, summary.elements(), strict=False):
        view, by_name = view_of_domain(domain["name"]), node.get("stats", "operations")
        if view and by_name:
            for rows in by_name.tables(_SUMMARY_BY_NAME):
                yield stats(view, column_dict(rows))
