"""Reads stored captures again from their original files. Ids and given labels stay."""

import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from pathlib import Path
from typing import BinaryIO, NamedTuple

from roclake.formats.listing import Entry
from roclake.formats.probe import Probe
from roclake.formats.registry import readers
from roclake.ingest.commit import build_manifest, require_within_grace
from roclake.ingest.discover.jobs import jobs_of, recognize
from roclake.ingest.load.default_labels import with_better_defaults
from roclake.ingest.load.event_tables import LoadedCapture
from roclake.ingest.load.reading import load_captures
from roclake.ingest.load.workspace import Workspace
from roclake.ingest.merge import merge
from roclake.ingest.outcome import Outcome
from roclake.ingest.raw_copy import upload_raw_copy
from roclake.lake import raw
from roclake.lake.checksums import fault_of
from roclake.lake.identity import claim_id, own_id
from roclake.lake.manifests import Manifests
from roclake.lake.parquet import TableFile
from roclake.publish.rederive.originals import source_is_unchanged, unpack_raw_copy
from roclake.publish.rederive.plan import StoredCapture
from roclake.schema.manifest import Manifest, SourceCopy
from roclake.settings import Settings
from roclake.settings.caps import Caps
from roclake.storage.store import Store
from roclake.support.errors import CaptureDeferred, LakeError, RoclakeError


class SourceNeeded(LakeError):
    """Neither the lake nor the source folder has a capture's original files."""


class _Form(NamedTuple):
    """One process, as one set of files has it."""

    capture: LoadedCapture
    copy: SourceCopy


class Rereading:
    """Captures that share their files. With `regroup`, all their files are grouped afresh."""

    def __init__(
        self,
        store: Store,
        stored: Sequence[Manifest],
        regroup: bool,
        settings: Settings,
        scratch: Path,
    ) -> None:
        self._store, self._regroup, self._started = store, regroup, time.time()
        # A companion comes last, so that it cannot claim the capture that it now belongs to.
        self._stored = sorted(stored, key=lambda one: (_is_companion(one), one.ingested_at))
        self._settings, self._scratch = _with_caps_of(stored, settings), scratch
        self._failures: list[RoclakeError] = []
        self._owners: dict[Path, str] = {}
        """The stored capture that each form turned out to be, by the form's folder."""

    def run(self) -> Iterator[tuple[Manifest, RoclakeError | None]]:
        """Each stored capture, with the reason why it was left as it was, if it was."""
        try:
            readings = [self._read(copies) for copies in self._file_sets()]
        except RoclakeError as error:
            yield from ((stored, error) for stored in self._stored)
            return
        for stored in self._stored:
            try:
                self._replace(stored, readings)
                yield stored, None
            except RoclakeError as error:
                yield stored, error

    def _file_sets(self) -> list[list[SourceCopy]]:
        """The raw copies to read together. Two versions of one path are never in one set."""
        oldest_first = sorted(self._stored, key=lambda one: one.ingested_at)
        sets: list[list[SourceCopy]] = []
        checksums: dict[str, str] = {}
        for copy in dict.fromkeys(copy for stored in oldest_first for copy in stored.sources):
            own = {f"{copy.folder}/{file.name}": file.sha256 for file in copy.files}
            if not (self._regroup and sets) or any(checksums.get(p, own[p]) != own[p] for p in own):
                sets.append([])
                checksums = {}
            sets[-1].append(copy)
            checksums |= own
        return sets

    def _read(self, copies: Sequence[SourceCopy]) -> list[_Form]:
        workspace = Workspace(copies[0].location, self._settings, self._scratch)
        entries, recovered = {}, []
        for copy in copies:
            folder = workspace.new_folder()
            recovered.append(self._recover(copy, folder, workspace))
            for file in copy.files:
                # Under their old paths, since one file may name another by its full path.
                path, local = f"{copy.folder}/{file.name}", folder / file.name
                match = recognize(Probe(path, file.size, partial(_open, local)))
                entries[path] = Entry(path, file.size, 0, match=match)
                workspace.provide(entries[path], local)
        forms = []
        for job in jobs_of(entries.values(), lambda path: None)[0]:
            paths = {entry.path for entry in job.files}
            same = (copy for copy in recovered if not self._regroup or copy.paths() == paths)
            copy = next(same, None) or upload_raw_copy(job, workspace)
            for capture in load_captures(job, workspace):
                if isinstance(capture, Outcome):
                    self._failures += filter(None, [capture.error])
                else:
                    forms.append(_Form(_moved(capture, workspace.new_folder()), copy))
        return forms

    def _recover(self, copy: SourceCopy, folder: Path, workspace: Workspace) -> SourceCopy:
        """Put the original files in `folder`, and return an intact raw copy of them."""
        if unpack_raw_copy(self._store, copy, folder):
            # A removed capture's files may be vacuumed at any moment, so it needs new ones.
            is_safe = not any(stored.removed for stored in self._stored)
            if is_safe and copy.raw and not fault_of(self._store, copy.raw):
                return copy
        elif not source_is_unchanged(copy, self._settings, folder):
            raise SourceNeeded(
                copy.location,
                "the lake has no intact raw copy of it, and the source has changed or gone",
                "Put the source back and run `roclake reingest`, or restore the capture from an "
                "archive that has raw copies",
            )
        packed = workspace.new_folder() / "raw"
        files = {file.name: folder / file.name for file in copy.files}
        fresh = raw.pack(copy.location, copy.folder, files, packed)
        assert fresh.raw
        self._store.put({fresh.raw.path: packed})
        return fresh

    def _replace(self, stored: Manifest, readings: list[list[_Form]]) -> None:
        source = stored.source.partition("#")[0]
        unowned = [[f for f in forms if f.capture.folder not in self._owners] for forms in readings]
        same = [[f for f in forms if _is_same_process(stored, f.capture)] for forms in unowned]
        is_companion = self._regroup and _is_companion(stored)
        # The captures that its file is now a part of.
        wholes = [
            f for forms in readings for f in forms if is_companion and source in f.capture.paths
        ]
        if self._regroup and any(same):
            own = [max(forms, key=_rank) for forms in same if forms]
        elif owner := next(
            filter(None, (self._owners.get(f.capture.folder) for f in wholes)), None
        ):
            self._add_captures(stored, wholes)
            self._commit(stored, stored.revised("regroup", removed=True, merged_into=owner))
            return
        else:
            own = [self._own_form(stored, *pair) for pair in zip(same, unowned, strict=True)]
        self._owners |= {form.capture.folder: stored.capture_id for form in own}
        self._add_captures(stored, wholes)
        capture = reduce(merge, [form.capture for form in sorted(own, key=_rank)[::-1]])
        if capture.provisional and not (stored.provisional or stored.removed):
            raise LakeError(
                stored.source,
                "a tool that it was first read with is missing here, so detail would be lost",
                "Run `roclake doctor`, and install what it lacks",
            )
        if not self._regroup:
            capture = replace(capture, source=stored.source)
        built = self._build(stored, stored.capture_id, capture, [form.copy for form in own])
        claim_id(self._store, built.format, built.facts, built.fingerprints, stored.capture_id)
        self._commit(stored, built.revised("reingest"))

    def _own_form(self, stored: Manifest, same: list[_Form], unowned: list[_Form]) -> _Form:
        if not same and stored.format not in readers():
            raise LakeError(
                stored.source,
                f"it was read by the {stored.format} reader, which is not installed",
                "Install the plug-in or the version of roclake that has it, and run this again",
            )
        if not same and not self._failures:
            # A corrected reader can give other rows, and so other fingerprints.
            alike = [f for f in unowned if not self._regroup or f.capture.source == stored.source]
            alike = [f for f in alike if len(alike) == 1 or f.capture.facts.pid == stored.facts.pid]
            same = alike if len(alike) == 1 else []
        if same:
            return max(same, key=_rank)
        if self._failures:
            raise self._failures[0]
        raise LakeError(
            stored.source, "no reader finds the capture in it now", "Please report this"
        )

    def _add_captures(self, stored: Manifest, forms: Sequence[_Form]) -> None:
        """Commit the further ranks of a merged file that was read as one capture."""
        manifests = Manifests(self._store)
        for capture, copy in forms:
            if capture.folder not in self._owners:
                capture_id = claim_id(
                    self._store, capture.format, capture.facts, capture.fingerprints
                )
                if manifests.latest(capture_id) is None:
                    manifests.commit_after(None, self._build(stored, capture_id, capture, [copy]))

    def _build(
        self, stored: Manifest, capture_id: str, capture: LoadedCapture, copies: list[SourceCopy]
    ) -> Manifest:
        labels = with_better_defaults(stored.labels, capture.labels)
        capture = replace(capture, labels=labels)
        built = build_manifest(self._store, capture_id, capture, tuple(copies), self._settings)
        require_within_grace(stored.source, self._started, self._settings)
        return built.model_copy(update={"ingested_at": stored.ingested_at})

    def _commit(self, stored: Manifest, revised: Manifest) -> None:
        def decide(latest: Manifest | None) -> Manifest:
            if latest is None or (latest.sources, latest.removed) != (
                stored.sources,
                stored.removed,
            ):
                raise CaptureDeferred(stored.capture_id, "it changed meanwhile", "Run this again")
            labels = latest.labels.model_copy(update={"defaults": revised.labels.defaults})
            return revised.model_copy(update={"labels": labels})

        Manifests(self._store).commit(stored.capture_id, decide)


