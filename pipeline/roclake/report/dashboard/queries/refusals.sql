SELECT '', to_json(coalesce(list(refusal ORDER BY refused_at DESC, source), []))
FROM (SELECT * EXCLUDE (reason) FROM quarantine) AS refusal
