"""Where the links of a zip or tar lead. They are followed by name, and never made on disk."""

import posixpath
from collections.abc import Mapping
from itertools import accumulate

from pipeline.formats.bundles import escapes
from pipeline.formats.listing import Match
from pipeline.formats.own_names import could_be_capture
from pipeline.model.errors import CaptureRefused

_FOLLOW_LINKS = "Pack it again with links followed, as `tar -h` does"
BROKEN_LINK = Match(
    "unsupported", "link", notes=("it is a link to a file that was not packed", _FOLLOW_LINKS)
)
_MOST_HOPS = 40
_MOST_FOLDERS = 64


def destination(location: str, name: str, links: Mapping[str, str]) -> str | None:
    """The member that a link ends at, which may be missing; None for a loop or a way out."""
    path = name
    for _ in range(_MOST_HOPS + 1):
        link = _first_link(path, links)
        if link is None:
            return path
        path = posixpath.normpath(links[link] + path[len(link) :])
        if escapes(path):
            if could_be_capture(name):
                cause = f"the member {name!r} is a link that escapes its folder"
                raise CaptureRefused(location, cause, _FOLLOW_LINKS)
            break
    return None


def _first_link(path: str, links: Mapping[str, str]) -> str | None:
    """A folder on the way may be a link too."""
    parts = path.split("/", _MOST_FOLDERS)
    return next((start for start in accumulate(parts, "{}/{}".format) if start in links), None)
