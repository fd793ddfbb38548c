"""Checks every file of a lake against its manifest."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial

from roclake.analysis.fleet.triage import Decision
from roclake.lake.catalog import read_published
from roclake.lake.checksums import fault_of
from roclake.lake.manifests import Manifests, manifest_key
from roclake.lake.records import Records
from roclake.publish.rederive.originals import source_is_unchanged
from roclake.schema.manifest import Manifest, StoredFile
from roclake.settings import Settings
from roclake.storage.locations import filesystem
from roclake.storage.store import Store
from roclake.support.errors import LakeError, RoclakeError

_THREADS = 4
_AT_ONCE = 256


@dataclass(frozen=True)
class Damage:
    path: str
    fault: str
    """`missing`, `changed` or `invalid`."""
    capture_id: str | None = None
    repair: str | None = None
    """`reingest`, or None if it takes an archive or a backup."""


@dataclass(frozen=True)
class LostArchive:
    """An archive in cold storage that holds the only copy of some captures' events."""

    location: str
    cause: str
    capture_ids: list[str]


@dataclass
class Audit:
    captures: int = 0
    files: int = 0
    bytes: int = 0
    damage: list[Damage] = field(default_factory=list)
    lost_archives: list[LostArchive] = field(default_factory=list)

    @property
    def repairable(self) -> list[str]:
        """The captures that `reingest` can repair."""
        return sorted({d.capture_id for d in self.damage if d.repair and d.capture_id})


def audit(store: Store, settings: Settings, progress: Callable[[int, int], None]) -> Audit:
    report = Audit()
    live = list(_read_manifests(store, settings, report))
    files = list(dict.fromkeys(file for manifest in live for file in manifest.files()))
    report.captures, report.files = len(live), len(files)
    report.bytes = sum(file.size for file in files)
    faults: dict[StoredFile, str] = {}
    with ThreadPoolExecutor(_THREADS) as pool:
        for start in range(0, len(files), _AT_ONCE):
            progress(start, len(files))
            some = files[start : start + _AT_ONCE]
            found = zip(some, pool.map(partial(fault_of, store), some), strict=True)
            faults |= {file: fault for file, fault in found if fault}
    for manifest in live:
        if damaged := [file for file in manifest.files() if file in faults]:
            can_reingest = not manifest.archived_to and all(
                (copy.raw and copy.raw not in faults) or source_is_unchanged(copy, settings)
                for copy in manifest.sources
            )
            repair = "reingest" if can_reingest else None
            report.damage += [
                Damage(f.path, faults[f], manifest.capture_id, repair) for f in damaged
            ]
    report.damage += _damaged_decisions(store)
    report.lost_archives = list(_lost_archives(live, settings))
    report.damage += [Damage(lost.location, "missing") for lost in report.lost_archives]
    return report


def _lost_archives(live: list[Manifest], settings: Settings) -> Iterator[LostArchive]:
    """Archives are only looked up, since reading from cold storage can be slow and costly."""
    captures = defaultdict(list)
    for manifest in live:
        if manifest.archived_to:
            captures[manifest.archived_to].append(manifest.capture_id)
    for location, capture_ids in sorted(captures.items()):
        try:
            if not filesystem(location, settings).info(location)["size"]:
                yield LostArchive(location, "is empty", capture_ids)
        except (FileNotFoundError, NotADirectoryError):
            yield LostArchive(location, "is gone", capture_ids)
        except (OSError, RoclakeError) as error:
            yield LostArchive(location, f"cannot be reached ({error})", capture_ids)


def _read_manifests(store: Store, settings: Settings, report: Audit) -> Iterator[Manifest]:
    published = read_published(store, settings).revisions
    manifests = Manifests(store)
    revisions = manifests.revisions()
    present = {f"manifests/{name}" for name in store.names("manifests")}
    for capture_id in sorted(revisions.keys() | published.keys()):
        latest = max(revisions.get(capture_id, 0), published.get(capture_id, 0))
        keys = [manifest_key(capture_id, revision) for revision in range(1, latest + 1)]
        report.damage += [Damage(key, "missing", capture_id) for key in keys if key not in present]
        if not keys or keys[-1] not in present:
            continue
        try:
            manifest = manifests.read(capture_id, latest)
        except LakeError:
            manifest = None
        if manifest is None or (manifest.capture_id, manifest.revision) != (capture_id, latest):
            report.damage.append(Damage(keys[-1], "invalid", capture_id))
        elif not manifest.removed:
            yield manifest


def _damaged_decisions(store: Store) -> Iterator[Damage]:
    records = Records(store, "triage")
    for name in records.names():
        try:
            Decision.model_validate(records.read(name))
        except (LakeError, ValueError):
            yield Damage(records.key(name), "invalid")
