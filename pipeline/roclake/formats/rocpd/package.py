"""The `index.yaml` that `rocpd package` writes, in a `.rpdb` folder or alone."""

import posixpath
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any

from roclake.formats.listing import Entry, Listing, join_reference
from roclake.formats.probe import Probe
from roclake.support.errors import CaptureRefused
from roclake.support.text import decode_text

_MAX_INDEX_BYTES = 16 * 2**20
_SIGNATURE = re.compile(r"rocprofiler-sdk['\"]?\s*:.*?\brocpd['\"]?\s*:", re.DOTALL)
_GLOB = re.compile(r"[*?[]")
_UNREADABLE = ("",)
"""The notes of an index that cannot be parsed. A real reference is never empty."""


def is_index(probe: Probe) -> bool:
    return probe.name.lower().endswith((".yaml", ".yml")) and bool(_SIGNATURE.search(probe.text))


def references(probe: Probe) -> tuple[str, ...]:
    """The paths and globs that an index lists, relative to its own folder or absolute."""
    section = _section(probe.read(_MAX_INDEX_BYTES + 1))
    if not isinstance(section, dict):
        return _UNREADABLE
    files = section.get("files") or []
    files = [files] if isinstance(files, str) else files
    packaged = posixpath.dirname(probe.path).endswith(".rpdb")
    base = "" if packaged else section.get("path") or ""
    if not isinstance(files, list) or not all(_is_path(path) for path in (base, *files)):
        return _UNREADABLE
    return tuple(dict.fromkeys(posixpath.join(base, path) for path in files if path))


def members(
    index: Entry, listing: Listing, databases: Sequence[Entry]
) -> tuple[list[Entry], CaptureRefused | None]:
    """The databases that were found, and the error for the first that was not."""
    listed = index.match.notes if index.match else ()
    if listed == _UNREADABLE:
        cause = "it is not YAML with a list of `files` under `rocprofiler-sdk` and `rocpd`"
        return [], CaptureRefused(index.path, cause, "Run `rocpd package` again, or delete it")
    found: dict[str, Entry] = {}
    problem = None
    for reference in listed:
        try:
            found |= {entry.path: entry for entry in _expand(index, reference, listing, databases)}
        except CaptureRefused as refusal:
            problem = problem or refusal
    return list(found.values()), problem


def _expand(
    index: Entry, reference: str, listing: Listing, databases: Sequence[Entry]
) -> list[Entry]:
    path = join_reference(index.path, reference)
    if _GLOB.search(reference) and not listing.get(path):
        if matched := [entry for entry in databases if _matches(entry.path, path)]:
            return matched
        cause = f"{reference!r} matches no rocpd database under the source folder"
        raise CaptureRefused(index.path, cause, "Ingest the folder that holds them")
    entry = listing.resolve(index, reference)
    if entry.match and (entry.match.format, entry.match.kind) != ("rocpd", "database"):
        raise CaptureRefused(index.path, f"{reference!r} is no rocpd database", "Correct the path")
    return [entry]


def _matches(path: str, pattern: str) -> bool:
    parts, patterns = path.split("/"), pattern.split("/")
    return len(parts) == len(patterns) and all(
        part == glob or fnmatchcase(part, glob) for part, glob in zip(parts, patterns, strict=True)
    )


def _is_path(value: Any) -> bool:
    return isinstance(value, str) and value.isprintable()


def _section(data: bytes) -> Any:
    import yaml

    if len(data) > _MAX_INDEX_BYTES:
        return None
    try:
        # The base loader keeps `007` as text, and expands no merge keys.
        return yaml.load(decode_text(data), yaml.BaseLoader)["rocprofiler-sdk"]["rocpd"]
    except (yaml.YAMLError, RecursionError, KeyError, TypeError, ValueError):
        return None
