-- Counters before and after a change, largest change first.
SELECT regression_id, to_json(list(one ORDER BY distance DESC NULLS FIRST, counter_name))
FROM (
    SELECT *, CASE WHEN ratio > 0 THEN abs(ln(ratio)) END AS distance
    FROM regression_counters WHERE regression_id IN (FROM wanted)
) AS one
GROUP BY regression_id
