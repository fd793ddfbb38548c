"""Disassembly of code objects, one function at a time."""

from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise

import numpy as np

from roclake.formats.kernel_names import canonical_name
from roclake.formats.reader import LocalFile
from roclake.formats.trace.decoder import Code, DecodeLimits
from roclake.formats.trace.disassembly.objdump import (
    PROGRAM,
    CodeRange,
    Line,
    Objdump,
    ObjdumpFailed,
)

_NEWER = f"If it is sound, set traces.objdump to ROCm's {PROGRAM}, or one that knows this GPU."


class CodeObjects:
    """Disassembles one function at a time: a library's code object can hold millions of lines."""

    def __init__(self, files: Mapping[int, LocalFile], objdump: str, limits: DecodeLimits) -> None:
        self._files, self._objdump, self._caps = files, Objdump(objdump, limits), limits.caps
        self._regions: dict[int, list[CodeRange]] = {}
        self._code: dict[tuple[int, CodeRange], Code | None] = {}
        self.warnings: list[str] = []
        """If there are any, another disassembler might do better."""

    def code(self, code_object_id: int, address: int) -> Code | None:
        """The function that holds `address`, or the code between the functions around it."""
        file = self._files.get(code_object_id)
        if file is None:
            return None
        try:
            region = self._region_at(code_object_id, address)
            if region is None:
                return None
            if (code_object_id, region) not in self._code:
                self._code[code_object_id, region] = self._disassemble(file, region)
            return self._code[code_object_id, region]
        except ObjdumpFailed as failure:
            self._regions[code_object_id] = []
            self.warnings.append(f"{file.name}: {PROGRAM} cannot read it ({failure}). {_NEWER}")
            return None

    def _region_at(self, code_object_id: int, address: int) -> CodeRange | None:
        if code_object_id not in self._regions:
            sections, functions = self._objdump.extents(self._files[code_object_id])
            self._regions[code_object_id] = _divide(sections, functions)
        regions = self._regions[code_object_id]
        after = bisect_right(regions, address, key=lambda region: region.address)
        if after and address < regions[after - 1].address + regions[after - 1].size:
            return regions[after - 1]
        return None

    def _disassemble(self, file: LocalFile, region: CodeRange) -> Code | None:
        lines: list[Line] = []
        unknown_words = 0
        stop = region.address + region.size
        for line in self._objdump.disassemble(file, region.address, stop):
            if not lines or line.address > lines[-1].address:
                lines.append(line)
                unknown_words += line.text.startswith(".long")
                self._caps.require_records(file.origin, "instructions of a function", len(lines))
        if unknown_words:
            self.warnings.append(
                f"{file.name}: {PROGRAM} does not know {unknown_words} words of the code "
                f"at {region.address:#x}. {_NEWER}"
            )
        return _as_code(lines, region.name) if lines else None


def _divide(sections: Iterable[CodeRange], functions: Iterable[CodeRange]) -> list[CodeRange]:
    """Split the code sections wherever a function starts or ends."""
    # If several symbols start at one address, the largest wins.
    starting = {function.address: function for function in sorted(functions)}
    ends = {function.address + function.size for function in starting.values()}
    regions = []
    for section in sections:
        start, stop = section.address, section.address + section.size
        cuts = sorted({start, stop} | {at for at in ends | starting.keys() if start < at < stop})
        for first, after in pairwise(cuts):
            name = starting[first].name if first in starting else None
            regions.append(CodeRange(first, after - first, name and canonical_name(name)))
    return sorted(regions, key=lambda region: region.address)


def _as_code(lines: Sequence[Line], function: str | None) -> Code:
    address, size, text, source = zip(*lines, strict=True)
    return Code(
        np.array(address, np.uint64), np.array(size, np.int64), text, source, [function] * len(text)
    )
