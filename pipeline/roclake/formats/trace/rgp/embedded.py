"""The thread traces and code objects inside an .rgp file, made ready for a decoder."""

from bisect import bisect_right
from dataclasses import replace

import numpy as np

from roclake.formats.reader import LocalFile, Source
from roclake.formats.trace.decoder import HEADER_BYTES, Code, Disassembly, RawTrace, gfxip_of
from roclake.formats.trace.rgp.content import Content, EmbeddedTrace
from roclake.support.errors import CaptureRefused

_SQTT_GFX9 = 6
_GFX9_HEADER_ALL_SIMDS = 0x11 | 4 << 13 | 0xF << 16
_MAX_ENGINE = 255
_ADDRESS_MASK = 2**48 - 1


class LoadedCode:
    """Code by absolute address, since a driver's trace has no code-object markers."""

    def __init__(self, by_load_address: Disassembly, bases: list[int]) -> None:
        self._by_load_address, self._bases = by_load_address, sorted(bases)
        self._moved: dict[tuple[int, int], Code] = {}

    def code(self, code_object_id: int, address: int) -> Code | None:
        index = bisect_right(self._bases, address)
        if code_object_id or not index:
            return None
        base = self._bases[index - 1]
        code = self._by_load_address.code(base, address - base)
        if code is None or not len(code.address):
            return None
        key = (base, int(code.address[0]))
        if key not in self._moved:
            self._moved[key] = replace(code, address=code.address + np.uint64(base))
        return self._moved[key]


def extract_traces(content: Content, source: Source) -> list[RawTrace]:
    traces: dict[int, RawTrace] = {}
    for trace in content.traces:
        engine = trace.shader_engine
        if engine in traces or engine > _MAX_ENGINE:
            cause = f"shader engine {engine} is out of range or has two thread traces"
            raise CaptureRefused(source.location, cause, "Record a new capture, of one GPU")
        header = _missing_header(trace)
        gfxip = gfxip_of(header or bytes(trace.data[:HEADER_BYTES]))
        if gfxip and len(header) + len(trace.data) > HEADER_BYTES:
            path = source.scratch / f"engine_{engine}.att"
            with path.open("wb") as file:
                file.writelines((header, trace.data))
            traces[engine] = RawTrace(source.location, path, engine, gfxip)
        elif len(trace.data):
            content.unread.append(f"the trace of shader engine {engine}, whose header is unknown")
    return list(traces.values())


def extract_code_objects(content: Content, source: Source) -> dict[int, LocalFile]:
    """By load address."""
    by_hash = dict(content.code_objects)
    # tinygrad's ELFs carry no hash, and are loaded in the order in which they are stored.
    if set(by_hash) == {None} and len(content.code_objects) == len(content.loads):
        pairs = zip(content.loads, content.code_objects, strict=True)
        by_hash = {pipeline: elf for (pipeline, _), (_, elf) in pairs}
    files: dict[int, LocalFile] = {}
    for pipeline in by_hash.keys() & {pipeline for pipeline, _ in content.loads}:
        path = source.scratch / f"pipeline_{pipeline:016x}.elf"
        path.write_bytes(by_hash[pipeline])
        files[pipeline or 0] = LocalFile(source.location, path.name, path, None)
    return {base & _ADDRESS_MASK: files[key] for key, base in content.loads if key in files}


def _missing_header(trace: EmbeddedTrace) -> bytes:
    """On gfx9 rocprofv3 adds the header and a graphics driver does not, so synthesize it."""
    if trace.sqtt_version != _SQTT_GFX9 or gfxip_of(bytes(trace.data[:HEADER_BYTES])) == 9:
        return b""
    return (_GFX9_HEADER_ALL_SIMDS | (trace.cu & 0x1F) << 20).to_bytes(HEADER_BYTES, "little")
