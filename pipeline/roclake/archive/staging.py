"""Builds a local file or folder out of sight, so that it appears whole or not at all."""

import fcntl
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from roclake.support.errors import RoclakeError

OWNER_AND_GROUP = 0o660  # raw copies can hold secrets
_PATTERN = ".roclake-{}.partial"


@contextmanager
def staged(target: Path, *, replace: bool = False) -> Iterator[Path]:
    """A free path beside `target`. What the block makes there is synced and then moved in."""
    new_folders = [folder for folder in target.parents if not folder.exists()]
    target.parent.mkdir(parents=True, exist_ok=True)
    _clear_abandoned(target.parent)
    folder = target.parent / _PATTERN.format(uuid.uuid4().hex[:16])
    folder.mkdir()
    try:
        with (folder / "lock").open("wb") as lock:
            with suppress(OSError):  # not every filesystem has locks
                fcntl.flock(lock, fcntl.LOCK_EX)
            yield folder / "new"
            _sync_tree(folder / "new")
            # Where locks are not shared between hosts, another writer may have cleared the folder.
            (folder / "lock").stat()
            _move_in(folder / "new", target, replace)
        for path in (target, *new_folders):
            _sync(path.parent)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def is_taken(target: Path) -> bool:
    """An empty folder is free to be filled."""
    return any(target.iterdir()) if target.is_dir() else os.path.lexists(target)


def create_file(path: Path, *, private: bool) -> int:
    path.parent.mkdir(parents=True, exist_ok=True)
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
    return os.open(path, flags, OWNER_AND_GROUP if private else 0o666)


def _move_in(new: Path, target: Path, replace: bool) -> None:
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
    """Delete what killed writers left. A living one holds its lock."""
    for folder in parent.glob(_PATTERN.format("*")):
        with suppress(OSError), (folder / "lock").open("r+b") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if (folder / "new").exists():
                shutil.rmtree(folder.rename(parent / _PATTERN.format(uuid.uuid4().hex[:16])))


def _sync_tree(top: Path) -> None:
    for parent, folders, files in os.walk(top):
        for name in (*files, *folders):
            _sync(Path(parent, name))
    _sync(top)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
