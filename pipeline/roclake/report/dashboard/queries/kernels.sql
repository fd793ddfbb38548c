SELECT '', to_json(coalesce(list(kernel ORDER BY name), []))
FROM (
    SELECT left(md5(kernel_name), 12) AS kernel_id, kernel_name AS name,
        list_sort(list(DISTINCT workload)) AS workloads, bool_and(synthetic) AS synthetic
    FROM series WHERE kind IN ('kernel', 'shape') AND kernel_name IS NOT NULL GROUP BY kernel_name
) AS kernel
