"""What a capture costs the submitter and the scheduler, with few workers and with many.

The workers are real Dask workers, all in one process, that answer at once with a typical outcome.
"""

import asyncio
import logging
import multiprocessing
import sys
import time
from unittest.mock import patch

import psutil

from roclake.cluster import scheduling
from roclake.ingest import worker
from roclake.ingest.outcome import Outcome
from roclake.ingest.run import Ingestion
from roclake.settings import Settings
from tests.benchmarks.harness import Row
from tests.support.processes import free_ports, running
from tests.support.rocprofv3 import Process

CAPTURES = 2000
FLEETS = (4, 256)
IDLE_SECONDS = 10


def run(work):
    for number in range(CAPTURES):
        Process(work / "inbox" / f"job{number}").kernels(["gemm"])
    for workers in FLEETS:
        idle_share, batched, single = _measure(work, workers)
        yield Row(
            f"{workers} idle workers",
            f"Submitter {batched[0]:.1f} ms, scheduler {batched[1]:.1f} ms; "
            f"1/{sum(single) / sum(batched):.1f} of a future for each ({sum(single):.1f} ms). "
            f"Idle scheduler: {idle_share:.1%} of a core",
            "a fifth",
            5 * sum(batched) <= sum(single),
        )


def _measure(work, workers):
    from distributed import Client

    [port] = free_ports(1)
    address = f"tcp://127.0.0.1:{port}"
    command = [sys.executable, "-m", "distributed.cli.dask_scheduler", "--host", "127.0.0.1"]
    command += ["--port", port, "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    fleet = multiprocessing.get_context("spawn").Process(target=_serve, args=(address, workers))
    with running(command, work / "log") as process:
        scheduler = psutil.Process(process.pid)
        fleet.start()
        try:
            with Client(address, timeout=120) as client:
                client.wait_for_workers(workers, timeout=600)
            before = _cpu_s(scheduler)
            time.sleep(IDLE_SECONDS)
            idle_share = (_cpu_s(scheduler) - before) / IDLE_SECONDS
            batched = _ms_a_capture(work, f"batched{workers}", address, scheduler)
            with patch.object(scheduling, "BATCH_TASKS", 1):
                single = _ms_a_capture(work, f"single{workers}", address, scheduler)
            return idle_share, batched, single
        finally:
            fleet.kill()
            fleet.join()


def _ms_a_capture(work, lake, address, scheduler):
    """The CPU time of the submitter, and of the scheduler."""
    ingestion = Ingestion([work / "inbox"], Settings(lake=str(work / lake), scheduler=address))
    ingestion.discover()
    before = time.process_time(), _cpu_s(scheduler)
    assert ingestion.execute().ingested == CAPTURES
    after = time.process_time(), _cpu_s(scheduler)
    return [1000 * (end - start) / CAPTURES for start, end in zip(before, after, strict=True)]


def _cpu_s(process):
    return sum(process.cpu_times()[:2])


def _answer(attempt, job, settings):
    labels = {"workload": "llama-70b", "run": "job-4711", "captured_at": "2026-03-14T02:00:00Z"}
    rows = dict.fromkeys(("agents", "dispatches", "api_calls", "memory_copies"), 200_000)
    return [Outcome(job.location, "ingested", "0" * 16, labels=labels, rows=rows)]


def _serve(address, count):
    import dask
    from distributed import Worker

    async def serve():
        options = {"nthreads": 1, "host": "127.0.0.1", "memory_limit": 0}
        workers = [
            await Worker(address, dashboard_address="127.0.0.1:0", **options) for _ in range(count)
        ]
        await workers[0].finished()

    worker._with_retry = _answer
    logging.disable(logging.CRITICAL)
    # These only spare this process, which stands in for many machines.
    quiet = {"admin.tick.interval": "10s", "admin.system-monitor.interval": "10s"}
    with dask.config.set({"distributed.worker.profile.enabled": False}):
        dask.config.set({f"distributed.{key}": value for key, value in quiet.items()})
        asyncio.run(serve())
