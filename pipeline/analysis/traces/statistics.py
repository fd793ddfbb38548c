"""The cost of each instruction over the traced waves, and the trace as one row."""

from collections.abc import Iterator

import pyarrow as pa

from pipeline.analysis.events import Events

_INSTRUCTION_STATS = """
WITH costs AS (
    SELECT
        code_object_id,
        address,
        count(*) AS hitcount,
        sum(duration_cycles)::BIGINT AS latency,
        sum(stall_cycles)::BIGINT AS stall,
        sum(idle_cycles)::BIGINT AS idle
    FROM wave_instructions
    WHERE address IS NOT NULL
    GROUP BY ALL
),

listed AS (
    SELECT *, dense_rank() OVER (ORDER BY code_object_id, kernel_name) AS function
    FROM instruction_listing
),

functions AS (
    SELECT function, count(DISTINCT wave_id) AS waves_traced
    FROM wave_instructions
    JOIN listed USING (code_object_id, address)
    GROUP BY ALL
)

SELECT
    code_object_id,
    address,
    instruction,
    kernel_name,
    source,
    coalesce(hitcount, 0) AS hitcount,
    coalesce(latency, 0) AS latency,
    coalesce(stall, 0) AS stall,
    coalesce(idle, 0) AS idle,
    coalesce(waves_traced, 0) AS waves_traced,
    samples_issued,
    samples_stalled,
    stall_reasons
FROM listed
LEFT JOIN costs USING (code_object_id, address)
LEFT JOIN functions USING (function)
ORDER BY code_object_id, address
"""

_TRACE_SUMMARY = """
WITH kernels AS (
    SELECT kernel_name, sum(starts) AS starts, sum(seen) AS seen
    FROM (
        SELECT kernel_name, is_start::INT AS starts, 1 AS seen FROM occupancy
        UNION ALL
        SELECT kernel_name, 0, hitcount + coalesce(samples_issued + samples_stalled::HUGEINT, 0)
        FROM instruction_stats
    )
    WHERE kernel_name IS NOT NULL
    GROUP BY ALL
),

moments AS (
    SELECT shader_engine, cu, cycle FROM occupancy
    UNION ALL
    SELECT shader_engine, cu, unnest([begin_cycle, end_cycle]) FROM waves
),

engines AS (
    SELECT count(DISTINCT cu) AS cus, max(cycle) - min(cycle) AS span_cycles
    FROM moments
    GROUP BY shader_engine
),

clocks AS (
    SELECT
        max(cycle) - min(cycle) AS cycles,
        (max(realtime_ticks) - min(realtime_ticks)) / max(realtime_hz) AS seconds
    FROM trace_clocks
    GROUP BY shader_engine
    HAVING seconds > 0
),

costs AS (
    SELECT
        sum(idle) AS idle,
        sum(stall) AS stall,
        sum(latency - stall) AS issue,
        nullif(sum(latency + idle), 0) AS total
    FROM instruction_stats
)

SELECT
    (SELECT kernel_name FROM kernels ORDER BY starts DESC, seen DESC, kernel_name LIMIT 1)
        AS kernel_name,
    (SELECT nullif(coalesce(nullif(count_if(starts > 0), 0), count_if(seen > 0)), 0) FROM kernels)
        ::BIGINT AS kernels,
    (SELECT count(*) FROM waves HAVING $has_waves) AS waves_traced,
    (SELECT count(*) FILTER (is_start) FROM occupancy HAVING $has_occupancy) AS waves_seen,
    (SELECT nullif(count(*), 0) FROM engines) AS shader_engines,
    (SELECT count(DISTINCT (shader_engine, cu)) FROM waves HAVING $has_waves) AS cus_traced,
    (SELECT sum(cus) FROM engines)::BIGINT AS cus_seen,
    $instructions::BIGINT AS instructions_traced,
    (SELECT max(span_cycles) FROM engines) AS span_cycles,
    (SELECT sum(cycles) / sum(seconds) FROM clocks) AS clock_hz,
    idle / total AS idle_share,
    stall / total AS stall_share,
    issue / total AS issue_share
FROM costs
"""


def instruction_stats(events: Events) -> Iterator[pa.RecordBatch]:
    return events.stream(_INSTRUCTION_STATS)


def trace_summary(events: Events) -> pa.Table:
    collected = {
        "has_waves": "waves" in events.counts,
        "has_occupancy": "occupancy" in events.counts,
        "instructions": events.counts.get("wave_instructions"),
    }
    return events.sql(_TRACE_SUMMARY, collected)
