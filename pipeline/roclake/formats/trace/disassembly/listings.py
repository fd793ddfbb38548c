"""Disassembly taken from the code.json or statistics CSV of a decoded folder."""

from collections.abc import Mapping
from itertools import pairwise
from json import detect_encoding

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from roclake.formats.reader import LocalFile
from roclake.formats.toolkit.csv.csv_file import CsvFile
from roclake.formats.trace.decoded.code_json import (
    ListedLines,
    in_address_order,
    lines_of,
    read_code_json,
)
from roclake.formats.trace.decoder import Code
from roclake.settings.caps import Caps
from roclake.support.errors import CaptureRefused

STATISTICS_COLUMNS = ("CodeObj", "Vaddr", "Instruction")
"""The columns that identify rocprofv3's statistics CSV."""

_SHORTEST_INSTRUCTION = 4
_LONGEST_INSTRUCTION = 20


class ListedCode:
    """A decoded folder's listing, as a Disassembly."""

    def __init__(self, by_code_object: Mapping[int, Code]) -> None:
        self._by_code_object = by_code_object

    def code(self, code_object_id: int, address: int) -> Code | None:
        code = self._by_code_object.get(code_object_id)
        return code if code and code.row_of(address) is not None else None


def read_listing(file: LocalFile, caps: Caps) -> dict[int, Code]:
    """A decoded folder's code.json or statistics CSV, by code object. Its costs are ignored."""
    with file.path.open("rb") as stream:
        head = stream.read(1024)
    if head.decode(detect_encoding(head), errors="replace").lstrip().startswith("{"):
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
    """In code.json's layout: ISA, _, LineNumber, Source, Codeobj, Vaddr, Hit."""
    return [row["Instruction"], 0, number, row.get("Source"), row["CodeObj"], row["Vaddr"], 0]
