"""Submits tasks to a cluster, a few at a time, and gets a result or a reason for each.

A future costs the scheduler more than some tasks cost a worker, so it holds a batch of small ones.
When a worker dies, Dask fails every batch that it held. Their tasks are retried one at a time at
the end, so that only the task that kills its worker is reported.
"""

import logging
import math
import pickle
import time
import uuid
from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from itertools import accumulate, chain, islice
from queue import Empty, SimpleQueue
from typing import Generic, TypeVar
from urllib.parse import urlsplit

from distributed import Future, KilledWorker

from roclake.cluster import remote
from roclake.cluster.client import Cluster, ClusterError, version_mismatch
from roclake.cluster.connect import settings_for_workers
from roclake.settings import Settings
from roclake.storage.locations import is_s3
from roclake.storage.scratch import clear_abandoned
from roclake.support.errors import CaptureDeferred, RoclakeError

log = logging.getLogger(__name__)

T = TypeVar("T", bound=remote.Task)
R = TypeVar("R")

_Future = Future[list[bytes] | str]

IN_FLIGHT_PER_THREAD = 3
BATCH_TASKS = 16
BATCH_BYTES = 16 * 2**20
_POLL_SECONDS = 1.0
_CLEAR_SECONDS = 30


class TaskQueue(Generic[T, R]):
    def __init__(
        self,
        cluster: Cluster,
        function: Callable[[T, Settings], R],
        tasks: Sequence[T],
        settings: Settings,
        largest_first: bool = True,
    ) -> None:
        self._cluster, self._function, self._settings = cluster, function, settings
        self._waiting = deque(
            sorted(tasks, key=lambda task: -task.size) if largest_first else tasks
        )
        self._suspects: deque[T] = deque()
        self._running: dict[_Future, list[T]] = {}
        self._done: SimpleQueue[_Future] = SimpleQueue()
        self._remaining = len(tasks)
        self._remote_source = next((task.location for task in tasks if is_s3(task.location)), "")
        self._is_isolating = False
        self._name, self._submitted = uuid.uuid4().hex, 0
        self._threads, self._pickled_settings = 0, b""
        self._polled, self._had_workers = float("-inf"), time.monotonic()

    def run(self) -> Iterator[tuple[T, R | RoclakeError]]:
        """Each task with its result. If the cluster is lost, the remaining tasks are deferred."""
        self._warn_of_unencrypted_credentials()
        try:
            while self._remaining:
                self._poll_cluster()
                self._submit()
                for finished in self._collect():
                    self._remaining -= 1
                    yield finished
            if self._is_isolating:
                self._clear_scratch()
        except ClusterError as error:
            cause = f"{error.source}: {error.cause}"
            for task in chain(*self._running.values(), self._waiting, self._suspects):
                yield task, CaptureDeferred(task.location, cause, error.remedy)

    def _warn_of_unencrypted_credentials(self) -> None:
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

    def _poll_cluster(self) -> None:
        if (now := time.monotonic()) - self._polled < _POLL_SECONDS:
            return
        self._polled = now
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
        self._cluster.scale(1 if self._is_isolating else self._remaining)
        # Pickled again each time, since temporary credentials may expire during the night.
        sent = settings_for_workers(self._settings, self._remote_source)
        self._pickled_settings = pickle.dumps(sent)

    def _submit(self) -> None:
        self._is_isolating |= not (self._waiting or self._running)
        if self._is_isolating:
            queue, limit = self._suspects, 1
        else:
            # An adaptive cluster needs pending tasks before it starts its first worker.
            queue, limit = self._waiting, IN_FLIGHT_PER_THREAD * max(self._threads, 1)
        while queue and len(self._running) < limit:
            self._submitted += 1
            batch = [queue[0]] if self._is_isolating else self._next_batch()
            call = pickle.dumps((self._function, batch))
            try:
                future = self._cluster.client.submit(
                    remote.run,
                    remote.PickledCall(remote.own_versions(), self._pickled_settings, call),
                    key=f"roclake-{self._name}{self._submitted:08x}",
                    priority=-self._submitted,
                )
            except Exception:
                if self._cluster.client.status == "running":
                    raise
                raise self._lost() from None
            self._running[future] = [queue.popleft() for _ in batch]
            future.add_done_callback(self._done.put)

    def _next_batch(self) -> list[T]:
        """At most an even share of the remaining tasks, so that every thread gets some."""
        share = math.ceil(self._remaining / self._threads) if self._threads else 1
        tasks = list(islice(self._waiting, min(share, BATCH_TASKS)))
        fitting = bisect_right(list(accumulate(task.size for task in tasks)), BATCH_BYTES)
        return tasks[: max(fitting, 1)]

    def _collect(self) -> Iterator[tuple[T, R | RoclakeError]]:
        futures = []
        with suppress(Empty):
            futures.append(self._done.get(timeout=_POLL_SECONDS))
            while True:
                futures.append(self._done.get_nowait())
        for future in futures:
            finished = self._finished(future, self._running[future])
            del self._running[future]
            future.release()
            yield from finished

    def _finished(self, future: _Future, batch: list[T]) -> list[tuple[T, R | RoclakeError]]:
        """The tasks of a batch that have a result. The others are queued again."""
        try:
            pickled = future.result(timeout=self._settings.cluster.connect_seconds)
        except Exception as error:
            if future.cancelled() or self._cluster.client.status != "running":
                raise self._lost() from None
            is_killed = isinstance(error, KilledWorker)
            may_be_innocent = len(batch) > 1 or is_killed or future.status != "error"
            if may_be_innocent and not self._is_isolating:
                self._suspects += batch
                return []
            [task] = batch
            reason = f"{type(error).__name__}: {error}"
            return [(task, _killed_worker(task) if is_killed else _failed(task, reason))]
        if isinstance(pickled, str):
            raise version_mismatch(self._cluster.name, "a worker", pickled)
        self._waiting.extendleft(reversed(batch[len(pickled) :]))
        return [
            (task, _failed(task, result.error) if isinstance(result, remote.Failure) else result)
            for task, result in zip(batch, map(pickle.loads, pickled), strict=False)
        ]

    def _clear_scratch(self) -> None:
        """Delete the scratch files that dead workers left."""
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


def _killed_worker(task: remote.Task) -> CaptureDeferred:
    return CaptureDeferred(
        task.location,
        "it killed its worker, even with no other capture in flight",
        "Give workers more memory, or see their logs; the next run tries again",
    )


def _failed(task: remote.Task, error: str) -> CaptureDeferred:
    remedy = "See the worker's log; the next run tries again"
    return CaptureDeferred(task.location, f"its worker failed ({error})", remedy)
