"""rocprof: files with the same stem are one run. The database is preferred to the CSV."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain

import pyarrow as pa

from roclake.formats.listing import Entry, Listing, Match
from roclake.formats.probe import Probe
from roclake.formats.reader import Capture, Group, LocalFile, Reader, Rows, Source
from roclake.formats.rocprof import v1_database
from roclake.formats.rocprof.dispatch_table import (
    V1_EMPTY,
    V1_SIGNATURES,
    DispatchCsv,
    DispatchLayout,
    by_stem,
    content_identity,
    dispatch_header,
    kind_of,
    no_dispatches,
)
from roclake.formats.rocprof.sysinfo import read_rocminfo
from roclake.formats.toolkit.arrow.hip import none_found
from roclake.formats.toolkit.arrow.spool import ByProcess, Process, Spool, open_spool
from roclake.formats.toolkit.csv import find_header
from roclake.formats.toolkit.csv.numbers import RESTORE
from roclake.formats.toolkit.sqlite import Sidecars, header_notes, open_database
from roclake.schema.facts import Facts
from roclake.support.errors import CaptureRefused

_ENDING = re.compile(r"(?i)(\.(hip_|hsa_|copy_|roctx_)?stats\.csv|\.sysinfo\.txt|\.[a-z]+)$")
_STATS_NAME = re.compile(r"(?i)\.(hip_|hsa_|copy_|roctx_)?stats\.csv$")
_STATS = ("Name", "Calls", "TotalDurationNs", "AverageNs", "Percentage")
_CHROME_TRACE = re.compile(r'\s*\{\s*"traceEvents"\s*:\s*\[\s*\{\s*\}\s*[,\]]')
_CHROME_LANE = re.compile(r'"(CPU HIP API|CPU HSA API|COPY|GPU\d+|Markers and Ranges)"')
_SYSINFO = ".sysinfo.txt"


class V1Reader(Reader):
    format = "rocprof-v1"
    version = 2

    def recognize(self, probe: Probe) -> Match | None:
        if probe.is_sqlite:
            ours = probe.sqlite_tables & v1_database.TABLES and re.search(
                rb"BeginNs|KernelName", probe.head
            )
            return Match(self.format, "database", notes=header_notes(probe.head)) if ours else None
        if dispatch_header(probe.text, V1_SIGNATURES, V1_EMPTY):
            return Match(self.format, "dispatches", capped=True)
        is_stats = _STATS_NAME.search(probe.name) and find_header(probe.text, _STATS)
        is_trace = _CHROME_TRACE.match(probe.text) and _CHROME_LANE.search(probe.text)
        return Match(self.format, "kept") if is_stats or is_trace else None

    def group(self, listing: Listing) -> Iterable[Group]:
        runs = by_stem(listing.matching(self.format), _stem)
        for folder in {files[0].folder for files in runs.values()}:
            # The trace can be a fragment that nothing recognizes, and the table can be empty.
            for entry in listing.beside(folder):
                endings = (_SYSINFO, ".json") if entry.size else (_SYSINFO, ".json", ".csv")
                if entry.is_unclaimed and entry.name.lower().endswith(endings):
                    runs.get(f"{folder.rstrip('/')}/{_stem(entry)}", []).append(entry)
        sidecars = Sidecars(listing)
        for files in runs.values():
            read = [e for kind in ("database", "dispatches") for e in files if kind_of(e) == kind]
            main = (read or files)[0]
            logs = sidecars.of(main) if kind_of(main) == "database" else ()
            problem = None if read else _only_derived_files(main.path)
            yield Group(main.path, main.path, (*files, *logs), problem)

    def read(self, source: Source) -> Iterator[Capture]:
        with open_spool(source) as spool:
            run = _Run(source, spool)
            sysinfo = [file for file in source.files if file.name.lower().endswith(_SYSINFO)]
            agents = [("agents", read_rocminfo(file)) for file in sysinfo[:1]]
            for process in run.sorted.processes():
                rows = chain(agents, run.rows(process))
                facts = Facts(pid=process.owner)
                if run.lost_times and not process.has("KERN"):
                    facts.identity = content_identity(source.of_kind("dispatches"), process.owner)
                yield Capture(facts, rows, process.part(), list(run.warnings))


class _Run:
    """Rows by pid: children write to their parent's files, and a rerun may replace only one."""

    def __init__(self, source: Source, spool: Spool) -> None:
        self.sorted = ByProcess(spool)
        self.warnings: list[str] = []
        self.lost_times = False
        self._layouts: dict[str, DispatchLayout] = {}
        self._traced: list[str] = []
        for file in source.of_kind("database"):
            with open_database(file, source) as database:
                self._layouts["KERN"] = v1_database.sort_tables(database, self.sorted, spool)
                self._traced = ["memory_copies"] if "COPY" in database.tables else []
        for file in source.of_kind("dispatches"):
            self._sort_csv(file)
        kinds = ("KERN", "csv", "OPS", *v1_database.VIEWS)
        if not any(map(self.sorted.as_one(None).has, kinds)):
            raise no_dispatches(source.location)

    def _sort_csv(self, file: LocalFile) -> None:
        warnings: list[str] = []
        try:
            csv = DispatchCsv(file, warnings)
            for rows in csv.tables():
                self.sorted.add("csv", rows, csv.layout.column(rows, "pid"))
            self._layouts["csv"] = csv.layout
            if csv.lost_times and all(process.has("KERN") for process in self.sorted.processes()):
                raise CaptureRefused(file.origin, "a spreadsheet rounded its timestamps", RESTORE)
            self.lost_times |= csv.lost_times
            self.warnings += warnings
        except CaptureRefused as refusal:
            if not all(process.has("KERN") for process in self.sorted.processes()):
                raise
            self.warnings.append(
                f"The database was read alone, since {file.name} is damaged: {refusal.cause}."
            )

    def rows(self, process: Process) -> Iterator[Rows]:
        if forms := [f for f in ("KERN", "csv") if process.has(f) and f in self._layouts]:
            yield from self._layouts[forms[0]].rows(process.tables(forms[0]))
        else:
            yield from _as_view("dispatches", process.tables("OPS"))
        yield from map(none_found, self._traced)
        for view in v1_database.VIEWS:
            yield from _as_view(view, process.tables(view))


def _as_view(view: str, tables: Iterator[pa.Table]) -> Iterator[Rows]:
    return ((view, table) for table in tables)


def _stem(entry: Entry) -> str:
    return _ENDING.sub("", entry.name)


def _only_derived_files(path: str) -> CaptureRefused:
    return CaptureRefused(
        path,
        "it is a summary or a timeline that rocprof derived, and the run's records are missing",
        "Put the run's .db or .csv file beside it, under the same stem",
    )
