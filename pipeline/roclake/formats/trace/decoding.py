"""Chooses a decoder, and runs it over the shader engines of one raw trace."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from roclake.formats.kernel_names import canonical_name
from roclake.formats.reader import Capture, LocalFile, Rows, Source
from roclake.formats.trace.amd.locate import HOW_TO_GET, LIBRARY, find_library, named_library
from roclake.formats.trace.amd.supervisor import AmdDecoder
from roclake.formats.trace.builtin import BuiltinDecoder
from roclake.formats.trace.decoder import (
    Code,
    DecodeLimits,
    Disassembly,
    RawTrace,
    Remark,
    TraceDecoder,
)
from roclake.formats.trace.disassembly.code_objects import CodeObjects
from roclake.formats.trace.disassembly.objdump import find_objdump
from roclake.formats.trace.rows import TraceRows, kernel_column
from roclake.settings import Settings
from roclake.settings.caps import MIB
from roclake.support.errors import CaptureDeferred

_NO_OBJDUMP = (
    "The code objects were not disassembled, since llvm-objdump was not found. Install LLVM or "
    "ROCm, or set traces.objdump, and the next ingest fills in the addresses."
)


class _UsedCode:
    """Tries each disassembly in turn, and records the code that the decoder used."""

    def __init__(self, disassemblies: Sequence[Disassembly]) -> None:
        self._disassemblies = disassemblies
        self._used: dict[tuple[int, int], Code] = {}

    def code(self, code_object_id: int, address: int) -> Code | None:
        for disassembly in self._disassemblies:
            if (code := disassembly.code(code_object_id, address)) and len(code.address):
                self._used.setdefault((code_object_id, int(code.address[0])), code)
                return code
        return None

    def kernel_at(self, code_object_id: int, address: int) -> str | None:
        code = self.code(code_object_id, address)
        row = code.row_of(address) if code else None
        name = code.function[row] if code and row is not None else None
        return canonical_name(name) if name else None

    def listing(self) -> Iterator[Rows]:
        listed: dict[int, NDArray[np.uint64]] = {}
        for (code_object_id, _), code in sorted(self._used.items()):
            position = {name: index for index, name in enumerate(dict.fromkeys(code.function))}
            names = [name and canonical_name(name) for name in position]
            kernels = kernel_column(names, np.array([position[name] for name in code.function]))
            columns = {
                "code_object_id": np.full(len(code.address), code_object_id, np.uint64),
                "address": code.address,
                "instruction": pa.array(list(code.text), pa.string()),
                "kernel_name": kernels,
                "source": pa.array(list(code.source), pa.string()),
            }
            rows, addresses = pa.table(columns), code.address
            if (earlier := listed.get(code_object_id)) is not None:
                rows = rows.filter(~np.isin(addresses, earlier))
                addresses = np.append(earlier, addresses)
            listed[code_object_id] = addresses
            yield "instruction_listing", rows


def limits_of(settings: Settings) -> DecodeLimits:
    """The timeout starts with this call."""
    traces = settings.traces
    log_bytes, memory_bytes = traces.decoder_log_mib * MIB, traces.decoder_memory_mib * MIB
    return DecodeLimits(settings.caps, traces.decoder_seconds, log_bytes, memory_bytes)


def requires_amd(settings: Settings) -> bool:
    """Whether the user chose AMD's library, by the setting or by naming its file."""
    is_named = settings.decoder == "auto" and bool(named_library(settings))
    return settings.decoder == "amd" or is_named


def decoding_abilities(settings: Settings) -> str:
    """A fingerprint of the installed tools that affect how a raw trace decodes."""
    library = None if settings.decoder == "builtin" else find_library(settings)
    stamp = (str(library), library.stat().st_size, library.stat().st_mtime_ns) if library else None
    return repr((settings.decoder, stamp, BuiltinDecoder.version, find_objdump(settings)))


class Decoding:
    """The decoding of one capture. Close it, since AMD's decoder runs in a child process."""

    def __init__(self, source: Source, capture: Capture) -> None:
        """Raises CaptureDeferred if the decoder that the settings ask for is unavailable."""
        self._origin, self._settings, self._capture = source.location, source.settings, capture
        self._limits = limits_of(source.settings)
        self._code_objects: CodeObjects | None = None
        self._amd = self._open_amd() if requires_amd(source.settings) else None

    def close(self) -> None:
        if self._amd:
            self._amd.close()

    def disassemble(self, files: Mapping[int, LocalFile]) -> CodeObjects | None:
        if files and (objdump := find_objdump(self._settings)):
            self._code_objects = CodeObjects(files, objdump, self._limits)
        elif files:
            self._capture.warnings.append(_NO_OBJDUMP)
            self._capture.provisional = True
        return self._code_objects

    def rows(self, traces: Sequence[RawTrace], sources: Sequence[Disassembly]) -> Iterator[Rows]:
        capture, decoder = self._capture, self._decoder_for(traces)
        capture.facts.details |= {"decoder": decoder.name, "decoder_version": decoder.version}
        capture.facts.details.setdefault("arch", f"gfx{traces[0].gfxip}")
        code = _UsedCode(sources)
        rows = TraceRows(capture, self._origin, self._settings, code.kernel_at)
        log_bytes = 0
        for trace in sorted(traces, key=lambda trace: trace.shader_engine):
            for record in decoder.decode(trace, code, self._limits):
                self._limits.seconds_left(trace.origin)
                if isinstance(record, Remark):
                    log_bytes += len(record.text)
                    self._limits.require_log(trace.origin, log_bytes)
                    if record.view is None:
                        text = record.text.rstrip(".")
                        record = Remark(f"Shader engine {trace.shader_engine}: {text}.")
                yield from rows.convert(trace.shader_engine, record)
            if not rows.has_occupancy:
                rows.identify_by(trace.path.read_bytes())
        self.close()
        yield from code.listing()
        yield from rows.finish()
        if rows.unplaced_instructions and not rows.placed_instructions:
            note = "the trace came with no disassembly of its kernel"
            capture.notes["instruction_listing"] = note
        problems = self._code_objects.warnings if self._code_objects else []
        capture.warnings += problems
        if problems or rows.unplaced_instructions or "wave_instructions" in capture.notes:
            capture.provisional = True

    def _decoder_for(self, traces: Sequence[RawTrace]) -> TraceDecoder:
        """Under `auto`, a library that was merely found gets only what the built-in one lacks."""
        settings = self._settings
        is_covered = all(trace.gfxip in BuiltinDecoder.reads_instructions_of for trace in traces)
        if not (self._amd or is_covered or settings.decoder == "builtin") and find_library(
            settings
        ):
            try:
                self._amd = self._open_amd()
            except CaptureDeferred as error:
                warning = f"The built-in decoder was used, since {error.cause}."
                self._capture.warnings.append(warning)
        return self._amd or BuiltinDecoder()

    def _open_amd(self) -> AmdDecoder:
        if not (library := find_library(self._settings)):
            cause = f"AMD's decoder {named_library(self._settings) or LIBRARY} is not found"
            raise CaptureDeferred(self._origin, cause, HOW_TO_GET)
        return AmdDecoder(library, self._origin, self._limits)
