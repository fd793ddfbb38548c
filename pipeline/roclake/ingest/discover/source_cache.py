"""What earlier runs made of each source file, so that an unchanged one is not read again.

It is only a cache: without it every source is read, and found to be a duplicate. Each run adds a
segment under state/sources/, the newest word on a key wins, and segments are merged now and then.
"""

from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import orjson
import zstandard

from roclake.formats.listing import Entry, Match
from roclake.formats.registry import readers
from roclake.lake.records import new_record_name
from roclake.storage.locations import is_within
from roclake.storage.store import Store

_FOLDER = "state/sources"
_MOST_SEGMENTS = 16


class Visit(NamedTuple):
    """The last reading of one unit."""

    signature: str
    conditions: str | None
    """The caps and readers that it was refused under, or None if they do not matter."""
    labels: str
    """Stands for the label files and path template that its captures were last given."""
    outcomes: list[Any]
    """For each capture: source, status, id and reason."""


class Seen:
    def __init__(self, store: Store | None) -> None:
        self._store = store
        self._readers = " ".join(f"{name}:{reader.version}" for name, reader in readers().items())
        self._known: dict[str, dict[str, Any]] = {"files": {}, "units": {}}
        self._new: dict[str, dict[str, Any]] = {"files": {}, "units": {}}
        self._of_this_run: dict[str, dict[str, Any]] = {"files": {}, "units": {}}
        self._interim: list[str] = []
        self._segments = store.names(_FOLDER) if store else []
        for name in self._segments:
            self._load(name)

    def recall_match(self, entry: Entry) -> Entry | None:
        """The entry with what the readers made of it, unless it or they have changed."""
        known = self._known["files"].get(entry.path)
        if known is None or known[:3] != [entry.size, entry.modified_ns, entry.stamp]:
            return None
        found = known[3:]
        match = Match(found[0], found[1], found[2], tuple(found[3]), *found[4:]) if found else None
        return Entry(entry.path, entry.size, entry.modified_ns, entry.stamp, match)

    def note_match(self, entry: Entry) -> None:
        match = entry.match
        found = (
            [match.format, match.kind, match.capped, list(match.notes), match.name] if match else []
        )
        self._note("files", entry.path, [entry.size, entry.modified_ns, entry.stamp, *found])

    def last_visit(self, key: str) -> Visit | None:
        known = self._known["units"].get(key)
        return Visit(*known) if known else None

    def note_visit(self, key: str, visit: Visit) -> None:
        self._note("units", key, list(visit))

    def refusals(self) -> list[tuple[str, str]]:
        """The key of the unit, and the source, of everything that was last seen refused."""
        return [
            (key, outcome[0])
            for key, known in self._known["units"].items()
            for outcome in Visit(*known).outcomes
            if outcome[1] == "quarantined"
        ]

    def forget_vanished(self, folders: Sequence[str], present: Collection[str]) -> None:
        """Leave files that are gone from these folders out of the next merged segment."""
        if len(self._segments) >= _MOST_SEGMENTS:
            self._known["files"] = {
                path: known
                for path, known in self._known["files"].items()
                if path in present or not any(is_within(path, folder) for folder in folders)
            }

    def save(self, *, interim: bool = False) -> None:
        """A run's last segment takes the place of its interim ones, however long it ran."""
        merged = [] if interim else self._interim
        if self._store is None or not (merged or any(self._new.values())):
            return
        content = self._new if interim else self._of_this_run
        if is_full := len(self._segments) >= _MOST_SEGMENTS:
            merged, content = self._segments, self._known
        name = f"{new_record_name()}.json.zst"
        segment = orjson.dumps({"readers": self._readers, **content})
        self._store.replace(f"{_FOLDER}/{name}", zstandard.compress(segment, 1))
        for old in merged:
            self._store.delete(f"{_FOLDER}/{old}")
        self._segments = [*(kept for kept in self._segments if kept not in merged), name]
        self._interim = [*self._interim, name] if interim and not is_full else []
        self._new = {"files": {}, "units": {}}

    def _note(self, section: str, key: str, value: list[Any]) -> None:
        for notes in (self._known, self._new, self._of_this_run):
            notes[section][key] = value

    def _load(self, name: str) -> None:
        assert self._store is not None
        with suppress(FileNotFoundError, zstandard.ZstdError, ValueError, KeyError):
            segment = orjson.loads(zstandard.decompress(self._store.read(f"{_FOLDER}/{name}")))
            self._known["units"].update(segment["units"])
            if segment["readers"] == self._readers:
                self._known["files"].update(segment["files"])
