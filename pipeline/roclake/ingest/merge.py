"""Merges two forms of one process, such as its CSV files and its database."""

from dataclasses import replace

import numpy as np

from roclake.ingest.discover.jobs import Job
from roclake.ingest.load.event_tables import LoadedCapture
from roclake.ingest.load.fingerprint import row_hashes
from roclake.ingest.load.operator_links import LINKED_VIEWS, link_operators
from roclake.lake.identity import INEXACT_FORMAT
from roclake.lake.parquet import TableFile, fetch_tables
from roclake.schema.labels import Labels
from roclake.schema.manifest import Manifest, SourceCopy
from roclake.schema.tables import TABLES
from roclake.schema.tables.table import READ_ROLES
from roclake.storage.store import Store
from roclake.support.errors import CaptureRefused

_EVENT_VIEWS = [view for view, table in TABLES.items() if table.role in READ_ROLES]
_GUESSED = ("folder", "file time")
_HASHES_IN_MEMORY = 8_000_000


def merge(main: LoadedCapture, other: LoadedCapture) -> LoadedCapture:
    """Each view comes from `main`, unless `other` has more rows of it."""
    if is_one_stage_of(other, main):
        return other
    if is_one_stage_of(main, other) or _gives_way(other, main):
        return main
    views = _views_from(other, main)
    files = main.files | {view: other.files[view] for view in views}
    # An operator's id means nothing in another form.
    if len({view in views for view in LINKED_VIEWS if view in files and files[view].rows}) > 1:
        link_operators(files, main.format, main.folder, again=True)
    adds_rows = any(other.counts[view] for view in views)
    missing = {
        name: value for name, value in other.facts if getattr(main.facts, name) in (None, {})
    }
    # The warnings of a provisional reading are about the tool that it lacked.
    keeps_warnings = adds_rows and (main.provisional or not other.provisional)
    return replace(
        main,
        facts=main.facts.model_copy(update=missing),
        files=files,
        fingerprints=main.fingerprints
        | {v: f for v, f in other.fingerprints.items() if v in views},
        warnings=[*main.warnings, *other.warnings] if keeps_warnings else main.warnings,
        notes={view: note for view, note in main.notes.items() if view not in views}
        | {view: note for view, note in other.notes.items() if view in views},
        reader_version=min(main.reader_version, other.reader_version)
        if adds_rows and main.format == other.format
        else main.reader_version,
    )


def is_one_stage_of(part: LoadedCapture | Manifest, whole: LoadedCapture | Manifest) -> bool:
    """Whether `whole` is from a file that merges a server's stages, and `part` from one stage's.

    The stage's own file wins, since each other stage becomes a capture of its own.
    """
    has_stage = ["stage" in capture.facts.details for capture in (part, whole)]
    return part.format == whole.format and has_stage == [True, False]


def _gives_way(timeline: LoadedCapture | Manifest, richer: LoadedCapture | Manifest) -> bool:
    """Whether `timeline` is a Perfetto trace that has no more events than a richer form.

    It is then left out whole, as it is when both are found together. Its samples are only drawn
    from the events.
    """
    if timeline.format != INEXACT_FORMAT or richer.richness <= timeline.richness:
        return False
    views = set(_EVENT_VIEWS) - {"counter_samples", "operators"}
    return all(timeline.counts.get(view, 0) <= richer.counts.get(view, 0) for view in views)


def _views_from(other: LoadedCapture, main: LoadedCapture) -> set[str]:
    if _gives_way(other, main):
        return set()
    gains = {view: rows - main.counts.get(view, -1) for view, rows in other.counts.items()}
    views = {view for view, gain in gains.items() if gain > 0}
    if "operators" in views and main.format == other.format:
        # Links to the operators of graph replays cannot be made again, so they are taken along.
        views.update(view for view in LINKED_VIEWS if gains.get(view) == 0)
    return views


