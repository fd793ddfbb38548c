WITH steps AS (
    SELECT capture_id, shader_engine, cycle, sum(CASE WHEN is_start THEN 1 ELSE -1 END) AS step
    FROM occupancy
    GROUP BY ALL
),

running AS (
    SELECT *, sum(step) OVER (PARTITION BY capture_id, shader_engine ORDER BY cycle) AS resident
    FROM steps
)

-- Waves that were running before the trace began have an end but no start.
SELECT
    capture_id,
    shader_engine,
    cycle,
    (resident - least(0, min(resident) OVER (PARTITION BY capture_id, shader_engine)))::BIGINT
        AS waves
FROM running
