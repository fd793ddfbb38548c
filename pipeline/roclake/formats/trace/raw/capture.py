"""Reads the raw files of one traced dispatch."""

import json
import posixpath
from collections.abc import Iterator
from contextlib import closing

from roclake.formats.reader import Capture, LocalFile, Source
from roclake.formats.trace import names
from roclake.formats.trace.decoder import (
    HEADER_BYTES,
    Disassembly,
    RawTrace,
    gfxip_of,
)
from roclake.formats.trace.decoding import Decoding
from roclake.formats.trace.disassembly.listings import ListedCode, read_listing
from roclake.formats.trace.raw import manifest
from roclake.formats.trace.raw.manifest import Inputs, ResolvedFile
from roclake.support.errors import CaptureRefused

_RECORD_AGAIN = "Copy the file again, or record a new trace with `rocprofv3 --att`"


def read_raw(source: Source) -> Iterator[Capture]:
    capture = Capture()
    inputs = _listed_inputs(source, capture) or _named_inputs(source)
    _describe(capture, inputs)
    traces = _traces(source, inputs, capture)
    files = {number: file for number, file in inputs.code_objects.items() if not _is_listing(file)}
    with closing(Decoding(source, capture)) as decoding:
        code_objects = decoding.disassemble(files)
        listings = _listings(source, inputs, capture)
        disassemblies = [code_objects, *listings] if code_objects else listings
        capture.rows = decoding.rows(traces, disassemblies)
        yield capture


def _listed_inputs(source: Source, capture: Capture) -> Inputs[LocalFile] | None:
    file = next(iter(source.of_kind("manifest")), None)
    if file is None or file.match is None:
        return None
    size, limit_mib = file.path.stat().st_size, source.settings.traces.max_manifest_mib
    manifest.require_size(file.origin, size, limit_mib)
    listed = manifest.parse(file.origin, file.path.read_bytes())
    outcomes = json.loads(file.match.notes[0])
    by_origin = {local.origin: local for local in source.files}

    def find(reference: str) -> ResolvedFile[LocalFile]:
        outcome = outcomes.get(reference, ["it changed while it was read", "Ingest it again"])
        if not isinstance(outcome, str):
            raise CaptureRefused(file.origin, *outcome)
        local = by_origin[outcome]
        return ResolvedFile(local, local.path.stat().st_size, local.path.resolve())

    capture.facts.format_version = str(listed.version)
    capture.facts.details["dispatch_id"] = str(listed.run)
    return manifest.check(file.origin, listed, source.caps, find)


def _named_inputs(source: Source) -> Inputs[LocalFile]:
    inputs: Inputs[LocalFile] = Inputs({}, {})
    for file in source.of_kind("trace"):
        name = names.raw_name(file.name)
        # The same name twice is a file and its compressed copy.
        inputs.traces.setdefault(name.engine if name else 0, file)
    for file in source.of_kind("code-object"):
        if code_object := names.code_object_name(file.name):
            inputs.code_objects.setdefault(code_object.id, file)
    return inputs


def _describe(capture: Capture, inputs: Inputs[LocalFile]) -> None:
    details = capture.facts.details
    first = inputs.traces[min(inputs.traces)]
    details["output_folder"] = posixpath.dirname(first.origin)
    if name := names.raw_name(first.name):
        capture.facts.pid = name.pid
        capture.facts.host = name.host_in(posixpath.dirname(first.origin))
        details["dispatch_id"] = str(name.dispatch)
        if name.agent:
            details["agent_handle"] = name.agent
    code_objects = (names.code_object_name(file.name) for file in inputs.code_objects.values())
    models = {code_object.arch for code_object in code_objects if code_object}
    if len(models) == 1 and (arch := models.pop()):
        details["arch"] = arch


def _traces(source: Source, inputs: Inputs[LocalFile], capture: Capture) -> list[RawTrace]:
    traces = []
    for engine, file in sorted(inputs.traces.items()):
        with file.path.open("rb") as stream:
            head = stream.read(HEADER_BYTES + 1)
        if len(head) <= HEADER_BYTES:
            capture.warnings.append(f"The file {file.name} is too short to hold a trace.")
        elif gfxip := gfxip_of(head):
            traces.append(RawTrace(file.origin, file.path, engine, gfxip))
        else:
            cause = "it does not start with the header of a thread trace"
            raise CaptureRefused(file.origin, cause, _RECORD_AGAIN)
    if not traces:
        raise CaptureRefused(source.location, "it is too short to hold a trace", _RECORD_AGAIN)
    if len({trace.gfxip for trace in traces}) > 1:
        cause = "its shader engines were traced on GPUs of different generations"
        raise CaptureRefused(source.location, cause, "Keep each dispatch's files apart")
    return traces


def _is_listing(file: LocalFile) -> bool:
    return file.name == names.CODE or bool(names.STATS_FILE.fullmatch(file.name))


def _listings(source: Source, inputs: Inputs[LocalFile], capture: Capture) -> list[Disassembly]:
    listings: list[Disassembly] = []
    for file in filter(_is_listing, source.files):
        try:
            listings.append(ListedCode(read_listing(file, source.caps)))
        except CaptureRefused as error:
            if file in inputs.code_objects.values():
                raise
            capture.warnings.append(f"No disassembly was taken from {file.name}: {error.cause}.")
    return listings
