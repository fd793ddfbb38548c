SELECT capture_id, dispatch_id, kernel_name, agent, metric, value, note
FROM pass_metrics
ANTI JOIN _joined_metrics USING (capture_id, dispatch_id, metric)
UNION ALL
SELECT capture_id, dispatch_id, kernel_name, agent, metric, value, note
FROM _joined_metrics
