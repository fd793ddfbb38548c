-- A row for each workload in `owners`. Its size does not grow with the workload's history.
WITH own AS MATERIALIZED (
    SELECT capture_id, workload, synthetic, captured_at, ingested_at, rank, format, warnings
    FROM captures WHERE workload IN (FROM owners)
), verdicts AS MATERIALIZED (
    SELECT capture_id, verdict, if(verdict = 'gap', reason, NULL) AS reason
    FROM coverage SEMI JOIN own USING (capture_id) WHERE verdict IN ('consistent', 'gap')
), own_runs AS MATERIALIZED (
    SELECT workload, synthetic, run, captured_at, {night} AS night, capture_ids, gpu_time_ns, ratio,
        baseline_runs, note, complete, coverage
    FROM runs WHERE workload IN (FROM owners)
), totals AS (
    SELECT workload, synthetic, count(*) AS runs, sum(len(capture_ids))::BIGINT AS captures,
        arg_max({
            capture_id: capture_ids[1], gpu_time_ns: gpu_time_ns, ratio: ratio, note: note,
            complete: complete, coverage: coverage
        }, (captured_at, run)) AS latest
    FROM own_runs GROUP BY ALL
), last_nights AS (
    SELECT workload, synthetic, unnest(max(night, 30)) AS night
    FROM (SELECT DISTINCT workload, synthetic, night FROM own_runs WHERE epoch(captured_at) > 0)
    GROUP BY workload, synthetic
), cells AS (
    SELECT workload, synthetic, list_sort(list({
        night: night, runs: runs, ratio: ratio, gpu_time_ns: gpu_time_ns,
        baseline_runs: baseline_runs, incomplete: incomplete, capture_id: capture_id
    })) AS nights
    FROM (
        SELECT workload, synthetic, night, count(*) AS runs,
            round(median(ratio), 4) AS ratio, round(median(gpu_time_ns)) AS gpu_time_ns,
            max(baseline_runs) AS baseline_runs,
            bool_or(NOT complete OR coverage = 'gap') AS incomplete,
            CASE WHEN count(*) = 1 THEN min(capture_ids[1]) END AS capture_id
        FROM own_runs SEMI JOIN last_nights USING (workload, synthetic, night) GROUP BY ALL
    )
    GROUP BY ALL
), recent AS (
    SELECT capture_id FROM own
    JOIN (SELECT workload, synthetic, max(captured_at) AS last_at FROM own GROUP BY ALL)
        USING (workload, synthetic)
    WHERE epoch(captured_at) > epoch(last_at) - 7 * 86400
), recent_labels AS (
    SELECT workload, synthetic, list_sort(list(DISTINCT [label.key, label.value]))[:60] AS labels
    FROM (
        SELECT workload, synthetic, unnest(map_entries(labels)) AS label
        FROM captures WHERE capture_id IN (FROM recent)
    )
    WHERE label.key NOT IN (
        'workload', 'run', 'captured_at', 'date', 'synthetic', 'rank', 'world_size', 'commit', 'host',
        'gpu_hours'
    )
    GROUP BY ALL
), newest AS (
    -- The latest capture of each kind.
    SELECT workload, synthetic, {
        timed: arg_max(capture_id, place) FILTER (dispatches AND NOT counters),
        counted: arg_max(capture_id, place) FILTER (counters),
        sampled: arg_max(capture_id, place) FILTER (pc_samples)
    } AS newest
    FROM (SELECT *, (captured_at, -coalesce(rank, 0), capture_id) AS place FROM own)
    JOIN (
        SELECT capture_id, bool_or(kind = 'dispatches') AS dispatches,
            bool_or(kind = 'counters') AS counters, bool_or(kind = 'pc_samples') AS pc_samples
        FROM evidence SEMI JOIN own USING (capture_id)
        WHERE rows > 0 AND kind IN ('dispatches', 'counters', 'pc_samples') GROUP BY capture_id
    ) USING (capture_id)
    GROUP BY ALL
), tracked AS (
    SELECT DISTINCT kernel_name, workload FROM series
    WHERE kind IN ('kernel', 'shape') AND workload IN (FROM owners)
), untracked AS (
    -- The kernels that have no series here.
    SELECT workload, synthetic, list_sort(list(
        {kernel_name: kernel_name, captures: captures, capture_id: capture_id}
    )) AS untracked
    FROM (
        SELECT workload, synthetic, kernel_name, count(DISTINCT capture_id) AS captures,
            arg_max(capture_id, (captured_at, capture_id)) AS capture_id
        FROM (
            SELECT capture_id, kernel_name FROM kernel_summary
            UNION ALL SELECT capture_id, kernel_name FROM trace_summary
        )
        JOIN own USING (capture_id) ANTI JOIN tracked USING (kernel_name, workload)
        WHERE kernel_name NOTNULL GROUP BY ALL
    )
    GROUP BY ALL
), formats AS (
    SELECT workload, synthetic, list_sort(list({
        format: format, captures: captures, consistent: consistent, gap: gap, warned: warned,
        ingested_at: ingested_at
    })) AS formats
    FROM (
        SELECT workload, synthetic, format, count(*) AS captures, max(ingested_at) AS ingested_at,
            count(*) FILTER (verdict = 'consistent') AS consistent,
            count(*) FILTER (verdict = 'gap') AS gap, count(*) FILTER (len(warnings) > 0) AS warned
        FROM own LEFT JOIN verdicts USING (capture_id) GROUP BY ALL
    )
    GROUP BY ALL
), warned AS (
    -- Deduplicate warnings that differ only in their numbers, and keep the latest text.
    SELECT workload, synthetic,
        max({captures: captures, pattern: pattern, latest: latest}, 50) AS warnings
    FROM (
        SELECT workload, synthetic, count(DISTINCT capture_id) AS captures,
            regexp_replace(text, '[0-9][0-9,.]*( [nµm]?s\b)?', '0', 'g') AS pattern,
            max({captured_at: captured_at, capture_id: capture_id, text: text}) AS latest
        FROM (SELECT *, unnest(warnings) AS text FROM own) GROUP BY ALL
    )
    GROUP BY ALL
), gaps AS (
    SELECT workload, synthetic,
        max({captured_at: captured_at, capture_id: capture_id, reason: reason}, 20) AS gaps
    FROM own JOIN verdicts USING (capture_id) WHERE verdict = 'gap' GROUP BY ALL
)
SELECT *, latest.capture_id IN (SELECT capture_id FROM step_kinds WHERE requests NOTNULL) AS serves
FROM totals
FULL JOIN formats USING (workload, synthetic)
LEFT JOIN cells USING (workload, synthetic) LEFT JOIN recent_labels USING (workload, synthetic)
LEFT JOIN newest USING (workload, synthetic) LEFT JOIN untracked USING (workload, synthetic)
LEFT JOIN warned USING (workload, synthetic) LEFT JOIN gaps USING (workload, synthetic)
