"""A trace's events, as SQL over the views of one capture. A cycle is drawn as a nanosecond."""

from roclake.analysis.launches import LAUNCHES


def prepare(host_pid: int) -> str:
    return f"""
CREATE MACRO record(fields) AS json_merge_patch('{{}}', to_json(fields));
CREATE MACRO micros(ns) AS printf('%d.%03d', ns // 1000, ns % 1000);
-- Perfetto 47 truncates `dur` × 1000 as a double. A lost nanosecond could break the nesting.
CREATE MACRO duration(ns) AS micros(ns) || if(ns / 1000 * 1000 < ns, '01', '');
CREATE MACRO queue_name(queue, stream) AS coalesce('Queue ' || queue, 'Stream ' || stream, 'Queue');
CREATE VIEW gpu_work AS
    SELECT device_name(agent) AS process, queue_name(queue, stream) AS track, 'kernel' AS cat,
           kernel_name AS name, start_ns, end_ns, correlation_id, operator_id, leftover,
           record(struct_pack(dispatch_id, correlation_id, stream, grid_size, workgroup_size,
                              lds_bytes, scratch_bytes, vgpr_count, sgpr_count)) AS args
    FROM dispatches
    UNION ALL
    SELECT 'Memory',
           concat_ws(' ', direction, if(src_agent + dst_agent NOTNULL,
                     device_name(src_agent) || ' → ' || device_name(dst_agent), NULL)),
           'copy', direction, start_ns, end_ns, correlation_id, operator_id, leftover,
           record(struct_pack(bytes, correlation_id, stream))
    FROM memory_copies
    UNION ALL
    SELECT device_name(agent), queue_name(queue, stream), 'memset', 'Memset', start_ns, end_ns,
           correlation_id, operator_id, leftover, record(struct_pack(bytes, correlation_id, stream))
    FROM memsets;
-- Perfetto reads events in order of time, and rejects a flow that ends before it has begun.
CREATE TABLE flows AS
    SELECT correlation_id, call + 1 AS flow, call_name, launch_ns
    FROM ({LAUNCHES}) WHERE call NOTNULL;
CREATE VIEW on_gpu AS
    SELECT process, concat(track, if(leftover, ', leftover', '')) AS track, cat, work.name,
           work.start_ns, work.end_ns, if(work.start_ns > launch_ns, flow, NULL) AS flow_in,
           json_merge_patch(args, to_json(struct_pack(
               launch := call_name, operator := operators.name, input_dims, input_types,
               leftover := nullif(leftover, false)
           ))) AS args
    FROM gpu_work AS work
    LEFT JOIN flows USING (correlation_id) LEFT JOIN operators USING (operator_id);
CREATE VIEW on_host AS
    SELECT 'api' AS cat, name, tid, start_ns, end_ns, record(struct_pack(correlation_id)) AS args,
           if(flow IN (SELECT flow FROM flows), flow, NULL) AS flow_out
    FROM (SELECT *, row_number() OVER () AS flow FROM api_calls)
    UNION ALL SELECT 'marker', name, tid, start_ns, end_ns, '{{}}', NULL FROM markers
    UNION ALL
    SELECT 'operator', name, tid, start_ns, end_ns,
           record(struct_pack(input_dims, input_types, module)), NULL
    FROM operators WHERE NOT from_marker AND NOT from_graph;
CREATE VIEW all_slices AS
    SELECT NULL::TEXT AS process, concat('Thread ', tid) AS track, true AS may_nest, * FROM on_host
    UNION ALL BY NAME
    FROM on_gpu
    UNION ALL BY NAME
    SELECT 'Memory' AS process, 'Allocations' AS track, 'allocation' AS cat, operation AS name,
           start_ns, end_ns, record(struct_pack(bytes, level, agent)) AS args
    FROM memory_allocations
    UNION ALL BY NAME
    SELECT 'SE ' || shader_engine AS process, 'wave' AS cat, 'Wave ' || wave_id AS name,
           concat('CU ', cu, ' SIMD ', simd, ' slot ', slot) AS track,
           begin_cycle AS start_ns, end_cycle AS end_ns, record(struct_pack(instructions)) AS args
    FROM waves;
CREATE VIEW slices AS FROM all_slices WHERE (start_ns > 0 OR cat = 'wave') AND end_ns >= start_ns;
CREATE VIEW all_samples AS
    SELECT device_name(agent) AS process, timestamp_ns AS time, value, timestamp_ns > 0 AS is_timed,
           concat_ws(' ', counter_name, 'XCC ' || xcc, 'SE ' || shader_engine,
                     'instance ' || instance, scope) AS name
    FROM counter_samples
    UNION ALL
    SELECT 'SE ' || shader_engine, cycle, value, true, concat(counter_name, ' CU ', cu)
    FROM trace_counters;
CREATE VIEW samples AS FROM all_samples WHERE is_timed AND isfinite(value);
CREATE TABLE processes AS
    SELECT process, if(process ISNULL, {host_pid}, 2 ** 23 + row_number() OVER (ORDER BY process))
           ::BIGINT AS pid
    FROM (SELECT process FROM slices UNION SELECT process FROM samples);
CREATE TABLE tracks AS
    SELECT *, row_number() OVER (ORDER BY pid, track) - 1 AS number
    FROM (SELECT DISTINCT process AS owner, track, tid AS own_tid FROM slices)
    JOIN processes ON owner IS NOT DISTINCT FROM process;
"""


ORIGIN = """
SELECT coalesce(least((SELECT min(start_ns) FROM slices), (SELECT min(time) FROM samples)), 0)"""
PROCESSES = "SELECT pid, process FROM processes ORDER BY pid"
TRACKS = "SELECT pid, own_tid, track FROM tracks ORDER BY number"

# The writer prepends `{"tid":N` to the text once the lane is known.
SLICES = """
SELECT number, start_ns, end_ns, coalesce(may_nest, false),
       concat(',"ph":"X","pid":', pid, ',"cat":"', cat, '","name":', to_json(coalesce(name, cat)),
              ',"ts":', micros_from_origin(start_ns), ',"dur":', duration(end_ns - start_ns),
              ',"flow_out":true,"bind_id":' || flow_out,
              ',"flow_in":true,"bind_id":' || flow_in, ',"args":', args, '}')
FROM slices JOIN tracks
    ON slices.process IS NOT DISTINCT FROM owner AND slices.track = tracks.track
ORDER BY number, start_ns, end_ns DESC, list_position(['marker', 'operator', 'api'], cat)"""

COUNTERS = """
SELECT concat('{"ph":"C","pid":', pid, ',"name":', to_json(name),
              ',"ts":', micros_from_origin(time), ',"args":{"value":', value, '}}')
FROM samples JOIN processes USING (process)"""

EARLY = """
SELECT count(*) FROM gpu_work JOIN flows USING (correlation_id)
WHERE start_ns BETWEEN 1 AND launch_ns AND end_ns >= start_ns"""

UNTIMED = """
SELECT (SELECT count(*) FROM all_slices) - (SELECT count(*) FROM slices)
     + (SELECT count(*) FROM all_samples) - (SELECT count(*) FROM samples)"""
