"""Reads the catalog into histories: the runs of a workload that may be compared."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from statistics import mode
from typing import NamedTuple

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from roclake.analysis.groups import Array, Flags, Floats, Ints, factorize, order_by
from roclake.lake.engine import literal
from roclake.settings.analysis import AnalysisSettings

# A capture is superseded if an upgrade has since corrected how its results are computed. It keeps
# its own series, so that the correction never shows as a change. `publish` updates its rollups,
# unless the events are archived, and `reingest` reads it again.

# Rollups that predate leftovers, graph branches, steps on any thread and today's kernel classes.
_OLD_ROLLUPS = """
SELECT capture_id FROM gpu_time JOIN captures USING (capture_id)
WHERE leftover_calls IS NULL AND (
    format IN ('kineto', 'rpd') OR overrun_calls > 0
    OR capture_id IN (
        SELECT capture_id FROM marker_time
        WHERE step_ns IS NOT NULL OR regexp_matches(name, '^(execute_.*generation|step\\[)'))
    OR capture_id IN (
        SELECT capture_id FROM kernel_summary WHERE kernel_class = 'compute' AND regexp_matches(
            kernel_name,
            '(?i)(all_?|quick)reduce|all_?gather|reduce_?scatter|all_?to_?all|deep_ep'))
)"""

# Version 1 of the reader took all the ranks in a file that SGLang merged for one.
_OLD_READINGS = """
SELECT capture_id FROM captures
WHERE format = 'kineto' AND reader_version = 1 AND regexp_matches(source, '/merged-[^/]*$')"""

# Rollups that still follow settings which have since changed.
_OLD_SETTINGS = "SELECT capture_id FROM _manifests WHERE superseded"

_SUPERSEDED = f"{_OLD_ROLLUPS} UNION ALL {_OLD_READINGS} UNION ALL {_OLD_SETTINGS}"


_CAPTURES = """
WITH chosen AS MATERIALIZED (
    SELECT capture_id FROM captures WHERE workload IN (SELECT unnest($workloads::VARCHAR[]))
), gpus AS (
    SELECT capture_id,
        nullif(array_to_string(list_sort(list_distinct(list(gpu_model))), ' + '), '') AS model,
        nullif(array_to_string(list_sort(list_distinct(list(arch))), ' + '), '') AS gpu_arch,
        CASE WHEN count(*) = 1 THEN min(gpu) END AS gpu,
        sum(total_ns)::BIGINT AS total_ns, sum(union_ns)::BIGINT AS union_ns,
        sum(compute_ns)::BIGINT AS compute_ns, sum(communication_ns)::BIGINT AS communication_ns,
        sum(invalid_calls + overrun_calls) > 0.01 * sum(calls) AS untimed,
        coalesce(sum(memset_ns), 0)::BIGINT AS memset_ns
    FROM gpu_time SEMI JOIN chosen USING (capture_id) GROUP BY ALL
), stepping AS (
    SELECT capture_id, sum(steps) FILTER (requests IS NULL)::BIGINT AS steps,
        sum(gpu_ns) AS step_total_ns, sum(compute_ns) AS step_compute_ns,
        count(requests) > 0 AS serves
    FROM step_kinds SEMI JOIN chosen USING (capture_id) GROUP BY ALL
), modes AS (
    SELECT capture_id, min(CASE kind WHEN 'pc_samples' THEN 'sampling' ELSE 'counters' END) AS mode
    FROM evidence WHERE kind IN ('counters', 'profiler_metrics', 'pc_samples') AND rows > 0
    GROUP BY ALL
)
SELECT capture_id, workload, run, coalesce(synthetic, false), host,
    coalesce(epoch_us(captured_at), 0), coalesce(epoch_us(ingested_at), 0), rank, world_size,
    model, labels['gpu_model'], gpu_arch, gpu,
    coalesce(mode, 'trace'), total_ns, union_ns, compute_ns, communication_ns,
    coalesce(verdict, 'unproven'), coalesce(verdict = 'gap' OR untimed, false),
    coalesce(counters_failed, false),
    lower(coalesce(labels['baseline'], '')) NOT IN ('false', 'no', '0')
        AND epoch(captured_at) IS DISTINCT FROM 0,
    [{labels}]::VARCHAR[],
    details['stage'],
    CASE WHEN capture_id IN ({superseded}) THEN 'superseded'
        WHEN serves THEN 'batch' ELSE 'run' END,
    if(format IN ('kineto', 'xplane') AND (host IS NOT NULL OR rank IS NOT NULL),
        concat(host, ':', pid), capture_id),
    memset_ns, steps, step_total_ns, step_compute_ns
