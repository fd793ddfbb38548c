"""What the three readers share: the dispatch table in all its spellings, and file grouping."""

import hashlib
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from roclake.formats.listing import Entry
from roclake.formats.reader import LocalFile, Rows
from roclake.formats.toolkit.arrow.columns import FirstRows, encoded, unless_zero
from roclake.formats.toolkit.csv import CLOCK, CsvFile, column_key, find_header
from roclake.schema.tables.table import FLOAT, INT, NAME, TEXT
from roclake.support.errors import CaptureRefused

V1_SIGNATURES = (
    ("Index", "KernelName", "gpu-id"),
    ("KernelName", "BeginNs", "EndNs"),
    ("Index", "gpu-id", "queue-id"),
)
V2_SIGNATURES = (
    ("Dispatch_ID", "Kernel_Name", "GPU_ID"),
    ("Kernel_Name", "GPU_ID", "Start_Timestamp"),
    ("Dispatch_ID", "GPU_ID", "Queue_ID"),
)
# The whole header when no dispatch was recorded.
V1_EMPTY, V2_EMPTY = ("Index", "KernelName"), ("Dispatch_ID", "Kernel_Name")

_SPELLINGS = {
    "dispatch_id": ("Dispatch_ID", "Index"),
    "kernel_name": ("Kernel_Name",),
    "agent": ("GPU_ID",),
    "queue": ("Queue_ID",),
    "pid": ("PID",),
    "tid": ("TID",),
    "start_ns": ("Start_Timestamp", "BeginNs"),
    "end_ns": ("End_Timestamp", "EndNs"),
    "correlation_id": ("Correlation_ID",),
    "grid_size": ("Grid_Size", "grd"),
    "workgroup_size": ("Workgroup_Size", "wgr"),
    "lds_bytes": ("LDS_Per_Workgroup", "lds"),
    "scratch_bytes": ("Scratch_Per_Workitem", "scr"),
    "vgpr_count": ("Arch_VGPR", "vgpr"),
    "accum_vgpr_count": ("Accum_VGPR",),
    "sgpr_count": ("SGPR",),
    "kernel_id": ("Kernel_ID",),
    "xcc": ("XCC_Index",),
    "counter_name": ("Counter_Name",),
    "value": ("Counter_Value",),
}
_NOT_OF_A_DISPATCH = ("xcc", "counter_name", "value")
_OF_A_COUNTER: tuple[str, ...] = ("dispatch_id", "kernel_name", "agent")
_TYPES = {
    "kernel_name": NAME,
    "counter_name": NAME,
    "value": FLOAT,
    "start_ns": CLOCK,
    "end_ns": CLOCK,
}
_UNUSED = (
    *("queue-index", "wave_size", "fbar", "sig", "obj", "Node", "GUID", "Count"),
    *("DispatchNs", "CompleteNs", "DurationNs", "Duration"),
)
_NO_COUNTERS = {column_key(name) for names in (*_SPELLINGS.values(), _UNUSED) for name in names}
_COUNTER = re.compile(r"([A-Za-z][A-Za-z0-9_]*)(?:\[([0-9]{1,9})\])?")
_SURELY_A_COUNTER = re.compile(r"[A-Z][A-Z0-9]*_[A-Z0-9]")
_HARDWARE_COUNTER = re.compile(r"(SQC?|GRBM|TC[ACP]|T[AD]|SPI|CP[CF]|GDS|GL[12]C|FETCH|WRITE)_")
_REDUCTION = re.compile(r"_(SUM|AVR|MIN|MAX)$")
_REPEAT = re.compile(r"(.+)_[0-9]+")
_CELLS_IN_A_BATCH = 2**18


def dispatch_header(text: str, signatures: Sequence[Sequence[str]], empty: Sequence[str]) -> bool:
    """Whether a file starts like the table. rocprofv3's tables have `Agent_Id` instead."""
    header = find_header(text, *signatures, empty)
    if header is None or "Agent_Id" in header:
        return False
    return any(map(header.has, signatures)) or len(header.names) == len(empty)


