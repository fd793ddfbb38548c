-- The kernels of a changed operator and shape: their time in one call, before and after.
WITH sides AS MATERIALIZED (
    SELECT regression_id, name, input_dims, input_types, shape,
        unnest([{baseline_capture}, after_capture_id]) AS capture_id,
        unnest([false, true]) AS is_after
    FROM regressions WHERE regression_id IN (FROM wanted)
), kernels AS (
    SELECT regression_id, kernel_name AS name,
        sum(steady_ns / steady_calls) FILTER (NOT is_after) AS before_ns,
        sum(steady_ns / steady_calls) FILTER (is_after) AS after_ns
    FROM sides JOIN operator_kernels AS work USING (capture_id, name)
    WHERE steady_ns > 0 AND work.input_dims IS NOT DISTINCT FROM sides.input_dims
        AND work.input_types IS NOT DISTINCT FROM sides.input_types
        -- A server's series is of one kind of step, which ends its `shape`.
        AND (coalesce(step_kind, 'step') = 'step' OR ends_with(shape, ' in ' || step_kind))
    GROUP BY ALL
)
SELECT regression_id, to_json(list({name: name, before_ns: before_ns, after_ns: after_ns}
    ORDER BY abs(coalesce(after_ns, 0) - coalesce(before_ns, 0)) DESC, name))
FROM kernels GROUP BY regression_id