FROM captures
LEFT JOIN gpus USING (capture_id) LEFT JOIN modes USING (capture_id)
LEFT JOIN coverage USING (capture_id) LEFT JOIN stepping USING (capture_id)
WHERE workload IN (SELECT unnest($workloads::VARCHAR[]))
ORDER BY workload, captured_at, run, rank, host, capture_id
"""

# Each gives a label for the column of a series, and then the value, the calls and the total.
# Kernels also give the spread of their calls, which the 95th percentile bounds against outliers.
# A server's kernels are read by the kind of step, which then stands for their shape.
_KERNELS = """
SELECT number, k.kernel_name AS name, kernel_class AS detail,
    coalesce(s.median_ns, k.median_ns) AS value,
    k.calls - invalid_calls - overrun_calls + coalesce(missing_steps * s.calls / steps, 0) AS calls,
    k.total_ns + coalesce(missing_steps * s.total_ns / steps, 0) AS total_ns,
    least(k.stddev_ns, (k.p95_ns - k.median_ns) / 1.645) AS spread_ns
FROM kernel_summary k JOIN _numbers USING (capture_id)
LEFT JOIN (FROM step_kernels WHERE step_kind = 'step') s
    ON s.capture_id = k.capture_id AND s.kernel_name = k.kernel_name
WHERE k.median_ns IS NOT NULL
"""
_SHAPES = """
SELECT number, kernel_name AS name, shape AS detail, median_ns AS value, calls, total_ns
FROM kernel_shapes JOIN _numbers USING (capture_id) WHERE NOT serves
UNION ALL
SELECT number, kernel_name, step_kind, mean_ns, calls, total_ns
FROM step_kernels JOIN _numbers USING (capture_id) WHERE serves
"""
_STEPS = """
SELECT number, name, NULL::VARCHAR AS detail, step_ns AS value,
    coalesce(least(ranges, steps), ranges) AS calls, cpu_ns AS total_ns
FROM marker_time JOIN _numbers USING (capture_id)
LEFT JOIN (FROM step_kinds WHERE step_kind = 'step') USING (capture_id)
WHERE step_ns IS NOT NULL AND NOT serves
UNION ALL
SELECT number, step_kind, NULL, non_attention_ns, steps, non_attention_ns * steps
FROM step_kinds JOIN _numbers USING (capture_id) WHERE serves AND non_attention_ns > 0
"""
# The `detail` of these is a JSON list of what else must match. An operator's value is the time
# that one call launches itself. Without shapes its calls cannot be compared, and nor can a server's
# attention, which follows the length of the requests.
_OPERATORS = """
SELECT number, name,
    json_array(input_dims, input_types, nullif(step_kind, 'step'))::VARCHAR AS detail,
    sum(steady_ns) / max(steady_calls) AS value, max(calls * scale) AS calls,
    value * max(calls * scale) AS total_ns
FROM operator_kernels o JOIN _numbers USING (capture_id)
WHERE steady_calls > 0 AND input_dims IS NOT NULL AND (NOT serves OR EXISTS (
    FROM step_kinds s WHERE s.capture_id = o.capture_id AND s.step_kind = o.step_kind))
