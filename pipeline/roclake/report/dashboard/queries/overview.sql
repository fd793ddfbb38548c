-- The overview page's data. Its size grows with workloads and hosts, but not with history.
WITH nights AS (
    SELECT DISTINCT {night} AS night FROM runs WHERE epoch(captured_at) > 0
    ORDER BY night DESC LIMIT 30
), cells AS (
    SELECT workload, synthetic, list(cell ORDER BY night) AS nights
    FROM (
        SELECT workload, synthetic, {night} AS night, count(*) AS runs,
            round(median(ratio), 4) AS ratio, round(median(gpu_time_ns)) AS gpu_time_ns,
            max(baseline_runs) AS baseline_runs,
            bool_or(NOT complete OR coverage = 'gap') AS incomplete,
            CASE WHEN count(*) = 1 THEN min(capture_ids[1]) END AS capture_id
        FROM runs WHERE {night} IN (FROM nights) GROUP BY ALL
    ) AS cell
    GROUP BY ALL
), recent_labels AS (
    SELECT workload, synthetic, list_sort(list(DISTINCT [label.key, label.value]))[:60] AS labels
    FROM (
        SELECT workload, synthetic, unnest(map_entries(labels)) AS label
        FROM captures
        JOIN (SELECT workload, synthetic, max(captured_at) AS last_at FROM captures GROUP BY ALL)
            USING (workload, synthetic)
        WHERE captured_at > last_at - INTERVAL 168 HOUR
    )
    WHERE label.key NOT IN (
        'workload', 'run', 'captured_at', 'date', 'synthetic', 'rank', 'world_size', 'commit', 'host',
        'gpu_hours'
    )
    GROUP BY ALL
), baselines AS (
    SELECT workload, synthetic, arg_max({runs: runs, needed: runs_needed}, (last_at::DATE, runs))
        AS baseline
    FROM series WHERE kind IN ('gpu_time', 'step') GROUP BY ALL
), open_counts AS (
    SELECT workload, synthetic, count(DISTINCT group_id) FILTER (state = 'confirmed') AS confirmed,
        count(DISTINCT group_id) FILTER (state = 'suspect') AS suspect
    FROM regressions WHERE open GROUP BY ALL
), workloads AS (
    SELECT *, latest.capture_id IN (SELECT capture_id FROM step_kinds WHERE requests NOTNULL) AS serves
    FROM (
        SELECT workload, synthetic, count(*) AS runs, sum(len(capture_ids)) AS captures,
            arg_max({
                capture_id: capture_ids[1], gpu_time_ns: gpu_time_ns, ratio: ratio, note: note,
                complete: complete, coverage: coverage
            }, (captured_at, run)) AS latest
        FROM runs GROUP BY ALL
    )
    LEFT JOIN cells USING (workload, synthetic) LEFT JOIN recent_labels USING (workload, synthetic)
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
    SELECT format, count(*) AS captures, any_value(originals.source_bytes) AS source_bytes,
        count(*) FILTER (verdict = 'consistent') AS consistent,
        count(*) FILTER (verdict = 'gap') AS gap, count(*) FILTER (len(warnings) > 0) AS warned,
        count(*) FILTER (synthetic) AS synthetic, max(ingested_at) AS ingested_at
    FROM captures LEFT JOIN coverage USING (capture_id) JOIN originals USING (format)
    GROUP BY format
), warned AS (
    -- Deduplicate warnings that differ only in their numbers, and keep the latest text.
    SELECT arg_max(text, (captured_at, capture_id)) AS warning, count(DISTINCT capture_id) AS captures,
        arg_max(capture_id, (captured_at, capture_id)) AS capture_id
    FROM (SELECT capture_id, captured_at, unnest(warnings) AS text FROM captures)
    GROUP BY regexp_replace(text, '[0-9][0-9,.]*( [nµm]?s\b)?', '0', 'g')
    ORDER BY captures DESC, warning LIMIT 20
), gaps AS (
    SELECT capture_id, workload, synthetic, captured_at, reason
    FROM coverage JOIN captures USING (capture_id)
    WHERE verdict = 'gap' ORDER BY captured_at DESC, capture_id LIMIT 20
), arrivals AS (
    SELECT {night} AS night, count(*) AS captures
    FROM captures WHERE epoch(captured_at) > 0 GROUP BY night ORDER BY night DESC LIMIT 90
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
    'arrivals', (SELECT list(arrivals ORDER BY night) FROM arrivals),
    'refused', (SELECT list(refused ORDER BY refused_at DESC) FROM refused)
)
