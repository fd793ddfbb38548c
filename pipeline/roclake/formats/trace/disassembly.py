"""The instructions that a raw trace is read against: from code objects, or from a listing."""

from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from roclake.formats.kernel_names import canonical_name
from roclake.formats.reader import LocalFile
from roclake.formats.toolkit.csv.csv_file import CsvFile
from roclake.formats.trace.code_json import ListedLines, in_address_order, lines_of, read_code_json
from roclake.formats.trace.decoder import Code, Limits
from roclake.formats.trace.objdump import (
    PROGRAM,
    Extent,
    Line,
    Objdump,
    ObjdumpFailed,
    find_objdump,
)
from roclake.settings.caps import Caps
from roclake.support.errors import CaptureRefused
from roclake.support.text import encoding_of

__all__ = ["STATISTICS_COLUMNS", "CodeObjects", "find_objdump", "read_listing"]

STATISTICS_COLUMNS = ("CodeObj", "Vaddr", "Instruction")
"""What marks rocprofv3's statistics CSV."""

_SHORTEST_INSTRUCTION = 4
_LONGEST_INSTRUCTION = 20
_NEWER = f"If it is sound, set traces.objdump to ROCm's {PROGRAM}, or one that knows this GPU."


class CodeObjects:
    """Disassembles one function at a time: a library's code object can hold millions of lines."""

    def __init__(self, files: Mapping[int, LocalFile], objdump: str, limits: Limits) -> None:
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


def read_listing(file: LocalFile, caps: Caps) -> dict[int, Code]:
    """A decoded folder's code.json or statistics CSV, by code object. Its figures are not read."""
    with file.path.open("rb") as stream:
        head = stream.read(1024)
    if head.decode(encoding_of(head), errors="replace").lstrip().startswith("{"):
        return _by_code_object(read_code_json(file, caps))
    return _by_code_object(_read_statistics(file, caps))


def _by_code_object(lines: ListedLines) -> dict[int, Code]:
    order = in_address_order(lines.code_object_id, lines.address)
    ids = lines.code_object_id[order]
    changes = np.flatnonzero(ids[1:] != ids[:-1]) + 1
    return {
        int(ids[first]): _listed_code(lines, order[first:stop])
        for first, stop in pairwise([0, *changes.tolist(), len(order)])
        if first < stop
    }


def _listed_code(lines: ListedLines, rows: NDArray[np.intp]) -> Code:
    address, size = lines.address[rows], np.full(len(rows), _SHORTEST_INSTRUCTION, np.int64)
    gaps = address[1:] - address[:-1]
    # A longer gap is code that the listing leaves out.
    size[:-1] = np.where(gaps <= _LONGEST_INSTRUCTION, gaps, _SHORTEST_INSTRUCTION)
    chosen = rows.tolist()
    return Code(
        address,
        size,
        [lines.text[row] for row in chosen],
        [lines.source[row] for row in chosen],
        [lines.kernel[row] for row in chosen],
    )


def _read_statistics(file: LocalFile, caps: Caps) -> ListedLines:
    caps.require_file_size(file.origin, file.path.stat().st_size)
    types = {"CodeObj": pa.uint64(), "Vaddr": pa.uint64()}
    types |= {"Instruction": pa.string(), "Source": pa.string()}
    batches = CsvFile(file.path, file.origin, STATISTICS_COLUMNS).batches(types)
    table = pa.Table.from_batches(list(batches))
    caps.require_records(file.origin, "instruction rows", len(table))
    if any(table[name].null_count for name in STATISTICS_COLUMNS):
        raise CaptureRefused(
            file.origin,
            f"a row lacks one of {', '.join(STATISTICS_COLUMNS)}",
            "Use the statistics file as rocprofv3 wrote it, or the folder's code.json",
        )
    rows = [_as_json_row(number, row) for number, row in enumerate(table.to_pylist())]
    # A spreadsheet may have sorted the rows by cost. A heading goes before its first instruction.
    rows.sort(key=lambda row: (row[4], row[5], not str(row[0]).startswith(";")))
    return lines_of(rows)


def _as_json_row(number: int, row: Mapping[str, object]) -> list[object]:
    """As code.json has it: ISA, _, LineNumber, Source, Codeobj, Vaddr, Hit."""
    return [row["Instruction"], 0, number, row.get("Source"), row["CodeObj"], row["Vaddr"], 0]
