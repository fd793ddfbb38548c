-- Every record that a timeline can draw. `position` is its row in its view.
-- Lanes of one `family` stay together, in the order of `place`.
WITH boundaries AS (
    SELECT
        *,
        lead(is_start) OVER in_slot AS next_is_start,
        lead(cycle) OVER in_slot AS next_cycle,
        lag(is_start) OVER in_slot AS follows_start
    FROM (SELECT *, row_number() OVER () AS recorded FROM occupancy)
    WINDOW in_slot AS (PARTITION BY shader_engine, cu, simd, slot ORDER BY cycle, recorded)
),

on_host (kind, position, lane, name, start_ns, end_ns, valid_time, tid) AS (
    SELECT
        'marker', row_number() OVER () - 1, concat('Markers', ', thread ' || tid), name,
        start_ns, end_ns, valid_time, tid
    FROM markers
    UNION ALL
    SELECT
        'operator', row_number() OVER () - 1, concat('Operators', ', thread ' || tid), name,
        start_ns, end_ns, valid_time, tid
    FROM operators
    WHERE NOT from_marker AND NOT from_graph
    UNION ALL
    SELECT
        'call', row_number() OVER () - 1, concat('Calls', ', thread ' || tid), name,
        start_ns, end_ns, valid_time, tid
    FROM api_calls
),

timed AS (
    SELECT
        kind, position, concat(lane, if(leftover, ', leftover', '')) AS lane, name,
        start_ns, end_ns, valid_time, NULL::BIGINT AS tid, lane AS family, alias, leftover
    FROM _work
    UNION ALL
    SELECT *, lane, NULL, false FROM on_host
)

SELECT
    kind, position, lane, family, [leftover::BIGINT] AS place,
    coalesce(name, '(unnamed)') AS name, start_ns AS start, end_ns AS "end", valid_time AS timed,
    tid, alias, leftover
FROM timed
UNION ALL
SELECT
    'residency',
    row_number() OVER (ORDER BY recorded) - 1,
    concat('SE', shader_engine, ' CU', cu, ' S', simd, ' slot', slot),
    '',
    [shader_engine, cu, simd, slot],
    coalesce(kernel_name, '(no symbol)'),
    cycle,
    next_cycle,
    coalesce(is_start AND NOT next_is_start AND least(cycle, next_cycle) >= 0, false),
    NULL, NULL, false
FROM boundaries
WHERE is_start OR follows_start IS NOT TRUE
