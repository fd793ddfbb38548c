"""Locations: an absolute local path, or the URL of anything else that fsspec can reach."""

import os
import posixpath
from collections.abc import Iterator
from typing import Any

from roclake.settings import Settings
from roclake.support.errors import UsageError


def is_local(location: str) -> bool:
    return "://" not in location


def is_s3(location: str) -> bool:
    return location.startswith("s3://")


def absolute(location: str | os.PathLike[str]) -> str:
    """Normalize a path or URL, so that it does not depend on the working folder."""
    text = os.fspath(location).removeprefix("file://")
    if not text:  # most often an unset shell variable, which must not mean the working folder
        raise UsageError(text, "the path is empty", "Name one; . is the working folder")
    if is_local(text):
        return os.path.realpath(os.path.expanduser(text))
    protocol, _, path = text.partition("://")
    return f"{protocol}://{posixpath.normpath(path)}"


def is_within(location: str, folder: str) -> bool:
    return location == folder or location.startswith(folder.rstrip("/") + "/")


def with_parents(path: str) -> Iterator[str]:
    yield path
    while (parent := posixpath.dirname(path)) != path:
        yield (path := parent)


def filesystem(location: str, settings: Settings) -> Any:
    """The fsspec filesystem of a location, with no listing cache, since other processes write."""
    import fsspec

    protocol = "file" if is_local(location) else location.partition("://")[0]
    try:
        if is_s3(location):
            from roclake.storage import s3

            variables = frozenset((k, os.environ[k]) for k in os.environ if k.startswith("AWS_"))
            return s3.connect(settings.s3, (os.getpid(), variables))
        return fsspec.filesystem(protocol, use_listings_cache=False)
    except ImportError as error:
        remedy = "Install roclake with its s3 extra" if protocol == "s3" else str(error)
        raise UsageError(location, f"nothing installed reads {protocol}://", remedy) from None
    except ValueError:
        raise UsageError(
            location, f"{protocol}:// is not a known kind of storage", "Use a path or an s3:// URL"
        ) from None
