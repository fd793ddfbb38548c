"""Moves a finished export to its destination. Only `force` replaces a file."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from roclake.archive.bag.writing import upload
from roclake.lake.checksums import chunks_of
from roclake.settings import Settings
from roclake.storage.locations import filesystem, is_local
from roclake.support.atomic_files import move_into_place, staged
from roclake.support.errors import UsageError


@contextmanager
def delivered(
    location: str, settings: Settings, scratch: Path, *, is_folder: bool, force: bool
) -> Iterator[Path]:
    """Yield a temporary local path to write to. An existing folder keeps its other files."""
    fs = filesystem(location, settings)
    exists = fs.exists(location)
    if exists and not (fs.isdir(location) if is_folder else fs.isfile(location)):
        cause = f"this format makes a {'folder' if is_folder else 'file'}, and that is not one"
        raise UsageError(location, cause, "Choose another path")
    if exists and not (is_folder or force):
        raise already_exists(location)
    if is_local(location) and not (exists and is_folder):
        with staged(Path(location), replace=force) as new:
            yield new
        return
    with TemporaryDirectory(
        prefix=".roclake-", dir=location if is_local(location) else scratch
    ) as temporary:
        yield (new := Path(temporary, "new"))
        made = sorted(path for path in new.rglob("*") if path.is_file()) if is_folder else [new]
        targets = {location + str(path)[len(str(new)) :]: path for path in made}
        for target in targets:
            if not force and fs.exists(target):
                raise already_exists(target)
        for target, path in targets.items():
            if is_local(target):
                os.makedirs(os.path.dirname(target), exist_ok=True)
                move_into_place(path, Path(target), replace=force)
                continue
            with path.open("rb") as source, upload(fs, target, path.stat().st_size) as stream:
                for chunk in chunks_of(source):
                    stream.write(chunk)


def already_exists(location: str, own_kind: str | None = None) -> UsageError:
    cause = "it exists already"
    if own_kind:
        cause += f", and is not a roclake {own_kind}"
    return UsageError(location, cause, "Move it, choose another path, or add --force")
