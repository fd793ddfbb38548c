-- A month of a workload's series. A point refers to its run by its index in `runs`.
WITH months AS (
    SELECT shard, left(shard, 6)::BIGINT AS month, shard[8:] AS workload FROM wanted
), points AS MATERIALIZED (
    SELECT shard, series_id, run, captured_at, value_ns, slowest_ns
    FROM series_points JOIN months ON months.workload = series_points.workload AND month = {month}
), numbered AS MATERIALIZED (
    SELECT *, row_number() OVER (PARTITION BY shard ORDER BY captured_at, run) - 1 AS place
    FROM (SELECT DISTINCT shard, run, captured_at FROM points)
), lines AS (
    SELECT shard, series_id, list_sort(list(
        CASE WHEN slowest_ns > value_ns THEN [place, round(value_ns), round(slowest_ns)]
        ELSE [place, round(value_ns)] END::BIGINT[]
    )) AS points
    FROM points JOIN numbered USING (shard, run, captured_at) GROUP BY ALL
)
SELECT shard, to_json({runs: runs, series: series})
FROM (
    SELECT shard, list({run: run, time: epoch_ms(captured_at)} ORDER BY place) AS runs
    FROM numbered GROUP BY shard
)
JOIN (
    SELECT shard, map_from_entries(list((series_id, points) ORDER BY series_id)) AS series
    FROM lines GROUP BY shard
) USING (shard)
