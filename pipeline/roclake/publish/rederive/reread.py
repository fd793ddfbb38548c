"""Reads captures again from their original files, keeping their ids and labels."""

import os
import shutil
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from pathlib import Path
from typing import BinaryIO

from roclake.formats.listing import Entry
from roclake.formats.probe import Probe
from roclake.formats.registry import readers
from roclake.ingest.commit import build_manifest, require_within_grace
from roclake.ingest.discover.jobs import jobs_of, recognize
from roclake.ingest.load.event_tables import LoadedCapture
from roclake.ingest.load.reading import load_captures
from roclake.ingest.load.workspace import Workspace
from roclake.ingest.merge import merge
from roclake.ingest.outcome import Outcome
from roclake.lake import raw
from roclake.lake.checksums import fault_of
from roclake.lake.identity import claim_id, own_id
from roclake.lake.manifests import Manifests
from roclake.lake.parquet import TableFile
from roclake.publish.rederive.originals import source_is_unchanged, unpack_raw_copy
from roclake.schema.manifest import Manifest, SourceCopy
from roclake.settings import Settings
from roclake.settings.caps import Caps
from roclake.storage.scratch import scratch_folder
from roclake.storage.store import Store
from roclake.support.errors import LakeError, RoclakeError


@dataclass(frozen=True)
class Reingested:
    capture_id: str
    status: str
    """`rebuilt`, `archived` (so left alone) or `failed` (and left as it was)."""
    reason: str | None = None


def reingest(
    store: Store, manifests: Iterable[Manifest], settings: Settings
) -> Iterator[Reingested]:
    """Captures that came from the same files share one reading of them."""
    groups: dict[tuple[SourceCopy, ...], list[Manifest]] = defaultdict(list)
    for manifest in manifests:
        if manifest.archived_to:
            reason = f"restore it from {manifest.archived_to} first"
            yield Reingested(manifest.capture_id, "archived", reason)
        else:
            groups[manifest.sources].append(manifest)
    for group in groups.values():
        with scratch_folder(settings) as scratch:
            yield from _Rereading(store, group, settings, Path(scratch)).run()


