"""Runs detection for the changed workloads: in the draft if they are few, and else as tasks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import duckdb
import pyarrow as pa

from roclake.analysis.fleet import ranks
from roclake.analysis.fleet.refresh import BOOKKEEPING, RESULTS, batches, refresh_workloads
from roclake.lake.catalog import Draft, connect_to, stamps
from roclake.lake.catalog_schema import RESIDENT, create_schema
from roclake.lake.layout import store_of
from roclake.publish.tasks import TaskRows, run_all, split_rows
from roclake.schema.tables import traces
from roclake.schema.tables.table import Role
from roclake.settings import Settings
from roclake.storage.scratch import scratch_folder

_BYTES_A_CAPTURE = 8 * 1024
"""Detection for one capture takes about as long as ingesting this much."""
_ROLLUPS = [t.name for t in RESIDENT if t.role is Role.ROLLUP and t not in traces.TABLES]
_OF_TASKS = "SELECT task, t.* FROM {} t JOIN _task_captures USING (capture_id)"
_INPUTS = {
    **{name: _OF_TASKS.format(name) for name in ("captures", "_manifests", *_ROLLUPS)},
    "evidence": _OF_TASKS.format("evidence") + " WHERE collected",
    "_file_names": _OF_TASKS.format("_file_names") + " WHERE view_name = 'collective_calls'",
    **{
        name: f"SELECT task, t.* FROM {name} t JOIN _task_workloads USING (workload)"
        for name in ("quarantine", *RESULTS)
    },
    "_judged_regressions": "FROM _judged_regressions, (SELECT DISTINCT task FROM _task_workloads)",
}
_RUN_NAMES = "SELECT capture_id, run FROM {}captures WHERE workload IN (SELECT unnest(?))"
# All that a workload's results depend on, but for the settings.
_STATE = """
SELECT workload, count(*), sum(hash(key)) FROM (
    SELECT workload, concat_ws(' ', capture_id, m.revision, superseded) AS key
    FROM {0}.captures JOIN {0}._manifests m USING (capture_id)
    UNION ALL SELECT workload, concat_ws(' ', source, run) FROM {0}.quarantine
) GROUP BY workload
"""


@dataclass(frozen=True)
class Detection:
    workloads: list[str]
    rows: TaskRows
    size: int

    @property
    def location(self) -> str:
        return f"workload {self.workloads[0]}"


def detect(draft: Draft, settings: Settings, settings_stamp: str, sizes: Mapping[str, int]) -> None:
    """`sizes` gives the number of captures of each workload."""
    catalog = draft.sql
    if draft.has_lost and stamps(catalog, "lost")[2] == settings_stamp:
        reused = _reuse_results(catalog, list(sizes))
        sizes = {workload: size for workload, size in sizes.items() if workload not in reused}
    if len(groups := list(batches(sizes))) == 1:
        refresh_workloads(catalog, groups[0], settings.analysis)
    elif groups:
        with scratch_folder(settings) as folder:
            tasks = _tasks(catalog, groups, sizes, Path(folder))
            for task, results in run_all(detect_in_task, tasks, settings):
                _store_results(catalog, task.workloads, results)


def detect_in_task(task: Detection, settings: Settings) -> dict[str, pa.Table]:
    """Runs on a worker, in a catalog of only the task's workloads."""
    store = store_of(settings)
    with connect_to(store) as catalog:
        create_schema(catalog)
        catalog.execute(BOOKKEEPING)
        catalog.execute("UPDATE _lake SET root = ?", [store.root])
        for name, rows in task.rows.tables():
            catalog.from_arrow(rows).insert_into(name)
        refresh_workloads(catalog, task.workloads, settings.analysis)
        return _results(catalog, task.workloads)


def _tasks(
    catalog: duckdb.DuckDBPyConnection,
    groups: Sequence[list[str]],
    sizes: Mapping[str, int],
    folder: Path,
) -> list[Detection]:
    pairs = [{"workload": w, "task": n} for n, group in enumerate(groups) for w in group]
    catalog.register("_task_workloads", pa.Table.from_pylist(pairs))
    catalog.execute(
        "CREATE TEMP TABLE _task_captures AS "
        "SELECT capture_id, task FROM captures JOIN _task_workloads USING (workload)"
    )
    rows_of = split_rows(catalog, _INPUTS, folder)
    catalog.execute("DROP TABLE _task_captures")
    catalog.unregister("_task_workloads")
    return [
        Detection(group, rows_of(number), _BYTES_A_CAPTURE * sum(sizes[w] for w in group))
        for number, group in enumerate(groups)
    ]


def _reuse_results(catalog: duckdb.DuckDBPyConnection, workloads: list[str]) -> set[str]:
    """Take from the lost draft the results of the workloads that are as they were in it."""
    query = f"({_STATE.format('lake')}) INTERSECT ({_STATE.format('lost')})"
    same = {workload for workload, _, _ in catalog.execute(query).fetchall()}
    for some in batches(dict.fromkeys(sorted(same.intersection(workloads)), 100)):
        _store_results(catalog, some, _results(catalog, some, "lost."))
    return same


def _results(
    catalog: duckdb.DuckDBPyConnection, workloads: list[str], database: str = ""
) -> dict[str, pa.Table]:
    queries = {n: f"FROM {database}{n} WHERE workload IN (SELECT unnest(?))" for n in RESULTS}
    queries["captures"] = _RUN_NAMES.format(database)
    return {n: catalog.sql(sql, params=[workloads]).to_arrow_table() for n, sql in queries.items()}


def _store_results(
    catalog: duckdb.DuckDBPyConnection, workloads: list[str], results: Mapping[str, pa.Table]
) -> None:
    """`refresh` has already deleted the workloads' rows, except those that a task can reuse."""
    for table in ranks.TABLES:
        delete = f"DELETE FROM {table.name} WHERE workload IN (SELECT unnest(?))"
        catalog.execute(delete, [workloads])
    for name in RESULTS:
        if results[name].num_rows:
            catalog.from_arrow(results[name]).insert_into(name)
    catalog.register("_names", results["captures"])
    catalog.execute(
        "UPDATE captures c SET run = n.run FROM _names n "
        "WHERE c.capture_id = n.capture_id AND c.run <> n.run"
    )
    catalog.unregister("_names")
