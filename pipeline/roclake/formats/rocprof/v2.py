"""rocprofv2: the files `<kind>_<suffix>.csv` that share a suffix, the `-o` name or else the pid."""

import re
from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from roclake.formats.listing import Entry, Listing, Match
from roclake.formats.probe import Probe
from roclake.formats.reader import Capture, Group, LocalFile, Reader, Rows, Source
from roclake.formats.rocprof.dispatch_table import (
    V2_EMPTY,
    V2_SIGNATURES,
    DispatchCsv,
    DispatchLayout,
    by_stem,
    content_identity,
    dispatch_header,
    kind_of,
    no_dispatches,
)
from roclake.formats.toolkit.arrow import hip
from roclake.formats.toolkit.arrow.columns import matches, unless_zero
from roclake.formats.toolkit.arrow.spool import ByProcess, Process, open_spool
from roclake.formats.toolkit.csv import CLOCK, CsvFile, find_header
from roclake.schema.facts import Facts
from roclake.schema.tables.table import INT, NAME

_NAME = re.compile(
    r"(?i)(?:results|(?:hip_api|hsa_api|hcc_ops|async_copy|roctx)_trace)_(.+?)(?:\.csv)?"
)
_CALLS = ("Domain", "Function", "Start_Timestamp", "End_Timestamp", "Correlation_ID")
_OPERATIONS = ("Domain", "Operation", "Start_Timestamp", "Stop_Timestamp")
_MARKS = ("Domain", "ROCTX_ID", "Message", "Timestamp")
_COLUMNS = {
    **dict.fromkeys(("Domain", "Function", "Operation", "Kernel_Name", "Message"), NAME),
    **dict.fromkeys(("Start_Timestamp", "End_Timestamp", "Stop_Timestamp", "Timestamp"), CLOCK),
    **dict.fromkeys(("Correlation_ID", "ROCTX_ID"), INT),
}
_KINDS = ("results", "ops", "api_calls", "hcc_copies", "async_copies", "markers")


class V2Reader(Reader):
    format = "rocprof-v2"
    version = 2

    def recognize(self, probe: Probe) -> Match | None:
        if probe.is_sqlite:
            return None
        kind = _kind(probe.text)
        return Match(self.format, kind, capped=True) if kind else None

    def group(self, listing: Listing) -> Iterable[Group]:
        for files in by_stem(listing.matching(self.format), _suffix).values():
            main = min(files, key=lambda entry: kind_of(entry) != "results")
            yield Group(main.path, main.path, tuple(files))

    def read(self, source: Source) -> Iterator[Capture]:
        warnings: list[str] = []
        layout, lost_times = DispatchLayout(()), False
        with open_spool(source) as spool:
            found = ByProcess(spool)
            for file in source.of_kind("results"):
                csv = DispatchCsv(file, warnings)
                layout = csv.layout
                for rows in csv.tables():
                    found.add("results", rows, layout.column(rows, "pid"))
                lost_times |= csv.lost_times
            for kind, table in _traces(source, warnings, has_counters=layout.has_counters):
                found.add(kind, table, None)
            if not any(map(found.as_one(None).has, _KINDS)):
                raise no_dispatches(source.location)
            for process in found.processes():
                facts = Facts(pid=process.owner or _pid_in(source.files[0].name))
                if lost_times:
                    facts.identity = content_identity(source.of_kind("results"), facts.pid)
                capture = Capture(facts, _rows(process, layout), process.part(), list(warnings))
                if process.has("markers"):
                    capture.notes["markers"] = "rocprofv2 records each end of a range as a mark"
                yield capture


def _kind(text: str) -> str | None:
    if dispatch_header(text, V2_SIGNATURES, V2_EMPTY):
        return "results"
    header = find_header(text, _CALLS, _OPERATIONS, _MARKS)
    if header is None or "Thread_Id" in header or "Process_Id" in header:  # rocprofv3's
        return None
    if header.has(_MARKS):
        return "roctx"
    if header.has(_OPERATIONS):
        return "hcc_ops" if "Kernel_Name" in header else "async_copy"
    if "HSA_API_DOMAIN" in text:
        return "hsa_api"
    return "hip_api" if "HIP_API_DOMAIN" in text else None


def _suffix(entry: Entry) -> str:
    named = _NAME.fullmatch(entry.name)
    return f"*_{named[1]}" if named else entry.name


def _pid_in(name: str) -> int | None:
    named = _NAME.fullmatch(name)
    return int(named[1]) if named and re.fullmatch("[0-9]{1,7}", named[1]) else None


def _traces(
    source: Source, warnings: list[str], *, has_counters: bool
) -> Iterator[tuple[str, pa.Table]]:
    def batches(file: LocalFile, signature: tuple[str, ...], text: str) -> Iterator[pa.RecordBatch]:
        csv = CsvFile(file.path, file.origin, signature, warnings=warnings)
        csv.times_optional = has_counters
        return csv.batches(_COLUMNS, free_text=text)

    for file in source.of_kind("hip_api", "hsa_api"):
        for calls in batches(file, _CALLS, "Function"):
            names = {"name": calls["Function"], "category": calls["Domain"]}
            yield "api_calls", pa.table(names | _span(calls, "End_Timestamp"))
    for file in source.of_kind("hcc_ops", "async_copy"):
        for ops in batches(file, _OPERATIONS, "Kernel_Name"):
            from_hip = "Kernel_Name" in ops.schema.names
            copies = ops.filter(matches(ops["Operation"], hip.COPY_OPERATION))
            columns = {"direction": hip.directions(copies["Operation"]), **_span(copies)}
            yield "hcc_copies" if from_hip else "async_copies", pa.table(columns)
            if from_hip:
                other = matches(ops["Operation"], f"{hip.COPY_OPERATION}|^Fill")
                kernels = ops.filter(pc.and_not(pc.is_valid(ops["Kernel_Name"]), other))
                yield "ops", pa.table({"kernel_name": kernels["Kernel_Name"], **_span(kernels)})
    for file in source.of_kind("roctx"):
        for marks in batches(file, _MARKS, "Message"):
            columns = dict.fromkeys(("start_ns", "end_ns"), marks["Timestamp"])
            columns |= {"name": marks["Message"], "instant": pa.repeat(True, len(marks))}
            yield "markers", pa.table(columns)


def _span(rows: pa.RecordBatch, end: str = "Stop_Timestamp") -> dict[str, pa.Array]:
    columns = {"start_ns": rows["Start_Timestamp"], "end_ns": rows[end]}
    if "Correlation_ID" in rows.schema.names:
        columns["correlation_id"] = unless_zero(rows["Correlation_ID"])
    return columns


def _rows(process: Process, layout: DispatchLayout) -> Iterator[Rows]:
    """Kernels and copies can each be in two files. Only the more detailed one is read."""
    yield from layout.rows(process.tables("results"), by_xcc=True)
    copies = "hcc_copies" if process.has("hcc_copies") else "async_copies"
    views = {"api_calls": "api_calls", "markers": "markers", copies: "memory_copies"}
    if not process.has("results"):
        views["ops"] = "dispatches"
    for kind, view in views.items():
        for table in process.tables(kind):
            yield view, table
