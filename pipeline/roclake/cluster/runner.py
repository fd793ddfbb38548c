"""Runs a function on many tasks, in this process or on Dask workers."""

import os
from collections.abc import Callable, Generator, Sequence
from typing import TypeVar

from roclake.cluster.remote import Task
from roclake.settings import Settings
from roclake.support.errors import RoclakeError

T = TypeVar("T", bound=Task)
R = TypeVar("R")

# Below this much work, starting a cluster takes longer than doing the work here.
_FEW_TASKS = 64
_FEW_BYTES = 256 * 2**20


def default_workers(tasks: Sequence[Task]) -> int:
    # In a batch job or a container, only some of the machine's cores are ours.
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, min(len(tasks), cores or 1))


def run_tasks(
    function: Callable[[T, Settings], R],
    tasks: Sequence[T],
    settings: Settings,
    *,
    largest_first: bool = True,
) -> Generator[tuple[T, R | RoclakeError], None, None]:
    """Each task as it finishes, with its result or with the reason why the cluster gave none."""
    is_small = len(tasks) < _FEW_TASKS and sum(task.size for task in tasks) < _FEW_BYTES
    needs_no_cluster = settings.workers is None and (is_small or len(tasks) == 1)
    if not tasks or (not settings.scheduler and (settings.workers == 0 or needs_no_cluster)):
        yield from ((task, function(task, settings)) for task in tasks)
        return
    from roclake.cluster.connect import open_cluster
    from roclake.cluster.scheduling import TaskQueue

    workers = min(settings.workers or default_workers(tasks), len(tasks))
    with open_cluster(settings, workers) as cluster:
        yield from TaskQueue(cluster, function, tasks, settings, largest_first).run()
