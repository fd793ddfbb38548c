-- The index for looking up a capture by id prefix.
SELECT capture_id[1] AS shard, to_json(list([capture_id, workload] ORDER BY capture_id))
FROM captures WHERE capture_id[1] IN (FROM wanted) GROUP BY shard
