"""Finds the jobs under the source folders, reading only files that are new or changed."""

import os
import posixpath
import time
from collections import defaultdict
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

from roclake.formats.listing import Entry, Match
from roclake.formats.probe import Probe
from roclake.formats.unsupported import is_failure
from roclake.ingest.discover import label_files, named_files
from roclake.ingest.discover.jobs import Job, jobs_of, recognize
from roclake.ingest.discover.label_files import LabelFiles, labels_from_path
from roclake.ingest.discover.period import Period
from roclake.ingest.discover.source_cache import SourceCache
from roclake.ingest.discover.walk import Walker, open_source, stat_source, unreadable
from roclake.schema.labels import Labels
from roclake.settings import Settings
from roclake.storage.locations import absolute, filesystem, is_local, is_within
from roclake.support.display import plural
from roclake.support.errors import CaptureDeferred, CaptureRefused, RoclakeError, UsageError

_LABELS = "labels"  # the pseudo-format under which a label file's content is cached


@dataclass
class Discovery:
    jobs: list[Job] = field(default_factory=list)
    problems: list[tuple[str, RoclakeError]] = field(default_factory=list)
    """Sources that fail before any reading, and why."""
    unsettled: list[str] = field(default_factory=list)
    """Those of them that may still be being written."""
    ignored: int = 0
    notes: list[str] = field(default_factory=list)
    roots: list[str] = field(default_factory=list)
    """The folders that were listed in full."""
    outside_period: list[Job] = field(default_factory=list)
    unread: list[CaptureRefused] = field(default_factory=list)
    """The files that were named as sources and are in no job, each with the reason."""


def resolve_sources(
    sources: Sequence[str | os.PathLike[str]], settings: Settings
) -> dict[str, set[str] | None]:
    """Each root folder, with the files named in it, or None for all that is under it."""
    if not sources:
        raise UsageError(
            "SOURCE", "none was given", "Name a folder, or set sources in the settings"
        )
    folders, files = set(), defaultdict(set)
    for source in sources:
        location = absolute(source)
        try:
            if stat_source(location, settings):
                files[posixpath.dirname(location)].add(location)
            elif filesystem(location, settings).isdir(location):
                folders.add(location)
            else:
                raise UsageError(str(source), "there is no such file or folder", "Check the path")
        except OSError as error:
            problem = unreadable(str(source), error)
            raise RoclakeError(problem.source, problem.cause, "Check its permissions") from None
    roots: dict[str, set[str] | None] = {}
    for folder in sorted(folders | files.keys()):
        if not any(named is None and is_within(folder, root) for root, named in roots.items()):
            roots[folder] = None if folder in folders else files[folder]
    return roots


def discover(
    roots: dict[str, set[str] | None],
    settings: Settings,
    cache: SourceCache,
    settle_seconds: float,
    period: Period | None = None,
    sources: Collection[str] = (),
) -> Discovery:
    """`sources` are the paths as they were named, some of which may lie within a root."""
    found = Discovery(roots=[root for root, named in roots.items() if named is None])
    walker = Walker([*roots, *map(absolute, settings.extra_roots)], settings)
    present: set[str] = set()
    with_named_files: set[str] = set()
    for root, named in roots.items():
        before = len(walker.problems)
        listed = walker.files(root, recursive=named is None)
        listed += walker.companion_files(root) if named else []
        # `ingest run/*` names both a trace and the folder of its companions.
        listed = [entry for entry in listed if entry.path not in with_named_files]
        entries = _recognized(listed, settings, cache, walker)
        present.update(entry.path for entry in entries)
        found.problems += [
            (problem.source, problem)
            for problem in walker.problems[before:]
            if named is None or problem.source in named
        ]
        jobs, left_over = jobs_of(entries, walker.look_up, named)
        if named:
            with_named_files.update(entry.path for job in jobs for entry in job.files)
        if own := named or {entry.path for entry in entries if entry.path in sources}:
            accounted = with_named_files | dict(found.problems).keys()
            found.unread += named_files.unread(own - accounted, entries, jobs, settings)
            found.notes += named_files.only_kept(jobs, own)
        found.ignored += sum(not label_files.is_label_file(entry) for entry in left_over)
        above = _recognized(_label_files_above(root, settings), settings, cache, walker)
        outer = Labels(path_template=settings.path_template, path_root=root)
        files = LabelFiles([*above, *entries], lambda entry: _labels_of(entry, settings), outer)
        for job in jobs:
            try:
                by_path = labels_from_path(settings.path_template, root, job.location)
                labels = files.labels_in(job.folder)
                if by_path:
                    labels = labels.model_copy(update={"path": by_path})
                if period and not period.contains(job, by_path | labels.file):
                    found.outside_period.append(job)
                    continue
                if problem := _unsettled(job, settle_seconds):
                    found.unsettled.append(job.location)
                    raise problem
                found.jobs.append(replace(job, labels=labels))
            except UsageError:
                raise
            except RoclakeError as error:
                found.problems.append((job.location, error))
    cache.forget_vanished(found.roots, present)
    found.notes += [
        f"{link}: not followed, since it leads outside the source folder. Name it as a source."
        for link in walker.links_not_followed
    ]
    if found.outside_period:
        found.notes.append(
            f"Passed over {plural(len(found.outside_period), 'source')} not {period}."
        )
    return found


