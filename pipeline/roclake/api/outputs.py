"""Checks where a command may write. A forbidden location is a usage error."""

import os
from pathlib import Path
from typing import NamedTuple

from roclake.archive.create import require_outside
from roclake.export.delivery import already_exists
from roclake.settings import Settings
from roclake.storage.locations import absolute, is_local, is_within
from roclake.support.errors import UsageError

_HEAD_BYTES = 4096


class FileSignature(NamedTuple):
    """Identifies a file that a command wrote earlier, and may therefore overwrite."""

    kind: str
    mark: bytes
    """Appears near the start of the file."""


def location_of(settings: Settings, out: str | Path, *, is_folder: bool) -> str:
    """The absolute path or URL of an output. `--force` does not skip these checks."""
    if str(out) == "-":
        raise UsageError("--out -", "it cannot write to standard output", "Give a path")
    require_outside(absolute(settings.lake), location := absolute(out))
    if is_local(location):
        _require_kind(Path(location), is_folder=is_folder)
    return location


def path_of(settings: Settings, out: str | Path, *, is_folder: bool) -> Path:
    """Like `location_of`, for an output that must be local."""
    if not is_local(location := location_of(settings, out, is_folder=is_folder)):
        cause = "it must be a local path"
        raise UsageError(location, cause, "Write it locally, then copy it there")
    return Path(location)


def is_inside_lake(settings: Settings, path: Path) -> bool:
    return is_within(str(path), absolute(settings.lake))


def must_replace(path: Path, own: FileSignature | None = None, *, force: bool) -> bool:
    """Whether the file exists. Raises if it may be the user's own, unless `force` is set."""
    _require_kind(path, is_folder=False)
    if not os.path.lexists(path):
        return False
    if not (force or (own and _is_own(path, own))):
        raise already_exists(str(path), own.kind if own else None)
    return True


def _is_own(path: Path, own: FileSignature) -> bool:
    """An empty file, such as `mktemp` creates, is safe to overwrite."""
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    return not head or own.mark in head


def _require_kind(path: Path, *, is_folder: bool) -> None:
    nearest = next(place for place in (path, *path.parents) if place.exists())
    needed = "a folder" if is_folder or nearest != path else "a file"
    found = "a special file"
    if nearest.is_dir():
        found = "a folder"
    elif nearest.is_file():
        found = "a file"
    if found != needed:
        cause = f"it is {found}, where {needed} is needed"
        raise UsageError(str(nearest), cause, "Choose another path")
