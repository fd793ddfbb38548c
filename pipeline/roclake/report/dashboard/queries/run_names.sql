-- A month of the index for searching runs.
SELECT shard, to_json(list(
    [run, workload, capture_ids[1], {night}::VARCHAR] ORDER BY captured_at, workload, run
))
FROM (SELECT {month}::VARCHAR AS shard, * FROM runs) WHERE shard IN (FROM wanted) GROUP BY shard
