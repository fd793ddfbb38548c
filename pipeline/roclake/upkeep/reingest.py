"""Reads captures again from their original files, keeping their ids and labels."""

import os
import shutil
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import BinaryIO

from roclake.archive.streams import fault_of
from roclake.formats.listing import Entry
from roclake.formats.probe import Probe
from roclake.formats.registry import readers
from roclake.ingest.commit import Arrival, build_manifest
from roclake.ingest.discover.jobs import recognize, units_of
from roclake.ingest.discover.label_files import GivenLabels
from roclake.ingest.load.event_tables import Spooled
from roclake.ingest.load.reading import Reading, read_unit
from roclake.ingest.load.workspace import Stage
from roclake.lake import raw
from roclake.lake.identity import claim_id, own_id
from roclake.lake.manifests import Manifests
from roclake.lake.parquet import TableFile
from roclake.schema.manifest import Manifest, SourceCopy
from roclake.settings import Settings
from roclake.settings.caps import Caps
from roclake.storage.scratch import scratch_folder
from roclake.storage.store import Store
from roclake.support.errors import LakeError, RoclakeError
from roclake.upkeep.originals import source_is_unchanged, unpack_raw_copy


@dataclass(frozen=True)
class Reingested:
    capture_id: str
    status: str
    """`rebuilt`, `archived` (so left alone) or `failed` (and left as it was)."""
    reason: str | None = None


@dataclass(frozen=True)
class _Form:
    """One process, as one of the sources has it."""

    format: str
    spooled: Spooled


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
        self._stage = Stage(group[0].source, _with_caps_of(group[0], settings), scratch)
        self._refusals: list[RoclakeError] = []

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

    def _read(self, copy: SourceCopy) -> tuple[SourceCopy, list[_Form]]:
        folder = self._stage.new_folder()
        copy = self._recover(copy, folder)
        entries = []
        for file in copy.files:
            # Under their old paths, since one file may name another by its full path.
            path, local = f"{copy.folder}/{file.name}", folder / file.name
            match = recognize(Probe(path, file.size, partial(_open, local)))
            entries.append(Entry(path, file.size, 0, match=match))
            self._stage.provide(entries[-1], local)
        forms = []
        for unit in units_of(entries, lambda path: None)[0]:
            for reading in read_unit(unit, GivenLabels({}, {}), self._stage):
                forms += self._keep(reading)
        shutil.rmtree(folder)
        return copy, forms

    def _recover(self, copy: SourceCopy, folder: Path) -> SourceCopy:
        """Put the original files in `folder`, and return a copy of them that is sound."""
        if unpack_raw_copy(self._store, copy, folder):
            # A removed capture's files may be vacuumed at any moment, so it needs new ones.
            is_safe = not any(manifest.removed for manifest in self._group)
            if is_safe and copy.raw and not fault_of(self._store, copy.raw):
                return copy
        elif not source_is_unchanged(copy, self._stage.settings, folder):
            raise LakeError(
                copy.location,
                "the lake has no intact raw copy of it, and the source has changed or gone",
                "Restore the capture from an archive that has raw copies",
            )
        packed = self._stage.new_folder() / "raw"
        files = {file.name: folder / file.name for file in copy.files}
        fresh = raw.pack(copy.location, copy.folder, files, packed)
        assert fresh.raw
        self._store.put({fresh.raw.path: packed})
        return fresh

    def _keep(self, reading: Reading) -> list[_Form]:
        """A reading's files last only until the next is taken."""
        if isinstance(reading.result, RoclakeError):
            self._refusals.append(reading.result)
            return []
        folder, files = self._stage.new_folder(), {}
        for view, file in reading.result.files.items():
            if file.rows:
                os.rename(file.path, folder / view)
            files[view] = TableFile.existing(file.table, folder / view, file.rows)
        return [_Form(reading.format, replace(reading.result, files=files, folder=folder))]

    def _own_form(self, old: Manifest, forms: list[_Form]) -> _Form:
        found = [form for form in forms if _is_same_process(old, form.spooled)]
        if not found and old.format not in readers():
            raise LakeError(
                old.source,
                f"it was read by the {old.format} reader, which is not installed",
                "Install the plug-in or the version of roclake that has it, and run this again",
            )
        if not found and not self._refusals:
            # A corrected reader can give other rows, and so other fingerprints.
            same_pid = [f for f in forms if len(forms) == 1 or f.spooled.facts.pid == old.facts.pid]
            found = same_pid if len(same_pid) == 1 else []
        if found:
            return max(found, key=_worth)
        if self._refusals:
            raise self._refusals[0]
        raise LakeError(old.source, "no reader finds the capture in it now", "Please report this")

    def _commit(self, old: Manifest, forms: list[_Form], copies: tuple[SourceCopy, ...]) -> None:
        form = _merged(forms)
        if form.spooled.provisional and not (old.provisional or old.removed):
            raise LakeError(
                old.source,
                "a tool that it was first read with is missing here, so detail would be lost",
                "Run `roclake doctor`, and install what it lacks",
            )
        reader, settings = readers()[form.format], self._stage.settings
        arrival = Arrival(
            source=old.source,
            reader=reader,
            spooled=form.spooled,
            labels=old.labels,
            raw_copy=lambda: copies[-1],
            unit_location=old.source,
            file_paths=frozenset(),
            started=self._started,
        )
        built = build_manifest(self._store, old.capture_id, arrival, settings)
        claim_id(self._store, built.facts, built.fingerprints, old.capture_id)

        def decide(latest: Manifest | None) -> Manifest:
            if latest is None or (latest.sources, latest.removed) != (old.sources, old.removed):
                raise LakeError(old.capture_id, "it changed meanwhile", "Run the command again")
            kept = {"labels": latest.labels, "ingested_at": latest.ingested_at}
            return built.revised("reingest", sources=copies, **kept)

        Manifests(self._store).commit(old.capture_id, decide)


