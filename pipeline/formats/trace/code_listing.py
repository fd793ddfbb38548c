"""A decoded folder's code.json: the instructions of each function that ran."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pipeline.formats.kernel_names import canonical_name
from pipeline.formats.reader import LocalFile
from pipeline.formats.trace.decoder import Code
from pipeline.formats.trace.documents import Document, load, malformed, positions_in
from pipeline.model.caps import Caps

STALL_REASONS = (
    *("none", "instruction_fetch", "alu_dependency", "waitcnt", "internal", "barrier"),
    *("lost_arbitration", "pipe_stall", "other_wait", "sleep"),
)
MAX_STALL_REASONS = 256

_TEXT, _LINE_NUMBER, _SOURCE, _CODE_OBJECT, _ADDRESS, _HITS = 0, 2, 3, 4, 5, 6
_SHORTEST_INSTRUCTION = 4
_LONGEST_INSTRUCTION = 20


@dataclass(frozen=True)
class CodeListing:
    rows: pa.Table
    """Rows of `instruction_listing` in the file's order, with `line_number` and `hits` added."""
    demangled: dict[str, str]
    version: str | None

    @cached_property
    def table(self) -> pa.Table:
        """One row per place, in address order."""
        places = ["code_object_id", "address"]
        numbered = self.rows.select(places).append_column("row", [np.arange(len(self.rows))])
        first = numbered.group_by(places, use_threads=False).aggregate([("row", "min")])
        order = first.sort_by([(name, "ascending") for name in places])["row_min"]
        return self.rows.take(order).drop_columns(["line_number", "hits"])

    @property
    def total_hits(self) -> int:
        return sum(self.rows["hits"].to_pylist())

    def places_of(self, line_numbers: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        """The code object and address that each id of a wave file stands for; zeros if none."""
        keys, code_objects, addresses = self._by_line_number
        found = positions_in(keys, line_numbers)
        return code_objects[found], addresses[found]

    def kernel_at(self, code_object_id: int, address: int) -> str | None:
        return self._kernels.get((code_object_id, address))

    def by_code_object(self) -> dict[int, Code]:
        """The listing as a stand-in for the code objects."""
        ids = self.table["code_object_id"].to_numpy()
        unique, firsts, counts = np.unique(ids, return_index=True, return_counts=True)
        return {
            int(code_object_id): _code_of(self.table.slice(first, count))
            for code_object_id, first, count in zip(unique, firsts, counts, strict=True)
        }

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
        ids, addresses = (self.rows[n].to_numpy().tolist() for n in ("code_object_id", "address"))
        return dict(zip(zip(ids, addresses, strict=True), _kernel_names(self.rows), strict=True))


def read_code_json(file: LocalFile, caps: Caps) -> CodeListing:
    document = load(file, caps)
    if "code" not in document.content:
        raise malformed(file.origin, "it has no `code` list")
    rows = document.sequence(document.content["code"], "`code`")
    caps.require_records(file.origin, "instruction rows", len(rows))
    version = document.content.get("version")
    try:
        instructions, kernels, demangled = _without_headings(rows)
        columns = _listed(instructions, kernels) | _sampled(document, instructions)
    except (TypeError, LookupError, AttributeError, ValueError, OverflowError):
        cause = "its rows are not [ISA, _, LineNumber, Source, Codeobj, Vaddr, Hit, ...]"
        raise malformed(file.origin, cause) from None
    return CodeListing(pa.table(columns), demangled, version if isinstance(version, str) else None)


def listing_of(rows: list[Any]) -> CodeListing:
    """From sound rows that are laid out as code.json's, up to its Hit column."""
    instructions, kernels, demangled = _without_headings(rows)
    return CodeListing(pa.table(_listed(instructions, kernels)), demangled, None)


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


def _listed(rows: list[Any], kernels: list[str | None]) -> dict[str, pa.Array]:
    return {
        "code_object_id": _integers(rows, _CODE_OBJECT, pa.uint64()),
        "address": _integers(rows, _ADDRESS, pa.uint64()),
        "instruction": pa.array([row[_TEXT] for row in rows], pa.string()),
        "kernel_name": pa.array(kernels, pa.dictionary(pa.int32(), pa.string())),
        "source": pa.array([row[_SOURCE] or None for row in rows], pa.string()),
        "line_number": _integers(rows, _LINE_NUMBER, pa.int64()),
        "hits": _integers(rows, _HITS, pa.int64()),
    }


def _sampled(document: Document, rows: list[Any]) -> dict[str, pa.Array]:
    header = document.content.get("header") or []
    names = [name.strip() for name in (header.split(",") if isinstance(header, str) else header)]
    columns = {
        column: _integers(rows, names.index(name), pa.int64())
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
    return [
        (STALL_REASONS[n] if n < len(STALL_REASONS) else f"reason_{n}", count)
        for n, count in enumerate(counts)
        if count
    ]


def _integers(rows: list[Any], index: int, type_: pa.DataType) -> pa.Array:
    values = [row[index] for row in rows]
    if set(map(type, values)) - {int}:
        raise TypeError
    return pa.array(values, type_)


def _code_of(rows: pa.Table) -> Code:
    address = rows["address"].to_numpy()
    gaps = np.append(np.diff(address), np.uint64(_SHORTEST_INSTRUCTION))
    # A longer gap is code that the listing leaves out.
    size = np.where(gaps <= _LONGEST_INSTRUCTION, gaps, _SHORTEST_INSTRUCTION).astype(np.int64)
    text, source = (rows[name].to_numpy().tolist() for name in ("instruction", "source"))
    return Code(address, size, text, source, _kernel_names(rows))


def _kernel_names(rows: pa.Table) -> list[str | None]:
    """One string per kernel, shared by its rows: a template's name runs to kilobytes."""
    kernels = rows["kernel_name"].combine_chunks()
    names = [*kernels.dictionary.to_pylist(), None]
    return [names[index] for index in kernels.indices.fill_null(-1).to_numpy().tolist()]
