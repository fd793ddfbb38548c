SELECT '', to_json(coalesce(list(one ORDER BY synthetic, side, rank), []))
FROM (SELECT * RENAME (subject AS name) FROM opportunities) AS one
