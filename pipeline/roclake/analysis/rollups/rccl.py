"""Describes communication kernels from the RCCL API calls that launched them.

A kernel is launched inside its collective's call, or inside the outermost `ncclGroupEnd` if the
collective was called in a group. Sizes, types and communicators need the calls' arguments.
"""

import hashlib
import re
from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from roclake.analysis.groups import Array, Ints
from roclake.analysis.rollups.columns import MISSING
from roclake.analysis.rollups.rollup import CaptureTables

_SCHEMA = pa.schema(
    {
        "collective": pa.string(),
        "collective_group": pa.string(),
        "collective_group_size": pa.int64(),
        "collective_dtype": pa.string(),
        "collective_in_elements": pa.int64(),
        "collective_out_elements": pa.int64(),
    }
)
_COLLECTIVE = (
    r"(?i)^nccl(AllReduce\w*|AllGather|ReduceScatter|AllToAllv?|Broadcast|Bcast|Reduce"
    r"|Gather|Scatter|Send|Recv)$"
)
# The values of ncclDataType_t, which profilers print as numbers.
_DATA_TYPES = [
    *("ncclInt8", "ncclUint8", "ncclInt32", "ncclUint32", "ncclInt64", "ncclUint64"),
    *("ncclFloat16", "ncclFloat32", "ncclFloat64", "ncclBfloat16"),
    *("ncclFloat8e4m3", "ncclFloat8e5m2"),
]
# A unique id has 128 bytes. Text that is short, or an address, does not hold it.
_UNIQUE_ID = re.compile(r"(?!0x[0-9a-f]{1,16}$).{16,}", re.DOTALL | re.IGNORECASE)

_SETUP_CALLS = """
SELECT any_value(calls.name::TEXT) AS name, any_value(start_ns) AS start_ns,
    list([args.name::TEXT, args.value::TEXT]) AS arguments
FROM api_calls AS calls JOIN api_args AS args USING (event_id)
WHERE regexp_matches(calls.name::TEXT, '^ncclComm(InitRank|Split$|Count$)') AND valid_time
GROUP BY event_id ORDER BY start_ns
"""
# One row for each call in which RCCL can launch kernels, with what its collectives agree on.
_LAUNCHERS = """
WITH traced AS (
    SELECT name::TEXT AS name, tid, start_ns, end_ns, event_id,
        max(end_ns) OVER (PARTITION BY tid ORDER BY start_ns, end_ns DESC
            ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS earlier_end_ns
    FROM api_calls
    WHERE valid_time AND tid IS NOT NULL AND (name IN ('ncclGroupStart', 'ncclGroupEnd')
        OR regexp_matches(name::TEXT, $collective))
), outermost AS (
    -- RCCL builds some collectives from its own Send and Recv, which are traced too.
    SELECT *, sum(CASE name WHEN 'ncclGroupStart' THEN 1 WHEN 'ncclGroupEnd' THEN -1 ELSE 0 END)
        OVER (PARTITION BY tid ORDER BY start_ns) AS balance
    FROM traced WHERE earlier_end_ns IS NULL OR end_ns > earlier_end_ns
), placed AS (
    -- Tracing can begin inside a group, whose end then has no start.
    SELECT *, balance = least(0, min(balance) OVER (PARTITION BY tid ORDER BY start_ns)) AS launches
    FROM outermost
), members AS (
    SELECT *, min(start_ns) FILTER (launches) OVER later AS launcher_start_ns,
        min(end_ns) FILTER (launches) OVER later AS launcher_end_ns
    FROM placed WINDOW later AS (PARTITION BY tid ORDER BY start_ns DESC)
), arguments AS (
    SELECT event_id, min(value::TEXT) FILTER (name = 'comm') AS handle,
        min(value::TEXT) FILTER (name = 'datatype') AS dtype,
        min(try_cast(value::TEXT AS BIGINT))
            FILTER (name IN ('count', 'sendcount', 'recvcount')) AS count
    FROM api_args WHERE event_id IN (SELECT event_id FROM traced) GROUP BY event_id
), communicators AS (
    SELECT unnest($handles::TEXT[]) AS handle, unnest($since::BIGINT[]) AS since_ns,
        unnest($names::TEXT[]) AS communicator, unnest($sizes::BIGINT[]) AS size
), collectives AS (
    SELECT tid, launcher_start_ns, launcher_end_ns, name, named.handle, communicator, size,
        coalesce(($types::TEXT[])[try_cast(dtype AS UTINYINT)::INT + 1], dtype) AS dtype,
        count::HUGEINT * CASE
            WHEN regexp_matches(name, '(?i)(Scatter|AllToAll)$') THEN size
            WHEN name = 'ncclRecv' THEN 0 ELSE 1 END AS elements_in,
        count::HUGEINT * CASE
            WHEN regexp_matches(name, '(?i)(Gather|AllToAll)$') THEN size
            WHEN name = 'ncclSend' THEN 0 ELSE 1 END AS elements_out
    FROM (FROM members LEFT JOIN arguments USING (event_id)) AS named
    ASOF LEFT JOIN communicators ON named.handle = communicators.handle AND start_ns >= since_ns
    WHERE launcher_start_ns IS NOT NULL AND name NOT LIKE 'ncclGroup%'
)
SELECT tid, launcher_start_ns AS start_ns, launcher_end_ns AS end_ns,
    CASE WHEN min(name) = max(name) THEN min(name)
        WHEN bool_and(name IN ('ncclSend', 'ncclRecv')) THEN 'ncclSendRecv' END AS collective,
    CASE WHEN {communicator} THEN min(communicator) END AS collective_group,
    CASE WHEN {size} THEN min(size) END AS collective_group_size,
    CASE WHEN {dtype} THEN min(dtype) END AS collective_dtype,
    collective IS NOT NULL AND collective_dtype IS NOT NULL AND {handle} AS fused,
    CASE WHEN fused AND count(elements_in) = count(*) THEN try_cast(sum(elements_in) AS BIGINT) END
        AS collective_in_elements,
    CASE WHEN fused AND count(elements_out) = count(*)
        THEN try_cast(sum(elements_out) AS BIGINT) END AS collective_out_elements
FROM collectives GROUP BY tid, launcher_start_ns, launcher_end_ns ORDER BY tid, start_ns
""".format_map(
    {
        column: f"(min({column}) = max({column}) AND count({column}) = count(*))"
        for column in ("communicator", "size", "dtype", "handle")
    }
)


