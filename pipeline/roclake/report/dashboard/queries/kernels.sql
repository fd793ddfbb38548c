-- Every kernel, with the workloads in which it has a series and its latest capture in each other.
WITH tracked AS (
    SELECT DISTINCT kernel_name, workload, synthetic FROM series WHERE kind IN ('kernel', 'shape')
), untracked AS (
    SELECT kernel_name, workload, synthetic,
        {workload: workload, synthetic: synthetic, captures: captures, capture_id: capture_id} AS place
    FROM (SELECT workload, synthetic, unnest(untracked, recursive := true) FROM _summaries)
)
SELECT '', to_json(coalesce(list(kernel ORDER BY name), []))
FROM (
    SELECT left(md5(kernel_name), 12) AS kernel_id, kernel_name AS name,
        list_sort(list_distinct(list(if(place IS NULL, workload, NULL)))) AS workloads,
        list_sort(list(place) FILTER (place IS NOT NULL)) AS untracked,
        bool_and(synthetic) AS synthetic
    FROM (FROM tracked UNION ALL BY NAME FROM untracked)
    WHERE kernel_name IS NOT NULL GROUP BY kernel_name
) AS kernel
