"""rocprofv3's slices as rows of the lake's views, in any of its three layouts.

Older writers annotate agents as numbers. Newer ones write text and add `stream_ID`. `rocpd convert`
writes `stream_id`, and text for the kind of call and the launch sizes.
"""

import re
from collections import Counter
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from roclake.formats.pftrace.packets import Slices
from roclake.formats.reader import Rows
from roclake.formats.rocprofv3 import records
from roclake.formats.rocprofv3.agents import AgentNumbers
from roclake.formats.toolkit.arrow.columns import (
    matches,
    per_distinct,
    per_distinct_row,
    unless_zero,
)
from roclake.formats.toolkit.protobuf import as_text

_SHARED = {"start_ns": "begin_ns", "end_ns": "end_ns", "tid": "tid", "correlation_id": "corr_id"}
_STREAM = ("stream_ID", "stream_id")
_OF_A_KERNEL = {
    "kernel_id": ("kernel_id",),
    "scratch_bytes": ("private_segment_size", "Scratch_Size"),
    "lds_bytes": ("group_segment_size", "LDS_Block_Size"),
    "vgpr_count": ("VGPR_Count",),
    "accum_vgpr_count": ("Accum_VGPR_Count",),
    "sgpr_count": ("SGPR_Count",),
    "stream": _STREAM,
}
_KEYS = [
    *_SHARED.values(),
    *(key for keys in _OF_A_KERNEL.values() for key in keys),
    *("kind", "ancestor_id", "agent", "queue", "grid_size", "workgroup_size"),
    *("src_agent", "dst_agent", "copy_bytes", "delta_ns", "operation", "agent_type"),
]
_KERNELS, _COPIES = "^kernel_dispatch$", "^memory_copy$"
# rocprof-sys annotates its slices alike, in categories such as `rocm_hip_api`.
_CALLS = r"^([a-z0-9]+_api|openmp)$"
_DOMAINS = dict(
    enumerate(
        (
            *("HSA_CORE_API", "HSA_AMD_EXT_API", "HSA_IMAGE_EXT_API", "HSA_FINALIZE_EXT_API"),
            *("HIP_RUNTIME_API", "HIP_COMPILER_API"),
            *("MARKER_CORE_API", "MARKER_CONTROL_API", "MARKER_NAME_API"),
        ),
        1,
    )
)
_SIZE = re.compile(r"([0-9]{1,18})(?: \(x=([0-9]{1,10}), y=([0-9]{1,10}), z=([0-9]{1,10})\))?")
_SIZES = pa.struct([(name, pa.int64()) for name in ("size", "x", "y", "z")])


