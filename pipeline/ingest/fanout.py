"""Runs jobs in this process or on Dask workers."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import TYPE_CHECKING, Any

from pipeline.ingest.outcome import Outcome, failure
from pipeline.ingest.worker import Job, run_job
from pipeline.model.errors import CaptureDeferred
from pipeline.model.settings import Settings

if TYPE_CHECKING:
    from distributed import Client

# Below this much work, starting a cluster takes longer than doing it here.
_FEW_JOBS = 64
_FEW_BYTES = 256 * 2**20
_IN_FLIGHT_PER_THREAD = 4


def default_workers(jobs: Sequence[Job]) -> int:
    return max(1, min(len(jobs), os.cpu_count() or 1))


def run_jobs(jobs: Sequence[Job], settings: Settings) -> Iterator[tuple[Job, list[Outcome]]]:
    """Each job with its outcomes, as they finish."""
    is_small = len(jobs) < _FEW_JOBS and sum(job.unit.size for job in jobs) < _FEW_BYTES
    unasked = settings.workers is None and (is_small or len(jobs) == 1)
    if not jobs or (not settings.scheduler and (settings.workers == 0 or unasked)):
        yield from ((job, run_job(job, settings)) for job in jobs)
        return
    with _client(jobs, settings) as client:
        yield from _on_cluster(client, jobs, settings)


@contextmanager
def _client(jobs: Sequence[Job], settings: Settings) -> Iterator["Client"]:
    from distributed import Client, LocalCluster

    if settings.scheduler:
        with Client(settings.scheduler, set_as_default=False) as client:
            yield client
        return
    with (
        LocalCluster(
            n_workers=min(settings.workers or default_workers(jobs), len(jobs)),
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            silence_logs=logging.CRITICAL,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def _on_cluster(
    client: "Client", jobs: Sequence[Job], settings: Settings
) -> Iterator[tuple[Job, list[Outcome]]]:
    from distributed import as_completed

    waiting = iter(sorted(jobs, key=lambda job: -job.unit.size))
    running: dict[Any, Job] = {}
    finished = as_completed(loop=client.loop)

    def submit(count: int) -> None:
        for job in islice(waiting, count):
            future = client.submit(run_job, job, settings, pure=False)
            running[future] = job
            finished.add(future)

    submit(_IN_FLIGHT_PER_THREAD * max(1, sum(client.nthreads().values())))
    for future in finished:
        job = running.pop(future)
        try:
            outcomes = future.result()
        except Exception as error:
            problem = CaptureDeferred(
                job.unit.location,
                f"its worker failed ({type(error).__name__})",
                "Check the workers' memory and logs; the next run tries again",
            )
            outcomes = [failure(job.unit.location, problem, job.unit.format)]
        submit(1)
        yield job, outcomes
