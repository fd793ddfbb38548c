"""Atomic writes of local files and folders: a reader sees the old content or the new, never a part.

`atomic_file` writes one file through a temporary file and an atomic rename. `staged` is for a
user's output: it also takes a folder, creates the parents and cleans up after killed writers.
"""

import fcntl
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from roclake.support.errors import RoclakeError
from roclake.support.full_disk import writing_to

OWNER_AND_GROUP = 0o660  # raw copies can hold secrets
TEMPORARY_NAME = r"\.[0-9a-f]{32}\.tmp"
"""A regular expression for the results of `temporary_name`."""
_PATTERN = ".roclake-{}.partial"


def temporary_name() -> str:
    """A unique hidden file name. In a lake, listings skip it and `vacuum` deletes leftovers."""
    return f".{uuid.uuid4().hex}.tmp"


@contextmanager
def temporary_beside(target: Path) -> Iterator[Path]:
    """An unused path in the folder of `target`, deleted at the end of the block."""
    temporary = target.with_name(temporary_name())
    try:
        with writing_to(target, temporary):
            yield temporary
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def atomic_file(target: Path, *, replace: bool = True) -> Iterator[Path]:
    """Yield a temporary path, then fsync the file written there and rename it to `target`.

    Without `replace`, an existing target raises FileExistsError. The folder is not synced.
    """
    with temporary_beside(target) as temporary:
        yield temporary
        fsync(temporary)
        if replace:
            os.replace(temporary, target)
        else:
            os.link(temporary, target)


def write_atomically(target: Path, data: bytes, *, mode: int | None = None) -> None:
    """Replace a file that can be generated again, and so needs no fsync. `mode` ignores umask."""
    with temporary_beside(target) as temporary:
        temporary.write_bytes(data)
        if mode is not None:
            with suppress(PermissionError):  # some filesystems have no modes
                temporary.chmod(mode)
        os.replace(temporary, target)


@contextmanager
def staged(target: Path, *, replace: bool = False) -> Iterator[Path]:
    """Yield a temporary path, then fsync the file or folder made there and move it to `target`."""
    new_folders = [folder for folder in target.parents if not folder.exists()]
    target.parent.mkdir(parents=True, exist_ok=True)
    _clear_abandoned(target.parent)
    folder = target.parent / _PATTERN.format(uuid.uuid4().hex[:16])
    folder.mkdir()
    try:
        with writing_to(target, folder), (folder / "lock").open("wb") as lock:
            with suppress(OSError):  # not every filesystem has locks
                fcntl.flock(lock, fcntl.LOCK_EX)
            yield folder / "new"
            _fsync_tree(folder / "new")
            # If locks are not shared between hosts, another writer may have deleted the folder.
            (folder / "lock").stat()
            move_into_place(folder / "new", target, replace)
        for path in (target, *new_folders):
            fsync(path.parent)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def is_taken(target: Path) -> bool:
    """Whether anything but an empty folder is at `target`."""
    return any(target.iterdir()) if target.is_dir() else os.path.lexists(target)


def create_file(path: Path, *, private: bool) -> int:
    path.parent.mkdir(parents=True, exist_ok=True)
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
    return os.open(path, flags, OWNER_AND_GROUP if private else 0o666)


def move_into_place(new: Path, target: Path, replace: bool) -> None:
    """Rename atomically. Without `replace`, an existing file is an error."""
    try:
        if new.is_dir() or replace:
            os.replace(new, target)
            return
        try:
            os.link(new, target)  # unlike a rename, it fails if another writer came first
        except OSError:
            if os.path.lexists(target):
                raise
            os.rename(new, target)  # a filesystem without hard links
    except OSError:
        if not is_taken(target):
            raise
        raise RoclakeError(
            str(target), "something else was put there meanwhile", "Choose another path"
        ) from None


def _clear_abandoned(parent: Path) -> None:
    """Delete the staging folders of killed writers. A running writer holds its lock."""
    for folder in parent.glob(_PATTERN.format("*")):
        with suppress(OSError), (folder / "lock").open("r+b") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if (folder / "new").exists():
                shutil.rmtree(folder.rename(parent / _PATTERN.format(uuid.uuid4().hex[:16])))


def _fsync_tree(top: Path) -> None:
    for parent, folders, files in os.walk(top):
        for name in (*files, *folders):
            fsync(Path(parent, name))
    fsync(top)


def fsync(path: str | Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