def _open(path: Path) -> BinaryIO:
    return path.open("rb")


def _is_companion(stored: Manifest) -> bool:
    return StoredCapture.of(stored).companion_folder is not None


def _moved(capture: LoadedCapture, folder: Path) -> LoadedCapture:
    """Move its files, which would be deleted when the next capture is loaded."""
    files = {}
    for view, file in capture.files.items():
        if file.rows:
            os.rename(file.path, folder / view)
        files[view] = TableFile.existing(file.table, folder / view, file.rows)
    return replace(capture, files=files, folder=folder)


def _is_same_process(old: Manifest, new: LoadedCapture) -> bool:
    if old.facts.guid and new.facts.guid:
        return old.facts.guid.lower() == new.facts.guid.lower()
    ids = (old.capture_id, own_id(old.facts, old.fingerprints))
    return own_id(new.facts, new.fingerprints) in ids or any(
        mark.earliest and (mark.earliest, mark.tid) == (known.earliest, known.tid)
        for view, mark in new.fingerprints.items()
        if (known := old.fingerprints.get(view))
    )


def _rank(form: _Form) -> tuple[int, int]:
    return form.capture.richness, sum(form.capture.counts.values())


def _with_caps_of(manifests: Sequence[Manifest], settings: Settings) -> Settings:
    """A capture that was ingested under raised caps is read again under them."""
    caps = dict(settings.caps)
    for manifest in manifests:
        known = {cap: value for cap, value in manifest.caps.items() if cap in Caps.model_fields}
        old = Caps.model_validate(known).model_dump(exclude_unset=True)
        caps = {cap: max(value, old.get(cap, 0)) for cap, value in caps.items()}
    return settings.model_copy(update={"caps": Caps.model_validate(caps)})
