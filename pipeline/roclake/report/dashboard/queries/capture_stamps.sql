-- The captures of the changed workloads. A page also shows its run's collectives and metrics, which
-- a later rank or pass changes.
SELECT capture_id, workload, run, rank, captured_at,
    hash(?, workload, revision, ingested_at, run, collectives, metrics) AS stamp
FROM captures
LEFT JOIN (
    SELECT workload, run, sum(hash(ranks, total_ns, latency_ns, note)) AS collectives
    FROM collective_summary WHERE workload IN (FROM changed) GROUP BY ALL
) USING (workload, run)
LEFT JOIN (
    SELECT workload, run, sum(hash(value, peak, achievable)) AS metrics
    FROM kernel_metrics WHERE workload IN (FROM changed) GROUP BY ALL
) USING (workload, run)
WHERE workload IN (FROM changed)
