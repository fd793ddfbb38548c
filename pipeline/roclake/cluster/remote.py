"""What is sent to a Dask worker. The scheduler unpickles it too, so this imports little."""

import pickle
import sys
from dataclasses import dataclass, field
from functools import lru_cache
from importlib import metadata
from typing import Any, Protocol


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
    """A function, its task and the settings. A worker checks its versions before it unpickles."""

    versions: str
    # Dask logs a failed task's arguments, and the settings hold credentials.
    settings: bytes = field(repr=False)
    call: bytes = field(repr=False)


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


def run(pickled: PickledCall) -> bytes | str:
    """The pickled result; or this worker's versions, if they are not the submitter's."""
    if pickled.versions != own_versions():
        return str(own_versions())
    function, task = pickle.loads(pickled.call)
    return pickle.dumps(function(task, _unpickle_settings(pickled.settings)))
