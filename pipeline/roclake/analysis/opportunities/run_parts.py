"""Reads the parts of some runs' GPU windows, with what the rest of the lake says of each."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import duckdb

from roclake.analysis.diagnostics import rows_of
from roclake.analysis.fleet.history import CaptureSummary

Row = dict[str, Any]

COMPUTE_PARTS = ("spill", "chain", "operator", "fp32_gemm", "compute")
IDLE_PARTS = ("sync_wait", "launch_wait", "host_stall", "blocked", "idle")

_CHOSEN = """
chosen AS (
    SELECT unnest($1::INT[]) AS number, unnest($2::TEXT[]) AS capture_id,
        unnest($3::TEXT[]) AS gpu_model, unnest($4::TEXT[]) AS mode
), mine AS (
    SELECT chosen.*, workload, run, synthetic, format FROM chosen JOIN captures USING (capture_id)
)"""


_PARTS = f"""
WITH {_CHOSEN}
SELECT number, part, p.name, p.input_dims, p.input_types, p.bytes,
    sum(p.count)::BIGINT AS count, sum(time_ns)::BIGINT AS time_ns,
    sum(p.total_ns)::BIGINT AS total_ns,
    sum(chains)::BIGINT AS chains, sum(fused_ns)::BIGINT AS fused_ns,
    arg_max(p.capture_id, (time_ns, p.capture_id)) AS capture_id,
    bool_or(format = 'xplane') AS is_jax,
    min(category) AS category, min(formula) AS formula, min(compute_type) AS compute_type,
    min(bound) AS bound, min(peak_source) AS peak_source, sum(modelled_calls)::BIGINT AS calls,
    sum(flops) AS flops, sum(o.bytes) AS moved_bytes, sum(modelled_ns)::BIGINT AS modelled_ns,
    sum(roofline_ns) AS roofline_ns, sum(achievable_ns) AS achievable_ns,
    bool_or(beats_roofline) AS beats_roofline, median(o.median_ns) AS median_ns,
    median(fastest.median_ns) AS fastest_ns, min(fastest.place) AS fastest_place
FROM mine JOIN window_parts p USING (capture_id)
LEFT JOIN operator_time o ON if(part = 'operator', p.capture_id, '') = o.capture_id
    AND p.name = o.name AND p.input_dims IS NOT DISTINCT FROM o.input_dims
    AND p.input_types IS NOT DISTINCT FROM o.input_types
LEFT JOIN (
    SELECT work, min(median_ns) AS median_ns,
        arg_min(workload || '/' || run, (median_ns, workload)) AS place
    FROM _fastest_operators GROUP BY work
) fastest ON fastest.work = {{work}}
GROUP BY ALL ORDER BY number, time_ns DESC, part, p.name, p.input_dims, p.input_types, p.bytes
"""

SAME_WORK = """if(input_strides IS NULL OR modelled_calls = 0, NULL, hash(
    synthetic, gpu_model, mode, o.name, o.input_dims, o.input_types, input_strides,
    round(flops / modelled_calls), round(o.bytes / modelled_calls)))"""
"""Equal for calls that may be compared. FLOPs tell apart what shapes do not, such as a mask."""

_SPILLS = f"""
WITH {_CHOSEN}, spilling AS (
    SELECT number, workload, synthetic, gpu_model, mode, kernel_name,
        max(scratch_bytes) AS scratch_bytes, median(median_ns) AS median_ns,
        max(vgpr_count + coalesce(accum_vgpr_count, 0)) AS registers
    FROM mine JOIN kernel_summary USING (capture_id) WHERE scratch_bytes > 0 GROUP BY ALL
), shapes AS (
    SELECT number, kernel_name, arg_max(shape, (total_ns, shape)) AS shape,
        arg_max(median_ns, (total_ns, shape)) AS spilling_ns
    FROM mine JOIN kernel_shapes USING (capture_id) SEMI JOIN spilling USING (number, kernel_name)
    GROUP BY ALL
), unspilled AS (
    SELECT number, kernel_name, median(old.median_ns) AS unspilled_ns,
        min(spilling_ns) AS spilling_ns
    FROM spilling JOIN shapes USING (number, kernel_name)
    JOIN _comparable_captures other USING (workload, synthetic, mode)
    JOIN kernel_summary k USING (capture_id, kernel_name)
    JOIN kernel_shapes old USING (capture_id, kernel_name, shape)
    WHERE k.scratch_bytes = 0 AND other.gpu_model IS NOT DISTINCT FROM spilling.gpu_model
    GROUP BY ALL
)
SELECT number, kernel_name AS name, scratch_bytes, registers, unspilled_ns, spilling_ns
FROM spilling LEFT JOIN unspilled USING (number, kernel_name)
"""

# Sizes are compared within a power of two. Links between hosts are slower than those within one.
_COLLECTIVES = f"""
WITH {_CHOSEN}, measured AS (
    SELECT workload, run, name, bytes, group_size, latency_ns, calls, bus_bytes_per_s,
        hash(synthetic, gpu_models, len(hosts) > 1, name, group_size, floor(log2(bytes))) AS alike
    FROM collective_summary JOIN runs USING (workload, run) WHERE bus_bytes_per_s > 0 AND bytes > 0
), own AS (
    FROM measured JOIN (SELECT DISTINCT number, workload, run FROM mine) USING (workload, run)
), others AS (
    SELECT number, alike, median(other.bus_bytes_per_s) AS usual,
        count(DISTINCT (other.workload, other.run)) AS runs
    FROM (SELECT DISTINCT number, workload, run, alike FROM own) own
    JOIN (FROM measured SEMI JOIN _comparable_captures USING (workload, run)) other USING (alike)
    WHERE (other.workload, other.run) != (own.workload, own.run) GROUP BY ALL
)
SELECT number, name, bytes, max(group_size) AS group_size, min(runs) AS other_runs,
    weighted_avg(latency_ns, calls) AS latency_ns,
    weighted_avg(bus_bytes_per_s, calls) AS bus_bytes_per_s,
    weighted_avg(usual, calls) AS usual_bytes_per_s
