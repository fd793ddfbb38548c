"""`steps`, and their summaries `step_kinds` and `step_kernels`, on which series are built."""

import re
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from roclake.analysis.groups import Array, Distribution, Flags, Ints, factorize, sum_by
from roclake.analysis.rollups.attribution import innermost
from roclake.analysis.rollups.columns import MISSING, Names, build
from roclake.analysis.rollups.intervals import union_by
from roclake.analysis.rollups.markers import mark
from roclake.analysis.rollups.memory import peaks_by_step
from roclake.analysis.rollups.ranges import Ranges, read_launches
from roclake.analysis.rollups.rollup import CaptureTables
from roclake.analysis.rollups.work import KernelClass, Kernels, read_kernels
from roclake.formats.step_names import TRAINING, Batch, phase_of
from roclake.schema.tables.steps import STEP_KERNELS, STEP_KINDS, STEPS

_ATTENTION = re.compile(
    r"(?i)attn|attention|fmha|flash_?(fwd|bwd)|paged|(?<![a-z])(mla|pa)_|reduce_segments"
    r"|^_fwd_(grouped_)?kernel|kv_indices|Batch(Prefill|Decode)|attend_"
    r"|^bwd_(kernel_(d[kq]|fuse)|preprocess)"
)
"""Kernels whose time depends on the length of the requests, and not only on their tokens."""


@dataclass(frozen=True)
class Steps:
    """A capture's steps, in order of start."""

    ranges: Array
    """Each step's row in the marker ranges."""
    batches: list[Batch]
    """The batch of each step of a server; empty for any other program."""
    of_kernel: Array
    """The step in which each kernel was launched, or MISSING."""


@dataclass(frozen=True)
class Sample:
    """The steps that `step_kinds` and `step_kernels` summarize, and each kernel's step."""

    kind: Names
    """The kind of each step; None for a step that is left out."""
    attention_kind: Names
    of_kernel: Array


def steps(events: CaptureTables) -> pa.Table:
    marked, found = events.shared(mark), events.shared(read_steps)
    ranges, rows, count = marked.ranges, found.ranges, len(found.ranges)
    name = ranges.name.take(rows)
    columns: dict[str, object] = {
        "step": np.arange(count),
        "name": name,
        "start_ns": ranges.start[rows],
        "duration_ns": ranges.end[rows] - ranges.start[rows],
    }
    if found.batches:
        for column in ("phase", "requests", "tokens"):
            columns[column] = [getattr(batch, column) for batch in found.batches]
    else:
        folded, stage = ranges.folded.take(rows), events.facts.details.get("stage")
        used, codes = np.unique(folded.codes, return_inverse=True)
        phases = [phase_of(folded.texts[code], stage) for code in used]
        columns["phase"] = pa.array(phases, pa.string()).take(codes)
    if marked.linked and count:
        kernels = events.shared(read_kernels)
        inside = found.of_kernel != MISSING
        columns["kernels"] = np.bincount(found.of_kernel[inside], minlength=count)
        columns["gpu_ns"] = _time_by_step(kernels, found.of_kernel, count, inside)
        columns["projected_ns"] = marked.work.projected_ns[rows]
    if events.has("memory_events") and count:
        columns["peak_allocated_bytes"] = peaks_by_step(
            events, count, partial(step_at, ranges, rows)
        )
    return build(STEPS, columns)


def step_kinds(events: CaptureTables) -> pa.Table:
    found = events.shared(read_steps)
    if not len(found.ranges) or not events.has("dispatches"):
        return build(STEP_KINDS, {})
    kernels, sample, count = events.shared(read_kernels), events.shared(_sample), len(found.ranges)
    counted = sample.of_kernel != MISSING
    computes = counted & (kernels.classes == KernelClass.COMPUTE)[kernels.name.codes]
    by_step = {
        "gpu_ns": _time_by_step(kernels, sample.of_kernel, count, counted),
        "non_attention_ns": _time_by_step(
            kernels, sample.of_kernel, count, counted & ~_is_attention(kernels)
        ),
        "compute_ns": union_by(
            sample.of_kernel[computes], count, kernels.start[computes], kernels.end[computes]
        ),
    }
    kinds = [code for code, text in enumerate(sample.kind.texts) if text]
    own_steps = [np.flatnonzero(sample.kind.codes == code) for code in kinds]
    # A training job may do more in every n-th step, which a median would miss.
    typical = np.median if found.batches else np.mean
    columns: dict[str, object] = {
        "step_kind": [sample.kind.texts[code] for code in kinds],
        "steps": [len(own) if found.batches else count for own in own_steps],
        **{name: [typical(ns[own]) for own in own_steps] for name, ns in by_step.items()},
    }
    if found.batches:
        for column in ("phase", "requests", "tokens"):
            columns[column] = [getattr(found.batches[own[0]], column) for own in own_steps]
    return build(STEP_KINDS, columns)


