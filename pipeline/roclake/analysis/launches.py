"""SQL over the views of one capture that names its devices and finds what launched its GPU work.

Timelines and the Perfetto export share it. The rules are those of the rollups.
"""

from duckdb import DuckDBPyConnection

from roclake.lake.engine import literal

# Without traced calls, work may have the correlation id of the marker range that was open.
# With HSA traced, it has that of an HSA call, and its launch is the HIP call around that one.
LAUNCHES = """
WITH calls AS (
    SELECT * FROM (
        SELECT row_number() OVER () - 1 AS call, name, tid, start_ns, end_ns, valid_time,
            correlation_id, coalesce(starts_with(name, 'hsa_'), false) AS is_hsa
        FROM api_calls
    ) WHERE valid_time
), candidates AS (
    FROM calls
    UNION ALL BY NAME
    SELECT tid, start_ns, correlation_id, false AS is_hsa FROM markers
    WHERE valid_time AND NOT EXISTS (FROM api_calls)
), direct AS (
    FROM candidates
    WHERE correlation_id > 0 AND correlation_id IN (
        SELECT correlation_id FROM dispatches
        UNION ALL SELECT correlation_id FROM memory_copies
        UNION ALL SELECT correlation_id FROM memsets
    )
    QUALIFY row_number() OVER (
        PARTITION BY correlation_id ORDER BY contains(name, 'Launch') DESC, call, start_ns
    ) = 1
), enclosing AS (
    SELECT hsa.correlation_id, hip.call, hip.name, hip.tid, hip.start_ns
    FROM (FROM direct WHERE is_hsa) AS hsa
    ASOF JOIN (FROM calls WHERE NOT is_hsa) AS hip
        ON hsa.tid = hip.tid AND hsa.start_ns >= hip.start_ns
    WHERE hip.end_ns >= hsa.end_ns
)
SELECT correlation_id, call, name AS call_name, tid AS launch_tid, start_ns AS launch_ns
FROM enclosing
UNION ALL
SELECT correlation_id, call, name, tid, start_ns
FROM direct ANTI JOIN enclosing USING (correlation_id)
"""
"""One row per correlation id of GPU work. `call` is a row number of `api_calls`."""


def device_name_sql(views: DuckDBPyConnection) -> str:
    """An expression of `agent` that gives `GPU 0`, as the dashboard does.

    A GPU whose number on its host is unknown is just `GPU`, unless the capture used several.
    """
    numbered = "SELECT agent, type || ' ' || type_index AS name FROM agents WHERE name NOTNULL"
    names = dict(views.execute(numbered).fetchall())
    used = views.execute("SELECT DISTINCT agent FROM dispatches").fetchall()
    if len(used) == 1:
        names.setdefault(used[0][0], "GPU")
    cases = "".join(
        f"WHEN agent = {agent} THEN {literal(name)} "
        for agent, name in names.items()
        if agent is not None
    )
    return f"CASE WHEN agent ISNULL THEN 'GPU' {cases}ELSE 'GPU (agent ' || agent || ')' END"
