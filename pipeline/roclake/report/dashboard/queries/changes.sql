SELECT '', to_json(coalesce(list(one ORDER BY abs(lost_ns) DESC, regression_id), []))
FROM (SELECT *, left(md5(kernel_name), 12) AS kernel_id FROM regressions) AS one