def step_kernels(events: CaptureTables) -> pa.Table:
    if not len(events.shared(read_steps).ranges) or not events.has("dispatches"):
        return build(STEP_KERNELS, {})
    kernels, sample = events.shared(read_kernels), events.shared(_sample)
    texts = [*sample.kind.texts, *sample.attention_kind.texts]
    attention_codes = sample.attention_kind.codes + len(sample.kind.texts)
    steps_of_kind = np.bincount(np.r_[sample.kind.codes, attention_codes], minlength=len(texts))

    step = sample.of_kernel
    kind = np.where(_is_attention(kernels), attention_codes[step], sample.kind.codes[step])
    rows = np.flatnonzero((step != MISSING) & np.array([bool(text) for text in texts])[kind])
    durations, names = kernels.end[rows] - kernels.start[rows], len(kernels.name.texts)
    group, keys = factorize(kind[rows].astype(np.int64) * names + kernels.name.codes[rows])
    launches = Distribution.of(group, len(keys), durations)

    # A kernel has several shapes in a step. Its mean reflects a change in any of them.
    visit, visits = factorize(step[rows].astype(np.int64) * len(keys) + group)
    means = sum_by(visit, len(visits), durations) // np.bincount(visit, minlength=len(visits))
    step_means = Distribution.of(visits % max(len(keys), 1), len(keys), means)
    return build(
        STEP_KERNELS,
        {
            "step_kind": Names(keys // names, texts),
            "kernel_name": Names(keys % names, kernels.name.texts),
            "steps": steps_of_kind[keys // names],
            "calls": launches.counts,
            "total_ns": launches.total(),
            "median_ns": launches.quantile(0.5),
            "mean_ns": step_means.quantile(0.5),
        },
    )


def read_steps(events: CaptureTables) -> Steps:
    marked = events.shared(mark)
    ranges = marked.ranges
    rows = _outermost_steps(ranges)
    if marked.work.operations[rows].any():
        # The profiler opens one more step than the program runs, and a server also steps idly.
        rows = rows[marked.work.operations[rows] > 0]
    if not len(rows):
        return Steps(rows, [], np.empty(0, np.int64))
    codes = ranges.name.codes[rows].tolist() if ranges.batches else []
    batches = [ranges.batches[code] for code in codes if code in ranges.batches]
    tid, launched, _, _ = events.shared(read_launches)
    kernels = slice(len(events.shared(read_kernels).start))
    return Steps(rows, batches, step_at(ranges, rows, tid[kernels], launched[kernels]))


def _outermost_steps(ranges: Ranges) -> Array:
    """The outermost step ranges. A server's annotations take precedence over `ProfilerStep`."""
    of_server = np.isin(ranges.name.codes, list(ranges.batches))
    rows = np.flatnonzero(of_server if of_server.any() else ranges.is_step)
    outer = np.ones(len(rows), bool)
    for thread in factorize(ranges.tid[rows])[1]:
        mine = np.flatnonzero(ranges.tid[rows] == thread)
        end = ranges.end[rows[mine]]
        outer[mine[1:]] = end[1:] > np.maximum.accumulate(end)[:-1]
    return rows[outer]


def step_at(ranges: Ranges, rows: Array, tid: Ints, time: Ints) -> Array:
    """The step that is open at each time. A thread with its own steps uses only those."""
    start, end, threads = ranges.start[rows], ranges.end[rows], ranges.tid[rows]
    step = innermost(start, end, time)
    stepping = factorize(threads)[1]
    if len(stepping) == 1:
        return step
    for thread in stepping:
        mine, own = np.flatnonzero(threads == thread), tid == thread
        step[own] = np.append(mine, MISSING)[innermost(start[mine], end[mine], time[own])]
    return step


def _sample(events: CaptureTables) -> Sample:
    marked, found = events.shared(mark), events.shared(read_steps)
    kernels = events.shared(read_kernels)
    # Without launch calls, assign a kernel to a step by its start time.
    launched = events.shared(read_launches).launched[: len(kernels.start)]
    time = np.where(launched == MISSING, kernels.start, launched)
    start, end = marked.ranges.start[found.ranges], marked.ranges.end[found.ranges]
    if found.batches:
        kinds = _as_names([batch.kind for batch in found.batches])
        attention_kinds = _as_names([batch.attention_kind for batch in found.batches])
        return Sample(
            kinds,
            attention_kinds,
            found.of_kernel if marked.linked else innermost(start, end, time),
        )
    # Work between two steps recurs with each step. What follows the last may not, so that step
    # is used only if there is no other after the warm-up.
    count = len(start)
    first = min(events.settings.analysis.warmup_steps, count - 1)
    steady = (np.arange(count) >= first) & (np.arange(count) < max(count - 1, first + 1))
    step = np.searchsorted(start, time, side="right") - 1
    counts = (step >= 0) & steady[step] & (time < end.max())
    kind = Names(steady.astype(np.int32), [None, TRAINING])
    return Sample(kind, kind, np.where(counts, step, MISSING))


def _as_names(texts: list[str | None]) -> Names:
    codes = {text: code for code, text in enumerate(dict.fromkeys(texts))}
    return Names(np.array([codes[text] for text in texts]), list(codes))


def _is_attention(kernels: Kernels) -> Flags:
    by_name = np.array([bool(_ATTENTION.search(name or "")) for name in kernels.name.texts])
    return by_name[kernels.name.codes]


def _time_by_step(kernels: Kernels, step: Array, count: int, chosen: Flags) -> Ints:
    return sum_by(step[chosen], count, (kernels.end - kernels.start)[chosen])
