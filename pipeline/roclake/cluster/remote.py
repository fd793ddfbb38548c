"""What is sent to a Dask worker. The scheduler unpickles it too, so this imports little."""

import logging
import pickle
import sys
import time
from dataclasses import dataclass, field
from functools import lru_cache
from importlib import metadata
from typing import Any, NamedTuple, Protocol

log = logging.getLogger("distributed.worker")

BATCH_SECONDS = 2.0
"""After this long, a worker starts no further task of its batch."""


class Task(Protocol):
    """A piece of work for one worker."""

    @property
    def location(self) -> str:
        """The source that it reads, which errors name."""

    @property
    def size(self) -> int:
        """Bytes to read. The largest tasks start first."""


@dataclass(frozen=True)
class PickledCall:
    """A function, its tasks and the settings. A worker checks its versions before it unpickles."""

    versions: str
    # Dask logs a failed task's arguments, and the settings hold credentials.
    settings: bytes = field(repr=False)
    call: bytes = field(repr=False)


class Failure(NamedTuple):
    """In place of a result: the exception that a task raised, as text."""

    error: str


def version_reporter() -> Any:
    """A function that returns the versions that must match. It runs where roclake is missing."""

    def versions() -> str:  # nested, so that it is pickled by value
        found = [f"Python {sys.version_info.major}.{sys.version_info.minor}"]
        for name in ("roclake", "distributed"):
            try:
                found.append(f"{name} {metadata.version(name)}")
            except metadata.PackageNotFoundError:
                found.append(f"no {name}")
        return ", ".join(found)

    return versions


own_versions = lru_cache(version_reporter())
_unpickle_settings = lru_cache(maxsize=4)(pickle.loads)


def run(pickled: PickledCall) -> list[bytes] | str:
    """The pickled results of the first tasks, or this worker's versions if they do not match.

    The submitter sends the remaining tasks again, so they go to whichever worker is free.
    """
    if pickled.versions != own_versions():
        return str(own_versions())
    function, tasks = pickle.loads(pickled.call)
    settings = _unpickle_settings(pickled.settings)
    results, deadline = [], time.monotonic() + BATCH_SECONDS
    for task in tasks:
        try:
            results.append(pickle.dumps(function(task, settings)))
        except Exception as error:
            log.exception("%s: its task failed", task.location)
            results.append(pickle.dumps(Failure(f"{type(error).__name__}: {error}")))
        if time.monotonic() > deadline:
            break
    return results
