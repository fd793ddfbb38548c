"""The one rule for where a command may write. A place that breaks it is wrong usage."""

import os
from pathlib import Path
from typing import NamedTuple

from roclake.archive.create import require_outside
from roclake.export.delivery import already_exists
from roclake.settings import Settings
from roclake.storage.locations import absolute as absolute
from roclake.storage.locations import is_local, is_within
from roclake.support.errors import UsageError

_HEAD_BYTES = 4096


class OwnPage(NamedTuple):
    """How a command knows what it wrote earlier, and so may write again."""

    kind: str
    mark: bytes
    """Near the start of the file."""


def location_of(settings: Settings, out: str | Path, *, is_folder: bool) -> str:
    """The absolute path or URL of an output. Not even `--force` gets past these checks."""
    if str(out) == "-":
        raise UsageError("--out -", "it cannot write to standard output", "Give a path")
    require_outside(absolute(settings.lake), location := absolute(out))
    if is_local(location):
        _require_kind(Path(location), is_folder=is_folder)
    return location


def path_of(settings: Settings, out: str | Path, *, is_folder: bool) -> Path:
    """Likewise, for an output that cannot go to a URL."""
    if not is_local(location := location_of(settings, out, is_folder=is_folder)):
        cause = "it must be a local path"
        raise UsageError(location, cause, "Write it locally, then copy it there")
    return Path(location)


def is_inside_lake(settings: Settings, path: Path) -> bool:
    return is_within(str(path), absolute(settings.lake))


def must_replace(path: Path, own: OwnPage | None = None, *, force: bool) -> bool:
    """Whether a file is there. One that may be the user's work needs `force`."""
    _require_kind(path, is_folder=False)
    if not os.path.lexists(path):
        return False
    if not (force or (own and _is_own(path, own))):
        raise already_exists(str(path), own.kind if own else None)
    return True


def _is_own(path: Path, own: OwnPage) -> bool:
    """An empty file, as `mktemp` leaves, has nothing to lose."""
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    return not head or own.mark in head


def _require_kind(path: Path, *, is_folder: bool) -> None:
    nearest = next(place for place in (path, *path.parents) if place.exists())
    needed = "a folder" if is_folder or nearest != path else "a file"
    found = "a folder" if nearest.is_dir() else "a file" if nearest.is_file() else "a special file"
    if found != needed:
        cause = f"it is {found}, where {needed} is needed"
        raise UsageError(str(nearest), cause, "Choose another path")
