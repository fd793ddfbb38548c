"""Gathers the files of one run, which share a part of their name."""

import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterable

from roclake.formats.listing import Entry


def by_stem(entries: Iterable[Entry], stem_of: Callable[[Entry], str]) -> dict[str, list[Entry]]:
    """Keyed by folder and stem. A second file for one role, such as a packed copy, stands alone."""
    runs: dict[str, list[Entry]] = defaultdict(list)
    for entry in entries:
        key = posixpath.join(entry.folder, stem_of(entry))
        role = kind_of(entry)
        taken = role != "kept" and any(kind_of(other) == role for other in runs[key])
        runs[f"{entry.path}/" if taken else key].append(entry)
    return runs


def kind_of(entry: Entry) -> str:
    return entry.match.kind if entry.match else "kept"
