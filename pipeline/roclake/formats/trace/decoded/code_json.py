"""A decoded folder's code.json: the instructions of each function that ran, with look-ups."""

import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from roclake.formats.kernel_names import canonical_name
from roclake.formats.reader import LocalFile
from roclake.formats.trace.decoded.json_files import JsonFile, load, malformed, positions_in
from roclake.settings.caps import Caps

STALL_REASONS = (
    *("none", "instruction_fetch", "alu_dependency", "waitcnt", "internal", "barrier"),
    *("lost_arbitration", "pipe_stall", "other_wait", "sleep"),
)
MAX_STALL_REASONS = 256
STALL_REASON_NAMES = (
    *STALL_REASONS,
    *(f"reason_{n}" for n in range(len(STALL_REASONS), MAX_STALL_REASONS)),
)

_UNNAMED_KERNEL = re.compile(r"([0-9]{1,20}) / 0x([0-9a-fA-F]{1,16})")

_TEXT, _LINE_NUMBER, _SOURCE, _CODE_OBJECT, _ADDRESS, _HITS = 0, 2, 3, 4, 5, 6


@dataclass(frozen=True)
class ListedLines:
    """Parallel columns in the file's order, without its headings and labels."""

    code_object_id: NDArray[np.uint64]
    address: NDArray[np.uint64]
    text: list[str]
    kernel: list[str | None]
    source: list[str | None]
    line_number: NDArray[np.int64]
    hits: NDArray[np.int64]
    demangled: dict[str, str]
    """The demangled name of each heading's symbol."""
    sampled: dict[str, pa.Array] = field(default_factory=dict)
    """The extra columns of PC sampling."""
    version: str | None = None


def read_code_json(file: LocalFile, caps: Caps) -> ListedLines:
    document = load(file, caps)
    if "code" not in document.content:
        raise malformed(file.origin, "it has no `code` list")
    rows = document.sequence(document.content["code"], "`code`")
    caps.require_records(file.origin, "instruction rows", len(rows))
    version = document.content.get("version")
    try:
        instructions, kernels, demangled = _without_headings(rows)
        lines = _columns(instructions, kernels, demangled)
        sampled = _sampled(document, instructions)
    except (TypeError, LookupError, AttributeError, ValueError, OverflowError):
        cause = "its rows are not [ISA, _, LineNumber, Source, Codeobj, Vaddr, Hit, ...]"
        raise malformed(file.origin, cause) from None
    return replace(lines, sampled=sampled, version=version if isinstance(version, str) else None)


def lines_of(rows: list[Any]) -> ListedLines:
    """From valid rows in code.json's layout, up to its Hit column."""
    return _columns(*_without_headings(rows))


def in_address_order(code_object_ids: NDArray[Any], addresses: NDArray[Any]) -> NDArray[np.intp]:
    """Row indexes sorted by code object and address, without duplicates."""
    order = np.lexsort((addresses, code_object_ids))
    ids, addresses = code_object_ids[order], addresses[order]
    is_first = np.ones(len(order), bool)
    is_first[1:] = (ids[1:] != ids[:-1]) | (addresses[1:] != addresses[:-1])
    return order[is_first]


def _without_headings(rows: list[Any]) -> tuple[list[Any], list[str | None], dict[str, str]]:
    """The instruction rows, the function that each is listed under, and the functions' names."""
    instructions, demangled = [], {}
    kernels: list[str | None] = []
    kernel, code_object = None, None
    for row in rows:
        if row[_TEXT].startswith(";"):
            symbol = row[_TEXT][1:].strip()
            kernel = demangled[symbol] = canonical_name(row[_SOURCE] or symbol)
            code_object = row[_CODE_OBJECT]
        # Layout 3.1.0 also lists branch labels, and one row at (0, 0) for all unknown addresses.
        elif not row[_TEXT].startswith("label") and (row[_CODE_OBJECT] or row[_ADDRESS]):
            instructions.append(row)
            kernels.append(kernel if row[_CODE_OBJECT] == code_object else None)
    return instructions, kernels, demangled


def _columns(rows: list[Any], kernels: list[str | None], demangled: dict[str, str]) -> ListedLines:
    source = [row[_SOURCE] or None for row in rows]
    if set(map(type, source)) - {str, type(None)}:
        raise TypeError
    return ListedLines(
        code_object_id=_integers(rows, _CODE_OBJECT, np.uint64),
        address=_integers(rows, _ADDRESS, np.uint64),
        text=[row[_TEXT] for row in rows],
        kernel=kernels,
        source=source,
        line_number=_integers(rows, _LINE_NUMBER, np.int64),
        hits=_integers(rows, _HITS, np.int64),
        demangled=demangled,
    )


