-- The overview page's data. Its size grows with workloads and hosts, but not with history.
WITH shown_nights AS (
    SELECT min(night) AS first_night FROM (
        SELECT DISTINCT unnest(nights).night AS night FROM _summaries ORDER BY night DESC LIMIT 30
    )
), baselines AS (
    SELECT workload, synthetic, arg_max({runs: runs, needed: runs_needed}, (last_at::DATE, runs))
        AS baseline
    FROM series WHERE kind IN ('gpu_time', 'step') GROUP BY ALL
), open_counts AS (
    SELECT workload, synthetic, count(DISTINCT group_id) FILTER (state = 'confirmed') AS confirmed,
        count(DISTINCT group_id) FILTER (state = 'suspect') AS suspect
    FROM regressions WHERE open GROUP BY ALL
), workloads AS (
    FROM (
        SELECT workload, synthetic, runs, captures, latest, newest, labels, serves,
            nullif(list_filter(nights, lambda cell: cell.night >= first_night), []) AS nights
        FROM _summaries, shown_nights WHERE runs NOTNULL
    )
    LEFT JOIN baselines USING (workload, synthetic) LEFT JOIN open_counts USING (workload, synthetic)
), changes AS MATERIALIZED (
    {grouped_changes}
), causes AS MATERIALIZED (
    -- Represent each group by its costliest change. The groups of one slow host share a key.
    SELECT regression_id, workload, synthetic, name, kind, shape, basis, state, open, scope, host,
        gpu, change, ratio, before_ns, after_ns, series_id, started_at, recovered_at, runs, triage,
        peer_capture_id, likely_cause, what_changed[:5] AS what_changed, lost_ns, group_size, group_lost_ns, group_lost_share,
        if(open AND group_size > 1, members, []) AS members,
        if(scope = 'host', left(md5(concat(host, '/', gpu, '/', synthetic)), 10), regression_id)
            AS cause_key
    FROM changes JOIN (
        SELECT costliest_id AS regression_id,
            arg_max({name: name, kind: kind, shape: shape, basis: basis, lost_ns: lost_ns},
                coalesce(abs(lost_ns), 0), 3) AS members
        FROM changes GROUP BY costliest_id
    ) USING (regression_id)
), shown AS MATERIALIZED (
    (FROM causes WHERE open QUALIFY row_number() OVER (
        PARTITION BY state ORDER BY group_lost_ns DESC, regression_id
    ) <= if(state = 'confirmed', 200, 50))
    UNION ALL
    (FROM causes WHERE NOT open AND state <> 'suspect'
        ORDER BY coalesce(recovered_at, started_at) DESC, regression_id LIMIT 30)
), trends AS (
    SELECT regression_id, list_sort(list([epoch_ms(captured_at), value]))[-30:] AS trend
    FROM (
        SELECT regression_id, captured_at, round(value_ns) AS value
        FROM shown JOIN series_points USING (series_id)
        WHERE open AND (scope <> 'host' OR peer_capture_id IS NULL)
        UNION ALL
        SELECT regression_id, min(captured_at), round(max(host_points.ratio), 4)
        FROM shown JOIN host_points USING (host, workload, synthetic)
        WHERE open AND scope = 'host' AND shown.peer_capture_id NOTNULL GROUP BY regression_id, run
    )
    GROUP BY ALL
), hosts AS (
    FROM (
        SELECT host, synthetic, count(*) AS captures, max(captured_at) AS last_at
        FROM captures WHERE host IS NOT NULL GROUP BY ALL
    )
    LEFT JOIN (
        SELECT host, synthetic, verdict, ratio, runs, workloads, slow_since
        FROM host_scores WHERE gpu IS NULL
    ) USING (host, synthetic)
    LEFT JOIN (
        SELECT host, synthetic, list({gpu: gpu, verdict: verdict, ratio: ratio} ORDER BY gpu) AS gpus
        FROM host_scores WHERE gpu IS NOT NULL AND verdict IN ('slow', 'suspect') GROUP BY ALL
    ) USING (host, synthetic)
), originals AS (
    SELECT format, sum(source_bytes) AS source_bytes FROM ({originals}) GROUP BY format
), formats AS (
    SELECT format, sum(one.captures) AS captures, any_value(source_bytes) AS source_bytes,
        sum(consistent) AS consistent, sum(gap) AS gap, sum(warned) AS warned,
        max(ingested_at) AS ingested_at
    FROM (SELECT unnest(formats, recursive := true) FROM _summaries) AS one
    JOIN originals USING (format) GROUP BY format
), warned AS (
    SELECT max(one.latest).text AS warning, sum(one.captures) AS captures,
        max(one.latest).capture_id AS capture_id
    FROM (SELECT unnest(warnings) AS one FROM _summaries)
    GROUP BY one.pattern ORDER BY captures DESC, warning LIMIT 20
), gaps AS (
    FROM (SELECT workload, synthetic, unnest(gaps, recursive := true) FROM _summaries)
    ORDER BY captured_at DESC, capture_id LIMIT 20
), refused AS (
    SELECT workload, count(*) AS sources, max(refused_at) AS refused_at,
        arg_max(cause, (refused_at, source)) AS cause
    FROM quarantine GROUP BY workload
)
SELECT json_object(
    'workloads', (SELECT list(workloads ORDER BY workload, synthetic) FROM workloads),
    'causes', (
        SELECT list(one ORDER BY state, group_lost_ns DESC, regression_id)
        FROM (FROM shown LEFT JOIN trends USING (regression_id)) AS one
    ),
    'open_causes', (
        SELECT {confirmed: count(*) FILTER (state = 'confirmed'),
            suspect: count(*) FILTER (state = 'suspect')}
        FROM (SELECT min(state) AS state FROM causes WHERE open GROUP BY cause_key)
    ),
    'hosts', (SELECT list(hosts ORDER BY host, synthetic) FROM hosts),
    'formats', (SELECT list(formats ORDER BY captures DESC, format) FROM formats),
    'warnings', (SELECT list(warned ORDER BY captures DESC, warning) FROM warned),
    'gaps', (SELECT list(gaps ORDER BY captured_at DESC) FROM gaps),
    'refused', (SELECT list(refused ORDER BY refused_at DESC) FROM refused)
)
