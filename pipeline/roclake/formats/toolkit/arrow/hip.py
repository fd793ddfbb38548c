"""HIP runtime conventions that appear in the output of every tracer built on it."""

import re
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from roclake.formats.reader import Rows
from roclake.formats.toolkit.arrow.columns import Column, map_text, matches
from roclake.support.errors import CaptureRefused

AXES = "xyz"
MAX_WORKGROUP_ITEMS = 1024

# RE2 patterns over the names of calls, and of the operations that they cause on a GPU.
HIP_CALL = r"^_*hip[A-Z]"
CUDA_CALL = r"^cu(da)?[A-Z]"
LAUNCH_CALL = r"^hip\w*Launch(\w*Kernel\w*|ByPtr)?(_spt)?$"
KERNEL_OPERATION = r"(?i)^(KernelExecution|Task|(KERNEL_)?DISPATCH)$"
COPY_OPERATION = r"(?i)^((MEMORY_)?Copy|Memcpy)"
FILL_OPERATION = r"^(Fill(Buffer|Image)|Memset)$"
WAIT_OPERATION = r"^((Internal)?Marker|Barrier|BARRIER|Stream(Wait|Write)|BatchMemOp)$"
_WORK_ITEM_LAUNCH = r"^hip(Ext|Hcc)ModuleLaunchKernel$"

_DIRECTION = re.compile(r"(host|device|peer|\b[hdp])_?to_?(host|device|peer|[hdp]\b)")


def directions(operations: Column) -> pa.Array:
    """`CopyHostToDevice` or `HtoD` as `HOST_TO_DEVICE`; NULL if the name has no direction."""
    return map_text(operations, _direction)


def _direction(operation: str) -> str | None:
    if not operation:
        return operation
    match = _DIRECTION.search(operation.lower())
    if match is None:
        return None
    return "_TO_".join("HOST" if end.startswith("h") else "DEVICE" for end in match.groups())


def counts_work_items(calls: Column) -> pa.Array:
    """Whether each launch call takes its grid in work-items. The others take workgroups."""
    return matches(calls, _WORK_ITEM_LAUNCH)


def launch_sizes(
    grid: Sequence[Column], workgroup: Sequence[Column], in_work_items: Column
) -> dict[str, Column]:
    """The size columns of `dispatches`. Tracers write 0 for a size that they did not see."""
    columns = {}
    for axis, count, width in zip(AXES, grid, workgroup, strict=True):
        count, width = (pc.if_else(pc.greater(size, 0), size, None) for size in (count, width))
        columns[f"grid_{axis}"] = pc.if_else(in_work_items, count, pc.multiply(count, width))
        columns[f"workgroup_{axis}"] = width
    return columns


def none_found(view: str) -> Rows:
    """An empty batch, which marks `view` as collected even if no rows follow."""
    return view, pa.table({"start_ns": pa.array([], pa.int64())})


def nvidia_refusal(origin: str) -> CaptureRefused:
    return CaptureRefused(
        origin,
        "it was recorded on an NVIDIA GPU, and roclake reads only PyTorch traces from those",
        "Move it out of the source folder, or profile the job with the PyTorch profiler",
    )
