"""Applies edits of label files and of the path template to stored captures.

Only an explicit new value changes a stored label. A deleted file or key changes nothing. Nor does
a file that a job rewrote for its next run.
"""

import posixpath
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain, starmap

from roclake.ingest.discover.label_files import labels_from_path
from roclake.ingest.discover.unchanged import Unchanged
from roclake.ingest.discover.walk import stat_source
from roclake.lake.manifests import Manifests
from roclake.schema.labels import Labels
from roclake.schema.manifest import Manifest
from roclake.settings import Settings
from roclake.storage.locations import is_within
from roclake.support.errors import RoclakeError


@dataclass(frozen=True)
class ListedCapture:
    """A stored capture whose source is still there, unchanged."""

    capture_id: str
    location: str
    given: Labels
    """The labels that its source has now."""
    may_differ: bool
    """False if the source cache shows that these were applied before."""


class LabelEdits:
    def __init__(
        self,
        manifests: Manifests,
        listed: Sequence[ListedCapture],
        unchanged: Sequence[Unchanged],
        not_ingested: Sequence[str],
        cached_ids: Callable[[str], Iterable[str]],
        settings: Settings,
    ) -> None:
        """`not_ingested` are the locations of new sources that were deferred or refused.

        `cached_ids` gives the captures that ever came from under a folder.
        """
        self._manifests, self._listed, self._settings = manifests, listed, settings
        self._unchanged, self._not_ingested, self._cached_ids = unchanged, not_ingested, cached_ids
        self._by_label_file = cache(self._index_by_label_file)
        self._latest = cache(manifests.latest)
        self._editable_values = cache(self._find_editable_values)
        self.declined: dict[str, set[str]] = {}
        """By label file, the keys whose new values were taken to be for newer captures only."""

    def apply(self) -> int:
        """Returns how many captures were relabelled."""
        changed = [capture for capture in self._listed if capture.may_differ]
        # Decide for all first, since each decision looks at the newest capture as it was.
        edits = [(capture, *self._edits(capture)) for capture in changed]
        return sum(
            bool(self._manifests.commit(capture.capture_id, partial(_relabel, capture, keys, path)))
            for capture, keys, path in edits
            if keys or path
        )

    def _stored(self, capture_id: str, location: str) -> Manifest | None:
        """A copy in another folder does not relabel the original."""
        stored = self._latest(capture_id)
        if stored is None or stored.removed:
            return None
        return stored if any(c.location == location for c in stored.sources) else None

    def _edits(self, capture: ListedCapture) -> tuple[list[str], Labels | None]:
        """The keys to take from its label files, and its labels by a changed path template."""
        if not (stored := self._stored(capture.capture_id, capture.location)):
            return [], None
        given, keys = capture.given, []
        for key, value in given.file.items():
            if stored.labels.file.get(key) == value or self._was_hidden(stored, key, given):
                continue
            if stored.labels.file.get(key) in self._editable_values(
                given.file_paths[key], key, value
            ):
                keys.append(key)
            else:
                self.declined.setdefault(given.file_paths[key], set()).add(key)
        return keys, _by_changed_template(stored.labels, capture)

    def _was_hidden(self, stored: Manifest, key: str, given: Labels) -> bool:
        """Whether the value shows only because a nearer file, or its key, was deleted."""
        if key not in stored.labels.file:
            return False
        if nearer := stored.labels.file_paths.get(key):
            return not is_within(
                posixpath.dirname(given.file_paths[key]), posixpath.dirname(nearer)
            )
        # The first release did not record the file. An edit comes after the ingest, though.
        file = stat_source(given.file_paths[key], self._settings)
        return file is None or file.modified_ns < stored.ingested_at.timestamp() * 1e9

    def _find_editable_values(self, path: str, key: str, value: str) -> set[str | None]:
        """An edit is for the captures that share a value with the file's newest capture.

        If the edit came with that capture, it has had no value but the new one.
        """
        folder = posixpath.dirname(path)
        if any(is_within(new, folder) for new in self._not_ingested):
            return set()
        under = starmap(self._stored, self._by_label_file()[path, key])
        newest = max(filter(None, under), key=lambda one: one.ingested_at)
        # The capture that it came with may since have been removed, or have lost its source.
        for other in filter(None, map(self._latest, self._cached_ids(folder))):
            came_from_it = (other.labels.file_paths.get(key), other.labels.file.get(key))
            if other.ingested_at > newest.ingested_at and came_from_it == (path, value):
                return set()
        revisions = ((newest.capture_id, number + 1) for number in range(newest.revision))
        return {one.labels.file.get(key) for one in self._manifests.read_all(revisions)}

    def _index_by_label_file(self) -> dict[tuple[str, str], list[tuple[str, str]]]:
        """For each label file and key that may be edited, its captures' ids and locations."""
        given = (one.given.file_paths for one in self._listed if one.may_differ)
        index: dict[tuple[str, str], list[tuple[str, str]]] = {
            (path, key): [] for paths in given for key, path in paths.items()
        }
        listed = ((one.capture_id, one.location, one.given.file_paths) for one in self._listed)
        unchanged = (
            (one.capture_id, one.location, one.label_files)
            for part in self._unchanged
            for one in part.unpack()
        )
        for capture_id, location, paths in chain(listed, unchanged):
            for key, path in paths.items():
                if capture_id and (path, key) in index:
                    index[path, key].append((capture_id, location))
        return index


def _by_changed_template(stored: Labels, capture: ListedCapture) -> Labels | None:
    """The template applies below the capture's first root, whichever folder is named now."""
    template, location = capture.given.path_template, capture.location
    if not template or template == stored.path_template:
        return None
    if stored.path and not stored.path_template and stored.path in _by_any_root(template, location):
        return None  # the first release did not record the template
    root = stored.path_root or capture.given.path_root or ""
    path = labels_from_path(template, root, location)
    return Labels(path=path, path_template=template, path_root=root)


def _by_any_root(template: str, location: str) -> Iterator[dict[str, str]]:
    root = location
    while root != (root := posixpath.dirname(root)):
        try:
            yield labels_from_path(template, root, location)
        except RoclakeError:
            continue


def _relabel(
    capture: ListedCapture, keys: Sequence[str], by_path: Labels | None, latest: Manifest | None
) -> Manifest | None:
    if latest is None or latest.removed:
        return None
    old, given = latest.labels, capture.given
    update: dict[str, object] = {
        "file": old.file | {key: given.file[key] for key in keys},
        "file_paths": old.file_paths | {key: given.file_paths[key] for key in keys},
        # Last write wins, even over `relabel`.
        "relabel": {key: value for key, value in old.relabel.items() if key not in keys},
    }
    if by_path and by_path.path:
        update["path"] = old.path | by_path.path
        update |= {"path_template": by_path.path_template, "path_root": by_path.path_root}
    labels = old.model_copy(update=update)
    return None if labels == old else latest.revised("relabel", labels=labels)