FROM own JOIN others USING (number, alike) GROUP BY ALL
"""

_STRAGGLERS = f"""
WITH {_CHOSEN}, late AS (
    SELECT workload, run, arg_min(
        {{rank: rank, host: host, capture_id: capture_id, compute_ratio: compute_ratio}},
        (wait_ns, rank)) AS straggler
    FROM stragglers WHERE straggler GROUP BY ALL
)
SELECT number, straggler.rank, straggler.host, straggler.capture_id, straggler.compute_ratio,
    wait_ns, communication_ns
FROM (
    SELECT number, workload, run, sum(wait_ns)::BIGINT AS wait_ns,
        sum(communication_ns)::BIGINT AS communication_ns
    FROM mine JOIN (SELECT * EXCLUDE (workload, run) FROM stragglers) USING (capture_id)
    GROUP BY ALL
) JOIN late USING (workload, run) WHERE wait_ns > 0
"""


@dataclass
class RunParts:
    """Times and counts are sums over the captures."""

    captures: Sequence[CaptureSummary]
    parts: list[Row] = field(default_factory=list)
    """Rows of `window_parts`, longest first, with the columns that the queries above add."""
    straggler: Row | None = None

    @property
    def ranks(self) -> int:
        """A rank may have a capture for each stage or profiler cycle."""
        return len({c.process if c.rank is None else c.rank for c in self.captures})

    @property
    def window_ns(self) -> int:
        return sum(part["time_ns"] for part in self.parts)

    def of(self, *kinds: str) -> list[Row]:
        return [part for part in self.parts if part["part"] in kinds]


def read_runs(
    catalog: duckdb.DuckDBPyConnection, captures_by_run: Iterable[Sequence[CaptureSummary]]
) -> list[RunParts]:
    runs = [RunParts(captures) for captures in captures_by_run]
    members = [
        (number, capture.capture_id, capture.gpu_model, capture.mode)
        for number, run in enumerate(runs)
        for capture in run.captures
    ]
    if not members:
        return runs
    chosen = [list(column) for column in zip(*members, strict=True)]
    parts = rows_of(catalog, _PARTS.replace("{work}", SAME_WORK), *chosen)
    kinds = {part["part"] for part in parts}
    spills: Mapping[object, Row] = {}
    collectives: Mapping[object, Row] = {}
    if "spill" in kinds:
        spills = {(r["number"], r["name"]): r for r in rows_of(catalog, _SPILLS, *chosen)}
    if "communication" in kinds:
        rows = rows_of(catalog, _COLLECTIVES, *chosen)
        collectives = {(row["number"], row["name"], row["bytes"]): row for row in rows}
        for row in rows_of(catalog, _STRAGGLERS, *chosen):
            runs[row["number"]].straggler = row
    for part in parts:
        if part["part"] == "spill":
            part |= spills.get((part["number"], part["name"]), {})
        if part["part"] == "communication":
            part |= collectives.get((part["number"], part["name"], part["bytes"]), {})
        runs[part["number"]].parts.append(part)
    return runs
