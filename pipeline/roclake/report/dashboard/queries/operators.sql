-- Every operator that has a series, with its workloads.
SELECT '', to_json(coalesce(list(operator ORDER BY name), []))
FROM (
    SELECT name, list_sort(list(DISTINCT workload)) AS workloads, bool_and(synthetic) AS synthetic
    FROM series WHERE kind = 'operator' GROUP BY name
) AS operator
