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
    Extent,
    Line,
    Objdump,
    ObjdumpFailed,
)

_NEWER = f"If it is sound, set traces.objdump to ROCm's {PROGRAM}, or one that knows this GPU."


class CodeObjects:
    """Disassembles one function at a time: a library's code object can hold millions of lines."""

    def __init__(self, files: Mapping[int, LocalFile], objdump: str, limits: DecodeLimits) -> None:
        self._files, self._objdump, self._caps = files, Objdump(objdump, limits), limits.caps
        self._stretches: dict[int, list[Extent]] = {}
        self._code: dict[tuple[int, Extent], Code | None] = {}
        self.warnings: list[str] = []
        """With any, another disassembler might give more."""

    def code(self, code_object_id: int, address: int) -> Code | None:
        """The function that holds `address`, or the code between the functions around it."""
        file = self._files.get(code_object_id)
        if file is None:
            return None
        try:
            stretch = self._stretch_at(code_object_id, address)
            if stretch is None:
                return None
            if (code_object_id, stretch) not in self._code:
                self._code[code_object_id, stretch] = self._disassemble(file, stretch)
            return self._code[code_object_id, stretch]
        except ObjdumpFailed as failure:
            self._stretches[code_object_id] = []
            self.warnings.append(f"{file.name}: {PROGRAM} cannot read it ({failure}). {_NEWER}")
            return None

    def _stretch_at(self, code_object_id: int, address: int) -> Extent | None:
        if code_object_id not in self._stretches:
            sections, functions = self._objdump.extents(self._files[code_object_id])
            self._stretches[code_object_id] = _divide(sections, functions)
        stretches = self._stretches[code_object_id]
        after = bisect_right(stretches, address, key=lambda stretch: stretch.address)
        if after and address < stretches[after - 1].address + stretches[after - 1].size:
            return stretches[after - 1]
        return None

    def _disassemble(self, file: LocalFile, stretch: Extent) -> Code | None:
        lines: list[Line] = []
        unknown_words = 0
        stop = stretch.address + stretch.size
        for line in self._objdump.disassemble(file, stretch.address, stop):
            if not lines or line.address > lines[-1].address:
                lines.append(line)
                unknown_words += line.text.startswith(".long")
                self._caps.require_records(file.origin, "instructions of a function", len(lines))
        if unknown_words:
            self.warnings.append(
                f"{file.name}: {PROGRAM} does not know {unknown_words} words of the code "
                f"at {stretch.address:#x}. {_NEWER}"
            )
        return _as_code(lines, stretch.name) if lines else None


def _divide(sections: Iterable[Extent], functions: Iterable[Extent]) -> list[Extent]:
    """Cut the sections of code wherever a function starts or ends."""
    # Of a function's several symbols, the one with the greatest size speaks for it.
    starting = {function.address: function for function in sorted(functions)}
    ends = {function.address + function.size for function in starting.values()}
    stretches = []
    for section in sections:
        start, stop = section.address, section.address + section.size
        cuts = sorted({start, stop} | {at for at in ends | starting.keys() if start < at < stop})
        for first, after in pairwise(cuts):
            name = starting[first].name if first in starting else None
            stretches.append(Extent(first, after - first, name and canonical_name(name)))
    return sorted(stretches, key=lambda stretch: stretch.address)


def _as_code(lines: Sequence[Line], function: str | None) -> Code:
    address, size, text, source = zip(*lines, strict=True)
    return Code(
        np.array(address, np.uint64), np.array(size, np.int64), text, source, [function] * len(text)
    )
