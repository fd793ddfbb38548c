-- Every change, with the totals of its group: those of its workload and state that began with it.
SELECT regressions.*, left(md5(kernel_name), 12) AS kernel_id, basis,
    count(*) OVER members AS group_size, sum(lost_ns) OVER members AS group_lost_ns,
    sum(lost_share) OVER members AS group_lost_share,
    first(regression_id) OVER (members ORDER BY abs(lost_ns) DESC, regression_id) AS costliest_id
FROM regressions LEFT JOIN (SELECT series_id, basis FROM series) USING (series_id)
WINDOW members AS (PARTITION BY group_id, workload, synthetic, open, state, triage, ratio > 1)