def _recognized(
    entries: list[Entry], settings: Settings, cache: SourceCache, walker: Walker
) -> list[Entry]:
    cached = [cache.get_match(entry) for entry in entries]
    unknown = [entry for entry, known in zip(entries, cached, strict=True) if known is None]

    def match_file(entry: Entry) -> Entry | None:
        try:
            return replace(entry, match=_match(entry, settings))
        except FileNotFoundError:
            return None
        except OSError as error:
            walker.problems.append(unreadable(entry.path, error))
            return None

    if unknown and not is_local(unknown[0].path):
        with ThreadPoolExecutor(16) as pool:
            fresh = list(pool.map(match_file, unknown))
    else:
        fresh = [match_file(entry) for entry in unknown]
    for entry in filter(None, fresh):
        # A reader's failure is not cached, since the reader may be fixed without a new version.
        if not is_failure(entry.match):
            cache.put_match(entry)
    return [entry for entry in (*cached, *fresh) if entry]


def _match(entry: Entry, settings: Settings) -> Match | None:
    if not label_files.is_label_file(entry):
        return recognize(Probe(entry.path, entry.size, lambda: open_source(entry.path, settings)))
    try:
        labels = _read_labels(entry, settings)
    except RoclakeError:
        return None
    return Match(_LABELS, notes=tuple(f"{key}={value}" for key, value in labels.items()))


def _labels_of(entry: Entry, settings: Settings) -> dict[str, str]:
    if entry.match is None:
        return _read_labels(entry, settings)  # raises what is wrong with it
    return dict(note.partition("=")[::2] for note in entry.match.notes)


def _read_labels(entry: Entry, settings: Settings) -> dict[str, str]:
    with open_source(entry.path, settings) as stream:
        return label_files.parse_label_file(entry.path, stream.read(label_files.MAX_BYTES + 1))


def _label_files_above(root: str, settings: Settings) -> list[Entry]:
    """So that a capture gets the same labels whichever folder above it was named as the source."""
    entries = []
    while (parent := posixpath.dirname(root)) != root and not parent.endswith(":"):
        root = parent
        try:
            entry = stat_source(posixpath.join(root, label_files.LABEL_FILE), settings)
        except OSError:
            break
        entries += [entry] if entry else []
    return entries


def _unsettled(job: Job, settle_seconds: float) -> CaptureDeferred | None:
    age = time.time() - job.modified_ns / 1e9
    # A time far in the future is a wrong clock, and waiting for it would take for ever.
    if abs(age) < settle_seconds:
        return CaptureDeferred(
            job.location,
            f"it changed {max(age, 0):.0f} s ago, so it may still be being written",
            f"Run again once it has been still for {settle_seconds:g} s, or lower --settle",
        )
    return None
