"""Submits tasks to a cluster, a few at a time, and gets a result or a reason for each.

When a worker dies, Dask fails every task that it held. Those tasks are retried one at a time at the
end, so that only the task that kills its worker is reported.
"""

import logging
import pickle
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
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

IN_FLIGHT_PER_THREAD = 3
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
        self._running: dict[Future[bytes | str], T] = {}
        self._done: SimpleQueue[Future[bytes | str]] = SimpleQueue()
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
                yield from self._collect()
            if self._is_isolating:
                self._clear_scratch()
        except ClusterError as error:
            cause = f"{error.source}: {error.cause}"
            for task in (*self._running.values(), *self._waiting, *self._suspects):
                yield task, CaptureDeferred(task.location, cause, error.remedy)

    @property
    def _remaining(self) -> int:
        return len(self._waiting) + len(self._running) + len(self._suspects)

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
            call = pickle.dumps((self._function, queue[0]))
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
            self._running[future] = queue.popleft()
            future.add_done_callback(self._done.put)

    def _collect(self) -> Iterator[tuple[T, R | RoclakeError]]:
        futures = []
        with suppress(Empty):
            futures.append(self._done.get(timeout=_POLL_SECONDS))
            while True:
                futures.append(self._done.get_nowait())
        for future in futures:
            task = self._running[future]
            result: R | RoclakeError | None
            try:
                pickled = future.result(timeout=self._settings.cluster.connect_seconds)
            except Exception as error:
                result = self._failure(future, task, error)
            else:
                if isinstance(pickled, str):
                    raise version_mismatch(self._cluster.name, "a worker", pickled)
                result = pickle.loads(pickled)
            del self._running[future]
            future.release()
            if result is None:
                self._suspects.append(task)
            else:
                yield task, result

    def _failure(
        self, future: Future[bytes | str], task: T, error: Exception
    ) -> RoclakeError | None:
        """None if the task is to be retried alone."""
        if future.cancelled() or self._cluster.client.status != "running":
            raise self._lost() from None
        if isinstance(error, KilledWorker):
            cause = "it killed its worker, even with no other capture in flight"
            remedy = "Give workers more memory, or see their logs; the next run tries again"
        else:
            cause = f"its worker failed ({type(error).__name__}: {error})"
            remedy = "See the worker's log; the next run tries again"
        may_be_innocent = isinstance(error, KilledWorker) or future.status != "error"
        if may_be_innocent and not self._is_isolating:
            return None
        return CaptureDeferred(task.location, cause, remedy)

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
