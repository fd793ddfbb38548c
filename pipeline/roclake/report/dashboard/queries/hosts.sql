-- A month of a host's captures.
SELECT shard, to_json(list({
    capture_id: capture_id, workload: workload, run: run, rank: rank, captured_at: captured_at,
    synthetic: synthetic, gpu: gpu, ratio: ratio
} ORDER BY captured_at, capture_id))
FROM (SELECT {month} || '/' || host AS shard, * FROM captures WHERE host IN (FROM owners))
LEFT JOIN (SELECT capture_id, gpu, ratio FROM host_points WHERE host IN (FROM owners))
    USING (capture_id)
WHERE shard IN (FROM wanted)
GROUP BY shard