class SliceRows:
    """One batch of slices. Each result has the column `track`."""

    def __init__(self, slices: Slices, agents: AgentNumbers, unread: Counter[str]) -> None:
        self._slices, self._agents, self._unread = slices, agents, unread
        annotations = slices.annotations
        self._is_other = annotations.choose(_KEYS, slices.keys)
        distinct = annotations.distinct
        self._integers = pc.coalesce(distinct["unsigned"], distinct["signed"])
        self._texts = as_text(distinct["text"]).dictionary_encode()
        self._shared = {name: self._integer(key) for name, key in _SHARED.items()}
        self._shared["correlation_id"] = unless_zero(self._shared["correlation_id"])
        self._shared["track"] = slices.track

    @property
    def is_converted(self) -> bool:
        """Whether `rocpd convert` wrote it."""
        return self._text("kind").null_count < len(self._slices.name)

    def rows(self, first_kernel: int) -> Iterator[Rows]:
        """Kernels and their counters have `row`, which counts kernels from `first_kernel`."""
        category = self._slices.category
        is_timed = pc.and_(self._shared["start_ns"].is_valid(), self._shared["end_ns"].is_valid())
        is_kernel, is_copy, is_call = (
            pc.and_(is_timed, matches(category, pattern)) for pattern in (_KERNELS, _COPIES, _CALLS)
        )
        if is_kernel.true_count:
            numbers = first_kernel + np.cumsum(is_kernel.to_numpy(zero_copy_only=False)) - 1
            kernels = self._kernels() | {"row": pa.array(numbers)}
            yield "dispatches", pa.record_batch(self._only(kernels, is_kernel))
            yield from self._counters(kernels, is_kernel)
        if is_copy.true_count:
            yield records.copies(self._only(self._copies(), is_copy))
        if is_call.true_count:
            yield from records.regions(self._only(self._calls(), is_call))
        is_unread = pc.invert(pc.or_(is_kernel, pc.or_(is_copy, is_call)))
        if is_unread.true_count:
            for found in pc.value_counts(category.filter(is_unread)).to_pylist():
                self._unread[found["values"] or "no category"] += found["counts"]

    def _only(self, columns: records.Columns, mask: pa.Array) -> records.Columns:
        rows = pa.record_batch(self._shared | columns).filter(mask)
        return dict(zip(rows.schema.names, rows.columns, strict=True))

    def _kernels(self) -> records.Columns:
        queue = self._integer("queue")
        is_lowered = self._integer("stream_ID").is_valid()
        columns = {
            "kernel_name": self._slices.name,
            "agent": self._agent("agent"),
            "queue": pc.add(queue, is_lowered.cast(pa.int64())),
            **{name: self._integer(*keys) for name, keys in _OF_A_KERNEL.items()},
        }
        for shape in ("grid", "workgroup"):
            size, *axes = per_distinct(self._text(f"{shape}_size"), _sizes, _SIZES).flatten()
            columns[f"{shape}_size"] = pc.coalesce(self._integer(f"{shape}_size"), size)
            columns |= {f"{shape}_{name}": axis for name, axis in zip("xyz", axes, strict=True)}
        return columns

    def _counters(self, kernels: records.Columns, is_kernel: pa.Array) -> Iterator[Rows]:
        """A kernel's other numbers are counters, whose names start with a capital."""
        annotations, keys = self._slices.annotations, self._slices.keys
        on_kernel = is_kernel.to_numpy(zero_copy_only=False)[annotations.rows]
        if not len(items := np.flatnonzero(self._is_other & on_kernel)):
            return
        whole = self._integers.cast(pa.float64(), safe=False)
        values = pc.coalesce(annotations.distinct["number"], whole).take(annotations.codes[items])
        owners = {name: kernels[name] for name in ("row", "kernel_name", "agent")}
        counters = (
            pa.record_batch({"track": self._slices.track, **owners})
            .take(annotations.rows[items])
            .append_column("counter_name", keys.take(items))
            .append_column("value", values)
        )
        is_counter = pc.and_(values.is_valid(), matches(counters["counter_name"], "^[A-Z]"))
        yield "counters", counters.filter(is_counter)

    def _copies(self) -> records.Columns:
        return {
            "direction": self._slices.name,
            "bytes": self._integer("copy_bytes"),
            "stream": self._integer(*_STREAM),
            **{name: self._agent(name) for name in ("src_agent", "dst_agent")},
        }

    def _calls(self) -> records.Columns:
        kinds = {
            "category": self._slices.category,
            "number": self._integer("kind"),
            "text": self._text("kind"),
        }
        return {
            "name": self._slices.name,
            "category": per_distinct_row(kinds, _domain, pa.string()).dictionary_encode(),
            "parent_id": unless_zero(self._integer("ancestor_id")),
        }

    def _agent(self, key: str) -> pa.Array:
        # The dictionary has every annotation's text, and only agents' may be parsed.
        names = self._text(key).cast(pa.string())
        return pc.coalesce(self._integer(key), self._agents.resolve(names))

    def _integer(self, *keys: str) -> pa.Array:
        first, *others = (self._slices.annotations.column(key, self._integers) for key in keys)
        return pc.coalesce(first, *others) if others else first

    def _text(self, key: str) -> pa.Array:
        return self._slices.annotations.column(key, self._texts)


def _domain(kind: dict[str, str | int | None]) -> str | None:
    """As CSV names it. Only the first kinds have the same number in every version."""
    category, number = str(kind["category"]).upper(), kind["number"]
    known = _DOMAINS.get(number, "") if isinstance(number, int) else str(kind["text"] or "")
    if kind["text"] or known.startswith(category.removesuffix("API")):
        return known
    return "MARKER_CORE_API" if category == "MARKER_API" else category


def _sizes(text: str) -> dict[str, int] | None:
    found = _SIZE.fullmatch(text)
    pairs = zip(_SIZES.names, found.groups(), strict=True) if found else ()
    return {name: int(size) for name, size in pairs if size} or None