GROUP BY number, name, detail
HAVING value > 0 AND NOT bool_or(serves AND (
    category = 'attention' OR kernel_name NOT IN ('[copy]', '[memset]') AND NOT EXISTS (
        FROM step_kernels s WHERE s.capture_id = o.capture_id AND s.step_kind = o.step_kind
            AND s.kernel_name = o.kernel_name)))
"""
# A collective's latency belongs to the run. It is given to each capture of the run's first stage.
_COLLECTIVES = """
WITH members AS (
    SELECT number, scale, workload, run, count(*) OVER (PARTITION BY workload, run) AS captures
    FROM _numbers JOIN captures USING (capture_id)
    QUALIFY details['stage'] IS NOT DISTINCT FROM
        min(details['stage']) OVER (PARTITION BY workload, run)
)
SELECT number, name, json_array(bytes, group_size, ranks)::VARCHAR AS detail,
    sum(median_latency_ns * s.calls) / sum(s.calls) AS value,
    sum(s.calls * scale / captures) AS calls,
    sum(median_latency_ns * s.calls * scale / captures) AS total_ns
FROM collective_summary s JOIN members USING (workload, run)
WHERE name IS NOT NULL AND bytes IS NOT NULL AND median_latency_ns > 0 GROUP BY number, name, detail
"""
_MEMORY = """
SELECT number, 'peak' AS name, NULL::VARCHAR AS detail, max(peak_allocated_bytes)::DOUBLE AS value,
    1 AS calls, 0 AS total_ns
FROM memory_peaks JOIN _numbers USING (capture_id) WHERE peak_allocated_bytes > 0 GROUP BY number
"""
_HAS_ROWS = """
SELECT EXISTS (FROM operator_kernels SEMI JOIN _numbers USING (capture_id)),
    EXISTS (FROM collective_summary WHERE bytes IS NOT NULL),
    EXISTS (FROM memory_peaks SEMI JOIN _numbers USING (capture_id))
"""

Label = tuple[str | None, str | None]


class CaptureSummary(NamedTuple):
    capture_id: str
    workload: str
    run: str
    synthetic: bool
    host: str | None
    captured_us: int
    ingested_us: int
    rank: int | None
    world_size: int | None
    gpu_model: str | None
    """As recorded, until `assign_models` fills it in."""
    labelled_model: str | None
    arch: str | None
    gpu: int | None
    mode: str
    total_ns: int | None
    union_ns: int | None
    compute_ns: int | None
    communication_ns: int | None
    verdict: str
    partial: bool
    """Its totals are too low, since kernels are missing or have no valid time."""
    counters_failed: bool
    in_baseline: bool
    labels: list[str | None]
    stage: str | None
    basis: str
    process: str
    """Shared by the files that a PyTorch profiler wrote in its successive cycles."""
    memset_ns: int | None
    steps: int | None
    """Its steps, unless it is a server. The two times below are of one such step."""
    step_total_ns: float | None
    step_compute_ns: float | None

    @property
    def measurable(self) -> bool:
        return bool(self.total_ns) and not self.counters_failed

    @property
    def context(self) -> "Context":
        return Context(
            self.workload,
            self.synthetic,
            self.gpu_model,
            self.world_size or 1,
            self.mode,
            tuple(self.labels),
            self.stage,
            self.basis,
        )


class Context(NamedTuple):
    """What captures must share to be in one series."""

    workload: str
    synthetic: bool
    gpu_model: str | None
    world_size: int
    mode: str
    labels: tuple[str | None, ...]
    stage: str | None
    basis: str
    """`run`; `batch` for a server, whose steps are compared by kind; or `superseded`."""

    @property
    def key(self) -> tuple[object, ...]:
        """Series ids are made from this, so the later fields count only where they are set."""
        return tuple(self) if self.stage or self.basis != "run" else self[:-2]


@dataclass(frozen=True)
class Run:
    name: str
    captures: Sequence[CaptureSummary]

    @cached_property
    def captured_us(self) -> int:
        """0 if no capture has a plausible date."""
        return min((one.captured_us for one in self.captures if one.captured_us), default=0)

    @property
    def hosts(self) -> list[str]:
        return sorted({capture.host for capture in self.captures if capture.host})

    @property
    def anchor(self) -> str:
        """The run's first ingested capture: a stable id despite relabelling and late ranks."""
        return min((capture.ingested_us, capture.capture_id) for capture in self.captures)[1]

    @property
    def ranks(self) -> int:
        """The passes of counter collection are several captures of one rank."""
        known = {capture.rank for capture in self.captures}
        if None in known and self.captures[0].mode != "counters":
            return len(self.captures)
        return len(known)


