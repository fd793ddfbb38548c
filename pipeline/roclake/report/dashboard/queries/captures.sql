-- The data of a capture's page that changes only with a new revision of the capture.
WITH kernels AS (
    SELECT capture_id, count(*) AS kernel_count, arg_max({
        name: kernel_name, kernel_id: left(md5(kernel_name), 12), class: kernel_class,
        calls: calls, total_ns: total_ns, median_ns: round(median_ns), p95_ns: round(p95_ns),
        share: round(share, 5), left_out: invalid_calls + overrun_calls, vgprs: vgpr_count,
        lds_bytes: lds_bytes, scratch_bytes: scratch_bytes
    }, coalesce(total_ns, -1), 30) AS kernels
    FROM kernel_summary WHERE capture_id IN (FROM wanted) GROUP BY capture_id
), markers AS (
    SELECT capture_id, arg_max({
        name: name, ranges: ranges, cpu_ns: cpu_ns, total_ns: total_ns, step_ns: step_ns
    }, coalesce(total_ns, cpu_ns, -1), 15) AS markers
    FROM marker_time WHERE capture_id IN (FROM wanted) GROUP BY capture_id
), counted AS (
    SELECT capture_id, arg_max({name: kernel_name, counters: counters}, coalesce(total_ns, -1), 10)
        AS counted
    FROM (
        SELECT capture_id, kernel_name,
            list({name: counter_name, derived: derived, median: median, min: min, max: max}
                ORDER BY counter_name) AS counters
        FROM kernel_counters WHERE capture_id IN (FROM wanted) GROUP BY capture_id, kernel_name
    )
    LEFT JOIN (FROM kernel_summary WHERE capture_id IN (FROM wanted)) USING (capture_id, kernel_name)
    GROUP BY capture_id
), gpus AS (
    SELECT capture_id, list(gpu_time ORDER BY agent) AS gpus
    FROM gpu_time WHERE capture_id IN (FROM wanted) GROUP BY capture_id
), kinds AS (
    SELECT capture_id,
        list({kind: kind, rows: rows, note: note} ORDER BY kind)
            FILTER (collected OR note IS NOT NULL) AS evidence,
        list(kind ORDER BY kind) FILTER (NOT collected AND note IS NULL) AS not_collected
    FROM evidence WHERE capture_id IN (FROM wanted) GROUP BY capture_id
)
SELECT capture_id, to_json(page)
FROM (
    SELECT * EXCLUDE (label_origins)
    FROM captures
    LEFT JOIN (SELECT capture_id, verdict, reason FROM coverage) USING (capture_id)
    LEFT JOIN kernels USING (capture_id) LEFT JOIN markers USING (capture_id)
    LEFT JOIN gpus USING (capture_id) LEFT JOIN kinds USING (capture_id)
    LEFT JOIN counted USING (capture_id) LEFT JOIN ({panels}) USING (capture_id)
    WHERE capture_id IN (FROM wanted)
) AS page
