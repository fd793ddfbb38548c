"""Hands jobs to a cluster, a few at a time, and sees each one to an outcome.

Dask blames a worker's death on every task that the worker held. Such jobs are set aside, and
afterwards each runs with nothing else in flight, so that only the true cause is reported.
"""

import logging
import pickle
import time
import uuid
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from queue import Empty, SimpleQueue
from urllib.parse import urlsplit

from distributed import Future, KilledWorker

from roclake.cluster import remote
from roclake.cluster.connect import Cluster, ClusterError, mismatch, settings_for_workers
from roclake.ingest.outcome import Outcome
from roclake.ingest.worker import Job, deferred
from roclake.settings import Settings
from roclake.storage.locations import is_s3
from roclake.storage.scratch import clear_abandoned

log = logging.getLogger(__name__)

Task = Future[bytes | str]
Finished = tuple[Job, list[Outcome]]

IN_FLIGHT_PER_THREAD = 3
_LOOK_EVERY_SECONDS = 1.0
_CLEAR_SECONDS = 30


class Dispatch:
    def __init__(self, cluster: Cluster, jobs: Sequence[Job], settings: Settings) -> None:
        self._cluster, self._settings = cluster, settings
        self._waiting = deque(sorted(jobs, key=lambda job: -job.unit.size))
        self._suspects: deque[Job] = deque()
        self._running: dict[Task, Job] = {}
        self._done: SimpleQueue[Task] = SimpleQueue()
        self._remote_source = next((j.unit.location for j in jobs if is_s3(j.unit.location)), "")
        self._is_isolating = False
        self._name, self._submitted = uuid.uuid4().hex, 0
        self._threads, self._packed_settings = 0, b""
        self._looked, self._had_workers = float("-inf"), time.monotonic()

    def run(self) -> Iterator[Finished]:
        """Each job with its outcomes. If the cluster is lost, those that remain are deferred."""
        self._warn_of_open_secrets()
        try:
            while self._remaining:
                self._look_at_cluster()
                self._submit()
                yield from self._collect()
            if self._is_isolating:
                self._clear_scratch()
        except ClusterError as error:
            for job in (*self._running.values(), *self._waiting, *self._suspects):
                yield job, [deferred(job, f"{error.source}: {error.cause}", error.remedy)]

    @property
    def _remaining(self) -> int:
        return len(self._waiting) + len(self._running) + len(self._suspects)

    def _warn_of_open_secrets(self) -> None:
        address = urlsplit(self._cluster.client.scheduler.address)
        is_private = address.scheme == "tls" or address.hostname in (
            "127.0.0.1",
            "localhost",
            "::1",
        )
        uses_s3 = self._remote_source or is_s3(self._settings.lake)
        if uses_s3 and self._settings.cluster.send_credentials and not is_private:
            log.warning(
                "%s: S3 credentials go to the workers unencrypted. Use a tls:// scheduler, or "
                "give workers their own and set cluster.send_credentials to false.",
                self._cluster.name,
            )

    def _look_at_cluster(self) -> None:
        if (now := time.monotonic()) - self._looked < _LOOK_EVERY_SECONDS:
            return
        self._looked = now
        if self._cluster.client.status != "running":
            raise self._lost()
        try:
            self._threads = self._cluster.threads()
        except (OSError, CancelledError):
            raise self._lost() from None
        if self._threads:
            self._had_workers = now
        elif now - self._had_workers > (limit := self._settings.cluster.wait_seconds):
            raise ClusterError(
                self._cluster.name,
                f"it has had no worker for {limit:g} s",
                "Start workers, or raise cluster.wait_seconds; the next run tries again",
            )
        self._cluster.tend(1 if self._is_isolating else self._remaining)
        # Packed anew each time, since temporary credentials may not last the night.
        sent = settings_for_workers(self._settings, self._remote_source)
        self._packed_settings = pickle.dumps(sent)

    def _submit(self) -> None:
        self._is_isolating |= not (self._waiting or self._running)
        if self._is_isolating:
            queue, limit = self._suspects, 1
        else:
            # A cluster that grows on demand needs to see some, even while it has no worker.
            queue, limit = self._waiting, IN_FLIGHT_PER_THREAD * max(self._threads, 1)
        while queue and len(self._running) < limit:
            self._submitted += 1
            parcel = remote.Parcel(
                remote.own_versions(), self._packed_settings, pickle.dumps(queue[0])
            )
            try:
                future = self._cluster.client.submit(
                    remote.ingest,
                    parcel,
                    key=f"roclake-{self._name}{self._submitted:08x}",
                    priority=-self._submitted,
                )
            except Exception:
                if self._cluster.client.status == "running":
                    raise
                raise self._lost() from None
            self._running[future] = queue.popleft()
            future.add_done_callback(self._done.put)

    def _collect(self) -> Iterator[Finished]:
        futures = []
        with suppress(Empty):
            futures.append(self._done.get(timeout=_LOOK_EVERY_SECONDS))
            while True:
                futures.append(self._done.get_nowait())
        for future in futures:
            job = self._running[future]
            outcomes = self._outcomes(future, job)
            del self._running[future]
            future.release()
            if outcomes is None:
                self._suspects.append(job)
            else:
                yield job, outcomes

    def _outcomes(self, future: Task, job: Job) -> list[Outcome] | None:
        """None if the job is to be tried again, alone."""
        try:
            result = future.result(timeout=self._settings.cluster.connect_seconds)
        except Exception as error:
            return self._failed(future, job, error)
        if isinstance(result, str):
            raise mismatch(self._cluster.name, "a worker", result)
        return list(pickle.loads(result))

    def _failed(self, future: Task, job: Job, error: Exception) -> list[Outcome] | None:
        if future.cancelled() or self._cluster.client.status != "running":
            raise self._lost() from None
        if isinstance(error, KilledWorker):
            cause = "it killed its worker, even with no other capture in flight"
            remedy = "Give workers more memory, or see their logs; the next run tries again"
        else:
            cause = f"its worker failed ({type(error).__name__}: {error})"
            remedy = "See the worker's log; the next run tries again"
        may_be_a_bystander = isinstance(error, KilledWorker) or future.status != "error"
        if may_be_a_bystander and not self._is_isolating:
            return None
        return [deferred(job, cause, remedy)]

    def _clear_scratch(self) -> None:
        """A worker that takes a dead one's place clears up at its first job, if it gets one."""
        client = self._cluster.client
        with suppress(OSError, CancelledError):
            client.wait_for_workers(1, timeout=_CLEAR_SECONDS)
            client.run(clear_abandoned, self._settings.scratch, on_error="ignore")

    def _lost(self) -> ClusterError:
        return ClusterError(
            self._cluster.name,
            "the scheduler was lost",
            "Start it again; the next run takes up what is left",
        )
