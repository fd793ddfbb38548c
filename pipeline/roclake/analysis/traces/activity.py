"""Utilization of each hardware unit, from the counters that `--att-activity` streams."""

from functools import reduce

import pyarrow as pa

from roclake.analysis.rollups.rollup import CaptureTables
from roclake.support.errors import AnalysisRefused

_LONGEST_INTERVAL = 4096

# MFMA counts cycles where the others count groups of four. The viewer doubles the memory units.
_SAMPLES = """
WITH named AS (
    SELECT *, regexp_replace(counter_name, '^SQ_|:.*$', '', 'g') AS counter FROM trace_counters
),

-- Each shader engine has its own time origin. Clock pairs, if any, align them.
origins AS (
    SELECT
        shader_engine,
        min(cycle) - coalesce(
            (min(realtime_ticks) - min(min(realtime_ticks)) OVER ())
            * ((max(cycle) - min(cycle)) / nullif(max(realtime_ticks) - min(realtime_ticks), 0)),
            0
        ) AS origin
    FROM trace_clocks
    GROUP BY shader_engine
),

samples AS (
    SELECT
        CASE counter
            WHEN 'BUSY_CU_CYCLES' THEN 'busy'
            WHEN 'VALU_MFMA_BUSY_CYCLES' THEN 'MFMA'
            ELSE nullif(regexp_extract(counter, '^ACTIVE_INST_(.+)$', 1), '')
        END AS unit,
        value * CASE WHEN unit = 'MFMA' THEN 0.25 WHEN unit IN ('LDS', 'VMEM', 'FLAT') THEN 2.0
            ELSE 1.0 END::DOUBLE AS value,
        cycle - round(coalesce(origin, 0)) AS cycle,
        shader_engine, cu, bank, counter_name
    FROM named
    LEFT JOIN origins USING (shader_engine)
    WHERE unit IS NOT NULL
)
"""

_SMALLEST_GAPS = f"""
SELECT list_sort(list_distinct(list(gap)))[:2] AS gaps
FROM (
    SELECT bank, min(gap) FILTER (gap BETWEEN 32 AND {_LONGEST_INTERVAL - 1}) AS gap
    FROM (
        SELECT bank, shader_engine, cycle - lag(cycle) OVER (
            PARTITION BY bank, shader_engine, cu, counter_name ORDER BY cycle
        ) AS gap
        FROM trace_counters
    )
    GROUP BY bank, shader_engine
)
GROUP BY bank
ORDER BY bank
"""

_SUMMARY = f"""
{_SAMPLES},

valid AS (
    SELECT unit
    FROM samples
    GROUP BY unit
    HAVING count(DISTINCT (bank, counter_name)) = 1 AND min(samples.value) >= 0
        AND count(DISTINCT (shader_engine, cu, cycle)) = count(*)
),

-- A compute unit's value holds until its next sample, or for one interval if that is sooner.
steps AS (
    SELECT
        unit,
        unnest([cycle, least(lead(cycle) OVER own, cycle + $interval)]) AS moment,
        unnest([value, -value]) AS step
    FROM samples
    WINDOW own AS (PARTITION BY unit, shader_engine, cu ORDER BY cycle)
),

levels AS (
    SELECT unit, sum(sum(step)) OVER own AS level, lead(moment) OVER own - moment AS lasts
    FROM steps
    GROUP BY unit, moment
    WINDOW own AS (PARTITION BY unit ORDER BY moment)
),

-- Compute units report a few cycles apart, and the levels in between mix two intervals.
peaks AS (SELECT unit, max(level) FILTER (lasts > 4) AS peak FROM levels GROUP BY unit),

sums AS (
    SELECT
        unit, shader_engine, cu, sum(value) AS total,
        list_sort(list(DISTINCT (shader_engine, cu))) AS covered,
        CASE WHEN shader_engine IS NULL THEN any_value(peak) END AS peak,
        unit IN (FROM valid) AS is_valid
    FROM samples
    JOIN peaks USING (unit)
    GROUP BY GROUPING SETS ((unit), (unit, shader_engine, cu))
)

SELECT
    sums.unit,
    sums.shader_engine,
    sums.cu,
    100 * sums.total / nullif(busy.total, 0) AS mean_percent,
    100 * sums.peak / nullif(busy.peak, 0) AS peak_percent
FROM sums
LEFT JOIN sums AS busy
    ON busy.unit = 'busy' AND busy.is_valid AND sums.is_valid AND busy.covered = sums.covered
    AND busy.shader_engine IS NOT DISTINCT FROM sums.shader_engine
    AND busy.cu IS NOT DISTINCT FROM sums.cu
WHERE sums.unit <> 'busy'
ORDER BY sums.shader_engine NULLS FIRST, sums.cu, sums.unit
"""


def activity_summary(events: CaptureTables) -> pa.Table:
    count, limit = events.counts["trace_counters"], events.settings.traces.max_activity_samples
    if count > limit:
        raise AnalysisRefused(
            "activity_summary",
            f"{count} counter values are over the activity summary's limit of {limit}",
            "Raise traces.max_activity_samples in the settings and run `roclake publish`",
        )
    units = events.sql(f"{_SAMPLES} SELECT DISTINCT unit FROM samples")["unit"].to_pylist()
    if "busy" not in units or len(units) < 2:
        raise AnalysisRefused(
            "activity_summary",
            "the trace names no SQ_BUSY_CU_CYCLES counter, or no unit's counter beside it",
            "Record with `rocprofv3 --att-activity`, and ingest the decoded folder",
        )
    return events.sql(_SUMMARY, {"interval": _sampling_interval(events)})


def _sampling_interval(events: CaptureTables) -> int:
    """It is not recorded, so infer it from the gaps between samples."""
    banks = events.sql(_SMALLEST_GAPS)["gaps"].to_pylist()
    return reduce(_likelier, (reduce(_likelier, gaps or [_LONGEST_INTERVAL]) for gaps in banks))


def _likelier(one: int, other: int) -> int:
    """Jitter shortens a gap a little, and a missed sample doubles it."""
    smaller, larger = sorted((one, other))
    return larger if 7 * larger <= 8 * smaller else smaller