class _Rereading:
    def __init__(
        self, store: Store, group: list[Manifest], settings: Settings, scratch: Path
    ) -> None:
        self._store, self._group, self._started = store, group, time.time()
        self._workspace = Workspace(group[0].source, _with_caps_of(group[0], settings), scratch)
        self._failures: list[RoclakeError] = []

    def run(self) -> Iterator[Reingested]:
        try:
            read = [self._read(copy) for copy in self._group[0].sources]
        except RoclakeError as error:
            yield from (Reingested(m.capture_id, "failed", str(error)) for m in self._group)
            return
        copies = tuple(copy for copy, _ in read)
        for old in self._group:
            try:
                self._commit(old, [self._own_form(old, forms) for _, forms in read], copies)
                yield Reingested(old.capture_id, "rebuilt")
            except RoclakeError as error:
                yield Reingested(old.capture_id, "failed", str(error))

    def _read(self, copy: SourceCopy) -> tuple[SourceCopy, list[LoadedCapture]]:
        folder = self._workspace.new_folder()
        copy = self._recover(copy, folder)
        entries = []
        for file in copy.files:
            # Under their old paths, since one file may name another by its full path.
            path, local = f"{copy.folder}/{file.name}", folder / file.name
            match = recognize(Probe(path, file.size, partial(_open, local)))
            entries.append(Entry(path, file.size, 0, match=match))
            self._workspace.provide(entries[-1], local)
        forms = []
        for job in jobs_of(entries, lambda path: None)[0]:
            for capture in load_captures(job, self._workspace):
                if isinstance(capture, Outcome):
                    assert capture.error
                    self._failures.append(capture.error)
                else:
                    forms.append(self._keep(capture))
        shutil.rmtree(folder)
        return copy, forms

    def _recover(self, copy: SourceCopy, folder: Path) -> SourceCopy:
        """Put the original files in `folder`, and return an intact raw copy of them."""
        if unpack_raw_copy(self._store, copy, folder):
            # A removed capture's files may be vacuumed at any moment, so it needs new ones.
            is_safe = not any(manifest.removed for manifest in self._group)
            if is_safe and copy.raw and not fault_of(self._store, copy.raw):
                return copy
        elif not source_is_unchanged(copy, self._workspace.settings, folder):
            raise LakeError(
                copy.location,
                "the lake has no intact raw copy of it, and the source has changed or gone",
                "Restore the capture from an archive that has raw copies",
            )
        packed = self._workspace.new_folder() / "raw"
        files = {file.name: folder / file.name for file in copy.files}
        fresh = raw.pack(copy.location, copy.folder, files, packed)
        assert fresh.raw
        self._store.put({fresh.raw.path: packed})
        return fresh

    def _keep(self, capture: LoadedCapture) -> LoadedCapture:
        """Move its files, which would be deleted when the next capture is loaded."""
        folder, files = self._workspace.new_folder(), {}
        for view, file in capture.files.items():
            if file.rows:
                os.rename(file.path, folder / view)
            files[view] = TableFile.existing(file.table, folder / view, file.rows)
        return replace(capture, files=files, folder=folder)

    def _own_form(self, old: Manifest, forms: list[LoadedCapture]) -> LoadedCapture:
        found = [form for form in forms if _is_same_process(old, form)]
        if not found and old.format not in readers():
            raise LakeError(
                old.source,
                f"it was read by the {old.format} reader, which is not installed",
                "Install the plug-in or the version of roclake that has it, and run this again",
            )
        if not found and not self._failures:
            # A corrected reader can give other rows, and so other fingerprints.
            same_pid = [f for f in forms if len(forms) == 1 or f.facts.pid == old.facts.pid]
            found = same_pid if len(same_pid) == 1 else []
        if found:
            return max(found, key=_rank)
        if self._failures:
            raise self._failures[0]
        raise LakeError(old.source, "no reader finds the capture in it now", "Please report this")

    def _commit(
        self, old: Manifest, forms: list[LoadedCapture], copies: tuple[SourceCopy, ...]
    ) -> None:
        form = reduce(merge, sorted(forms, key=_rank)[::-1])
        if form.provisional and not (old.provisional or old.removed):
            raise LakeError(
                old.source,
                "a tool that it was first read with is missing here, so detail would be lost",
                "Run `roclake doctor`, and install what it lacks",
            )
        settings, form = (
            self._workspace.settings,
            replace(form, source=old.source, labels=old.labels),
        )
        built = build_manifest(self._store, old.capture_id, form, copies, settings)
        require_within_grace(old.source, self._started, settings)
        claim_id(self._store, built.facts, built.fingerprints, old.capture_id)

        def decide(latest: Manifest | None) -> Manifest:
            if latest is None or (latest.sources, latest.removed) != (old.sources, old.removed):
                raise LakeError(old.capture_id, "it changed meanwhile", "Run the command again")
            kept = {"labels": latest.labels, "ingested_at": latest.ingested_at}
            return built.revised("reingest", **kept)

        Manifests(self._store).commit(old.capture_id, decide)


def _open(path: Path) -> BinaryIO:
    return path.open("rb")


def _is_same_process(old: Manifest, new: LoadedCapture) -> bool:
    if old.facts.guid and new.facts.guid:
        return old.facts.guid.lower() == new.facts.guid.lower()
    ids = (old.capture_id, own_id(old.facts, old.fingerprints))
    return own_id(new.facts, new.fingerprints) in ids or any(
        mark.earliest and (mark.earliest, mark.tid) == (known.earliest, known.tid)
        for view, mark in new.fingerprints.items()
        if (known := old.fingerprints.get(view))
    )


def _rank(capture: LoadedCapture) -> tuple[int, int]:
    return capture.richness, sum(capture.counts.values())


def _with_caps_of(manifest: Manifest, settings: Settings) -> Settings:
    """A capture that was ingested under raised caps is read again under them."""
    known = {cap: value for cap, value in manifest.caps.items() if cap in Caps.model_fields}
    old = Caps.model_validate(known).model_dump(exclude_unset=True)
    caps = {cap: max(value, old.get(cap, 0)) for cap, value in settings.caps}
    return settings.model_copy(update={"caps": Caps.model_validate(caps)})
