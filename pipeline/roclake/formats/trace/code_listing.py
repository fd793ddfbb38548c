"""The listing of a trace that came decoded, and what its waves and occupancy look up in it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from roclake.formats.trace.code_json import ListedLines, in_address_order
from roclake.formats.trace.documents import positions_in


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
        """One row per place, in address order."""
        order = in_address_order(*self._places)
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
    """One string per kernel, shared by its rows: a template's name runs to kilobytes."""
    kernels = rows["kernel_name"].combine_chunks()
    names = [*kernels.dictionary.to_pylist(), None]
    return [names[index] for index in kernels.indices.fill_null(-1).to_numpy().tolist()]
