"""Parses one trace file, repairing it if need be, and gives its processes as captures."""

from collections.abc import Collection, Iterator
from itertools import chain
from pathlib import Path

import pyarrow.compute as pc

from roclake.formats.kineto import categories, devices
from roclake.formats.kineto.events import TraceEvents
from roclake.formats.kineto.graph_captures import GraphCaptures
from roclake.formats.kineto.graph_replays import GraphReplays
from roclake.formats.kineto.header import TraceHeader
from roclake.formats.kineto.repair import repair
from roclake.formats.kineto.rows import KinetoRows
from roclake.formats.kineto.serving import RankLabels
from roclake.formats.reader import Capture, LocalFile
from roclake.formats.toolkit.arrow.spool import Process, Spool
from roclake.formats.toolkit.json import CutShort, InvalidJson, open_json
from roclake.support.errors import COPY_AGAIN, CaptureRefused

MERGED = "merged"
"""The kind of a file that SGLang merged."""
_TAIL_BYTES = 8192
_CATEGORIES_NAMED = 8


class Trace:
    def __init__(
        self, file: LocalFile, spool: Spool, scratch: Path, *, kernel_names: bool = False
    ) -> None:
        self._kernel_names = kernel_names
        self._file, self._spool, self._scratch = file, spool, scratch
        try:
            self._parse(file.path)
        except InvalidJson as error:
            self._parse_repaired(error)
        self._vendor = devices.vendor_of(self._header, self._events)
        self._warnings += self._event_warnings()
        self.processes = self._events.processes()
        if not any(process.has(view) for process in self.processes for view in categories.VIEWS):
            unread = f", only {self._unread()}" if self._events.unread else ""
            raise CaptureRefused(
                file.origin,
                f"the trace has no kernels, calls, operators or annotations{unread}",
                "Check that the profiler's schedule reached an active step, and run again",
            )

    def captures(
        self, without: Collection[str] = (), graphs: GraphCaptures | None = None
    ) -> Iterator[Capture]:
        """Its processes, except those whose SGLang rank label is in `without`."""
        for process in self.processes:
            if self._label(process) not in without:
                yield self._capture(process, graphs)

    def _parse(self, path: Path) -> None:
        file = self._file
        labels = RankLabels() if file.match and file.match.kind == MERGED else None
        with open_json(path, file.origin, self._scratch) as document:
            root = document.root
            self._header = TraceHeader(root, file.name)
            events = root if root.is_array else root["traceEvents"]
            self._events = TraceEvents(events, self._spool, labels, kernel_names=self._kernel_names)
            self._warnings = document.warnings

    def _parse_repaired(self, error: InvalidJson) -> None:
        repaired = self._scratch / "repaired.json"
        try:
            if not (faults := repair(self._file.path, repaired)):
                raise self._refusal(error)
            self._parse(repaired)
        except InvalidJson as remaining:
            raise self._refusal(remaining, " of the partly repaired text") from None
        finally:
            repaired.unlink(missing_ok=True)
        counts = ", ".join(f"{kind} ({count})" for kind, count in faults.items())
        self._warnings.append(f"{self._file.name} is not valid JSON. Repaired: {counts}.")

    def _refusal(self, error: InvalidJson, of_what: str = "") -> CaptureRefused:
        origin, size = self._file.origin, self._file.path.stat().st_size
        with self._file.path.open("rb") as stream:
            stream.seek(max(size - _TAIL_BYTES, 0))
            tail = stream.read().rstrip()
        is_closed = tail.endswith((b"}", b"]"))
        # Kineto writes `traceName` after the last event.
        is_finished = is_closed and tail.rfind(b'"traceName"') > tail.rfind(b'"ph"')
        if isinstance(error, CutShort) and not is_finished:
            return CaptureRefused(origin, f"the JSON is cut short at byte {size}", COPY_AGAIN)
        if isinstance(error, CutShort):
            cause = "the file is complete, but a quote or bracket in it is never closed"
        else:
            cause = error.cause.replace(",", f"{of_what},", 1)
        if not is_closed:
            return CaptureRefused(origin, cause, COPY_AGAIN)
        return CaptureRefused(
            origin,
            cause,
            "If the original is the same, the profiler wrote it so: correct the text, "
            "or profile again with with_stack=False or a newer PyTorch",
        )

    def _event_warnings(self) -> list[str]:
        warnings = []
        if self._events.unread:
            warnings.append(
                f"These events are not read, and are in the raw copy: {self._unread()}."
            )
        if self._events.has_control_characters:
            warnings.append(f"In {self._file.name}, some event names hold control characters.")
        return warnings

    def _unread(self) -> str:
        counts = self._events.unread.most_common()
        named = [f"{n} of category {name!r}" for name, n in counts[:_CATEGORIES_NAMED]]
        others = sum(n for _, n in counts[_CATEGORIES_NAMED:])
        return ", ".join([*named, f"{others} more"] if others else named)

    def _label(self, process: Process) -> str | None:
        labels = self._events.labels
        return labels.label(process.owner) if labels and process.owner is not None else None

    def _capture(self, process: Process, graphs: GraphCaptures | None) -> Capture:
        events, header = self._events, self._header
        first = process.first_batch(next(filter(process.has, categories.VIEWS)))
        first_ns = pc.min(first["start_ns"]).as_py()
        pid = first["pid"][0].as_py() if "pid" in first.column_names else None
        facts, part = header.facts(first_ns, pid, self._vendor), process.part("rank")
        if events.labels and process.owner is not None:
            facts.rank = events.labels.rank(process.owner)
            part = self._label(process) or part
        elif process.owner is not None and (facts.rank is None or not process.alone):
            facts.rank = process.owner
        if not process.alone:  # the header is the first rank's
            facts.host = None
            facts.details.pop("trace_id", None)
        if list(filter(process.has, categories.VIEWS)) == ["operators"]:
            facts.identity = f"operators of {facts.pid} from {first_ns}"
        warnings = list(self._warnings)
        replays = GraphReplays(process, graphs, self._spool) if graphs else None
        rows = KinetoRows(process, events, self._vendor, header.by_sdk, replays, warnings)
        agents = devices.agents(header, self._vendor, rows.gpus())
        listed = [] if agents is None else [("agents", agents)]
        capture = Capture(facts, chain(listed, rows), part, warnings)
        if frames := events.seen[categories.FRAME]:
            capture.notes["operators"] = f"{frames} Python frames are in the raw copy only"
        if waits := events.seen[categories.WAIT]:
            capture.notes["dispatches"] = f"{waits} waits and barriers are in the raw copy only"
        return capture
