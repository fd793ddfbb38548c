"""Where the links of a zip or tar lead. They are followed by name, and never made on disk."""

import posixpath
from collections.abc import Mapping
from itertools import accumulate

from roclake.formats.containers.bundles import FOLLOW_LINKS
from roclake.formats.listing import Match

BROKEN_LINK = Match(
    "unsupported", "link", notes=("it is a link to a file that was not packed", FOLLOW_LINKS)
)
_MOST_HOPS = 40
_MOST_FOLDERS = 64


def destination(name: str, links: Mapping[str, str]) -> str | None:
    """The member that a link ends at, which may be missing; None for a loop."""
    path = name
    for _ in range(_MOST_HOPS + 1):
        link = _first_link(path, links)
        if link is None:
            return path
        path = posixpath.normpath(links[link] + path[len(link) :])
    return None


def _first_link(path: str, links: Mapping[str, str]) -> str | None:
    """A folder on the way may be a link too."""
    parts = path.split("/", _MOST_FOLDERS)
    return next((start for start in accumulate(parts, "{}/{}".format) if start in links), None)
