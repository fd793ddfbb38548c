"""rocprof-compute (once Omniperf): one folder with many runs of a program is one capture."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from roclake.formats.listing import Listing, Match
from roclake.formats.probe import Probe
from roclake.formats.reader import Capture, Group, LocalFile, Reader, Rows, Source
from roclake.formats.rocprof import roofline, sysinfo
from roclake.formats.rocprof.dispatch_table import (
    V1_EMPTY,
    V1_SIGNATURES,
    V2_SIGNATURES,
    DispatchCsv,
    content_identity,
    dispatch_header,
    kind_of,
    no_dispatches,
)
from roclake.formats.toolkit.arrow.columns import encoded
from roclake.formats.toolkit.csv import find_header
from roclake.support.errors import CaptureRefused

_JOINED = re.compile(r"(?i)pmc_perf(\.csv)?")
_LONG_PASS = re.compile(r"(?i)results_pmc_perf_([0-9]{1,9})(\.csv)?")
_LEVEL_PASS = re.compile(r"(?i)(?:results_)?(SQ\w*LEVEL\w*)(\.csv)?")
_TIMESTAMPS = re.compile(r"(?i)timestamps(\.csv)?")
_ROOFLINE = re.compile(r"(?i)roofline(\.csv)?")
_OWN_NAME = re.compile(
    r"(?i)(results_)?(pmc_|SQC?_|timestamps|roofline|empirRoof)|(log\.txt|profiling_config\.yaml)$"
)
_ACCUMULATOR = "SQ_ACCUM_PREV_HIRES"


class ComputeReader(Reader):
    format = "rocprof-compute"
    version = 2

    def recognize(self, probe: Probe) -> Match | None:
        if probe.is_sqlite:
            return None
        if find_header(probe.text, *sysinfo.SIGNATURES):
            return Match(self.format, "sysinfo", capped=True)
        named = _JOINED.fullmatch(probe.name) or _LONG_PASS.fullmatch(probe.name)
        if named and dispatch_header(probe.text, V1_SIGNATURES + V2_SIGNATURES, V1_EMPTY):
            return Match(self.format, "counters", capped=True)
        return None

    def group(self, listing: Listing) -> Iterable[Group]:
        for folder in dict.fromkeys(entry.folder for entry in listing.matching(self.format)):
            # By name, since people also keep other captures in such a folder.
            files = [
                entry
                for entry in listing.beside(folder)
                if _OWN_NAME.match(entry.name)
                or (entry.match and entry.match.format == self.format)
            ]
            files += listing.below(posixpath.join(folder, "perfmon"))
            whole = any(kind_of(entry) == "counters" for entry in files)
            yield Group(folder, folder, tuple(files), None if whole else _no_counters(folder))

    def read(self, source: Source) -> Iterator[Capture]:
        capture = Capture()
        capture.rows = _Folder(source, capture).rows()
        yield capture


class _Folder:
    def __init__(self, source: Source, capture: Capture) -> None:
        self._source, self._capture = source, capture
        self._stored: set[str] = set()
        self._agents: set[int] = set()
        self._system = None
        for file in source.of_kind("sysinfo")[:1]:
            self._system = sysinfo.read_system(file, capture.warnings)
            capture.facts = self._system.facts()
        for file in [file for file in source.files if _ROOFLINE.fullmatch(file.name)][:1]:
            capture.facts.details |= roofline.measured_peaks(file, capture.warnings)

    def rows(self) -> Iterator[Rows]:
        tables = self._named(_JOINED)[:1] or self._named(_LONG_PASS)
        if not tables:
            raise _no_counters(self._source.location)
        self._report_unreadable()
        yield from self._main_rows(tables[0])
        for file in (*tables[1:], *self._named(_LEVEL_PASS)):
            yield from self._further_counters(file)
        if self._system:
            yield "agents", self._system.agents(sorted(self._agents))

    def _report_unreadable(self) -> None:
        for file in self._source.files:
            is_table = any(p.fullmatch(file.name) for p in (_LONG_PASS, _LEVEL_PASS, _TIMESTAMPS))
            if is_table and not (file.match and file.match.capped):
                self._capture.warnings.append(
                    f"The file {file.name} has no header, so it was left out. Copy it again."
                )

    def _named(self, pattern: re.Pattern[str]) -> list[LocalFile]:
        files = [
            file
            for file in self._source.files
            if pattern.fullmatch(file.name) and file.match and file.match.capped
        ]
        return sorted(files, key=lambda file: (len(file.name), file.name))

    def _open(self, file: LocalFile) -> DispatchCsv:
        return DispatchCsv(file, self._capture.warnings, joined=True)

    def _main_rows(self, file: LocalFile) -> Iterator[Rows]:
        csv = self._open(file)
        if repeats := len(csv.layout.repeats):
            self._capture.notes["counters"] = (
                f"{repeats} columns that repeat a counter from another run are in the raw copy only"
            )
        timed = [] if "start_ns" in csv.layout.fields else self._named(_TIMESTAMPS)[:1]
        dispatches, first_id = 0, None
        for view, rows in csv.layout.rows(csv.tables()):
            if view == "counters":
                self._stored.update(_counter_names(rows))
            else:
                dispatches += len(rows)
                first_id = _lowest_id(rows, first_id)
                if "agent" in rows.column_names:
                    self._agents.update(pc.unique(rows["agent"]).drop_null().to_pylist())
            if view == "counters" or not timed:
                yield view, rows
        if not dispatches:
            raise no_dispatches(file.origin)
        self._identify_if_untimed(csv)
        for other in timed:
            yield from self._timed_dispatches(other, first_id)

    def _timed_dispatches(self, file: LocalFile, first_id: int | None) -> Iterator[Rows]:
        """From the run without counters, whose ids may start at 1 and not at 0."""
        csv = self._open(file)
        if self._stored:
            csv.allow_rounded_times()
        own_first = None
        for rows in csv.tables():
            own_first = _lowest_id(csv.layout.dispatches(rows), own_first)
        for rows in map(csv.layout.dispatches, csv.tables()):
            if first_id is not None and own_first is not None:
                ids = pc.add(pc.subtract(rows["dispatch_id"], own_first), first_id)
                rows = rows.drop_columns("dispatch_id").append_column("dispatch_id", ids)
            yield "dispatches", rows
        self._identify_if_untimed(csv)

    def _identify_if_untimed(self, csv: DispatchCsv) -> None:
        if csv.lost_times:
            self._capture.facts.identity = content_identity(self._source.files)

    def _further_counters(self, file: LocalFile) -> Iterator[Rows]:
        """The counters that no earlier pass had. A repeated counter would double its sum."""
        csv = self._open(file)
        for unused in ("start_ns", "end_ns"):
            csv.layout.fields.pop(unused, None)
        level = _LEVEL_PASS.fullmatch(file.name)
        # The accumulator sums a different counter in each pass: the one that names the file.
        renamed = {_ACCUMULATOR: f"{level[1].upper()}_ACCUM"} if level else {}
        counters = (replace(c, name=renamed.get(c.name, c.name)) for c in csv.layout.counters)
        csv.layout.counters = [c for c in counters if c.name not in self._stored]
        earlier = pa.array(self._stored, pa.string())
        for table in csv.tables():
            for rows in csv.layout.counter_rows(table):
                rows = rows.filter(pc.invert(pc.is_in(rows["counter_name"], earlier)))
                self._stored.update(_counter_names(rows))
                yield "counters", rows


def _counter_names(rows: pa.Table) -> list[str]:
    names: list[str] = encoded(rows["counter_name"]).dictionary.to_pylist()
    return names


def _lowest_id(dispatches: pa.Table, so_far: int | None) -> int | None:
    ids = dispatches["dispatch_id"] if "dispatch_id" in dispatches.column_names else None
    found = (so_far, None if ids is None else pc.min(ids).as_py())
    return min((id for id in found if id is not None), default=None)


def _no_counters(folder: str) -> CaptureRefused:
    return CaptureRefused(
        folder,
        "this rocprof-compute folder has no pmc_perf.csv with a header",
        "Copy the whole folder, or let `rocprof-compute profile` finish",
    )
