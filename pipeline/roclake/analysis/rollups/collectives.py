"""`collective_calls` and `collectives`: a capture's communication kernels."""

import hashlib
import re
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from roclake.analysis.groups import Array, factorize
from roclake.analysis.rollups.columns import MISSING, build, null_where
from roclake.analysis.rollups.ranges import read_launches
from roclake.analysis.rollups.rccl import describe_collectives
from roclake.analysis.rollups.rollup import CaptureTables
from roclake.analysis.rollups.work import KernelClass, Kernels, read_kernels
from roclake.schema.dtypes import element_bytes
from roclake.schema.tables.collectives import COLLECTIVE_CALLS
from roclake.schema.tables.rollups import COLLECTIVES

_BLOCKS = 256
_RECORDED = {
    "collective": pa.string(),
    "collective_group": pa.string(),
    "collective_ranks": pa.string(),
    "collective_group_size": pa.int64(),
    "collective_dtype": pa.string(),
    "collective_in_elements": pa.int64(),
    "collective_out_elements": pa.int64(),
}
# The first pattern that a recorded name matches, without case or underscores, gives the name.
_NAMES = {
    "reduce_scatter": "reducescatter",
    "all_reduce": "allreduce|crossdevicereduce|quickreduce",
    "all_gather": "allgather",
    "all_to_all": "alltoall",
    "broadcast": "broadcast|bcast",
    "send_recv": "sendrecv",
    "send": "send",
    "recv": "recv",
    "barrier": "^barrier",
    "reduce": "^(nccl)?reduce|kernelreduce",
    "gather": "^(nccl)?gather",
    "scatter": "^(nccl)?scatter",
}


def collective_calls(events: CaptureTables) -> pa.Table:
    kernels = events.shared(read_kernels)
    rows = _communication_rows(kernels)
    if not len(rows):
        return build(COLLECTIVE_CALLS, {})
    facts = _recorded_facts(events, kernels, rows)
    kernel_name = kernels.name.take(rows)
    by_kernel = pa.array(map(standard_name, kernel_name.texts), pa.string()).take(kernel_name.codes)
    recorded = _map(facts["collective"], lambda text: standard_name(text) or text, pa.string())
    name = pc.coalesce(recorded, by_kernel)
    by_output = pc.is_in(name, pa.array(["all_gather", "recv"]))
    inputs, outputs = facts["collective_in_elements"], facts["collective_out_elements"]
    elements = pc.if_else(by_output, outputs, inputs)
    size = _map(facts["collective_dtype"], element_bytes, pa.float64())
    size = pc.multiply(elements.cast(pa.float64(), safe=False), size)
    plausible = pc.and_(pc.greater_equal(size, 0), pc.less(size, 2.0**62))
    return build(
        COLLECTIVE_CALLS,
        {
            "name": name,
            "process_group": facts["collective_group"],
            "group_ranks": facts["collective_ranks"],
            "group_size": facts["collective_group_size"],
            "dtype": facts["collective_dtype"],
            "bytes": pc.ceil(pc.if_else(plausible, size, None)).cast(pa.int64()),
            "start_ns": kernels.start[rows],
            "duration_ns": kernels.end[rows] - kernels.start[rows],
            "kernel_name": kernel_name,
            "agent": null_where(kernels.agent[rows] == MISSING, kernels.agent[rows]),
        },
    )


def collectives(events: CaptureTables) -> pa.Table:
    kernels = events.shared(read_kernels)
    rows = _communication_rows(kernels)
    if not len(rows):
        return build(COLLECTIVES, {})
    sequence, used = factorize(kernels.name.codes[rows])
    digest = hashlib.sha256(repr([kernels.name.texts[code] for code in used]).encode())
    digest.update(sequence.astype("<i4").tobytes())
    blocks = min(len(rows), _BLOCKS)
    durations = np.add.reduceat(
        kernels.end[rows] - kernels.start[rows], np.arange(blocks) * len(rows) // blocks
    )
    return build(
        COLLECTIVES,
        {"calls": [len(rows)], "sequence": [digest.hexdigest()[:16]], "durations_ns": [durations]},
    )


def standard_name(recorded: str | None) -> str | None:
    """`all_gather` for `_allgather_base`, `ncclAllGather` or a kernel named after it."""
    plain = (recorded or "").partition("<")[0].partition("(")[0].lower().replace("_", "")
    return next((name for name, pattern in _NAMES.items() if re.search(pattern, plain)), None)


def _communication_rows(kernels: Kernels) -> Array:
    communicates = kernels.classes == KernelClass.COMMUNICATION
    if not communicates.any():
        return np.empty(0, np.int64)
    return np.flatnonzero(communicates[kernels.name.codes])


def _recorded_facts(events: CaptureTables, kernels: Kernels, rows: Array) -> dict[str, pa.Array]:
    """From the kernels themselves in a PyTorch trace, and else from RCCL's API trace."""
    wanted = np.arange(len(kernels.name_of_row))[kernels.rows][rows]
    facts = {
        name: events.columns("dispatches", [name])[0].take(wanted).cast(kind).combine_chunks()
        for name, kind in _RECORDED.items()
    }
    if facts["collective"].null_count == len(rows) and events.has("api_calls"):
        launches = events.shared(read_launches)
        traced = describe_collectives(events, launches.tid[rows], launches.launched[rows])
        facts |= {name: traced[name].combine_chunks() for name in traced.column_names}
    return facts


def _map(texts: pa.Array, convert: Callable[[str], object], kind: pa.DataType) -> pa.Array:
    """Convert each distinct text once."""
    coded = texts.dictionary_encode()
    return pa.array(map(convert, coded.dictionary.to_pylist()), kind).take(coded.indices)
