"""One file is one process, unless a tool merged several ranks into it."""

import re
from collections.abc import Iterator
from itertools import chain

import pyarrow.compute as pc

from pipeline.formats.json_stream import open_json
from pipeline.formats.kineto.events import Events
from pipeline.formats.kineto.header import Header
from pipeline.formats.listing import Match
from pipeline.formats.probe import Probe
from pipeline.formats.reader import Capture, Reader, Source
from pipeline.formats.records.hip import nvidia_refusal
from pipeline.formats.records.spool import Process, open_spool
from pipeline.model.errors import CaptureRefused

_VIEWS = ("api_calls", "operators", "markers", "dispatches", "memory_copies")
_HEADER_KEY = re.compile(
    r'"(deviceProperties|distributedInfo|baseTimeNanoseconds|roctracer_version)"\s*:'
)
_VERSION_KEY = re.compile(r'"(schemaVersion|traceEvents|computeMajor)"\s*:')
_OWN_EVENT = re.compile(
    r'"cat"\s*:\s*"(cpu_op|cuda_runtime|user_annotation|python_function|ac2g)"'
    r'|"([Ee]xternal id|pid_raw)"\s*:|"PyTorch Profiler|"RANK \d+ - [CG]PU"'
)
_KERNEL_EVENT = re.compile(r'(?i)"cat"\s*:\s*"kernel"')


class KinetoReader(Reader):
    format = "kineto"

    def recognize(self, probe: Probe) -> Match | None:
        # By its default name too, so that a file cut at its very start is still refused.
        named = probe.name.lower().endswith(".pt.trace.json")
        return Match(self.format, capped=True) if named or _starts_a_trace(probe.text) else None

    def read(self, source: Source) -> Iterator[Capture]:
        [file] = source.files
        with (
            open_json(file.path, file.origin, source.scratch) as document,
            open_spool(source) as spool,
        ):
            root = document.root
            header = Header(root, file.name)
            if header.from_cuda and not header.from_rocm:
                raise nvidia_refusal(file.origin)
            events = Events(root if root.is_array else root["traceEvents"], spool)
            if events.seen["cuda"] and not (header.from_rocm or events.seen["hip"]):
                raise nvidia_refusal(file.origin)
            for process in events.processes():
                if not any(map(process.has, _VIEWS)):
                    raise CaptureRefused(
                        file.origin,
                        "the trace has no kernels, calls, operators or annotations",
                        "Check that the profiler's schedule reached an active step, and run again",
                    )
                capture = _capture(process, events, header)
                capture.warnings += document.warnings
                yield capture


def _starts_a_trace(head: str) -> bool:
    if not head.lstrip().startswith(("{", "[")):
        return False
    if '"schemaVersion"' in head and '"traceEvents"' in head:
        return True
    if _HEADER_KEY.search(head) and _VERSION_KEY.search(head):
        return True
    has_kernels = _KERNEL_EVENT.search(head) and '"correlation"' in head
    return '"ph"' in head and bool(has_kernels or _OWN_EVENT.search(head))


def _capture(process: Process, events: Events, header: Header) -> Capture:
    first = next(chain.from_iterable(map(process.tables, _VIEWS)))
    first_ns = pc.min(first["start_ns"]).as_py()
    facts = header.facts(first_ns)
    if "pid" in first.column_names:
        facts.pid = first["pid"][0].as_py()
    if process.owner is not None and (facts.rank is None or not process.alone):
        facts.rank = process.owner
    if list(filter(process.has, _VIEWS)) == ["operators"]:
        facts.identity = f"operators of {facts.pid} from {first_ns}"
    used = {
        device
        for table in chain(process.tables("dispatches"), process.tables("memory_copies"))
        for device in pc.unique(table["device"]).drop_null().to_pylist()
    }
    agents = header.agents(used)
    rows = chain([] if agents is None else [("agents", agents)], events.rows(process))
    capture = Capture(facts, rows, process.part("rank"))
    if frames := events.seen["python"]:
        capture.notes["operators"] = f"{frames} Python frames are in the raw copy only"
    return capture
