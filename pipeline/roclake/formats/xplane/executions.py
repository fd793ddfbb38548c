"""Turns the HLO operation that each kernel names into operators, with one row per execution.

A profile does not record executions. An operation's kernels follow one another on a stream, and it
runs again where its first kernel follows its last.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from roclake.formats.toolkit.arrow.columns import matches, null_where, per_distinct_row
from roclake.formats.toolkit.arrow.spool import Lookup
from roclake.formats.xplane.hlo import Modules, Operation
from roclake.schema.tables.table import INT, TEXT

Ints = NDArray[np.int64]

_NONE = -1
_MAX_HELD_ROWS = 16 * 1024
_OF_THE_OPERATOR = ("name", "module", "input_dims", "input_types", "concrete_inputs")
_OF_THE_KERNEL = {
    "collective": TEXT,
    "collective_dtype": TEXT,
    "collective_in_elements": INT,
    "collective_out_elements": INT,
}


class Executions:
    def __init__(self, modules: Modules, calls: Lookup) -> None:
        self._modules, self._calls = modules, calls
        self._numbers: dict[Operation, int] = {}
        self._operations: list[Operation] = []
        self._count = 0

    def of(
        self, batches: Iterable[pa.RecordBatch]
    ) -> Iterator[tuple[pa.RecordBatch, pa.RecordBatch | None]]:
        """One GPU's work with its `tid`, `operator_id` and collective, and the new operators."""
        held: pa.RecordBatch | None = None
        for batch in batches:
            batch = batch.append_column("operation", self._operation_numbers(batch))
            if held:
                # The last execution may go on in this batch.
                cut = _last_start(held)
                if cut:
                    yield self._link(held.slice(0, cut))
                batch = pa.concat_batches([held.slice(cut), batch])
            held = batch
        if held:
            yield self._link(held)

    def _operation_numbers(self, work: pa.RecordBatch) -> pa.Array:
        # All the kernels of a HIP graph have the name of its command buffer.
        in_graph = matches(work["hlo_op"], "^command_buffer")
        columns = {name: work[name] for name in ("program_id", "hlo_module", "hlo_op")}
        columns["kernel"] = null_where(pc.invert(in_graph), work["name"])
        return per_distinct_row(columns, self._number, INT)

    def _number(self, row: dict[str, Any]) -> int:
        if not row["hlo_op"]:
            return _NONE
        operation = self._modules.operation(*row.values())
        if operation not in self._numbers:
            self._numbers[operation] = len(self._operations)
            self._operations.append(operation)
        return self._numbers[operation]

    def _link(self, work: pa.RecordBatch) -> tuple[pa.RecordBatch, pa.RecordBatch | None]:
        calls = self._calls.find(work["correlation_id"]).combine_chunks()
        work = work.append_column("tid", calls["tid"].combine_chunks())
        number, is_first = work["operation"].to_numpy(), _starts(work)
        is_named = number != _NONE
        ids = self._count + np.cumsum(is_first & is_named) - 1
        work = work.append_column("operator_id", pa.array(ids, mask=~is_named))
        if not is_named.any():
            return work, None
        used = pa.array(number, mask=~is_named).dictionary_encode()
        operations = [self._operations[each] for each in used.dictionary.to_pylist()]

        def column(name: str, type: pa.DataType, places: pa.Array) -> pa.Array:
            values = pa.array([getattr(operation, name) for operation in operations], type)
            return (values.dictionary_encode() if type == TEXT else values).take(places)

        if any(operation.collective for operation in operations):
            for name, type in _OF_THE_KERNEL.items():
                work = work.append_column(name, column(name, type, used.indices))
        bounds = np.flatnonzero(is_first)
        named = is_named[bounds]
        firsts, lasts = bounds[named], (np.append(bounds[1:], len(work)) - 1)[named]
        self._count += len(firsts)
        places = used.indices.take(firsts)
        first_calls = calls.take(firsts)
        ends = pc.max_element_wise(first_calls["end_ns"], calls["end_ns"].take(lasts))
        operators = {
            **{name: column(name, TEXT, places) for name in _OF_THE_OPERATOR},
            "tid": first_calls["tid"].combine_chunks(),
            "start_ns": first_calls["start_ns"].combine_chunks(),
            "end_ns": ends.combine_chunks(),
            "from_graph": first_calls["is_graph"].combine_chunks().fill_null(False),
        }
        return work, pa.record_batch(operators)


def _runs(work: pa.RecordBatch) -> tuple[NDArray[np.bool_], Ints]:
    """Where the operation or the stream changes, and a code for each kernel and its launch size."""
    number, line = work["operation"].to_numpy(), work["line"].to_numpy()
    is_new = np.append(True, (number[1:] != number[:-1]) | (line[1:] != line[:-1]))
    name, details = (
        work[column].indices.fill_null(_NONE).to_numpy().astype(np.int64)
        for column in ("name", "kernel_details")
    )
    return is_new, (name << 32) + details


def _starts(work: pa.RecordBatch) -> NDArray[np.bool_]:
    """Whether each row starts an execution."""
    is_new, kernel = _runs(work)
    run = np.cumsum(is_new) - 1
    first, last = kernel[is_new][run], kernel[np.roll(is_new, -1)][run]
    return np.asarray(is_new | ((kernel == first) & (np.roll(kernel, 1) == last)))


def _last_start(work: pa.RecordBatch) -> int:
    """A late row that starts an execution, whichever rows come next."""
    is_new, kernel = _runs(work)
    start = int(np.flatnonzero(is_new)[-1])
    if len(work) - start <= _MAX_HELD_ROWS:
        return start
    # One operation runs over and over: cut before its first kernel.
    is_first = kernel[start:] == kernel[start]
    again = np.flatnonzero(is_first[1:] & ~is_first[:-1])
    return start + int(again[-1]) + 1 if len(again) else len(work)