@dataclass(frozen=True)
class Readings:
    """Sparse values by capture and column. A column is a kernel, a shape or a step marker."""

    labels: Sequence[Label]
    column: Array
    capture: Array
    value: Floats
    calls: Floats
    total: Floats
    spread: Floats | None = None
    """The standard deviation of the calls behind each value, where it is known."""

    def take(self, rows: Array | slice) -> "Readings":
        arrays = (self.column, self.capture, self.value, self.calls, self.total)
        spread = None if self.spread is None else self.spread[rows]
        return replace(Readings(self.labels, *(array[rows] for array in arrays)), spread=spread)

    def part(self, first: int, end: int) -> "Readings":
        """The readings of a range of captures, with captures and columns renumbered from 0."""
        part = self.take(slice(*np.searchsorted(self.capture, [first, end])))
        column, used = factorize(part.column)
        # Sorted columns make every later sum and tie independent of the order of the rows.
        order = np.argsort(used)
        column = np.argsort(order)[column]
        labels = [self.labels[code] for code in used[order]]
        return replace(part, labels=labels, column=column, capture=part.capture - first)


_NO_READINGS = Readings((), np.empty(0, np.int64), np.empty(0, np.int64), *np.empty((3, 0)))


@dataclass(frozen=True)
class History:
    context: Context
    runs: Sequence[Run]
    """Oldest first."""
    captures: Sequence[CaptureSummary]
    """Run by run."""
    kernels: Readings
    shapes: Readings
    steps: Readings
    usual_steps: int | None
    """Sums are scaled to this many steps."""
    operators: Readings = _NO_READINGS
    collectives: Readings = _NO_READINGS
    memory: Readings = _NO_READINGS

    @cached_property
    def run_of(self) -> Ints:
        return np.repeat(np.arange(len(self.runs)), [len(run.captures) for run in self.runs])

    @cached_property
    def times(self) -> Ints:
        return np.array([run.captured_us for run in self.runs])

    @cached_property
    def total(self) -> Floats:
        return np.array(
            [
                (c.total_ns or 0) + _missing_steps(c, self.usual_steps) * (c.step_total_ns or 0)
                for c in self.captures
            ],
            np.float64,
        )

    @cached_property
    def compute(self) -> Floats:
        """Without memsets, which only some profilers and reader versions record."""
        return np.array(
            [
                (c.compute_ns or 0)
                - (c.memset_ns or 0)
                + _missing_steps(c, self.usual_steps) * (c.step_compute_ns or 0)
                for c in self.captures
            ],
            np.float64,
        )

    @cached_property
    def partial(self) -> Flags:
        return np.array([capture.partial for capture in self.captures])


def digest(*parts: object, length: int = 12) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:length]


def read_captures(
    catalog: duckdb.DuckDBPyConnection, workloads: Iterable[str], settings: AnalysisSettings
) -> list[CaptureSummary]:
    labels = ", ".join(f"labels[{literal(name)}]" for name in settings.series_labels)
    rows = catalog.execute(
        _CAPTURES.format(labels=labels, superseded=_SUPERSEDED), {"workloads": list(workloads)}
    )
    return [CaptureSummary(*row) for row in rows.fetchall()]


