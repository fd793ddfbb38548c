-- The analysis panels of each wanted capture, as part of captures.sql. Each list is cut to its
-- longest rows, and has its totals beside it. Collectives and metrics are those of the whole run.
WITH own AS MATERIALIZED (
    SELECT capture_id, workload, run FROM captures WHERE capture_id IN (FROM wanted)
), timed AS MATERIALIZED (
    -- New captures have the last row ids, so this reads only one column of the older rows.
    FROM operator_time
    WHERE rowid IN (SELECT rowid FROM operator_time WHERE capture_id IN (FROM wanted))
), summary AS MATERIALIZED (
    FROM kernel_summary WHERE capture_id IN (FROM wanted)
), linked AS MATERIALIZED (
    FROM operator_kernels
    WHERE rowid IN (SELECT rowid FROM operator_kernels WHERE capture_id IN (FROM wanted))
), work AS (
    FROM linked
    UNION ALL BY NAME
    SELECT capture_id, kernel_name, calls AS launches, total_ns
    FROM summary ANTI JOIN linked USING (capture_id)
    WHERE kernel_class <> 'communication' AND total_ns > 0
), launched AS (
    -- A kernel whose operator has no category, as a ROCTx range has none, keeps its own.
    SELECT work.capture_id, name, input_dims, input_types, work.kernel_name,
        CASE WHEN name NOTNULL AND work.category <> 'other' THEN work.category
            WHEN work.kernel_name IN ('[copy]', '[memset]') THEN 'copy'
            ELSE summary.category END AS own_category,
        sum(launches) AS launches, sum(work.total_ns) AS total_ns
    FROM work LEFT JOIN summary USING (capture_id, kernel_name)
    GROUP BY ALL
), by_shape AS (
    SELECT capture_id, coalesce(own_category, 'other') AS category, name, input_dims, input_types,
        sum(total_ns) AS ns, sum(launches) AS launches, count(*) AS size,
        arg_max({name: kernel_name, launches: launches, ns: total_ns}, (total_ns, kernel_name), 8)
            AS kernels
    FROM launched GROUP BY ALL
), by_operator AS (
    SELECT s.capture_id, s.category, s.name, sum(ns) AS ns, sum(launches) AS launches, count(*) AS size,
        CASE WHEN sum(ns) FILTER (roofline_ns NOTNULL) >= 0.8 * sum(ns)
            THEN sum(roofline_ns) / sum(modelled_ns) FILTER (roofline_ns NOTNULL) END AS reached,
        arg_max({
            input_dims: s.input_dims, input_types: s.input_types, ns: ns, launches: launches,
            reached: roofline_ns / nullif(modelled_ns, 0), size: size,
            kernels: CASE WHEN s.input_dims IS NULL THEN kernels ELSE kernels[:3] END
        }, (ns, s.input_dims, s.input_types), 12) AS shapes
    FROM by_shape AS s LEFT JOIN timed AS t ON s.capture_id = t.capture_id AND s.name = t.name
        AND s.input_dims IS NOT DISTINCT FROM t.input_dims
        AND s.input_types IS NOT DISTINCT FROM t.input_types
    GROUP BY ALL
), by_category AS (
    SELECT capture_id, category AS name, sum(ns) AS ns, sum(launches) AS launches, count(*) AS size,
        arg_max({
            name: by_operator.name, ns: ns, launches: launches, reached: reached, size: size,
            shapes: shapes
        }, (ns, by_operator.name), 10) AS operators
    FROM by_operator GROUP BY capture_id, category
), categories AS (
    SELECT capture_id, list({
        name: name, ns: ns, launches: launches, size: size, operators: operators,
        reached: CASE WHEN modelled_ns >= 0.8 * ns THEN roofline_ns / modelled_ns END
    } ORDER BY ns DESC, name) AS categories
    FROM by_category LEFT JOIN (
        SELECT capture_id, category AS name, sum(roofline_ns) AS roofline_ns,
            sum(modelled_ns) AS modelled_ns
        FROM timed WHERE roofline_ns NOTNULL AND modelled_ns > 0 GROUP BY capture_id, category
    ) USING (capture_id, name)
    GROUP BY capture_id
), modelled AS (
    SELECT capture_id, count(*) AS modelled_count, arg_max({
        name: name, category: category, input_dims: input_dims, input_types: input_types,
        compute_type: compute_type, ns: modelled_ns, flops: flops, bytes: bytes,
        roofline_ns: roofline_ns, achievable_ns: achievable_ns, bound: bound, peak_source: peak_source
    }, (modelled_ns, name, input_dims, input_types), 60) AS modelled
    FROM timed WHERE modelled_ns > 0 GROUP BY capture_id
), roofs AS (
    -- The peaks that the analysis used: an operator that a peak bounds would run at that rate.
    SELECT capture_id, list({rate: rate, per_s: per_s, source: source} ORDER BY rate) AS roofs
    FROM (
        SELECT capture_id, if(bound = 'memory', 'memory', compute_type) AS rate,
            1e9 * max(if(bound = 'memory', bytes, flops) / roofline_ns) AS per_s,
            min(split_part(peak_source, '; achievable', 1)) AS source
        FROM timed WHERE roofline_ns > 0 GROUP BY ALL
    )
    GROUP BY capture_id
), stepped AS MATERIALIZED (
    FROM step_kinds WHERE capture_id IN (FROM wanted)
), kinds_of_step AS (
    SELECT capture_id, count(*) AS step_kind_count, arg_max({
        name: step_kind, phase: phase, tokens: tokens, steps: steps, gpu_ns: gpu_ns,
        non_attention_ns: non_attention_ns
    }, (coalesce(steps * gpu_ns, 0), step_kind), 60) AS step_kinds
    FROM stepped GROUP BY capture_id
), phases AS (
    SELECT capture_id, list({name: phase, steps: steps, ns: ns} ORDER BY phase) AS phases
    FROM (
        SELECT capture_id, phase, sum(steps) AS steps, sum(steps * gpu_ns) AS ns
        FROM stepped WHERE phase NOTNULL GROUP BY ALL
    )
    GROUP BY capture_id
), run_collectives AS (
    SELECT workload, run, count(*) AS collective_count, arg_max({
        name: name, bytes: bytes, dtype: dtype, process_group: process_group, group_size: group_size,
        calls: calls / ranks, latency_ns: latency_ns, bus_bytes_per_s: bus_bytes_per_s,
        start_skew_ns: start_skew_ns, note: note
    }, (coalesce(total_ns, 0), name, bytes, process_group, dtype), 60) AS collectives
    FROM collective_summary SEMI JOIN own USING (workload, run) GROUP BY workload, run
), limited AS MATERIALIZED (
    SELECT workload, run, gpu_model, kernel_name, max(dispatches) AS dispatches, min(bound) AS bound,
        min(bound_reason) AS bound_reason,
        list({
            metric: metric, value: value, peak: peak, peak_share: peak_share, peak_source: peak_source,
            achievable_share: achievable_share, achievable_source: achievable_source, note: note
        } ORDER BY metric) FILTER (
            value NOTNULL AND (peak NOTNULL OR metric = 'hbm_bytes_per_s')
            AND metric <> 'active_cycles_per_s'
        ) AS metrics
    FROM kernel_metrics SEMI JOIN own USING (workload, run) GROUP BY ALL
), run_limits AS (
    SELECT workload, run, count(*) AS limit_count, arg_max({
        name: kernel_name, gpu_model: gpu_model, dispatches: dispatches, bound: bound,
        bound_reason: bound_reason, metrics: metrics
    }, (coalesce(total_ns, 0), kernel_name, gpu_model), 10) AS limits
    FROM limited LEFT JOIN (
        SELECT workload, run, kernel_name, sum(total_ns) AS total_ns
        FROM (FROM captures SEMI JOIN limited USING (workload, run))
        JOIN kernel_summary USING (capture_id) GROUP BY ALL
    ) USING (workload, run, kernel_name)
    WHERE metrics NOTNULL GROUP BY workload, run
)
SELECT capture_id, panels
FROM (
    SELECT * EXCLUDE (workload, run)
    FROM own
    LEFT JOIN (FROM operator_coverage WHERE capture_id IN (FROM wanted)) USING (capture_id)
    LEFT JOIN categories USING (capture_id) LEFT JOIN modelled USING (capture_id)
    LEFT JOIN roofs USING (capture_id) LEFT JOIN kinds_of_step USING (capture_id)
    LEFT JOIN phases USING (capture_id)
    LEFT JOIN run_collectives USING (workload, run) LEFT JOIN run_limits USING (workload, run)
) AS panels
