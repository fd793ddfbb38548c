"""Temporary local folders for uploads, downloads and DuckDB's spill files.

A folder is locked while it is in use, so an unlocked one was left by a killed process.
"""

import fcntl
import os
import shutil
import socket
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache

from roclake.settings import Settings
from roclake.support.full_disk import writing_to


@contextmanager
def scratch_folder(settings: Settings) -> Iterator[str]:
    parent = _parent(settings.scratch)
    os.makedirs(parent, exist_ok=True)
    _clear_once(parent)
    folder, lock = _new_locked_folder(parent)
    try:
        with writing_to(parent, folder):
            yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        os.close(lock)


def spill_folder(settings: Settings) -> str:
    """A path for DuckDB's spill files. DuckDB creates it, so it has a pid in place of a lock."""
    name = f"{_prefix('spill')}{os.getpid()}-{uuid.uuid4().hex}"
    return os.path.join(_parent(settings.scratch), name)


def clear_abandoned(scratch: str | None) -> None:
    """Delete what killed processes of this host left in the scratch space."""
    parent, locked, spill = _parent(scratch), _prefix("scratch"), _prefix("spill")
    with suppress(OSError):
        for name in os.listdir(parent):
            with suppress(OSError, ValueError):
                if name.startswith(locked):
                    _clear_unless_locked(os.path.join(parent, name))
                elif name.startswith(spill) and _has_ended(int(name[len(spill) :].split("-")[0])):
                    shutil.rmtree(os.path.join(parent, name))


def _clear_unless_locked(folder: str) -> None:
    lock = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        shutil.rmtree(folder)
    finally:
        os.close(lock)


def _has_ended(pid: int) -> bool:
    import psutil

    return not psutil.pid_exists(pid)


_clear_once = cache(clear_abandoned)


def _new_locked_folder(parent: str) -> tuple[str, int]:
    while True:
        folder = tempfile.mkdtemp(prefix=_prefix("scratch"), dir=parent)
        # Until it is locked, another process may delete it as abandoned.
        with suppress(FileNotFoundError):
            lock = os.open(folder, os.O_RDONLY)
            with suppress(OSError):  # without locks, no other process deletes it
                fcntl.flock(lock, fcntl.LOCK_EX)
            if os.path.isdir(folder):
                return folder, lock
            os.close(lock)


def _parent(scratch: str | None) -> str:
    return os.path.abspath(os.path.expanduser(scratch or tempfile.gettempdir()))


def _prefix(kind: str) -> str:
    # On a shared filesystem, a lock may be seen only on the host that took it.
    return f"roclake-{kind}-{socket.gethostname()}+"
