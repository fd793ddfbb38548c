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

timed AS (
    SELECT
        'dispatch' AS kind,
        row_number() OVER () - 1 AS position,
        concat('Agent ', coalesce(agent::TEXT, '?'), coalesce(' Q' || queue, ' stream ' || stream))
            AS lane,
        coalesce(kernel_name, '(no symbol)') AS name,
        start_ns, end_ns, valid_time
    FROM dispatches
    UNION ALL
    SELECT
        'copy', row_number() OVER () - 1, concat('Copies', ' ' || direction),
        concat(coalesce(direction, 'Copy'), ', ' || format('{:,}', bytes) || ' B'),
        start_ns, end_ns, valid_time
    FROM memory_copies
    UNION ALL
    SELECT
        'marker', row_number() OVER () - 1, concat('Markers', ', thread ' || tid), name,
        start_ns, end_ns, valid_time
    FROM markers
    UNION ALL
    SELECT
        'operator', row_number() OVER () - 1, concat('Operators', ', thread ' || tid), name,
        start_ns, end_ns, valid_time
    FROM operators
    WHERE NOT from_marker AND NOT from_graph
    UNION ALL
    SELECT
        'call', row_number() OVER () - 1, concat('Calls', ', thread ' || tid), name,
        start_ns, end_ns, valid_time
    FROM api_calls
)

SELECT
    kind, position, lane, lane AS family, NULL::BIGINT[] AS place,
    coalesce(name, '(unnamed)') AS name, start_ns AS start, end_ns AS "end", valid_time AS timed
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
    coalesce(is_start AND NOT next_is_start AND least(cycle, next_cycle) >= 0, false)
FROM boundaries
WHERE is_start OR follows_start IS NOT TRUE
