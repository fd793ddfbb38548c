"""The viewer's records, as SQL over the views of one capture."""

from roclake.formats.trace.decoded.code_json import STALL_REASONS
from roclake.formats.trace.decoder import CATEGORIES, STATES
from roclake.formats.viewer.layout import CHUNK_ROWS, UNKNOWN_KERNEL

SPAN = "start_ns > 0 AND end_ns >= start_ns"

# json_merge_patch drops null fields, which matters since the manifest's size is the tightest cap.
PREPARE = f"""
CREATE MACRO record(fields) AS json_merge_patch('{{}}', to_json(fields));
CREATE MACRO txt(x) AS coalesce(x::TEXT, '');
CREATE MACRO natural_or_null(x) AS CASE WHEN x >= 0 THEN x END;
CREATE MACRO shape(x, y, z, size) AS
    coalesce(x || ' × ' || y || ' × ' || z, size::TEXT, 'Not recorded');
CREATE MACRO category_code(name) AS list_position({list(CATEGORIES)}, name) - 1;
CREATE VIEW units AS SELECT counter_name, min(unit) AS unit FROM counter_info GROUP BY 1;
CREATE VIEW timed_dispatches AS
    SELECT *, concat_ws(':', txt(pid), txt(agent), txt(queue), coalesce(dispatch_id, n)) AS id
    FROM (SELECT *, row_number() OVER () AS n FROM dispatches) WHERE {SPAN};
CREATE VIEW timed_calls AS
    SELECT *, row_number() OVER () AS n FROM (
        SELECT name, category, pid, tid, start_ns, end_ns, correlation_id, parent_id,
               true AS launches FROM api_calls
        UNION ALL
        SELECT name, CASE WHEN category LIKE '%MARKER%' THEN category ELSE 'MARKER' END,
               pid, tid, start_ns, end_ns, correlation_id, parent_id, false FROM markers
    ) WHERE {SPAN};
CREATE VIEW residencies AS
    SELECT * FROM (
        SELECT *, lead(cycle) OVER slot AS end_cycle, lead(is_start) OVER slot AS is_unpaired
        FROM (SELECT *, row_number() OVER () AS n FROM occupancy)
        WINDOW slot AS (PARTITION BY shader_engine, cu, simd, slot ORDER BY cycle, n)
    ) WHERE is_start AND NOT is_unpaired;
CREATE VIEW lines AS
    SELECT *, row_number() OVER (ORDER BY code_object_id, address, is_heading DESC) AS line FROM (
        SELECT *, false AS is_heading FROM instruction_listing
        UNION ALL BY NAME
        SELECT code_object_id, address, '; ' || txt(kernel_name) AS instruction,
               kernel_name AS source, true AS is_heading
        FROM instruction_listing
        QUALIFY kernel_name IS DISTINCT FROM
                lag(kernel_name) OVER (PARTITION BY code_object_id ORDER BY address)
    );
CREATE VIEW points AS
    SELECT {{name: txt(counter_name), unit: 'raw count',
            scope: concat('SE ', shader_engine, ' · CU ', cu, ' · bank ', bank)}}::JSON AS head,
           cycle AS time, value::DOUBLE AS value
    FROM trace_counters
    UNION ALL
    SELECT record({{name: txt(counter_name), unit: txt(unit),
            scope: concat_ws(' · ', 'agent ' || agent, 'dispatch ' || dispatch_id, 'XCC ' || xcc,
                             'SE ' || shader_engine, 'instance ' || instance, scope),
            roclake: struct_pack(kind, scope, agent, dispatch_id, xcc, shader_engine, instance)}}),
           timestamp_ns, value
    FROM counter_samples LEFT JOIN units USING (counter_name)
    WHERE isfinite(value) AND timestamp_ns > 0;
"""

BOUNDS = """
SELECT min(first), max(last) FROM (
    SELECT start_ns, end_ns FROM timed_dispatches
    UNION ALL SELECT start_ns, end_ns FROM timed_calls
    UNION ALL SELECT time, time FROM points
    UNION ALL SELECT timestamp_ns, timestamp_ns FROM pc_samples WHERE timestamp_ns > 0
    UNION ALL SELECT begin_cycle, end_cycle FROM waves
    UNION ALL SELECT cycle, cycle FROM occupancy
    UNION ALL SELECT cycle, cycle + duration_cycles FROM other_simd_instructions
) AS spans(first, last)
"""

