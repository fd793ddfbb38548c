-- The GPU's work. `position` is its row in its view, and `alias` is a second name for its lane.
SELECT
    'dispatch' AS kind,
    row_number() OVER () - 1 AS position,
    concat(device_name(agent), coalesce(' Q' || queue, ' stream ' || stream)) AS lane,
    concat('Agent ', coalesce(agent::TEXT, '?'), coalesce(' Q' || queue, ' stream ' || stream))
        AS alias,
    coalesce(kernel_name, '(no symbol)') AS name,
    agent, agent AS other_agent, coalesce(overrun, false) AS overrun,
    start_ns, end_ns, valid_time, coalesce(leftover, false) AS leftover, correlation_id, operator_id
FROM dispatches
UNION ALL
SELECT
    'copy', row_number() OVER () - 1, concat('Copies', ' ' || direction), NULL,
    concat(coalesce(direction, 'Copy'), ', ' || format('{:,}', bytes) || ' B'),
    src_agent, dst_agent, false,
    start_ns, end_ns, valid_time, coalesce(leftover, false), correlation_id, operator_id
FROM memory_copies
UNION ALL
SELECT
    'memset', row_number() OVER () - 1, concat('Memsets, ', device_name(agent)), NULL,
    concat('Memset', ', ' || format('{:,}', bytes) || ' B'),
    agent, agent, false,
    start_ns, end_ns, valid_time, coalesce(leftover, false), correlation_id, operator_id
FROM memsets
