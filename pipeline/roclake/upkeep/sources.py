"""Finds the source files that are safe to delete: those with a verified, identical copy."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from roclake.archive.contents import Archive, open_archive
from roclake.ingest.discover.walk import stat_source
from roclake.lake import raw
from roclake.lake.checksums import measure
from roclake.lake.manifests import Manifests
from roclake.publish.rederive.originals import source_chunks, unpack_raw_copy
from roclake.schema.manifest import Manifest, SourceCopy
from roclake.settings import Settings
from roclake.storage.locations import filesystem, is_local
from roclake.storage.scratch import scratch_folder
from roclake.storage.store import Store
from roclake.support.errors import RoclakeError, UsageError


@dataclass(frozen=True)
class Verdict:
    path: str
    size: int
    copy: str | None = None
    """The lake or archive with a verified copy. If None, the file must be kept."""
    capture_id: str | None = None
    reason: str | None = None
    """Why it must be kept."""
    damaged: bool = False
    """It should have a copy, but that could not be read back."""


@dataclass(frozen=True)
class _Claim:
    """A copy that a manifest lists, and that is not verified yet."""

    capture_id: str
    copy: SourceCopy
    archive: str | None


class RawCopies(ExitStack):
    """The raw copies of a lake, and of the archives that it or the user names."""

    def __init__(self, store: Store, settings: Settings, archives: Sequence[str]) -> None:
        super().__init__()
        self._store, self._settings = store, settings
        self._claims: dict[int, dict[str, list[_Claim]]] = defaultdict(lambda: defaultdict(list))
        self._archives: dict[str, Archive] = {}
        self._faults: dict[tuple[str | None, str], str | None] = {}
        for manifest in Manifests(store).live():
            self._add(manifest, manifest.archived_to)
        for location in archives:
            for manifest in self._archive(location).manifests.values():
                self._add(manifest.revised("", archived_to=None), location)

    def judge(self, path: str) -> Verdict:
        try:
            before = stat_source(path, self._settings)
            if before is None:
                return Verdict(path, 0, reason="it is not a regular file")
            by_checksum = self._claims.get(before.size)
            sha256 = measure(source_chunks(path, self._settings))[1] if by_checksum else ""
            claims = by_checksum.get(sha256, []) if by_checksum else []
            proven = next((claim for claim in claims if not self._fault(claim)), None)
            if stat_source(path, self._settings) != before:
                return Verdict(path, before.size, reason="it is still being written")
        except OSError as error:
            return Verdict(path, 0, reason=f"it cannot be read ({error.strerror or error})")
        if proven:
            return Verdict(path, before.size, proven.archive or self._store.root, proven.capture_id)
        if claims:
            reason = self._fault(claims[0])
            return Verdict(path, before.size, None, claims[0].capture_id, reason, damaged=True)
        return Verdict(path, before.size, reason="it has no copy")

    def _add(self, manifest: Manifest, archive: str | None) -> None:
        for copy in manifest.sources:
            if copy.raw or manifest.archived_to:
                place = None if copy.raw and manifest.archived_to else archive
                claim = _Claim(manifest.capture_id, copy, place)
                for file in copy.files:
                    self._claims[file.size][file.sha256].append(claim)

    def _fault(self, claim: _Claim) -> str | None:
        key = (claim.archive, f"{claim.capture_id} {claim.copy.location} {claim.copy.raw}")
        if key not in self._faults:
            with scratch_folder(self._settings) as scratch:
                self._faults[key] = self._read_back(claim, Path(scratch))
        return self._faults[key]

    def _read_back(self, claim: _Claim, scratch: Path) -> str | None:
        if claim.archive is None:
            is_intact = unpack_raw_copy(self._store, claim.copy, scratch / "files")
            return None if is_intact else "its copy in the lake is damaged"
        try:
            archive = self._archive(claim.archive)
            manifest = archive.manifests.get(claim.capture_id)
            twins = [c for c in manifest.sources if c.files == claim.copy.files] if manifest else []
            if not (manifest and twins and twins[0].raw):
                return f"{claim.archive} lacks its copy"
            archive.require_intact([manifest])
            with archive.fetch(twins[0].raw, scratch / "raw").open("rb") as stream:
                raw.unpack(claim.copy, stream, scratch / "files")
        except RoclakeError as error:
            return f"its copy in {claim.archive} cannot be read back: {error.cause}"
        return None

    def _archive(self, location: str) -> Archive:
        if location not in self._archives:
            self._archives[location] = self.enter_context(open_archive(location, self._settings))
        return self._archives[location]


def check_sources(
    copies: RawCopies,
    roots: Sequence[str],
    settings: Settings,
    progress: Callable[[int, int], None],
) -> list[Verdict]:
    paths = sorted({path for root in roots for path in _everything_under(root, settings)})
    verdicts: list[Verdict] = []
    for path in paths:
        progress(len(verdicts), len(paths))
        verdicts.append(copies.judge(path))
    return verdicts


def _everything_under(root: str, settings: Settings) -> Iterator[str]:
    """Every file, with none excluded: the user may delete the whole folder on this report."""
    fs = filesystem(root, settings)
    if not fs.exists(root):
        raise UsageError(root, "there is no such file or folder", "Check the path")
    if not is_local(root):
        protocol = root.partition("://")[0]
        yield from (f"{protocol}://{path}" for path in fs.find(root) if not path.endswith("/"))
        return
    unlisted: list[OSError] = []
    for parent, folders, files in os.walk(root, onerror=unlisted.append):
        links = [name for name in folders if os.path.islink(os.path.join(parent, name))]
        yield from (os.path.join(parent, name) for name in (*files, *links))
    yield from (error.filename for error in unlisted)
