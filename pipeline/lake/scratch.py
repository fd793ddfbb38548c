"""Local space for files on their way into or out of the lake.

A folder is locked for as long as it is in use, so one that a killed process left can be told
from the others, and cleared.
"""

import fcntl
import os
import shutil
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache

from pipeline.model.settings import Settings


@contextmanager
def scratch_folder(settings: Settings) -> Iterator[str]:
    parent = _parent(settings.scratch)
    os.makedirs(parent, exist_ok=True)
    _clear_once(parent)
    folder, lock = _new_locked_folder(parent)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        os.close(lock)


def clear_abandoned(scratch: str | None) -> None:
    """Delete what killed processes of this host left in the scratch space."""
    with suppress(OSError), os.scandir(_parent(scratch)) as entries:
        for folder in [entry.path for entry in entries if entry.name.startswith(_prefix())]:
            with suppress(OSError):
                lock = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(folder)
                finally:
                    os.close(lock)


_clear_once = cache(clear_abandoned)


def _new_locked_folder(parent: str) -> tuple[str, int]:
    while True:
        folder = tempfile.mkdtemp(prefix=_prefix(), dir=parent)
        # Until it is locked, another process may take it for abandoned.
        with suppress(FileNotFoundError):
            lock = os.open(folder, os.O_RDONLY)
            with suppress(OSError):  # where nobody can lock it, nobody clears it
                fcntl.flock(lock, fcntl.LOCK_EX)
            if os.path.isdir(folder):
                return folder, lock
            os.close(lock)


def _parent(scratch: str | None) -> str:
    return os.path.abspath(os.path.expanduser(scratch or tempfile.gettempdir()))


def _prefix() -> str:
    # On a shared filesystem, a lock may be seen only on the host that took it.
    return f"roclake-scratch-{socket.gethostname()}+"
