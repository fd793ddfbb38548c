"""Separates jobs that were given the same `run` label, such as `nightly`, in `captures.run`."""

from collections import Counter
from collections.abc import Container, Sequence
from datetime import UTC, datetime
from itertools import groupby
from typing import NamedTuple

import duckdb
import pyarrow as pa

_MIN_GAP_SECONDS = 6 * 3600
"""The captures of one job may be spread out, but jobs of one name are at least this far apart."""
_SUSPICIOUS_SECONDS = 20 * 3600

# A job's id names one job, and a default name has the date in it. Copying resets a file's time, so
# that is evidence only together with a rank.
_CANDIDATES = f"""
WITH labelled AS (
    SELECT *, labels['run'] AS label FROM captures
    WHERE workload IN (SELECT unnest($workloads::VARCHAR[])) AND epoch(captured_at) > 0
        AND label_origins['run'] NOT IN ('scheduler', 'folder')
        AND (rank IS NOT NULL OR label_origins['captured_at'] <> 'file time')
    WINDOW run_label AS (PARTITION BY workload, labels['run'])
    QUALIFY epoch(max(captured_at) OVER run_label) - epoch(min(captured_at) OVER run_label)
        >= {_MIN_GAP_SECONDS}
), passes AS (
    SELECT capture_id, list_sort(list(DISTINCT counter_name)) AS counters
    FROM kernel_counters SEMI JOIN labelled USING (capture_id) WHERE NOT derived GROUP BY ALL
)
SELECT capture_id, workload, label, epoch(captured_at),
    hash(rank, details['stage'], counters, time_unit),
    if(format = 'kineto' AND host IS NOT NULL AND pid IS NOT NULL,
        concat(host, ':', pid), capture_id),
    if(rank IS NULL, coalesce(world_size, 1), 1)
FROM labelled LEFT JOIN passes USING (capture_id)
ORDER BY workload, label, captured_at, capture_id
"""


class _Capture(NamedTuple):
    capture_id: str
    workload: str
    label: str
    seconds: float
    role: int
    """Its rank, stage and set of counters, which one job has once."""
    process: str
    """Shared by the cycles of one PyTorch profiler."""
    processes_per_role: int
    """More than one where the ranks are unknown."""


def separate_runs(
    catalog: duckdb.DuckDBPyConnection, workloads: Sequence[str]
) -> dict[tuple[str, str], str]:
    """Set `captures.run` for these workloads. Returns notes, by workload and run."""
    chosen = {"workloads": list(workloads)}
    catalog.execute(
        "UPDATE captures SET run = labels['run'] "
        "WHERE run <> labels['run'] AND workload IN (SELECT unnest($workloads::VARCHAR[]))",
        chosen,
    )
    captures = [_Capture(*row) for row in catalog.execute(_CANDIDATES, chosen).fetchall()]
    notes: dict[tuple[str, str], str] = {}
    names: dict[str, str] = {}
    for (workload, label), same in groupby(captures, lambda one: (one.workload, one.label)):
        jobs = _jobs(list(same))
        for job in jobs:
            name = _dated(label, job, notes) if len(jobs) > 1 else label
            if len(jobs) > 1:
                names |= {capture.capture_id: name for capture in job}
                notes[workload, name] = (
                    f"Several jobs have the run label '{label}', so they were separated by date."
                )
            elif _may_be_several(job):
                notes[workload, name] = (
                    "It has captures of one rank from different days. If they are separate jobs, "
                    "give each its own run label."
                )
    if names:
        catalog.register("_names", pa.table({"id": list(names), "name": list(names.values())}))
        catalog.execute("UPDATE captures SET run = name FROM _names WHERE capture_id = id")
        catalog.unregister("_names")
    return notes


def _jobs(captures: Sequence[_Capture]) -> list[list[_Capture]]:
    """After a long gap, a new job starts if another process repeats a role of the last one."""
    bursts = [[captures[0]]]
    for capture in captures[1:]:
        if capture.seconds - bursts[-1][-1].seconds >= _MIN_GAP_SECONDS:
            bursts.append([])
        bursts[-1].append(capture)
    jobs = [bursts[0]]
    for burst in bursts[1:]:
        known = {(capture.role, capture.process) for capture in jobs[-1]}
        filled = Counter(role for role, _ in known)
        if any(
            (one.role, one.process) not in known and filled[one.role] >= one.processes_per_role
            for one in burst
        ):
            jobs.append([])
        jobs[-1] += burst
    return jobs


def _may_be_several(job: Sequence[_Capture]) -> bool:
    first: dict[int, float] = {}
    return any(
        one.seconds - first.setdefault(one.role, one.seconds) >= _SUSPICIOUS_SECONDS
        for one in job
        if one.processes_per_role == 1
    )


def _dated(label: str, job: Sequence[_Capture], taken: Container[tuple[str, str]]) -> str:
    """A day's later jobs have the time in their name too."""
    start = datetime.fromtimestamp(job[0].seconds, UTC)
    name = f"{label}@{start:%Y-%m-%d}"
    return f"{name}T{start:%H%M}" if (job[0].workload, name) in taken else name