def no_dispatches(path: str) -> CaptureRefused:
    return CaptureRefused(
        path,
        "it is unfinished or empty: the profiler recorded no events",
        "Check that the program ran a kernel and exited normally, and profile it again",
    )


def content_identity(files: Iterable[LocalFile], pid: int | None = None) -> str:
    """Hash the files: without timestamps, nothing else distinguishes two similar runs."""
    digests = []
    for file in files:
        with file.path.open("rb") as stream:
            digests.append(hashlib.file_digest(stream, "sha256").hexdigest())
    return hashlib.sha256(f"{pid} {sorted(digests)}".encode()).hexdigest()


@dataclass(frozen=True)
class CounterColumn:
    column: str
    name: str
    instance: int | None


class DispatchLayout:
    """What each column of one table means."""

    def __init__(self, names: Sequence[str], *, joined: bool = False) -> None:
        """`joined` is for rocprof-compute, whose join adds `_<n>` to a column that repeats."""
        by_key = {column_key(name): name for name in reversed(names)}
        self.fields: dict[str, str] = {}
        for field, spellings in _SPELLINGS.items():
            if found := [by_key[key] for key in map(column_key, spellings) if key in by_key]:
                self.fields[field] = found[0]
        self.counters: list[CounterColumn] = []
        self.foreign: list[str] = []
        """Columns that the profiler did not write."""
        self.repeats: list[str] = []
        distinct = dict.fromkeys(names)
        renamed = self.fields.get("kernel_name") not in ("KernelName", "Kernel_Name")
        for name in distinct:
            repeat = _REPEAT.fullmatch(name) if joined else None
            base = repeat[1] if repeat and repeat[1] in distinct else name
            if not name or column_key(base) in _NO_COUNTERS:
                continue
            counter = _COUNTER.fullmatch(_original_spelling(name) if renamed else name)
            if base != name:
                self.repeats.append(name)
            elif counter is None or (name.islower() and not renamed) or self.is_long:
                self.foreign.append(name)
            else:
                instance = None if counter[2] is None else int(counter[2])
                self.counters.append(CounterColumn(name, counter[1], instance))

    @property
    def is_long(self) -> bool:
        """It has a row per dispatch and counter."""
        return "counter_name" in self.fields and "value" in self.fields

    @property
    def has_counters(self) -> bool:
        return self.is_long or bool(self.counters)

    @property
    def types(self) -> dict[str, pa.DataType]:
        fields = {name: _TYPES.get(field, INT) for field, name in self.fields.items()}
        return fields | {counter.column: FLOAT for counter in self.counters}

    def require_names(self, origin: str) -> None:
        if "kernel_name" not in self.fields:
            cause = "its dispatches have no column KernelName or Kernel_Name"
            raise CaptureRefused(origin, cause, "Ingest the file as the profiler wrote it")

    def column(self, rows: pa.Table, field: str) -> pa.ChunkedArray | None:
        return rows[self.fields[field]] if field in self.fields else None

    def dispatches(self, rows: pa.Table) -> pa.Table:
        columns = {f: rows[name] for f, name in self.fields.items() if f not in _NOT_OF_A_DISPATCH}
        if (ids := columns.get("correlation_id")) is not None:
            columns["correlation_id"] = unless_zero(ids)
        return pa.table(columns)

    def counter_rows(self, rows: pa.Table, *, by_xcc: bool = False) -> Iterator[pa.Table]:
        owner = [field for field in _OF_A_COUNTER if field in self.fields]
        if self.is_long:
            yield pa.table({f: self.column(rows, f) for f in (*owner, "counter_name", "value")})
        if not self.counters:
            return
        names = encoded(pa.array([counter.name for counter in self.counters]))
        instances = pa.array([counter.instance for counter in self.counters], INT)
        values = [rows[counter.column].combine_chunks() for counter in self.counters]
        step = max(1, _CELLS_IN_A_BATCH // len(values))
        for start in range(0, len(rows), step):
            count = min(step, len(rows) - start)
            row, counter = np.divmod(np.arange(count * len(values)), len(values))
            stacked = pa.concat_arrays([column.slice(start, count) for column in values])
            columns = {field: rows[self.fields[field]].take(start + row) for field in owner}
            columns["counter_name"] = names.take(counter)
            columns["instance"] = instances.take(counter)
            columns["value"] = stacked.take(counter * count + row)
            if by_xcc:
                xcc = rows[self.fields["xcc"]].take(start + row)
                columns["instance"] = pc.coalesce(columns["instance"], xcc)
            table = pa.table(columns)
            yield table.filter(pc.is_valid(table["value"])) if stacked.null_count else table

    def rows(self, tables: Iterator[pa.Table], *, by_xcc: bool = False) -> Iterator[Rows]:
        by_xcc = by_xcc and "xcc" in self.fields
        repeats = (by_xcc or self.is_long) and "dispatch_id" in self.fields
        first_rows = FirstRows()
        for rows in tables:
            distinct = rows
            if repeats:
                distinct = rows.take(first_rows.among(rows[self.fields["dispatch_id"]]))
            yield "dispatches", self.dispatches(distinct)
            for counters in self.counter_rows(rows, by_xcc=by_xcc):
                yield "counters", counters


def _original_spelling(column: str) -> str:
    """Undo a change of case or spacing in a hardware counter's name, whose form is fixed."""
    name = re.sub("[ -]", "_", column).upper()
    if not _HARDWARE_COUNTER.match(name):
        return column
    return _REDUCTION.sub(lambda ending: ending[0].lower(), name)


class DispatchCsv:
    def __init__(self, file: LocalFile, warnings: list[str], *, joined: bool = False) -> None:
        signatures = (*V1_SIGNATURES, *V2_SIGNATURES, V1_EMPTY, V2_EMPTY)
        self._csv = CsvFile(file.path, file.origin, *signatures, warnings=warnings)
        self.layout = DispatchLayout(self._csv.header.names, joined=joined)
        self.layout.require_names(file.origin)
        self._exclude_text_columns()
        self._csv.times_optional = self.layout.has_counters
        if foreign := self.layout.foreign:
            shown = ", ".join(repr(name[:40]) for name in foreign[:5])
            self._csv.warn(f"columns that are no counters were left out: {shown}")

    def allow_rounded_times(self) -> None:
        """For a table whose counters are in another file."""
        self._csv.times_optional = True

    @property
    def lost_times(self) -> bool:
        return self._csv.lost_times

    def tables(self) -> Iterator[pa.Table]:
        name = self.layout.fields["kernel_name"]
        for batch in self._csv.batches(self.layout.types, free_text=name):
            yield pa.Table.from_batches([batch])

    def _exclude_text_columns(self) -> None:
        """Exclude text columns that a user added, such as `Notes`: they are named like metrics."""
        doubtful = [c for c in self.layout.counters if not _SURELY_A_COUNTER.match(c.name)]
        if not doubtful:
            return
        wanted = {counter.column: TEXT for counter in doubtful}
        first = next(self._csv.batches(wanted, free_text=self.layout.fields["kernel_name"]))
        for counter in doubtful:
            numeric = pc.match_substring_regex(first[counter.column], r"(?i)^\W*(\d|nan$|inf$)")
            if pc.any(numeric).as_py() is False:
                self.layout.counters.remove(counter)
                self.layout.foreign.append(counter.column)


def by_stem(entries: Iterable[Entry], stem_of: Callable[[Entry], str]) -> dict[str, list[Entry]]:
    """Group by folder and stem. A second file of one kind, such as a copy, gets its own group."""
    runs: dict[str, list[Entry]] = defaultdict(list)
    for entry in entries:
        key = posixpath.join(entry.folder, stem_of(entry))
        role = kind_of(entry)
        taken = role != "kept" and any(kind_of(other) == role for other in runs[key])
        runs[f"{entry.path}/" if taken else key].append(entry)
    return runs


def kind_of(entry: Entry) -> str:
    return entry.match.kind if entry.match else "kept"
