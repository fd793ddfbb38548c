SELECT '', to_json(coalesce(list(one ORDER BY abs(lost_ns) DESC, regression_id), []))
FROM (SELECT *, {baseline_capture} AS baseline_capture_id FROM ({grouped_changes})) AS one