def _open(path: Path) -> BinaryIO:
    return path.open("rb")


def _is_same_process(old: Manifest, new: Spooled) -> bool:
    if old.facts.guid and new.facts.guid:
        return old.facts.guid.lower() == new.facts.guid.lower()
    ids = (old.capture_id, own_id(old.facts, old.fingerprints))
    return own_id(new.facts, new.fingerprints) in ids or any(
        mark.earliest and (mark.earliest, mark.tid) == (known.earliest, known.tid)
        for view, mark in new.fingerprints.items()
        if (known := old.fingerprints.get(view))
    )


def _worth(form: _Form) -> tuple[int, int]:
    return readers()[form.format].richness, sum(form.spooled.counts.values())


def _merged(forms: list[_Form]) -> _Form:
    """As ingestion has it: each view comes from the richest form, unless another has more rows."""
    best, *others = sorted(forms, key=_worth)[::-1]
    merged = best.spooled
    for other in (form.spooled for form in others):
        views = [v for v, rows in other.counts.items() if rows > merged.counts.get(v, -1)]
        missing = {k: value for k, value in other.facts if getattr(merged.facts, k) in (None, {})}
        merged = replace(
            merged,
            facts=merged.facts.model_copy(update=missing),
            files=merged.files | {view: other.files[view] for view in views},
            fingerprints=merged.fingerprints
            | {view: mark for view, mark in other.fingerprints.items() if view in views},
            warnings=[*merged.warnings, *other.warnings] if views else merged.warnings,
        )
    return _Form(best.format, merged)


def _with_caps_of(manifest: Manifest, settings: Settings) -> Settings:
    """A capture that was let in under raised caps is not refused now."""
    known = {cap: value for cap, value in manifest.caps.items() if cap in Caps.model_fields}
    old = Caps.model_validate(known).model_dump(exclude_unset=True)
    caps = {cap: max(value, old.get(cap, 0)) for cap, value in settings.caps}
    return settings.model_copy(update={"caps": Caps.model_validate(caps)})
