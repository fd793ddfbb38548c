"""Gives the GPU's busiest names a colour each. No two names share one; the rest are grey."""

from collections.abc import Iterable
from zlib import crc32

from roclake.report.rows import Catalog
from roclake.report.timeline.options import GPU_KINDS

OTHER, HOST = "other", "host"
"""Classes of timeline.css, as are `c0` to `c15`."""
_COLOURS = 16
_COLOURED_NAMES = 12

_BUSIEST = f"""
SELECT name FROM _records WHERE timed AND kind IN {GPU_KINDS} GROUP BY name
ORDER BY sum("end" - start) FILTER (NOT leftover) DESC NULLS LAST, name LIMIT {_COLOURED_NAMES}
"""


def read_colours(catalog: Catalog) -> dict[str, str]:
    """Chosen over the whole capture, so that all its drawings agree."""
    return colours_of(name for (name,) in catalog.execute(_BUSIEST).fetchall())


def colours_of(names: Iterable[str]) -> dict[str, str]:
    """A name gets the colour of its hash, or the next free one, so that captures agree too."""
    owners: dict[int, str] = {}
    displaced = []
    for name in sorted(names):
        if owners.setdefault(_preferred(name), name) != name:
            displaced.append(name)
    for name in displaced:
        colour = _preferred(name)
        while colour in owners:
            colour = (colour + 1) % _COLOURS
        owners[colour] = name
    return {name: f"c{colour}" for colour, name in owners.items()}


def _preferred(name: str) -> int:
    return crc32(name.encode()) % _COLOURS
