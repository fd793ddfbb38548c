"""Reads a trace into a spool, and gives each of its processes as a capture."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from roclake.formats.pftrace.kernels import kernel_rows
from roclake.formats.pftrace.packets import Packets, Slices
from roclake.formats.pftrace.session import Session, Track
from roclake.formats.pftrace.slices import SliceRows
from roclake.formats.reader import Capture, LocalFile, Rows
from roclake.formats.rocprofv3.agents import AgentNumbers
from roclake.formats.rocprofv3.file_names import host_from_folder
from roclake.formats.toolkit.arrow.columns import constant, map_text, per_distinct
from roclake.formats.toolkit.arrow.spool import ByProcess, Process, Spool
from roclake.formats.toolkit.protobuf import open_message
from roclake.schema.facts import Facts
from roclake.schema.tables.table import FLOAT, INT
from roclake.settings.caps import Caps
from roclake.support.errors import CaptureRefused

_TIMED_VIEWS = ("api_calls", "markers", "memory_copies", "kfd_events")
_MEMORY_TRACK = re.compile(r"(ALLOCATE BYTES|SCRATCH MEMORY) on \w+ \[([0-9]{1,9})\]")
_COUNTER_TRACK = re.compile(r"\w+ \[[0-9]+\] PMC ")
_PLAUSIBLE_NS = range(10**18, 5 * 10**18)
_LOST = (
    "Perfetto's buffer was full, so events are missing; kernels are written last. Raise "
    "--perfetto-buffer-size, or ingest the run's rocpd or CSV output."
)
_ONLY_TRACKS = (
    "Its counters are only drawn as tracks, and are in the raw copy only. Ingest the run's rocpd "
    "or CSV output, or add --kernel-trace."
)


class Trace:
    def __init__(self, file: LocalFile, spool: Spool, caps: Caps) -> None:
        self._file, self._caps = file, caps
        self._session, self._by_process = Session(), ByProcess(spool)
        self._counts: Counter[str] = Counter()
        self._unread: Counter[str] = Counter()
        self._warnings: dict[str, None] = {}
        self._is_converted = False
        agents = AgentNumbers(None, self._warnings.setdefault)
        with open_message(file, "a Perfetto trace") as root:
            for events in Packets(root, self._session):
                if isinstance(events, Slices):
                    slices = SliceRows(events, agents, self._unread)
                    self._is_converted |= slices.is_converted
                    for rows in slices.rows(first_kernel=self._counts["dispatches"]):
                        self._add(*rows)
                else:
                    self._add("counter_samples", self._memory_samples(events))
            self._session.require_whole()
        if not any(self._counts[view] for view in ("dispatches", *_TIMED_VIEWS)):
            raise self._not_rocprofv3()

    def captures(self) -> Iterator[Capture]:
        warnings = list(self._warnings)
        if self._session.lost_events:
            warnings.append(_LOST)
        names = (track.name for track in self._session.tracks.values())
        if not self._counts["counters"] and any(map(_COUNTER_TRACK.match, names)):
            warnings.append(_ONLY_TRACKS)
        if self._unread:
            warnings.append(
                f"{self._unread.total()} slices of the file are of unknown kinds, and are in the "
                f"raw copy only: {self._unread_kinds()}."
            )
        for process in self._by_process.processes():
            capture = Capture(self._facts(process), part=process.part(), warnings=[*warnings])
            capture.rows = self._rows(process, capture)
            yield capture

    def _add(self, view: str, rows: pa.Table | pa.RecordBatch) -> None:
        owners = per_distinct(rows["track"], self._session.pid_of, INT)
        self._by_process.add(view, rows.drop_columns("track"), owners)
        self._counts[view] += len(rows)

    def _memory_samples(self, values: pa.RecordBatch) -> pa.RecordBatch:
        """The other counter tracks only draw the copies and the kernels' counters again."""

        def named(id: int) -> re.Match[str] | None:
            return _MEMORY_TRACK.match(self._session.tracks.get(id, Track()).name)

        names = map_text(values["track"], lambda id: (found := named(id)) and found[1])
        values = values.append_column("counter_name", names).filter(names.is_valid())
        tracks = values["track"]
        scale = per_distinct(tracks, lambda id: float(self._session.tracks[id].multiplier), FLOAT)
        agents = per_distinct(tracks, lambda id: (found := named(id)) and int(found[2]), INT)
        return (
            values.drop_columns("value")
            .append_column("value", pc.multiply(values["value"], scale))
            .append_column("agent", agents)
            .append_column("kind", constant("event", len(values)))
        )

    def _rows(self, process: Process, capture: Capture) -> Iterator[Rows]:
        def with_pid(view: str, rows: pa.Table) -> Rows:
            has_thread = "tid" in rows.column_names
            return view, rows.append_column("pid", constant(pid, len(rows))) if has_thread else rows

        pid = capture.facts.pid
        # Kernels are ordered in memory, so their cap is checked first.
        kernels = sum(len(rows) for rows in process.tables("dispatches"))
        self._caps.require_records(self._file.origin, "rows of dispatches", kernels)
        for view, rows in kernel_rows(process, capture, self._is_converted):
            yield with_pid(view, rows)
        for view in (*_TIMED_VIEWS, "counter_samples"):
            for rows in process.tables(view):
                yield with_pid(view, rows)

    def _facts(self, process: Process) -> Facts:
        session, pid = self._session, process.owner
        folder, prefix = posixpath.dirname(self._file.origin), self._file.name.rpartition("_")[0]
        facts = Facts(pid=pid, host=host_from_folder(folder, prefix, pid))
        facts.command = session.commands.get(pid or 0)
        if self._is_converted:  # perhaps on another host, and another day
            return facts
        facts.os_kernel = session.os_kernel
        views = (view for view in ("dispatches", *_TIMED_VIEWS) if process.has(view))
        starts = [np.min(process.first_batch(view)["start_ns"].to_numpy()) for view in views]
        if starts and session.boot_unix_ns:
            start_ns = session.boot_unix_ns + int(min(starts))
            if start_ns in _PLAUSIBLE_NS:
                facts.wall_clock = datetime.fromtimestamp(start_ns // 10**9, UTC)
        return facts

    def _not_rocprofv3(self) -> CaptureRefused:
        if self._unread:
            cause = f"it is a Perfetto trace that rocprofv3 did not write ({self._unread_kinds()})"
        else:
            cause = "it has no events of rocprofv3's: another program wrote it, or none was traced"
        remedy = "Profile with `rocprofv3 --kernel-trace --output-format rocpd` (or pftrace)"
        return CaptureRefused(self._file.origin, cause, remedy)

    def _unread_kinds(self) -> str:
        return ", ".join(repr(name[:80]) for name, _ in self._unread.most_common(8))
