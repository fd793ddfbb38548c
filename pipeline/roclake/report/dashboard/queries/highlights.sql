-- The best gains, and each workload's latest capture of each kind. Loaded with the overview.
WITH latest AS (
    SELECT workload, synthetic,
        arg_max(capture_id, newest) FILTER (dispatches AND NOT counters) AS timed,
        arg_max(capture_id, newest) FILTER (counters) AS counted,
        arg_max(capture_id, newest) FILTER (pc_samples) AS sampled
    FROM (SELECT *, (captured_at, -coalesce(rank, 0), capture_id) AS newest FROM captures)
    JOIN (
        SELECT capture_id, bool_or(kind = 'dispatches') AS dispatches,
            bool_or(kind = 'counters') AS counters, bool_or(kind = 'pc_samples') AS pc_samples
        FROM evidence WHERE rows > 0 AND kind IN ('dispatches', 'counters', 'pc_samples')
        GROUP BY capture_id
    ) USING (capture_id)
    GROUP BY ALL
)
SELECT json_object(
    'gains', (
        SELECT coalesce(list(one ORDER BY synthetic, side, rank), [])
        FROM (SELECT * RENAME (subject AS name) FROM opportunities WHERE rank <= 3) AS one
    ),
    'latest', (SELECT coalesce(list(latest ORDER BY workload, synthetic), []) FROM latest)
)
