"""A cache of earlier results by source file, so that an unchanged source is not read again.

Without it every source is read, and found to be a duplicate. Each run adds a segment under
state/sources/. The last write of a key wins, and segments are compacted when there are many.
"""

import hashlib
from array import array
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, compress, islice
from typing import Any, NamedTuple

import numpy as np
import orjson
import zstandard

from roclake.formats.listing import Entry, Match
from roclake.formats.registry import readers
from roclake.ingest.discover.segments import DAMAGE, Item, Segment, encode_segment, merged
from roclake.ingest.discover.unchanged import Unchanged
from roclake.lake.records import new_record_name
from roclake.schema.labels import Labels
from roclake.storage.locations import is_within
from roclake.storage.store import Store

_FOLDER = "state/sources"
_RELEASED_ENDING = ".json.zst"
_MAX_SEGMENTS = 16
_MAX_UNSAVED = 200_000

# A key is its section and a path. Only jobs stay valid when a reader changes.
_SECTIONS = _FILE, _JOB, _PART, _ROOT = "f", "j", "p", "r"


class CachedJob(NamedTuple):
    """The last result of one job."""

    signature: str
    conditions: str | None
    """The caps and readers that it was refused under, or None if they do not matter."""
    labels: str
    """The `labels_stamp` of the labels that its captures were last given."""
    outcomes: list[Any]
    """For each capture: source, status, id and reason."""


class CachedPart(NamedTuple):
    """A part of a source tree in which every job was unchanged."""

    digest: str
    ignored: int
    whole: list[str]
    """Its `folders_grouped_whole`."""
    unchanged: Unchanged


def labels_stamp(labels: Labels) -> str:
    text = repr((sorted(labels.file.items()), sorted(labels.path.items())))
    return hashlib.sha256(text.encode()).hexdigest()[:16]


class SourceCache:
    def __init__(self, store: Store | None) -> None:
        self._store = store
        self._readers = " ".join(f"{name}:{reader.version}" for name, reader in readers().items())
        self._unsaved: dict[str, Any] = {}
        self._names = store.names(_FOLDER) if store else []
        self._segments: dict[str, Segment] = {}
        """The readable ones, oldest first."""
        self._of_this_run: list[str] = []
        self._listed_roots: Sequence[str] = ()
        self._listed = array("q")
        for name in self._names:
            self._load(name)

    def get_match(self, entry: Entry) -> Entry | None:
        """The entry with its cached match, unless the file or a reader has changed."""
        known = self._get(_FILE, entry.path)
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
        self._put(_FILE, entry.path, [entry.size, entry.modified_ns, entry.stamp, *found])

    def get_job(self, key: str) -> CachedJob | None:
        known = self._get(_JOB, key)
        return CachedJob(*known) if known else None

    def put_job(self, key: str, job: CachedJob) -> None:
        self._put(_JOB, key, list(job))

    def get_part(self, start: str) -> CachedPart | None:
        if not (known := self._get(_PART, start)):
            return None
        digest, ignored, whole, *unchanged = known
        return CachedPart(digest, ignored, whole, Unchanged(*unchanged))

    def put_part(self, start: str, part: CachedPart | None) -> None:
        if part:
            self._put(_PART, start, [part.digest, part.ignored, part.whole, *part.unchanged])
        elif self._get(_PART, start):
            self._put(_PART, start, [])

    def get_whole_folders(self, root: str) -> set[str]:
        """The folders under a root that must not be cut into parts."""
        return set(self._get(_ROOT, root) or ())

    def put_whole_folders(self, root: str, folders: Iterable[str]) -> None:
        self._put(_ROOT, root, sorted(folders))

    def capture_ids(self, folder: str) -> list[str]:
        """The captures that came from under a folder, even if their sources are gone."""
        jobs = (CachedJob(*known) for _, known in self._items(_JOB, folder, self._names))
        outcomes = (outcome for job in jobs for outcome in job.outcomes)
        return [id for source, _, id, _ in outcomes if id and is_within(source, folder)]

    def note_listed(self, paths: Iterable[str]) -> None:
        self._listed.extend(map(hash, paths))

    def forget_vanished(self, folders: Sequence[str]) -> None:
        """Leave what was not listed in these folders out of the next merged segment."""
        self._listed_roots = folders

    def save(self, *, interim: bool = False) -> None:
        """A run's final segment replaces its interim ones."""
        replaced = [] if interim else self._of_this_run
        if self._store is None or not (self._unsaved or len(replaced) > 1):
            return
        has_released = any(name.endswith(_RELEASED_ENDING) for name in self._names)
        if is_full := has_released or len(self._names) >= _MAX_SEGMENTS:
            replaced = self._names
        items: Iterator[Item] = chain(*(self._items(one, "", replaced) for one in _SECTIONS))
        data = encode_segment(self._without_vanished(items) if is_full else items, self._readers)
        name = f"{new_record_name()}.zip"
        self._store.replace(f"{_FOLDER}/{name}", data)
        for old in replaced:
            self._store.delete(f"{_FOLDER}/{old}")
            self._segments.pop(old, None)
        self._names = [*(kept for kept in self._names if kept not in replaced), name]
        self._of_this_run = [*self._of_this_run, name] if interim and not is_full else []
        self._segments[name], self._unsaved = Segment(data), {}

    def _get(self, section: str, path: str) -> Any:
        key = section + path
        if key in self._unsaved:
            return self._unsaved[key]
        for segment in reversed(self._segments.values()):
            if self._is_valid(segment, section) and (known := segment.get(key)) is not None:
                return known
        return None

    def _put(self, section: str, path: str, value: list[Any]) -> None:
        self._unsaved[section + path] = value
        if len(self._unsaved) % _MAX_UNSAVED == 0:
            with suppress(OSError):
                self.save(interim=True)

    def _items(self, section: str, path_start: str, names: Sequence[str]) -> Iterator[Item]:
        """From the named segments and what is not saved yet, in key order."""
        prefix = section + path_start
        unsaved = sorted(item for item in self._unsaved.items() if item[0].startswith(prefix))
        segments = (self._segments[name] for name in reversed(names) if name in self._segments)
        saved = [segment.items(prefix) for segment in segments if self._is_valid(segment, section)]
        return merged([unsaved, *saved])

    def _is_valid(self, segment: Segment, section: str) -> bool:
        return section == _JOB or segment.readers == self._readers

    def _without_vanished(self, items: Iterator[Item]) -> Iterator[Item]:
        listed = np.sort(self._listed or [0])
        walked = tuple(
            f"{section}{root.rstrip('/')}/"
            for section in (_FILE, _PART)
            for root in self._listed_roots
        )
        while some := list(islice(items, 1024)):
            hashes = [hash(key[1:]) for key, _ in some]
            is_listed = listed.take(listed.searchsorted(hashes), mode="clip") == hashes
            is_elsewhere = [not key.startswith(walked) for key, _ in some]
            yield from compress(some, is_listed | is_elsewhere)

    def _load(self, name: str) -> None:
        assert self._store is not None
        with suppress(FileNotFoundError, *DAMAGE):
            data = self._store.read(f"{_FOLDER}/{name}")
            is_released = name.endswith(_RELEASED_ENDING)
            self._segments[name] = Segment(_from_released(data) if is_released else data)


def _from_released(data: bytes) -> bytes:
    """The first release wrote a segment as one JSON document."""
    old = orjson.loads(zstandard.decompress(data))
    sections = ((_FILE, old["files"]), (_JOB, old["units"]))
    items = ((one + path, known[path]) for one, known in sections for path in sorted(known))
    return encode_segment(items, old["readers"])
