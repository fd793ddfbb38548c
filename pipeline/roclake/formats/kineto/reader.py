"""One file is one process, unless a tool merged several ranks into it."""

import posixpath
import re
from collections.abc import Iterable, Iterator

from roclake.formats.kineto import grouping, serving
from roclake.formats.kineto.graph_captures import GraphCaptures, batch_sizes
from roclake.formats.kineto.trace import MERGED, Trace
from roclake.formats.listing import UNREADABLE, Listing, Match, plain_name
from roclake.formats.probe import Probe
from roclake.formats.reader import Capture, Group, LocalFile, Reader, Source
from roclake.formats.toolkit.arrow.spool import Process, Spool, open_spool
from roclake.support.errors import CaptureRefused

_HEADER_KEY = re.compile(
    r'"(deviceProperties|distributedInfo|baseTimeNanoseconds|roctracer_version)"\s*:'
)
_VERSION_KEY = re.compile(r'"(schemaVersion|traceEvents|computeMajor)"\s*:')
_OWN_EVENT = re.compile(
    r'"cat"\s*:\s*"(cpu_op|cuda_runtime|user_annotation|python_function|ac2g)"'
    r'|"([Ee]xternal id|pid_raw)"\s*:|"PyTorch Profiler|"RANK \d+ - [CG]PU"'
)
_KERNEL_EVENT = re.compile(r'(?i)"cat"\s*:\s*"kernel"')
_RANK = re.compile(r'"distributedInfo"\s*:\s*\{[^{}]*?"rank"\s*:\s*([0-9]{1,9})')
_GRAPH_RANGE = re.compile(r'"name"\s*:\s*"capture_[0-9]+_[A-Z]+"')
_WITHOUT_ITS_TRACE = {
    grouping.GRAPH_CAPTURE: "a trace of graphs being captured",
    grouping.FRONT_END: "a trace of vLLM's front end",
}


class KinetoReader(Reader):
    format = grouping.FORMAT
    version = 2
    subfolders = serving.GRAPH_FOLDERS

    def recognize(self, probe: Probe) -> Match | None:
        # Match the default name too, so that a file truncated at its start is refused, not ignored.
        if not (probe.name.lower().endswith(".pt.trace.json") or _starts_a_trace(probe.text)):
            return None
        rank = _RANK.search(probe.text)
        return Match(self.format, _kind(probe), capped=True, notes=(rank[1],) if rank else ())

    def group(self, listing: Listing) -> Iterable[Group]:
        return grouping.groups(listing)

    def companion_folder(self, path: str) -> str | None:
        folder, name = posixpath.dirname(path), plain_name(path)
        if posixpath.basename(folder) in serving.GRAPH_FOLDERS:
            return posixpath.dirname(folder)
        patterns = (serving.SGLANG_MERGED, serving.GRAPH_CAPTURE, serving.VLLM_FRONT_END)
        return folder if any(pattern.fullmatch(name) for pattern in patterns) else None

    def read(self, source: Source) -> Iterator[Capture]:
        file, *companions = source.files
        with open_spool(source) as spool:
            trace = Trace(file, spool, source.scratch)
            warnings = []
            if what := file.match and _WITHOUT_ITS_TRACE.get(file.match.kind):
                warnings.append(
                    f"{file.name} is {what}, and no serving trace was found near it. "
                    "It is a capture of its own, and does not show the server's work."
                )
            other_ranks: list[Capture] = []
            for companion in companions:
                try:
                    other_ranks += _ranks_from(companion, spool, source, warnings)
                except CaptureRefused as error:
                    warnings.append(f"{companion.name} is kept, but not read: {error.cause}.")
            for capture in trace.captures(graphs=_graph_captures(source, spool, warnings)):
                capture.warnings += warnings
                yield capture
            yield from other_ranks


def _graph_captures(source: Source, spool: Spool, warnings: list[str]) -> GraphCaptures | None:
    traces = [file for file in source.of_kind(grouping.GRAPH_CAPTURE) if file != source.files[0]]
    if not traces:
        return None
    sizes: dict[str, int] = {}
    for index in source.of_kind(grouping.GRAPH_INDEX):
        try:
            sizes |= batch_sizes(index, source.scratch)
        except CaptureRefused as error:
            warnings.append(f"{index.name} is kept, but not read: {error.cause}.")

    def parse(file: LocalFile) -> list[Process]:
        return Trace(file, spool, source.scratch, kernel_names=True).processes

    return GraphCaptures(traces, sizes, parse, spool)


def _ranks_from(
    companion: LocalFile, spool: Spool, source: Source, warnings: list[str]
) -> Iterator[Capture]:
    """The ranks that only a merged file holds."""
    match = companion.match
    if match and match.kind == UNREADABLE:
        raise CaptureRefused(companion.origin, *match.notes)
    if match and match.kind == MERGED:
        if grouping.ONE_STAGE in match.notes:
            warnings.append(
                f"A rank has a file for one stage only. Its other stage, if {companion.name} "
                "holds one, is not read."
            )
        for capture in Trace(companion, spool, source.scratch).captures(without=match.notes):
            capture.part = f"{capture.part} of {companion.name}"
            yield capture


def _kind(probe: Probe) -> str:
    if serving.LABELLED_PID.search(probe.text):
        return MERGED
    if serving.GRAPH_CAPTURE.fullmatch(probe.name):
        return grouping.GRAPH_CAPTURE
    if posixpath.basename(posixpath.dirname(probe.path)) in serving.GRAPH_FOLDERS and (
        serving.GRAPH_BY_BATCH.fullmatch(probe.name) or _GRAPH_RANGE.search(probe.text)
    ):
        return grouping.GRAPH_CAPTURE
    if serving.VLLM_FRONT_END.fullmatch(probe.name) and not _KERNEL_EVENT.search(probe.text):
        return grouping.FRONT_END
    return "main"


def _starts_a_trace(head: str) -> bool:
    if not head.lstrip().startswith(("{", "[")):
        return False
    if '"schemaVersion"' in head and '"traceEvents"' in head:
        return True
    if _HEADER_KEY.search(head) and _VERSION_KEY.search(head):
        return True
    has_kernels = _KERNEL_EVENT.search(head) and '"correlation"' in head
    return '"ph"' in head and bool(has_kernels or _OWN_EVENT.search(head))
