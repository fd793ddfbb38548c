-- A month of a workload's runs, each with its captures.
WITH chosen AS MATERIALIZED (
    FROM (SELECT {month} || '/' || workload AS shard, * EXCLUDE (capture_ids) FROM runs)
    WHERE workload IN (SELECT shard[8:] FROM wanted) AND shard IN (FROM wanted)
), passes AS (
    SELECT capture_id, list_sort(list(DISTINCT counter_name))[:40] AS counters
    FROM kernel_counters
    SEMI JOIN (SELECT capture_id FROM captures SEMI JOIN chosen USING (workload, run))
        USING (capture_id)
    WHERE NOT derived GROUP BY capture_id
), members AS (
    SELECT captures.workload, captures.run, synthetic,
        arg_min(labels, (captures.rank, capture_id)) AS labels,
        list({
            capture_id: capture_id, rank: captures.rank, host: captures.host, format: format,
            warnings: len(warnings), compute_ns: compute_ns, compute_ratio: compute_ratio,
            communication_ns: communication_ns, wait_ns: wait_ns, last_share: last_share,
            straggler: straggler, note: note, counters: counters
        } ORDER BY captures.rank, captures.host, capture_id) AS captures
    FROM captures SEMI JOIN chosen USING (workload, run) LEFT JOIN stragglers USING (capture_id)
    LEFT JOIN passes USING (capture_id)
    GROUP BY ALL
)
SELECT shard, to_json(list(one ORDER BY captured_at, run))
FROM (FROM chosen JOIN members USING (workload, run, synthetic)) AS one
GROUP BY shard
