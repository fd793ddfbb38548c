"""Reads an archive's manifests, triage decisions and settings, and verifies its files."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from roclake.analysis.fleet.triage import Decision
from roclake.archive import layout
from roclake.archive.bag.checking import Bag, Problem
from roclake.archive.bag.reading import open_container
from roclake.archive.bag.tags import INFO, TAG_CHECKSUMS, ArchiveRefused
from roclake.lake.catalog_schema import capture_row
from roclake.lake.checksums import save
from roclake.lake.layout import require_known_version
from roclake.lake.stored_settings import VALUES, Value, sections_of
from roclake.schema.manifest import Manifest, StoredFile
from roclake.settings import Settings
from roclake.support.errors import RoclakeError

_MAX_NAMED = 5


class Archive:
    def __init__(self, bag: Bag) -> None:
        self._bag, self.location = bag, bag.location
        self.files, self.bytes = len(bag.container.sizes), sum(bag.container.sizes.values())
        self._require_version()
        self.manifests: dict[str, Manifest] = {}
        self.decisions: dict[str, dict[str, Any]] = {}
        self.settings: dict[str, Value] = {}
        for path in bag.container.sizes:
            if path.startswith((layout.MANIFESTS, layout.DECISIONS)) or path == layout.SETTINGS:
                self._load(path)

    def problems(self, manifests: Iterable[Manifest] | None = None) -> list[Problem]:
        """Verify every file. With `manifests`, skip the files that only other captures need."""
        paths = set(self._bag.checksums)
        aside: set[str] = set()
        if manifests is not None:
            needed = {layout.payload_path(file) for m in manifests for file in m.files()}
            aside = {p for p in paths - needed if p.startswith(("data/tables/", "data/raw/"))}
        self._bag.check(paths - aside)
        return sorted(found for path, found in self._bag.problems.items() if path not in aside)

    def require_intact(self, manifests: Iterable[Manifest] | None = None) -> None:
        if problems := self.problems(manifests):
            more = f"; and {len(problems) - _MAX_NAMED} more" if len(problems) > _MAX_NAMED else ""
            only_extra = all(problem.fault == "unexpected" for problem in problems)
            raise ArchiveRefused(
                self.location,
                f"it fails its check ({'; '.join(map(str, problems[:_MAX_NAMED]))}{more})",
                "Take those files out of it"
                if only_extra
                else "Use another copy, or choose only captures whose files are intact",
            )

    def fetch(self, file: StoredFile, target: Path) -> Path:
        """Extract a file and verify it again, since it may have changed after the first check."""
        path = layout.payload_path(file)
        if save(self._bag.container.chunks(path), target) != (file.size, file.sha256):
            raise ArchiveRefused(self.location, f"{path} has changed", "Use another copy")
        return target

    def _require_version(self) -> None:
        version = self._bag.info.get(layout.VERSION_FIELD, "")
        if version.isascii() and version.isdigit():
            require_known_version(self.location, int(version[:9]))
        elif not self._bag.problems.keys() & {INFO, TAG_CHECKSUMS}:
            raise ArchiveRefused(
                self.location,
                "it is a BagIt bag, but not one of roclake's",
                "If it holds captures, use `roclake ingest`",
            )

    def _load(self, path: str) -> None:
        data = self._bag.read(path)
        if data is None:
            return
        try:
            if path.startswith(layout.MANIFESTS):
                self._add_manifest(path, Manifest.model_validate_json(data))
            elif path == layout.SETTINGS:
                self.settings = VALUES.validate_json(data)
                sections_of(self.settings)
            else:
                self._add_decision(path.removeprefix(layout.DECISIONS), json.loads(data))
        except ValidationError as error:
            self._bag.note(path, "invalid", error.errors()[0]["msg"])
        except (ValueError, KeyError, OverflowError, RecursionError, RoclakeError) as error:
            self._bag.note(path, "invalid", f"{type(error).__name__}: {error}"[:200])

    def _add_manifest(self, path: str, manifest: Manifest) -> None:
        """Validate a manifest. Its checksum proves only that it is unchanged."""
        require_known_version(self.location, manifest.format_version)
        if path != layout.manifest_path(manifest) or manifest.capture_id in self.manifests:
            raise ValueError("it is not the one manifest of its capture")
        if manifest.removed or not manifest.sources or manifest.revision < 1:
            raise ValueError("it describes no live capture")
        for view in manifest.tables:
            if not layout.PLAIN_NAME.fullmatch(view) or view not in manifest.counts:
                raise ValueError(f"{view!r} is not one of its views")
        if not all(0 <= rows < 2**63 for rows in manifest.counts.values()):
            raise ValueError("it has an impossible row count")
        if manifest.labels.captured_at.tzinfo is None:
            raise ValueError("its date has no time zone")
        capture_row(manifest)  # raises if the catalog could not list it
        for file in manifest.files():
            listed = layout.payload_path(file)
            if self._bag.checksums.get(listed) != file.sha256:
                raise ValueError(f"it disagrees with the bag about {listed}")
            if self._bag.container.sizes.get(listed, file.size) != file.size:
                self._bag.note(listed, "changed")
        self.manifests[manifest.capture_id] = manifest

    def _add_decision(self, name: str, record: Any) -> None:
        if not layout.PLAIN_NAME.fullmatch(name):
            raise ValueError("it is not named as a decision is")
        Decision.model_validate(record)
        self.decisions[name] = record


@contextmanager
def open_archive(location: str, settings: Settings) -> Iterator[Archive]:
    with open_container(location, settings) as container:
        yield Archive(Bag(container))
