"""Runs jobs in this process or on Dask workers."""

import os
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing

from roclake.ingest.outcome import Outcome
from roclake.ingest.worker import Job, run_job
from roclake.lake.layout import open_lake
from roclake.settings import Settings

# Below this much work, starting a cluster takes longer than doing it here.
_FEW_JOBS = 64
_FEW_BYTES = 256 * 2**20
_DEFERRALS_BEFORE_A_LOOK = 4


def default_workers(jobs: Sequence[Job]) -> int:
    # In a batch job or a container, only some of the machine's cores are ours.
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, min(len(jobs), cores or 1))


def run_jobs(jobs: Sequence[Job], settings: Settings) -> Iterator[tuple[Job, list[Outcome]]]:
    """Each job with its outcomes, as they finish. Raises LakeError if the lake goes away."""
    in_a_row = 0
    with closing(_finished(jobs, settings)) as finished:
        for job, outcomes in finished:
            yield job, outcomes
            in_a_row = in_a_row + 1 if any(o.status == "deferred" for o in outcomes) else 0
            # Without a store, every remaining job would sit out all of its retries.
            if (
                in_a_row >= _DEFERRALS_BEFORE_A_LOOK
                and in_a_row.bit_count() == 1
                and not job.preview
            ):
                open_lake(settings)


def _finished(
    jobs: Sequence[Job], settings: Settings
) -> Generator[tuple[Job, list[Outcome]], None, None]:
    is_small = len(jobs) < _FEW_JOBS and sum(job.unit.size for job in jobs) < _FEW_BYTES
    unasked = settings.workers is None and (is_small or len(jobs) == 1)
    if not jobs or (not settings.scheduler and (settings.workers == 0 or unasked)):
        yield from ((job, run_job(job, settings)) for job in jobs)
        return
    from roclake.cluster.connect import open_cluster
    from roclake.cluster.scheduling import Dispatch

    workers = min(settings.workers or default_workers(jobs), len(jobs))
    with open_cluster(settings, workers) as cluster:
        yield from Dispatch(cluster, jobs, settings).run()
