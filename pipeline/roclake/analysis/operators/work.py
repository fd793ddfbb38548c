"""The GPU work that operators account for: kernels, copies and memsets, without communication."""

from dataclasses import dataclass

import numpy as np

from roclake.analysis.groups import Array, Flags, Ints
from roclake.analysis.rollups.calls import read_calls
from roclake.analysis.rollups.categories import operator_rows
from roclake.analysis.rollups.columns import MISSING, Names, read_ints, read_names
from roclake.analysis.rollups.markers import mark
from roclake.analysis.rollups.ranges import read_launches
from roclake.analysis.rollups.rollup import CaptureTables
from roclake.analysis.rollups.steps import read_steps, step_at
from roclake.analysis.rollups.work import KernelClass, read_copies, read_kernels, read_memsets

COPY, MEMSET = "[copy]", "[memset]"


@dataclass(frozen=True)
class Work:
    """Kernels, then copies, then memsets."""

    name: Names
    duration: Ints
    operator: Array
    """Its row in `operators`, or MISSING."""
    step: Array
    """The step in which it was launched, or MISSING."""
    leaves_device: Flags
    """A copy that a link limits, and not the GPU's memory."""


def read_work(events: CaptureTables) -> Work:
    kernels = events.shared(read_kernels)
    copies, memsets = events.shared(read_copies), events.shared(read_memsets)
    parts = {"dispatches": kernels.rows, "memory_copies": copies.rows, "memsets": memsets.rows}
    first_copy, names = len(kernels.start), len(kernels.name.texts)
    name = np.r_[
        kernels.name.codes, np.repeat([names, names + 1], [len(copies.start), len(memsets.start)])
    ]
    kept = np.r_[kernels.classes != KernelClass.COMMUNICATION, True, True][name]
    duration = np.concatenate([part.end - part.start for part in (kernels, copies, memsets)])
    ids = [read_ints(events, view, "operator_id")[rows] for view, rows in parts.items()]

    direction = read_names(events, "memory_copies", "direction").take(copies.rows)
    on_device = np.array([text == "DEVICE_TO_DEVICE" for text in direction.texts], bool)
    to_peer = (copies.source != copies.target) & (np.minimum(copies.source, copies.target) >= 0)
    leaves_device = np.zeros(len(name), bool)
    leaves_device[first_copy : first_copy + len(to_peer)] = ~on_device[direction.codes] | to_peer
    return Work(
        Names(name[kept], [*kernels.name.texts, COPY, MEMSET]),
        duration[kept],
        operator_rows(events, np.concatenate(ids)[kept]),
        _steps(events)[kept] if has_steps(events) else np.full(kept.sum(), MISSING),
        leaves_device[kept],
    )


def total_ns(events: CaptureTables) -> int:
    """The summed duration of `read_work`, at a fraction of its cost."""
    kernels = events.shared(read_kernels)
    kept = (kernels.classes != KernelClass.COMMUNICATION)[kernels.name.codes]
    transfers = (events.shared(read_copies), events.shared(read_memsets))
    kernel_ns = (kernels.end - kernels.start).sum(where=kept)
    return int(kernel_ns + sum((part.end - part.start).sum() for part in transfers))


def has_steps(events: CaptureTables) -> bool:
    return events.has("markers") and len(events.shared(read_steps).ranges) > 0


def _steps(events: CaptureTables) -> Array:
    tid, launched, _, _ = events.shared(read_launches)
    calls = events.shared(read_calls)
    call = calls.of_memset[events.shared(read_memsets).rows]
    tid = np.r_[tid, np.append(calls.tid, MISSING)[call]]
    launched = np.r_[launched, np.append(calls.start, MISSING)[call]]
    return step_at(events.shared(mark).ranges, events.shared(read_steps).ranges, tid, launched)