def _sampled(document: JsonFile, rows: list[Any]) -> dict[str, pa.Array]:
    header = document.content.get("header") or []
    names = [name.strip() for name in (header.split(",") if isinstance(header, str) else header)]
    columns = {
        column: pa.array(_integers(rows, names.index(name), np.int64))
        for column, name in (("samples_issued", "PC_Issued"), ("samples_stalled", "PC_Stalled"))
        if name in names
    }
    if "Stall_Reasons" in names:
        index = names.index("Stall_Reasons")
        reasons = [_named_reasons(document.origin, row[index] or []) for row in rows]
        columns["stall_reasons"] = pa.array(reasons, pa.map_(pa.string(), pa.int64()))
    return columns


def _named_reasons(origin: str, counts: list[int]) -> list[tuple[str, int]]:
    if len(counts) > MAX_STALL_REASONS:
        raise malformed(origin, f"{len(counts)} stall reasons are over {MAX_STALL_REASONS}")
    return [(STALL_REASON_NAMES[n], count) for n, count in enumerate(counts) if count]


def _integers(rows: list[Any], index: int, dtype: type[np.integer[Any]]) -> NDArray[Any]:
    values = [row[index] for row in rows]
    if set(map(type, values)) - {int}:
        raise TypeError
    return np.array(values, dtype)


@dataclass(frozen=True)
class CodeListing:
    rows: pa.Table
    """Rows of `instruction_listing` in the file's order, with `line_number` and `hits` added."""
    demangled: dict[str, str]
    version: str | None

    @classmethod
    def of(cls, lines: ListedLines) -> "CodeListing":
        columns = {
            "code_object_id": lines.code_object_id,
            "address": lines.address,
            "instruction": pa.array(lines.text, pa.string()),
            "kernel_name": pa.array(lines.kernel, pa.dictionary(pa.int32(), pa.string())),
            "source": pa.array(lines.source, pa.string()),
            "line_number": lines.line_number,
            "hits": lines.hits,
        }
        return cls(pa.table(columns | lines.sampled), lines.demangled, lines.version)

    @cached_property
    def table(self) -> pa.Table:
        """One row per instruction, in address order."""
        order = in_address_order(*self._places)
        return self.rows.take(order).drop_columns(["line_number", "hits"])

    @property
    def total_hits(self) -> int:
        return sum(self.rows["hits"].to_pylist())

    def places_of(self, line_numbers: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        """The code object and address of each line number in a wave file; zeros if unknown."""
        keys, code_objects, addresses = self._by_line_number
        found = positions_in(keys, line_numbers)
        return code_objects[found], addresses[found]

    def kernel_at(self, code_object_id: int, address: int) -> str | None:
        return self._kernels.get((code_object_id, address))

    def kernel_named(self, recorded: str) -> str | None:
        """The kernel behind a name in occupancy records, which is a symbol or an address."""
        # A kernel that preloads its arguments starts past its symbol, so it is recorded by address.
        if place := _UNNAMED_KERNEL.fullmatch(recorded):
            return self.kernel_at(int(place[1]), int(place[2], 16))
        return self.demangled.get(recorded) or canonical_name(recorded)

    @property
    def _places(self) -> tuple[NDArray[Any], NDArray[Any]]:
        return self.rows["code_object_id"].to_numpy(), self.rows["address"].to_numpy()

    @cached_property
    def _by_line_number(self) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
        rows = self.rows.sort_by("line_number")
        nowhere = np.uint64(0)
        return (
            rows["line_number"].to_numpy(),
            np.append(rows["code_object_id"].to_numpy(), nowhere),
            np.append(rows["address"].to_numpy(), nowhere),
        )

    @cached_property
    def _kernels(self) -> dict[tuple[int, int], str | None]:
        ids, addresses = (column.tolist() for column in self._places)
        return dict(zip(zip(ids, addresses, strict=True), _kernel_names(self.rows), strict=True))


def _kernel_names(rows: pa.Table) -> list[str | None]:
    """One string per kernel, shared by its rows: a template's name can take kilobytes."""
    kernels = rows["kernel_name"].combine_chunks()
    names = [*kernels.dictionary.to_pylist(), None]
    return [names[index] for index in kernels.indices.fill_null(-1).to_numpy().tolist()]
