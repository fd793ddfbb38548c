-- The best gains. Loaded with the overview.
SELECT json_object('gains', coalesce(list(one ORDER BY synthetic, side, rank), []))
FROM (SELECT * RENAME (subject AS name) FROM opportunities WHERE rank <= 3) AS one