LISTS = {
    "dispatches": """
        SELECT record({id: id, kernel: txt(coalesce(recorded_name, kernel_name)),
            start: since_origin(start_ns), "end": since_origin(end_ns),
            agent: txt(agent), queue: txt(queue),
            grid: shape(grid_x, grid_y, grid_z, grid_size),
            workgroup: shape(workgroup_x, workgroup_y, workgroup_z, workgroup_size),
            vgpr: natural_or_null(vgpr_count), sgpr: natural_or_null(sgpr_count),
            lds: natural_or_null(coalesce(lds_bytes, static_lds_bytes)),
            scratch: natural_or_null(scratch_bytes), correlationId: correlation_id, tid: tid,
            stream: stream, staticLds: static_lds_bytes,
            launchLds: if(static_lds_bytes IS NULL, NULL, lds_bytes)})
        FROM timed_dispatches""",
    "hostCalls": """
        SELECT record({id: n::TEXT, pid: txt(pid), tid: txt(tid), name: txt(name),
            category: category, start: since_origin(start_ns), "end": since_origin(end_ns),
            operations: CASE WHEN launches THEN coalesce(ids, []) ELSE [] END,
            correlationId: correlation_id, parentId: parent_id})
        FROM timed_calls LEFT JOIN (
            SELECT correlation_id, list(id ORDER BY n) AS ids FROM timed_dispatches
            WHERE correlation_id != 0 GROUP BY 1
        ) USING (correlation_id) ORDER BY n""",
    "eventCounters": """
        SELECT record({id: n::TEXT, counterId: txt(counter_name), name: txt(counter_name),
            dispatches: CASE WHEN id NOTNULL THEN [id] ELSE [] END, unit: txt(unit),
            scope: txt('instance ' || instance), instance: instance,
            value: CASE WHEN isfinite(value) THEN value END})
        FROM (SELECT *, row_number() OVER () AS n FROM counters)
        LEFT JOIN (SELECT dispatch_id, min(id) AS id FROM timed_dispatches GROUP BY 1)
            USING (dispatch_id)
        LEFT JOIN units USING (counter_name) ORDER BY n""",
    "codeObjects": """
        SELECT record({id: (row_number() OVER ())::TEXT, objectId: txt(code_object_id), scope: '',
            agent: agent::TEXT, uri: uri, loadBase: load_base::TEXT, loadSize: load_size::TEXT,
            loadDelta: load_delta::TEXT})
        FROM code_objects""",
    "intervals": f"""
        SELECT record({{start: cycle, "end": end_cycle, se: shader_engine, cu: coalesce(cu, 255),
            simd: simd, slot: slot, kernel: coalesce(kernel_name, '{UNKNOWN_KERNEL}')}})
        FROM residencies ORDER BY n""",
    "waves": """
        SELECT record({id: 'waves/' || wave_id || '.json', se: shader_engine, simd: simd,
            slot: slot, start: begin_cycle, "end": end_cycle,
            wid: row_number() OVER (PARTITION BY shader_engine, simd, slot ORDER BY wave_id) - 1})
        FROM waves ORDER BY wave_id""",
    "otherSimd": """
        SELECT record({se: shader_engine, wgp: cu, source: '', start: cycle,
            duration: duration_cycles, category: category_code(category)})
        FROM other_simd_instructions""",
}

ANCHORS = """
SELECT record({se: shader_engine, shaderClock: cycle::TEXT, realtimeClock: realtime_ticks::TEXT})
FROM trace_clocks"""

SERIES = "SELECT DISTINCT head::TEXT FROM points ORDER BY 1"
POINTS = """
SELECT dense_rank() OVER (ORDER BY head::TEXT) - 1, concat('[', since_origin(time), ',', value, ']')
FROM points ORDER BY 1, time"""

WAVES = "SELECT wave_id, begin_cycle, end_cycle, cu FROM waves ORDER BY wave_id"
TOKENS = """
SELECT wave_id, concat('[', concat_ws(',', start_cycle, coalesce(category_code(category), 0),
                                      stall_cycles, duration_cycles, coalesce(line, 0)), ']')
FROM wave_instructions
LEFT JOIN (SELECT code_object_id, address, line FROM lines WHERE NOT is_heading)
    USING (code_object_id, address)
ORDER BY wave_id, position"""
WAVE_STATES = f"""
SELECT wave_id, concat('[', coalesce(list_position({list(STATES)}, state), 0) - 1, ',',
                       duration_cycles, ']')
FROM wave_states"""

INSTRUCTIONS = f"""
SELECT (line - 1) // {CHUNK_ROWS}, record({{index: line, text: txt(instruction),
    source: txt(source), address: printf('0x%x', address), codeObject: txt(code_object_id),
    hits: coalesce(hitcount, 0), latency: coalesce(latency, 0), stall: coalesce(stall, 0),
    idle: coalesce(idle, 0), pcSamples: coalesce(samples_issued, 0) + coalesce(samples_stalled, 0),
    pcIssued: samples_issued, pcStalled: samples_stalled,
    stallReasons: CASE WHEN stall_reasons NOTNULL THEN
        [coalesce(stall_reasons[coalesce({list(STALL_REASONS)}[n + 1], 'reason_' || n)], 0)
         FOR n IN range(greatest({len(STALL_REASONS)}, list_max(
             [try_cast(k[8:] AS INT) + 1 FOR k IN map_keys(stall_reasons)])))] END}})
FROM lines LEFT JOIN (
    SELECT code_object_id, address, false AS is_heading, hitcount, latency, stall, idle
    FROM instruction_stats
) USING (code_object_id, address, is_heading)
ORDER BY line"""


def observations(columns: list[str]) -> str:
    cells = ", ".join(
        f"txt({name}::INT)" if name == "wave_issued" else f"txt({name})" for name in columns
    )
    return f"""
        SELECT (row_number() OVER () - 1) // {CHUNK_ROWS}, to_json([{cells}])
        FROM pc_samples WHERE timestamp_ns > 0"""
