"""Merges an archive's captures into a lake. It adds and repairs, and never deletes."""

import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from roclake.analysis.fleet.triage import captures_of
from roclake.archive import layout
from roclake.archive.bag.tags import ArchiveRefused
from roclake.archive.contents import Archive
from roclake.ingest.commit import require_within_grace
from roclake.lake.checksums import fault_of
from roclake.lake.identity import claim_id
from roclake.lake.layout import new_table_keys
from roclake.lake.manifests import Manifests
from roclake.lake.records import Records
from roclake.lake.stored_settings import StoredSettings
from roclake.schema.manifest import Manifest, SourceCopy, StoredFile
from roclake.schema.tables import TABLES
from roclake.schema.tables.table import READ_ROLES
from roclake.settings import Settings
from roclake.storage.store import Store

_MAX_REVISIONS_KEPT = 100


@dataclass(frozen=True)
class Restored:
    capture_id: str
    status: str
    """`restored`, `present`, or `conflict` if the lake has other events under that id."""
    reason: str | None = None


class Restoration:
    """Every restored file gets a new key, since `vacuum` may be about to delete the old one."""

    def __init__(self, archive: Archive, store: Store, settings: Settings, scratch: Path) -> None:
        self._archive, self._store, self._settings = archive, store, settings
        self._scratch, self._started = scratch, time.time()
        self._is_intact: Callable[[StoredFile], bool] = cache(lambda f: not fault_of(store, f))
        self._put_raw: Callable[[StoredFile], StoredFile] = cache(self._put_new_raw)

    def restore(self, archived: Manifest) -> Restored:
        capture_id = claim_id(
            self._store, archived.format, archived.facts, archived.fingerprints, archived.capture_id
        )
        outcome = Restored(capture_id, "restored")

        def decide(latest: Manifest | None) -> Manifest | None:
            nonlocal outcome
            wanted, outcome = self._merge(capture_id, latest, archived)
            require_within_grace(self._archive.location, self._started, self._settings)
            return wanted

        manifests = Manifests(self._store)
        committed = manifests.commit(capture_id, decide)
        if committed and committed.revision == 1:
            # Revisions have no gaps, so repeat the commit up to the archived revision number.
            while manifests.commit(capture_id, partial(_repeat_until, archived.revision)):
                pass
        return outcome

    def restore_settings(self) -> None:
        """Only a new lake takes the archive's settings. Call this before restoring captures."""
        stored = StoredSettings(self._store)
        if self._archive.settings and not (stored.exist or Manifests(self._store).revisions()):
            stored.append(self._archive.settings)

    def restore_decisions(self, capture_ids: set[str]) -> int:
        records = Records(self._store, "triage")
        present = set(records.names())
        new = [
            records.append(record, name)
            for name, record in self._archive.decisions.items()
            if name not in present
            and (not captures_of(record) or capture_ids.intersection(captures_of(record)))
        ]
        return len(new)

    def _merge(
        self, capture_id: str, latest: Manifest | None, archived: Manifest
    ) -> tuple[Manifest | None, Restored]:
        restored = partial(Restored, capture_id, "restored")
        if latest is None:
            return self._adopt(archived.revised("restore", capture_id=capture_id)), restored()
        relation = _relation(archived, latest)
        if latest.removed or (relation == "more" and not archived.archived_to):
            kept = {"labels": latest.labels, "ingested_at": latest.ingested_at}
            adopted = self._adopt(archived.revised("restore", capture_id=capture_id, **kept))
            reason = "it had been removed" if latest.removed else "the archive has more of it"
            return _with_raw_copies_of(latest, adopted), restored(reason)
        if relation == "other":
            reason = (
                f"the lake has other events under this id, from {latest.source}, and keeps them"
            )
            return None, Restored(capture_id, "conflict", reason)
        repaired = self._repair(latest, archived if relation == "same" else None, archived.sources)
        reason = f"its events are in {repaired.archived_to}" if repaired.archived_to else ""
        if (repaired.tables, repaired.sources) == (latest.tables, latest.sources):
            return None, Restored(capture_id, "present", reason or None)
        return repaired, restored(reason or "its missing files are back")

    def _adopt(self, manifest: Manifest) -> Manifest:
        keys = new_table_keys(manifest.tables, manifest.capture_id, manifest.labels)
        tables = {view: self._put_table(view, manifest, key) for view, key in keys.items()}
        sources = tuple(
            copy.model_copy(update={"raw": copy.raw and self._put_raw(copy.raw)})
            for copy in manifest.sources
        )
        return manifest.revised("restore", tables=tables, sources=sources)

    def _repair(
        self, latest: Manifest, same: Manifest | None, copies: tuple[SourceCopy, ...]
    ) -> Manifest:
        """Restore dropped or damaged files. `same` is an archived manifest with equal events."""
        tables, counts, rollups = dict(latest.tables), dict(latest.counts), dict(latest.rollups)
        keys = new_table_keys(same.tables if same else (), latest.capture_id, latest.labels)
        for view, key in keys.items():
            if same and counts.get(view) and not (view in tables and self._is_intact(tables[view])):
                tables[view], counts[view] = self._put_table(view, same, key), same.counts[view]
                rollups |= {view: same.rollups[view]} if view in same.rollups else {}
        spares = {copy.files: copy.raw for copy in copies if copy.raw}
        sources = tuple(
            copy.model_copy(update={"raw": self._put_raw(spares[copy.files])})
            if copy.files in spares and not (copy.raw and self._is_intact(copy.raw))
            else copy
            for copy in latest.sources
        )
        is_whole = all(view in tables for view, rows in counts.items() if rows)
        is_back = is_whole and (tables, sources) != (latest.tables, latest.sources)
        return latest.revised(
            "restore",
            tables=tables,
            counts=counts,
            rollups=rollups,
            sources=sources,
            archived_to=None if is_back else latest.archived_to,
        )

    def _put_table(self, view: str, archived: Manifest, key: str) -> StoredFile:
        file = archived.tables[view]
        local = self._archive.fetch(file, self._scratch / "member")
        # One unreadable file would stop every query on its view, for all captures.
        try:
            is_sound = pq.read_metadata(local).num_rows == archived.counts[view]
        except (pa.ArrowException, OSError):
            is_sound = False
        if not is_sound:
            cause = f"{file.path} is not the Parquet file that its manifest describes"
            raise ArchiveRefused(self._archive.location, cause, "Create the archive again")
        return self._put(file, key, local)

    def _put_new_raw(self, file: StoredFile) -> StoredFile:
        local = self._archive.fetch(file, self._scratch / "member")
        return self._put(file, f"raw/{uuid.uuid4().hex}{layout.raw_ending(file)}", local)

    def _put(self, file: StoredFile, key: str, local: Path) -> StoredFile:
        self._store.put({key: local})
        return layout.moved(file, key)