def adds_to(store: Store, stored: Manifest, new: LoadedCapture, job: Job) -> bool:
    """Whether the new form has anything that the stored capture lacks. Refuses a conflict."""
    if _gives_way(new, stored):
        return False
    # A merged file keeps only the first rank's header, so only its kernels are compared.
    is_split = is_one_stage_of(new, stored) or is_one_stage_of(stored, new)
    compared = ["dispatches"] if is_split else _EVENT_VIEWS
    if conflicts := [view for view in compared if _contradicts(store, view, stored, new)]:
        raise CaptureRefused(
            new.source,
            f"it is in conflict with capture {stored.capture_id} from {stored.source}: the same "
            f"process, but with other {' and '.join(conflicts)}",
            "One of the two was edited or damaged. Keep the original, and delete the other",
        )
    if is_split:
        return is_one_stage_of(new, stored)
    gains = [new.counts.get(view, 0) - stored.counts.get(view, 0) for view in _EVENT_VIEWS]
    if stored.archived_to:  # its tables are gone, so only a form that lacks nothing can replace it
        return max(gains) > 0 and min(gains) >= 0 and new.richness >= stored.richness
    paths = {entry.path for entry in job.files}
    new_file = any(
        copy.location == job.location and paths > copy.paths() for copy in stored.sources
    )
    return max(gains) > 0 or _is_richer(new, stored) or new_file


def merge_with_stored(
    store: Store, stored: Manifest, new: LoadedCapture, job: Job
) -> tuple[LoadedCapture, tuple[SourceCopy, ...]]:
    """The merged capture, and the earlier raw copies that it still needs."""
    old = LoadedCapture(
        source=stored.source,
        format=stored.format,
        reader_version=stored.reader_version,
        richness=stored.richness,
        facts=stored.facts,
        files=fetch_tables(store, stored, _EVENT_VIEWS, new.folder),
        fingerprints=stored.fingerprints,
        folder=new.folder,
        warnings=list(stored.warnings),
        notes=stored.notes,
        provisional=stored.provisional,
    )
    old_views: set[str]
    if is_one_stage_of(new, old):
        merged, old_views = new, set()
    elif new.richness < old.richness:
        merged, old_views = merge(old, new), old.files.keys() - _views_from(new, old)
    else:
        merged, old_views = merge(new, old), _views_from(old, new)
    uses_old = any(old.files[view].rows for view in old_views)
    paths = {entry.path for entry in job.files}
    copies = tuple(copy for copy in stored.sources if uses_old or copy.paths() - paths)
    labels = _merge_labels(stored.labels, new.labels, _is_richer(new, stored))
    if _gives_way(old, new):
        labels = labels.model_copy(update={"defaults": new.labels.defaults})
    return replace(merged, labels=labels), copies


def _is_richer(new: LoadedCapture, stored: Manifest) -> bool:
    return (new.richness, not new.provisional) > (stored.richness, not stored.provisional)


def _merge_labels(old: Labels, new: Labels, new_is_richer: bool) -> Labels:
    """Given labels stay. A richer form replaces defaults guessed from a folder or time."""
    defaults = new.defaults | old.defaults
    for key, label in new.defaults.items():
        if new_is_richer and defaults[key].origin in _GUESSED and label.origin not in _GUESSED:
            defaults[key] = label
    return old.model_copy(
        update={
            "flag": new.flag | old.flag,
            "file": new.file | old.file,
            "file_paths": {k: path for k, path in new.file_paths.items() if k not in old.file}
            | old.file_paths,
            "defaults": defaults,
        }
    )


def _contradicts(store: Store, view: str, old: Manifest, new: LoadedCapture) -> bool:
    old_print, new_print = old.fingerprints.get(view), new.fingerprints.get(view)
    if not old_print or not new_print or old_print.digest == new_print.digest:
        return False
    # Formats agree on kernels, but not on the rest: one sums a counter's instances, another
    # drops the name of a call that took no time. A provisional reading lacks addresses.
    if (new.format != old.format and view != "dispatches") or old.provisional != new.provisional:
        return False
    if old.format != new.format and INEXACT_FORMAT in (old.format, new.format):
        return False
    if old.counts[view] == new.counts[view]:
        return True
    if view not in old.tables:
        return False
    stored = fetch_tables(store, old, [view], new.folder)[view]
    smaller, larger = sorted((stored, new.files[view]), key=lambda file: file.rows)
    return not _is_subset(smaller, larger)


def _is_subset(smaller: TableFile, larger: TableFile) -> bool:
    names = smaller.table.identity
    passes = np.uint64(larger.rows // _HASHES_IN_MEMORY + 1)

    def hashes(file: TableFile, share: int) -> np.ndarray:
        batches = (row_hashes(batch, names) for batch in file.batches(names))
        return np.concatenate([some[some % passes == share] for some in batches])

    return all(np.isin(hashes(smaller, n), hashes(larger, n)).all() for n in range(passes))
