"""A cache of earlier results by source file, so that an unchanged source is not read again.

Without it every source is read, and found to be a duplicate. Each run adds a segment under
state/sources/. The last write of a key wins, and segments are compacted when there are many.
"""

import hashlib
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import orjson
import zstandard

from roclake.formats.listing import Entry, Match
from roclake.formats.registry import readers
from roclake.lake.records import new_record_name
from roclake.schema.labels import Labels
from roclake.storage.locations import is_within
from roclake.storage.store import Store

_FOLDER = "state/sources"
_MAX_SEGMENTS = 16


class CachedJob(NamedTuple):
    """The last result of one job."""

    signature: str
    conditions: str | None
    """The caps and readers that it was refused under, or None if they do not matter."""
    labels: str
    """The `labels_stamp` of the labels that its captures were last given."""
    outcomes: list[Any]
    """For each capture: source, status, id and reason."""


def labels_stamp(labels: Labels) -> str:
    text = repr((sorted(labels.file.items()), sorted(labels.path.items())))
    return hashlib.sha256(text.encode()).hexdigest()[:16]


class SourceCache:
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

    def get_match(self, entry: Entry) -> Entry | None:
        """The entry with its cached match, unless the file or a reader has changed."""
        known = self._known["files"].get(entry.path)
        if known is None or known[:3] != [entry.size, entry.modified_ns, entry.stamp]:
            return None
        found = known[3:]
        match = Match(found[0], found[1], found[2], tuple(found[3]), *found[4:]) if found else None
        return Entry(entry.path, entry.size, entry.modified_ns, entry.stamp, match)

    def put_match(self, entry: Entry) -> None:
        match = entry.match
        found = (
            [match.format, match.kind, match.capped, list(match.notes), match.name] if match else []
        )
        self._put("files", entry.path, [entry.size, entry.modified_ns, entry.stamp, *found])

    def get_job(self, key: str) -> CachedJob | None:
        known = self._known["units"].get(key)
        return CachedJob(*known) if known else None

    def put_job(self, key: str, job: CachedJob) -> None:
        self._put("units", key, list(job))

    def refusals(self) -> list[tuple[str, str]]:
        """The job key and the source of each cached refusal."""
        return [
            (key, outcome[0])
            for key, known in self._known["units"].items()
            for outcome in CachedJob(*known).outcomes
            if outcome[1] == "quarantined"
        ]

    def capture_ids(self, folder: str) -> list[str]:
        """The captures that came from under a folder, even if their sources are gone."""
        outcomes = (
            one for known in self._known["units"].values() for one in CachedJob(*known).outcomes
        )
        return [id for source, _, id, _ in outcomes if id and is_within(source, folder)]

    def forget_vanished(self, folders: Sequence[str], present: Collection[str]) -> None:
        """Leave files that are gone from these folders out of the next merged segment."""
        if len(self._segments) >= _MAX_SEGMENTS:
            self._known["files"] = {
                path: known
                for path, known in self._known["files"].items()
                if path in present or not any(is_within(path, folder) for folder in folders)
            }

    def save(self, *, interim: bool = False) -> None:
        """A run's final segment replaces its interim ones."""
        merged = [] if interim else self._interim
        if self._store is None or not (merged or any(self._new.values())):
            return
        content = self._new if interim else self._of_this_run
        if is_full := len(self._segments) >= _MAX_SEGMENTS:
            merged, content = self._segments, self._known
        name = f"{new_record_name()}.json.zst"
        segment = orjson.dumps({"readers": self._readers, **content})
        self._store.replace(f"{_FOLDER}/{name}", zstandard.compress(segment, 1))
        for old in merged:
            self._store.delete(f"{_FOLDER}/{old}")
        self._segments = [*(kept for kept in self._segments if kept not in merged), name]
        self._interim = [*self._interim, name] if interim and not is_full else []
        self._new = {"files": {}, "units": {}}

    def _put(self, section: str, key: str, value: list[Any]) -> None:
        for notes in (self._known, self._new, self._of_this_run):
            notes[section][key] = value

    def _load(self, name: str) -> None:
        assert self._store is not None
        with suppress(FileNotFoundError, zstandard.ZstdError, ValueError, KeyError):
            segment = orjson.loads(zstandard.decompress(self._store.read(f"{_FOLDER}/{name}")))
            self._known["units"].update(segment["units"])
            if segment["readers"] == self._readers:
                self._known["files"].update(segment["files"])