def group_runs(captures: Iterable[CaptureSummary]) -> list[Run]:
    """The runs of one workload, oldest first, each with its captures by rank."""
    by_run = defaultdict(list)
    for capture in captures:
        by_run[capture.run].append(capture)
    runs = [Run(name, sorted(members, key=_place)) for name, members in by_run.items()]
    if len({run.captured_us for run in runs}) < len(runs):
        runs.sort(key=lambda run: (_natural_key(run.name), run.name))
    return sorted(runs, key=lambda run: run.captured_us)


def _natural_key(text: str) -> list[str]:
    """Puts `night-9` before `night-10`, for runs that share a time."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", text)]


def read_histories(
    catalog: duckdb.DuckDBPyConnection,
    captures: Iterable[CaptureSummary],
    usual_steps: Mapping[Context, int | None] | None = None,
) -> Iterator[History]:
    """`usual_steps` gives the step counts of other histories with which these will be compared."""
    by_context = defaultdict(list)
    for capture in captures:
        by_context[capture.context].append(capture)
    runs = {context: group_runs(members) for context, members in by_context.items()}
    ordered = [c for history in runs.values() for run in history for c in run.captures]
    if not ordered:
        return
    usual = {context: _usual_steps(history) for context, history in runs.items()}
    usual |= usual_steps or {}
    numbers = {
        "capture_id": [capture.capture_id for capture in ordered],
        "number": np.arange(len(ordered)),
        "missing_steps": [_missing_steps(capture, usual[capture.context]) for capture in ordered],
        "scale": [(usual[c.context] or c.steps) / c.steps if c.steps else 1.0 for c in ordered],
        "serves": [capture.basis == "batch" for capture in ordered],
    }
    catalog.register("_numbers", pa.table(numbers))
    try:
        readings = [_read(catalog, query) for query in (_KERNELS, _SHAPES, _STEPS)]
        [has_rows] = catalog.execute(_HAS_ROWS).fetchall()
        optional = {"operators": _OPERATORS, "collectives": _COLLECTIVES, "memory": _MEMORY}
        extras = {name: _read(catalog, optional[name]) for name in compress(optional, has_rows)}
    finally:
        catalog.unregister("_numbers")
    first = 0
    for context, history in runs.items():
        members = [capture for run in history for capture in run.captures]
        kernels, shapes, steps = (one.part(first, first + len(members)) for one in readings)
        own = {name: one.part(first, first + len(members)) for name, one in extras.items()}
        yield History(context, history, members, kernels, shapes, steps, usual[context], **own)
        first += len(members)


def _usual_steps(runs: Sequence[Run]) -> int | None:
    counts = [capture.steps for run in runs for capture in run.captures if capture.steps]
    return mode(counts) if counts else None


def _missing_steps(capture: CaptureSummary, usual_steps: int | None) -> int:
    """How many typical steps to add to its sums. It is negative for a longer capture."""
    return usual_steps - capture.steps if usual_steps and capture.steps else 0


def _place(capture: CaptureSummary) -> tuple[bool, int, str, str]:
    return capture.rank is None, capture.rank or 0, capture.host or "", capture.capture_id


def _read(catalog: duckdb.DuckDBPyConnection, query: str) -> Readings:
    """Kernel names run to kilobytes, so rows carry a hash and each name is fetched once."""
    source = f"({query})"
    labels = catalog.execute(
        f"SELECT DISTINCT hash(name, detail), name, detail FROM {source} ORDER BY name, detail"
    ).fetchall()
    numbers = "value, calls::DOUBLE, COLUMNS('^(total|spread)_ns$')::DOUBLE"
    rows = catalog.sql(
        f"SELECT hash(name, detail), number, {numbers} FROM {source}"
    ).to_arrow_table()
    hashes = pa.array([label[0] for label in labels], pa.uint64())
    column = pc.index_in(rows.column(0), hashes).to_numpy()
    capture, *arrays = (values.to_numpy() for values in rows.columns[1:])
    readings = Readings([label[1:] for label in labels], column, capture, *arrays)
    return readings.take(order_by(capture, int(capture.max(initial=0)) + 1))
