-- The most sampled instructions and source lines. The views are pruned to one capture.
WITH samples AS MATERIALIZED (
    SELECT kernel_name, instruction, nullif(source, '') AS source, code_object_id, code_object_offset,
        stall_reason, count(*) AS samples,
        CASE WHEN count(wave_issued) > 0 THEN count(*) FILTER (NOT wave_issued) END AS stalled
    FROM pc_samples
    LEFT JOIN (SELECT dispatch_id, min(kernel_name) AS kernel_name FROM dispatches GROUP BY ALL)
        USING (dispatch_id)
    GROUP BY ALL
), places AS (
    SELECT kernel_name AS name, instruction, source, format('{:#x}', code_object_offset) AS address,
        sum(samples) AS samples, sum(stalled) AS stalled,
        arg_max(stall_reason, (samples, stall_reason)) AS stall_reason
    FROM samples GROUP BY kernel_name, instruction, source, code_object_id, code_object_offset
), lines AS (
    SELECT source, sum(samples) AS samples, sum(stalled) AS stalled
    FROM samples WHERE source NOTNULL GROUP BY source
), reasons AS (
    SELECT stall_reason AS name, sum(samples) AS samples FROM samples WHERE name NOTNULL GROUP BY name
)
SELECT json_object(
    'total', (SELECT sum(samples) FROM samples),
    'places', (SELECT arg_max(places, (samples, address, instruction, source), 15) FROM places),
    'lines', (SELECT arg_max(lines, (samples, source), 15) FROM lines),
    'reasons', (SELECT arg_max(reasons, (samples, name), 8) FROM reasons)
)
