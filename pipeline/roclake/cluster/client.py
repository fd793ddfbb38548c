"""A connection to a Dask cluster, and a scheduler in this process."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import dask
from distributed import Client, LocalCluster

from roclake.cluster.interrupts import interrupts_postponed
from roclake.cluster.remote import own_versions
from roclake.support.errors import RoclakeError

_OWN_CLUSTER = {
    # A task is retried after one worker's death. After a second, the submitter runs it alone.
    "distributed.scheduler.allowed-failures": 1,
    # A task's memory is its own, so spilling or pausing the worker would free none.
    "distributed.worker.memory.target": False,
    "distributed.worker.memory.spill": False,
    "distributed.worker.memory.pause": False,
    "distributed.worker.profile.enabled": False,
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
}
_NO_DASHBOARD = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}


class ClusterError(RoclakeError):
    """The scheduler or its workers cannot be used."""


class Cluster:
    def __init__(self, client: Client, name: str) -> None:
        self.client, self.name = client, name

    def threads(self) -> int:
        """How many tasks the present workers can run at once."""
        return int(self.client.scheduler_info(n_workers=0)["total_threads"])

    def scale(self, remaining: int) -> None:
        """Called every few seconds with the number of unfinished tasks."""


@contextmanager
def own_scheduler(**options: Any) -> Iterator[Client]:
    """A scheduler in this process, which serves no web page."""
    stack = ExitStack()
    try:
        with interrupts_postponed():
            stack.enter_context(dask.config.set(_OWN_CLUSTER))
            cluster = LocalCluster(
                dashboard_address=None,
                scheduler_kwargs=_NO_DASHBOARD,
                silence_logs=logging.CRITICAL,
                **options,
            )
            stack.enter_context(cluster)
            client = stack.enter_context(Client(cluster, set_as_default=False))
        yield client
    finally:
        with interrupts_postponed():
            stack.close()


def version_mismatch(cluster: str, who: str, versions: str) -> ClusterError:
    return ClusterError(
        cluster,
        f"{who} has {versions}, but this machine has {own_versions()}",
        "Install the same versions on the submitter, the scheduler and every worker",
    )
