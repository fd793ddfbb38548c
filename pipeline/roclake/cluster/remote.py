"""What travels to a Dask worker. The scheduler unpickles it too, so this imports little."""

import pickle
import sys
from dataclasses import dataclass, field
from functools import lru_cache
from importlib import metadata
from typing import Any


@dataclass(frozen=True)
class Parcel:
    """A job and its settings, left packed until the worker knows that it can read them."""

    versions: str
    # Dask logs a failed task's arguments, and the settings hold credentials.
    settings: bytes = field(repr=False)
    job: bytes = field(repr=False)


def version_reporter() -> Any:
    """A function that names what must be the same on every side. It needs no roclake to run."""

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
_unpack_settings = lru_cache(maxsize=4)(pickle.loads)


def ingest(parcel: Parcel) -> bytes | str:
    """The job's outcomes, pickled; or this worker's versions, if they are not the submitter's."""
    if parcel.versions != own_versions():
        return str(own_versions())
    from roclake.ingest.worker import run_job

    return pickle.dumps(run_job(pickle.loads(parcel.job), _unpack_settings(parcel.settings)))
