SELECT '/' || workload, to_json(list(one ORDER BY share DESC, series_id))
FROM (
    SELECT * EXCLUDE (kernel_name), left(md5(kernel_name), 12) AS kernel_id
    FROM series WHERE workload IN (SELECT shard[2:] FROM wanted)
) AS one
GROUP BY workload
