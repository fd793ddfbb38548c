WITH traced AS (
    SELECT
        captures.*,
        trace_summary.* EXCLUDE (capture_id),
        try_cast(details['dispatch_id'] AS BIGINT) AS dispatch_id
    FROM trace_summary
    JOIN captures USING (capture_id)
),

-- A kernel-trace CSV has its pid only in its file name.
processes AS (
    SELECT
        capture_id,
        list_distinct([pid, try_cast(regexp_extract(source, '/([0-9]+)_[^/]*$', 1) AS BIGINT)])
            AS pids,
        unnest(list_distinct([
            source,
            regexp_replace(source, '/[^/]*$', ''),
            regexp_replace(source, '(/[^/]*){2}$', '')
        ])) AS output_folder
    FROM captures
    WHERE time_unit = 'ns'
),

-- A trace records neither its process's guid nor, in a decoded folder, its pid. So match it to a
-- process in the same output folder that agrees on every field that both record.
launches AS (
    SELECT
        traced.capture_id,
        any_value(process.capture_id) AS dispatch_capture_id,
        any_value(dispatches.duration_ns) AS dispatch_duration_ns
    FROM traced
    JOIN processes AS process
        ON process.output_folder = traced.details['output_folder']
        AND (traced.pid IS NULL OR len(process.pids) = 0 OR list_contains(process.pids, traced.pid))
    JOIN dispatches
        ON dispatches.capture_id = process.capture_id
        AND dispatches.dispatch_id = traced.dispatch_id
        AND (
            traced.kernel_name IS NULL
            OR traced.kernels > 1
            OR traced.kernel_name IN (
                dispatches.kernel_name, regexp_replace(dispatches.mangled_name, '\.kd$', '')
            )
        )
    GROUP BY traced.capture_id
    HAVING count(*) = 1
)

SELECT
    capture_id,
    workload,
    run,
    captured_at,
    synthetic,
    details['arch'] AS arch,
    details['decoder'] AS decoder,
    details['decoder_version'] AS decoder_version,
    kernel_name,
    kernels,
    waves_traced,
    waves_seen,
    shader_engines,
    cus_traced,
    cus_seen,
    instructions_traced,
    span_cycles,
    clock_hz,
    idle_share,
    stall_share,
    issue_share,
    dispatch_id,
    dispatch_capture_id,
    dispatch_duration_ns
FROM traced
LEFT JOIN launches USING (capture_id)
