-- Counters are usually collected in separate passes, so use every capture that ran the changed
-- kernel with the same workload and configuration, not only the timed captures.
WITH changes AS (
    SELECT
        regressions.*,
        series.labels AS series_labels,
        lag(started_at) OVER in_series AS previous_at,
        least(recovered_at, lead(started_at) OVER in_series) AS ended_at
    FROM regressions
    LEFT JOIN series USING (series_id)
    WHERE regressions.kernel_name IS NOT NULL
    WINDOW in_series AS (PARTITION BY series_id, host, gpu ORDER BY started_at)
),

run_models AS (
    SELECT unnest(capture_ids) AS capture_id, gpu_models[1] AS run_model
    FROM runs
    WHERE len(gpu_models) = 1
),

gpus AS (
    SELECT
        capture_id,
        coalesce(
            any_value(run_model),
            nullif(array_to_string(list_sort(list_distinct(list(gpu_model))), ' + '), '')
        ) AS gpu_model,
        CASE WHEN count(*) = 1 THEN min(gpu) END AS gpu
    FROM gpu_time
    LEFT JOIN run_models USING (capture_id)
    GROUP BY capture_id
),

candidates AS (
    SELECT
        changes.regression_id,
        captures.capture_id,
        captures.run,
        abs(epoch(captures.captured_at) - epoch(started_at)) AS distance,
        (changes.host IS NULL OR changes.host IS NOT DISTINCT FROM captures.host)
            AND coalesce(changes.gpu = gpus.gpu, true) AS is_affected,
        is_affected AND (captures.captured_at >= started_at OR captures.run = changes.run)
            AS is_after,
        CASE
            WHEN is_after OR change != 'kernels' THEN kernel_name
            ELSE coalesce(vanished_kernels[1], kernel_name)
        END AS kernel_name
    FROM changes
    JOIN captures USING (workload, synthetic)
    LEFT JOIN gpus USING (capture_id)
    WHERE captures.capture_id IN (SELECT capture_id FROM kernel_counters)
        AND coalesce(gpus.gpu_model = changes.gpu_model, true)
        AND coalesce(captures.world_size, 1) = changes.world_size
        AND coalesce(captures.captured_at >= previous_at, true)
        AND coalesce(captures.captured_at < ended_at, true)
        AND coalesce(list_bool_and(list_transform(
            map_entries(series_labels),
            lambda label: captures.labels[label.key] IS NOT DISTINCT FROM label.value
        )), true)
),

nearest_runs AS (
    SELECT regression_id, counter_name, derived, is_after, median(median) AS level
    FROM candidates
    JOIN kernel_counters USING (capture_id, kernel_name)
    WHERE median IS NOT NULL
    GROUP BY regression_id, counter_name, derived, is_after, run
    QUALIFY row_number() OVER (
        PARTITION BY regression_id, counter_name, derived, is_after ORDER BY min(distance), run
    ) <= 10
),

sides AS (
    SELECT
        regression_id,
        counter_name,
        derived,
        median(level) FILTER (NOT is_after) AS before,
        median(level) FILTER (is_after) AS after,
        -- 4.5 median absolute deviations are 3 standard deviations of normal noise.
        4.5 * greatest(mad(level) FILTER (NOT is_after), mad(level) FILTER (is_after)) AS noise,
        count(*) FILTER (NOT is_after) AS runs_before,
        count(*) FILTER (is_after) AS runs_after
    FROM nearest_runs
    GROUP BY regression_id, counter_name, derived
)

SELECT
    regression_id,
    counter_name,
    derived,
    before,
    after,
    after / nullif(before, 0) AS ratio,
    abs(after - before) >= 0.05 * abs(before) AND abs(after - before) > noise AS moved,
    runs_before,
    runs_after
FROM sides
WHERE runs_before > 0 AND runs_after > 0
