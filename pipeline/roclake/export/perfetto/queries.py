"""A trace's events, as SQL over the views of one capture. A cycle is drawn as a nanosecond."""


def prepare(host_pid: int) -> str:
    return f"""
CREATE MACRO record(fields) AS json_merge_patch('{{}}', to_json(fields));
CREATE MACRO micros(ns) AS printf('%d.%03d', ns // 1000, ns % 1000);
CREATE MACRO device(agent) AS coalesce('Agent ' || agent, 'GPU');
CREATE VIEW launched AS
    SELECT correlation_id FROM dispatches UNION SELECT correlation_id FROM memory_copies;
CREATE VIEW on_host AS
    SELECT 'api' AS cat, name, tid, start_ns, end_ns, record(struct_pack(correlation_id)) AS args,
           if(correlation_id IN (FROM launched), correlation_id, NULL) AS flow_out
    FROM api_calls
    UNION ALL SELECT 'marker', name, tid, start_ns, end_ns, '{{}}', NULL FROM markers
    UNION ALL SELECT 'operator', name, tid, start_ns, end_ns, '{{}}', NULL FROM operators
    WHERE NOT from_marker AND NOT from_graph;
CREATE VIEW all_slices AS
    SELECT NULL::TEXT AS process, concat('Thread ', tid) AS track, true AS may_nest, * FROM on_host
    UNION ALL BY NAME
    SELECT device(agent) AS process, concat('Queue ', queue) AS track, 'kernel' AS cat,
           kernel_name AS name, start_ns, end_ns, correlation_id AS flow_in,
           record(struct_pack(dispatch_id, correlation_id, stream, grid_size, workgroup_size,
                              lds_bytes, scratch_bytes, vgpr_count, sgpr_count)) AS args
    FROM dispatches
    UNION ALL BY NAME
    SELECT 'Memory' AS process, concat(direction, ' ', src_agent || ' → ' || dst_agent) AS track,
           'copy' AS cat, direction AS name, start_ns, end_ns, correlation_id AS flow_in,
           record(struct_pack(bytes, correlation_id, stream)) AS args
    FROM memory_copies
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
    SELECT device(agent) AS process, timestamp_ns AS time, value, timestamp_ns > 0 AS is_timed,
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
              ',"ts":', micros_from_origin(start_ns), ',"dur":', micros(end_ns - start_ns),
              ',"flow_out":true,"bind_id":' || nullif(flow_out, 0),
              ',"flow_in":true,"bind_id":' || nullif(flow_in, 0), ',"args":', args, '}')
FROM slices JOIN tracks
    ON slices.process IS NOT DISTINCT FROM owner AND slices.track = tracks.track
ORDER BY number, start_ns, end_ns DESC"""

COUNTERS = """
SELECT concat('{"ph":"C","pid":', pid, ',"name":', to_json(name),
              ',"ts":', micros_from_origin(time), ',"args":{"value":', value, '}}')
FROM samples JOIN processes USING (process)"""

UNTIMED = """
SELECT (SELECT count(*) FROM all_slices) - (SELECT count(*) FROM slices)
     + (SELECT count(*) FROM all_samples) - (SELECT count(*) FROM samples)"""