def _repeat_until(revision: int, latest: Manifest | None) -> Manifest | None:
    return latest if latest and latest.revision < min(revision, _MAX_REVISIONS_KEPT) else None


def _relation(archived: Manifest, held: Manifest) -> str:
    """Whether the archive has the `same` events as the lake, `more`, `less` or `other` ones."""
    views = [name for name, table in TABLES.items() if table.role in READ_ROLES]
    gains = {archived.counts.get(view, 0) - held.counts.get(view, 0) for view in views}
    if (archived.format, archived.reader_version) != (held.format, held.reader_version):
        # Another format or reader version: the richer one wins, unless rows would be lost.
        better = (archived.richness, archived.reader_version) > (held.richness, held.reader_version)
        return "more" if better and min(gains) >= 0 else "less"
    if archived.provisional != held.provisional:
        return "more" if held.provisional and min(gains) >= 0 else "less"
    for view in archived.fingerprints.keys() & held.fingerprints.keys():
        differ = archived.fingerprints[view].digest != held.fingerprints[view].digest
        if differ and archived.counts.get(view) == held.counts.get(view):
            return "other"
    return "same" if gains == {0} else "more" if min(gains) >= 0 else "less"


def _with_raw_copies_of(old: Manifest, new: Manifest) -> Manifest:
    """Keep the lake's raw copies of files that the archive has no copy of."""
    if old.removed:
        return new
    held = {copy.files: copy for copy in old.sources if copy.raw}
    sources = [copy if copy.raw else held.get(copy.files, copy) for copy in new.sources]
    listed = {copy.files for copy in sources}
    earlier = [copy for files, copy in held.items() if files not in listed]
    return new.revised("restore", sources=(*earlier, *sources))