def describe_collectives(events: CaptureTables, tid: Ints, launched: Ints) -> pa.Table:
    """A row for each kernel, given the thread and start of its launch call, or MISSING.

    Collectives of one group that share a kernel are added up. Elements are NULL where they cannot
    be told: in a group of unlike collectives, or where one call launched several kernels.
    """
    if not len(tid) or not _has_collective_calls(events):
        return pa.table([pa.nulls(len(tid), field.type) for field in _SCHEMA], schema=_SCHEMA)
    parameters = {"collective": _COLLECTIVE, "types": _DATA_TYPES, **_communicators(events)}
    launchers = events.sql(_LAUNCHERS, parameters)
    rows = _enclosing(launchers, tid, launched)
    kernels = np.bincount(rows + 1)[rows + 1]
    whole = pa.array(rows, mask=rows == MISSING)
    only = pa.array(rows, mask=(rows == MISSING) | (kernels > 1))
    columns = [launchers[n].take(only if n.endswith("_elements") else whole) for n in _SCHEMA.names]
    return pa.table(columns, names=_SCHEMA.names).cast(_SCHEMA)


def _has_collective_calls(events: CaptureTables) -> bool:
    return any(
        pc.any(pc.match_substring_regex(batch[0].dictionary, _COLLECTIVE)).as_py()
        for batch in events.batches("api_calls", ["name"])
    )


def _enclosing(launchers: pa.Table, tid: Ints, launched: Ints) -> Array:
    """The row of the call around each launch, or MISSING. Rows are sorted by thread and start."""
    threads, start, end = (launchers[name].to_numpy() for name in ("tid", "start_ns", "end_ns"))
    rows = np.full(len(tid), MISSING, np.int64)
    for thread in np.intersect1d(threads, tid):
        first, last = np.searchsorted(threads, thread), np.searchsorted(threads, thread, "right")
        own = np.flatnonzero(tid == thread)
        found = first + np.searchsorted(start[first:last], launched[own], "right") - 1
        inside = (found >= first) & (launched[own] <= end[found])
        rows[own[inside]] = found[inside]
    return rows


def _communicators(events: CaptureTables) -> dict[str, list[Any]]:
    """The name, size and creation time of each communicator. Handles can be reused."""
    calls = events.sql(_SETUP_CALLS).to_pylist() if events.has("api_args") else []
    unique_ids = Counter(dict(call["arguments"]).get("commId") for call in calls)
    created: list[dict[str, Any]] = []
    current: dict[str | None, dict[str, Any]] = {}
    splits: Counter[str | None] = Counter()
    for call in calls:
        arguments = dict(call["arguments"])
        handle, name, since = arguments.get("newcomm") or arguments.get("comm"), None, 0
        if call["name"] == "ncclCommCount" and handle in current:
            current[handle]["sizes"] = current[handle]["sizes"] or _size(arguments.get("count"))
            continue
        if call["name"] == "ncclCommSplit":
            # Every rank of the parent makes the same splits, in the same order.
            since = call["start_ns"]
            if parent := current.get(arguments.get("comm"), {}).get("names"):
                splits[parent] += 1
                name = f"{parent}/{splits[parent]}:{arguments.get('color')}"
        elif call["name"] != "ncclCommCount":
            since, unique_id = call["start_ns"], arguments.get("commId") or ""
            if _UNIQUE_ID.fullmatch(unique_id) and unique_ids[unique_id] == 1:
                name = hashlib.sha256(unique_id.encode()).hexdigest()[:12]
        size = _size(arguments.get("nranks") or arguments.get("count"))
        current[handle] = {"handles": handle, "since": since, "names": name, "sizes": size}
        created.append(current[handle])
    return {key: [row[key] for row in created] for key in ("handles", "since", "names", "sizes")}


def _size(text: str | None) -> int | None:
    return int(text) if text and re.fullmatch("[1-9][0-9]{0,8}", text) else None
