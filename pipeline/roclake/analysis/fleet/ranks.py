"""Updates `collective_summary` and `stragglers`.

Both read every collective of a run from Parquet, so only changed runs are recomputed.
"""

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import duckdb
import pyarrow as pa

from roclake.analysis.fleet.collectives import GroupMember, groups_of, read_members, summarize
from roclake.analysis.fleet.history import CaptureSummary, Run, digest
from roclake.analysis.fleet.stragglers import compare_ranks
from roclake.schema.tables.collectives import COLLECTIVE_SUMMARY
from roclake.schema.tables.fleet import RUN, STRAGGLERS, WORKLOAD
from roclake.schema.tables.table import TEXT, Column, Role, Table
from roclake.settings.analysis import AnalysisSettings

Row = dict[str, Any]
RunKey = tuple[str, str]
Members = Mapping[str, Sequence[GroupMember]]

MATCHED_RUNS = Table(
    "_matched_runs",
    Role.CATALOG,
    "The runs whose ranks were compared.",
    (WORKLOAD, RUN, Column("signature", TEXT, "A hash of all that the result depends on.")),
)
TABLES = (STRAGGLERS, COLLECTIVE_SUMMARY, MATCHED_RUNS)

_PARQUET_BYTES_AT_ONCE = 4 * 2**20
_FILES = """
SELECT capture_id, path, size FROM _files WHERE view_name = 'collective_calls'
AND capture_id IN (SELECT capture_id FROM captures WHERE workload IN (SELECT unnest(?)))
"""


def compare_changed_runs(
    catalog: duckdb.DuckDBPyConnection,
    runs: Mapping[RunKey, Run],
    incomplete: Collection[RunKey],
    settings: AnalysisSettings,
) -> dict[str, list[Row]]:
    """Delete the outdated rows of the runs' workloads, and return the new ones by table."""
    workloads = sorted({workload for workload, _ in runs})
    files = {row[0]: row[1:] for row in catalog.execute(_FILES, [workloads]).fetchall()}
    files_of = {
        key: [files[c.capture_id] for c in run.captures if c.capture_id in files]
        for key, run in runs.items()
    }
    signatures = {
        key: digest(run.captures, key in incomplete, files_of[key])
        for key, run in runs.items()
        if len(run.captures) > 1 or files_of[key]
    }
    changed = _drop_outdated(catalog, workloads, signatures)
    rows: dict[str, list[Row]] = defaultdict(list)
    sizes = itertools.accumulate(sum(size for _, size in files_of[key]) for key in changed)
    for _, pairs in itertools.groupby(
        zip(changed, sizes, strict=True), lambda pair: pair[1] // _PARQUET_BYTES_AT_ONCE
    ):
        keys = [key for key, _ in pairs]
        members = read_members(catalog, [path for key in keys for path, _ in files_of[key]])
        for key in keys:
            place = {"workload": key[0], "run": key[1]}
            all_groups = []
            for ranks in _windows(runs[key], members):
                groups = groups_of(ranks, members)
                rows[STRAGGLERS.name] += compare_ranks(
                    ranks, groups, key not in incomplete, settings
                )
                all_groups += groups
            rows[COLLECTIVE_SUMMARY.name] += (place | row for row in summarize(all_groups))
            rows[MATCHED_RUNS.name].append(place | {"signature": signatures[key]})
    return rows


def _drop_outdated(
    catalog: duckdb.DuckDBPyConnection, workloads: Sequence[str], signatures: Mapping[RunKey, str]
) -> list[RunKey]:
    """Delete outdated rows, and return the runs to recompute."""
    query = f"FROM {MATCHED_RUNS.name} WHERE workload IN (SELECT unnest(?))"
    held = {row[:2]: row[2] for row in catalog.execute(query, [workloads]).fetchall()}
    if outdated := [key for key, signature in held.items() if signatures.get(key) != signature]:
        catalog.register("_outdated", pa.table(list(zip(*outdated, strict=True)), ["w", "r"]))
        for table in TABLES:
            catalog.execute(
                f"DELETE FROM {table.name} USING _outdated WHERE workload = w AND run = r"
            )
        catalog.unregister("_outdated")
    return [key for key, signature in signatures.items() if held.get(key) != signature]


def _windows(run: Run, members: Members) -> Iterator[list[CaptureSummary]]:
    """One capture of each rank, for each stage or profiler cycle that the run recorded."""
    by_stage: dict[str | None, dict[object, list[CaptureSummary]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for capture in run.captures:
        if capture.total_ns and capture.mode != "counters":
            rank = capture.process if capture.rank is None else capture.rank
            by_stage[capture.stage][rank].append(capture)
    for ranks in by_stage.values():
        cycles = [_cycles(captures, members) for captures in ranks.values()]
        if len({len(own) for own in cycles}) == 1:
            yield from map(list, zip(*cycles, strict=True))
        else:
            # Which cycle is missing is unknown, so none can be paired.
            yield from ([capture] for own in cycles for capture in own)


def _cycles(captures: Sequence[CaptureSummary], members: Members) -> list[CaptureSummary]:
    """The captures of a rank's busiest process. Child processes inherit the rank number."""
    busiest = max(captures, key=lambda capture: capture.total_ns or 0)
    own = (capture for capture in captures if capture.process == busiest.process)
    return sorted(
        own, key=lambda c: min((m.start[0] for m in members.get(c.capture_id, ())), default=0)
    )
