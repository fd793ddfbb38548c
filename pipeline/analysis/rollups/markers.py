"""`marker_ranges` and `marker_time`: GPU time by marker."""

import re
from dataclasses import dataclass, fields

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.analysis.events import Events
from pipeline.analysis.groups import Array, Floats, Ints, factorize, order_by, sum_by
from pipeline.analysis.rollups.attribution import Attribution, attribute
from pipeline.analysis.rollups.calls import correlation_ids, find_ids, read_calls
from pipeline.analysis.rollups.columns import (
    MISSING,
    Names,
    build,
    names,
    null_where,
    read_ints,
    read_names,
    read_valid,
)
from pipeline.analysis.rollups.work import read_copies, read_kernels
from pipeline.model.settings.analysis import AnalysisSettings
from pipeline.model.tables.rollups import MARKER_RANGES, MARKER_TIME

UNMARKED = "(unmarked)"


@dataclass(frozen=True)
class Ranges:
    """In order of start, outer first."""

    name: Names
    tid: Ints
    start: Ints
    end: Ints
    correlation_id: Ints


@dataclass(frozen=True)
class Marked:
    ranges: Ranges
    work: Attribution
    linked: bool
    """Whether any work can be traced to its launch."""
    operations: int
    total_ns: int


def marker_ranges(events: Events) -> pa.Table:
    marked = events.shared(_mark)
    ranges = marked.ranges
    gpu_columns = ("operations", "total_ns", "union_ns", "projected_ns", "exclusive_ns")
    return build(
        MARKER_RANGES,
        {
            "name": ranges.name,
            "tid": null_where(ranges.tid == MISSING, ranges.tid),
            "start_ns": ranges.start,
            "duration_ns": ranges.end - ranges.start,
            **{name: getattr(marked.work, name) for name in gpu_columns if marked.linked},
        },
    )


def marker_time(events: Events) -> pa.Table:
    marked = events.shared(_mark)
    ranges, work = marked.ranges, marked.work
    name = _fold_numbers(ranges.name)
    groups, used = factorize(name.codes)
    texts, count = [name.texts[code] for code in used], len(used)
    duration = ranges.end - ranges.start
    steps = _step_times(
        groups, texts, np.maximum(duration, work.projected_ns), events.settings.analysis
    )
    columns = {
        "name": texts,
        "ranges": np.bincount(groups, minlength=count).tolist(),
        "cpu_ns": sum_by(groups, count, duration).tolist(),
        "step_ns": [None if np.isnan(step) else step for step in steps.tolist()],
    }
    if marked.linked:
        for column in ("operations", "total_ns", "exclusive_ns"):
            columns[column] = sum_by(groups, count, getattr(work, column)).tolist()
    if marked.operations:
        rest_ns = marked.total_ns - int(work.exclusive_ns.sum())
        unmarked = {
            "name": UNMARKED,
            "operations": marked.operations - int(work.exclusive_operations.sum()),
            "total_ns": rest_ns,
            "exclusive_ns": rest_ns,
        }
        columns = {
            column.name: [*columns.get(column.name, [None] * count), unmarked.get(column.name)]
            for column in MARKER_TIME.own_columns
        }
    return build(MARKER_TIME, columns)


def _mark(events: Events) -> Marked:
    ranges = _read_ranges(events)
    tid, launched, start, end = _read_work(events, ranges)
    work = Attribution(*(np.zeros(len(ranges.tid), np.int64) for _ in fields(Attribution)))
    linked = launched != MISSING
    for thread in factorize(ranges.tid)[1]:
        rows = np.flatnonzero(linked & (tid == thread))
        if not len(rows):
            continue
        rows = rows[np.argsort(launched[rows], kind="stable")]
        mine = np.flatnonzero(ranges.tid == thread)
        found = attribute(
            ranges.start[mine], ranges.end[mine], launched[rows], start[rows], end[rows]
        )
        for field in fields(Attribution):
            getattr(work, field.name)[mine] = getattr(found, field.name)
    return Marked(ranges, work, bool(linked.any()), len(start), int((end - start).sum()))


def _read_ranges(events: Events) -> Ranges:
    columns = ("tid", "start_ns", "end_ns", "correlation_id")
    tid, start, end, correlation_id = (read_ints(events, "markers", name) for name in columns)
    rows = np.flatnonzero(read_valid(events, "markers") & (end > start))
    rows = rows[np.lexsort((-end[rows], start[rows]))]
    name = read_names(events, "markers", "name").take(rows)
    return Ranges(name, tid[rows], start[rows], end[rows], correlation_id[rows])


def _read_work(events: Events, ranges: Ranges) -> tuple[Ints, Ints, Ints, Ints]:
    """The launching thread, launch time, start and end of every kernel and copy."""
    kernels, copies = events.shared(read_kernels), events.shared(read_copies)
    start = np.concatenate([kernels.start, copies.start])
    end = np.concatenate([kernels.end, copies.end])
    if events.has("api_calls"):
        calls = events.shared(read_calls)
        owner = np.concatenate([calls.of_dispatch[kernels.rows], calls.of_copy[copies.rows]])
        tid, launched = calls.tid, np.where(calls.valid, calls.start, MISSING)
    else:
        # With no call traced around it, work can carry the id of the range that is open.
        ids = [
            correlation_ids(events, "dispatches")[kernels.rows],
            correlation_ids(events, "memory_copies")[copies.rows],
        ]
        owner = find_ids(np.concatenate(ids), ranges.correlation_id)
        tid, launched = ranges.tid, ranges.start
    return np.append(tid, MISSING)[owner], np.append(launched, MISSING)[owner], start, end


def _fold_numbers(name: Names) -> Names:
    texts = pa.array(name.texts, pa.string())
    folded = pc.replace_substring_regex(texts, r"#?\b\d+\b", "#")
    folded = pc.replace_substring_regex(folded, r"(?i)(step|iter|iteration)(_?)\d+$", r"\1\2#")
    distinct = names([folded.dictionary_encode()])
    return distinct.take(name.codes)


def _step_times(
    groups: Array, texts: list[str | None], length: Ints, settings: AnalysisSettings
) -> Floats:
    medians = np.full(len(texts), np.nan)
    is_step = [bool(text and re.search(settings.step_markers, text)) for text in texts]
    if any(is_step):
        order = order_by(groups, len(texts))
        bounds = np.searchsorted(groups[order], np.arange(len(texts) + 1))
        for group in np.flatnonzero(is_step):
            steps = length[order[bounds[group] : bounds[group + 1]]]
            medians[group] = np.median(steps[min(settings.warmup_steps, len(steps) - 1) :])
    return medians
