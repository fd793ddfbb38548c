"""The rows of one CSV file that belong to one process."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from roclake.formats.reader import LocalFile
from roclake.formats.rocprofv3 import csv_layouts as layouts
from roclake.formats.rocprofv3.csv_layouts import CsvLayout
from roclake.formats.rocprofv3.file_names import split_name, split_newer_name
from roclake.formats.rocprofv3.records import Columns
from roclake.formats.toolkit.arrow.columns import (
    column_dict,
)
from roclake.formats.toolkit.arrow.spool import MAX_PROCESSES, Place, Spool
from roclake.formats.toolkit.csv import CsvFile
from roclake.schema.tables.table import NAME
from roclake.support.errors import CaptureRefused

_PEEK_BYTES = 64 * 1024


@dataclass
class Part:
    file: CsvFile
    layout: CsvLayout
    suffix: str
    guid: str | None = None
    spool: Spool | None = None
    places: list[Place] = field(default_factory=list)
    """Its batches in `spool`, for a file that had to be split."""

    def batches(self) -> Iterator[Columns]:
        if self.spool is None:
            yield from _bound(self.file, self.layout)
            return
        for place in self.places:
            yield column_dict(self.spool.get(place))

    @property
    def timed(self) -> bool:
        has_times = any(n in self.file.header for n in ("Start_Timestamp", "Sample_Timestamp"))
        return has_times and not self.file.lost_times

    @cached_property
    def _first_batch(self) -> Columns:
        return next(self.batches() if self.spool else _bound(self.file, self.layout, _PEEK_BYTES))

    @cached_property
    def pid(self) -> int | None:
        pids = self._first_batch["pid"].drop_null() if "Process_Id" in self.file.header else []
        return int(pids[0].as_py()) if len(pids) else None

    @cached_property
    def first_threads(self) -> set[int]:
        """The threads of its first rows."""
        return _threads(self._first_batch) if "Thread_Id" in self.file.header else set()

    @cached_property
    def extent(self) -> "PartExtent":
        """This reads the whole file."""
        threads: set[int] = set()
        times: list[int] = []
        for columns in self.batches():
            threads |= _threads(columns)
            for name in columns.keys() & {"start_ns", "end_ns", "timestamp_ns"}:
                recorded = columns[name].filter(pc.greater(columns[name], 0))
                times += filter(None, pc.min_max(recorded).as_py().values())
        return PartExtent(threads, min(times, default=0), max(times, default=0))


@dataclass(frozen=True)
class PartExtent:
    threads: set[int]
    first_ns: int
    last_ns: int
    """Both are 0 if it has no times."""

    def gap_ns(self, other: "PartExtent") -> int:
        if not (self.last_ns and other.last_ns):
            return 0
        return max(0, self.first_ns - other.last_ns, other.first_ns - self.last_ns)


def open_part(local: LocalFile, prefix: str = "", *, has_counters: bool = False) -> Part:
    """With `has_counters`, rounded timestamps become NULL instead of refusing the file."""
    assert local.match is not None
    layout = layouts.LAYOUTS[local.match.kind]
    name = split_name(local.name) or split_newer_name(local.name, [prefix])
    file = CsvFile(local.path, local.origin, *layout.signatures, written_quoted=True)
    file.times_optional = has_counters
    if missing := [name for name in layout.signature if name not in file.header]:
        raise CaptureRefused(
            local.origin,
            f"its header, line {file.header.line}, lacks {' and '.join(missing)}",
            "Restore the column, or ingest the profiler's own file",
        )
    return Part(file, layout, name.suffix if name else "")


def split_part(whole: Part, spool: Spool) -> list[Part]:
    """One part per process. The converter merges databases, and users concatenate counter files."""
    has_guid = layouts.guid_column(whole.file.header) is not None
    if not (has_guid or (whole.layout is layouts.COUNTERS and "Process_Id" in whole.file.header)):
        return [whole]
    places: dict[str | int | None, list[Place]] = defaultdict(list)
    for columns in whole.batches():
        owners = columns.pop("guid") if has_guid else columns["pid"]
        for owner, rows in _by_owner(pa.record_batch(columns), owners):
            places[owner].append(spool.put(rows))
            _require_few_processes(whole.file.origin, len(places))
    return [
        Part(whole.file, whole.layout, whole.suffix, _guid(owner), spool, found)
        for owner, found in places.items()
    ] or [whole]


def _guid(owner: str | int | None) -> str | None:
    return owner if isinstance(owner, str) else None


def _require_few_processes(origin: str, count: int) -> None:
    if count > MAX_PROCESSES:
        raise CaptureRefused(
            origin,
            f"it holds over {MAX_PROCESSES} processes",
            "Convert fewer databases at a time, or ingest the databases themselves",
        )


def _by_owner(
    rows: pa.RecordBatch, owners: pa.Array
) -> Iterator[tuple[str | int | None, pa.RecordBatch]]:
    coded = owners.dictionary_encode()
    names = [*coded.dictionary.to_pylist(), None]
    codes = coded.indices.fill_null(len(names) - 1).to_numpy()
    counts = np.bincount(codes, minlength=len(names))
    if np.count_nonzero(counts) == 1:
        yield names[codes[0]], rows
        return
    rows = rows.take(np.argsort(codes, kind="stable"))
    for name, end, count in zip(names, counts.cumsum(), counts, strict=True):
        if count:
            own = rows.slice(end - count, count)
            yield name, pa.record_batch(list(map(_compacted, own.columns)), own.schema.names)


def _compacted(column: pa.Array) -> pa.Array:
    """Drop unused dictionary entries, which would hold the names of every other process."""
    return column.dictionary_decode().dictionary_encode() if column.type == NAME else column


def _threads(columns: Columns) -> set[int]:
    return set(filter(None, columns["tid"].unique().to_pylist())) if "tid" in columns else set()


def _bound(file: CsvFile, layout: CsvLayout, block_bytes: int | None = None) -> Iterator[Columns]:
    """The file's rows under the lake's column names."""
    binding = dict(layout.columns)
    if guid := layouts.guid_column(file.header):
        binding[guid] = ("guid", NAME)
        if layout is layouts.KERNELS and "Lds_Block_Size" in file.header.names:
            # The later converter prints the launch's whole LDS under this spelling.
            binding["LDS_Block_Size"] = ("lds_bytes", binding["LDS_Block_Size"][1])
    types = {name: type for name, (_, type) in binding.items()}
    for batch in file.batches(types, free_text=layout.free_text, block_bytes=block_bytes):
        yield {binding[name][0]: column for name, column in column_dict(batch).items()}
