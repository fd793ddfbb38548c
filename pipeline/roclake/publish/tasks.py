"""Runs a publish's larger work on the cluster, with the catalog's rows that each task needs."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from roclake.cluster.remote import Task
from roclake.cluster.runner import run_tasks
from roclake.lake.engine import literal
from roclake.settings import Settings
from roclake.storage.locations import absolute
from roclake.support.errors import RoclakeError

log = logging.getLogger(__name__)

T = TypeVar("T", bound=Task)
R = TypeVar("R")

MIN_CLUSTER_BYTES = 64 * 2**20
"""Less work than this is done sooner here, even if the settings name a cluster."""


@dataclass(frozen=True)
class TaskRows:
    """Parquet files by table. They stay on the submitter's disk until their task is sent."""

    files: Mapping[str, Sequence[Path | bytes]]

    def tables(self) -> Iterator[tuple[str, pa.Table]]:
        """Those that have any rows."""
        for name, files in self._contents().items():
            if files:
                yield (
                    name,
                    pa.concat_tables(pq.ParquetFile(pa.BufferReader(f)).read() for f in files),
                )

    def __reduce__(self) -> tuple[Any, ...]:
        return TaskRows, (self._contents(),)

    def _contents(self) -> dict[str, list[bytes]]:
        return {
            name: [file.read_bytes() if isinstance(file, Path) else file for file in files]
            for name, files in self.files.items()
        }


def split_rows(
    catalog: duckdb.DuckDBPyConnection, queries: Mapping[str, str], folder: Path
) -> Callable[[object], TaskRows]:
    """Run each query once, and return a look-up of its rows by their column `task`."""
    for name, query in queries.items():
        target = literal(str(folder / name))
        catalog.execute(f"COPY ({query}) TO {target} (FORMAT parquet, PARTITION_BY task)")
    return lambda task: TaskRows(
        {name: sorted((folder / name / f"task={task}").glob("*.parquet")) for name in queries}
    )


def run_all(
    function: Callable[[T, Settings], R], tasks: Sequence[T], settings: Settings
) -> Iterator[tuple[T, R]]:
    """Each task with its result. What the cluster fails to do is done in this process."""
    settings = settings.model_copy(update={"lake": absolute(settings.lake)})
    left = {task.location: task for task in tasks}
    failure: RoclakeError | None = None
    if sum(task.size for task in tasks) >= MIN_CLUSTER_BYTES:
        try:
            for task, result in run_tasks(function, tasks, settings):
                if isinstance(result, RoclakeError):
                    failure = result
                else:
                    yield left.pop(task.location), result
        except RoclakeError as error:
            failure = error
    if failure:
        log.warning("Warning: publishing goes on without the cluster, as %s.", failure.cause)
    for task in left.values():
        yield task, function(task, settings)
