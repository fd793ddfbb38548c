"""Finds the jobs under the source folders, reading only files that are new or changed."""

import hashlib
import os
import posixpath
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from importlib import metadata

from roclake.formats.listing import Entry, Match
from roclake.formats.probe import Probe
from roclake.formats.unsupported import is_failure
from roclake.ingest.discover import label_files, named_files
from roclake.ingest.discover.jobs import Job, jobs_of, recognize
from roclake.ingest.discover.label_files import LABELS_FORMAT, LabelFiles, labels_from_path
from roclake.ingest.discover.parts import Part, folders_grouped_whole, parts_of
from roclake.ingest.discover.period import Period
from roclake.ingest.discover.source_cache import CachedPart, SourceCache, labels_stamp
from roclake.ingest.discover.unchanged import Unchanged, UnchangedCapture
from roclake.ingest.discover.walk import Walker, open_source, stat_source, unreadable
from roclake.schema.labels import Labels
from roclake.settings import Settings
from roclake.storage.locations import absolute, filesystem, is_local, is_within
from roclake.support.display import plural
from roclake.support.errors import CaptureDeferred, CaptureRefused, RoclakeError, UsageError


@dataclass
class Discovery:
    jobs: list[Job] = field(default_factory=list)
    """All but those that the cache shows to be ingested in full, with their present labels."""
    unchanged: list[Unchanged] = field(default_factory=list)
    """The captures of those others."""
    regrouped: list[Unchanged] = field(default_factory=list)
    """Of `unchanged`, those from parts that the last run did not find unchanged too."""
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
    while True:  # again if a tree was cut between files that a reader may group
        search = _Search(roots, settings, cache, settle_seconds, period, sources)
        if all(search.add_root(root, named) for root, named in roots.items()):
            return search.finish()


class _Search:
    def __init__(
        self,
        roots: dict[str, set[str] | None],
        settings: Settings,
        cache: SourceCache,
        settle_seconds: float,
        period: Period | None,
        sources: Collection[str],
    ) -> None:
        self._settings, self._cache, self._sources = settings, cache, sources
        self._settle_seconds, self._period = settle_seconds, period
        self._found = Discovery(roots=[root for root, named in roots.items() if named is None])
        self._walker = Walker([*roots, *map(absolute, settings.extra_roots)], settings)
        self._with_named_files: set[str] = set()
        self._looked_up = 0
        self._version = metadata.version("roclake")

    def add_root(self, root: str, named: set[str] | None) -> bool:
        """False if it must be searched again, with fewer cuts."""
        walker, before = self._walker, len(self._walker.problems)
        whole, divided = self._cache.get_whole_folders(root), set()
        labelling = _label_files_above(root, self._settings)
        for part in self._parts(root, named, whole):
            self._cache.note_listed([part.start or root, *(entry.path for entry in part.entries)])
            labelling = [one for one in labelling if is_within(part.start or root, one.folder)]
            divided |= part.divides(self._add_part(root, named, part, labelling))
            labelling += filter(label_files.is_label_file, part.entries)
        self._found.problems += [
            (problem.source, problem)
            for problem in walker.problems[before:]
            if named is None or problem.source in named
        ]
        if divided:
            self._cache.put_whole_folders(root, whole | divided)
        return not divided

    def finish(self) -> Discovery:
        found = self._found
        self._cache.forget_vanished(found.roots)
        found.notes += [
            f"{link}: not followed, since it leads outside the source folder. Name it as a source."
            for link in self._walker.links_not_followed
        ]
        if count := len(found.outside_period):
            found.notes.append(f"Passed over {plural(count, 'source')} not {self._period}.")
        return found

    def _parts(self, root: str, named: set[str] | None, whole: set[str]) -> Iterable[Part]:
        # `ingest run/*` names both a trace and the folder of its companions.
        def not_taken(entries: list[Entry]) -> list[Entry]:
            return [entry for entry in entries if entry.path not in self._with_named_files]

        if named is None:
            parts = parts_of(self._walker.folders(root), whole)
            return (part._replace(entries=not_taken(part.entries)) for part in parts)
        listed = self._walker.files(root, recursive=False) + self._walker.companion_files(root)
        return [Part(not_taken(listed), None, None)]

    def _add_part(
        self, root: str, named: set[str] | None, part: Part, labelling: list[Entry]
    ) -> Collection[str]:
        """`labelling` are the label files above it. Returns its `folders_grouped_whole`."""
        own = named or {entry.path for entry in part.entries if entry.path in self._sources}
        found, start = self._found, None if self._period or own else part.start
        digest = self._digest(root, [*labelling, *part.entries]) if start else ""
        if start and (cached := self._cache.get_part(start)) and cached.digest == digest:
            found.ignored += cached.ignored
            found.unchanged.append(cached.unchanged)
            return cached.whole

        before = self._open_matters()
        entries = _recognized(part.entries, self._settings, self._cache, self._walker)
        jobs, left_over = jobs_of(entries, self._look_up, named)
        if named:
            self._with_named_files.update(entry.path for job in jobs for entry in job.files)
        if own:
            accounted = self._with_named_files | {error.source for error in self._walker.problems}
            found.unread += named_files.unread(own - accounted, entries, jobs, self._settings)
            found.notes += named_files.only_kept(jobs, own)
        ignored = sum(not label_files.is_label_file(entry) for entry in left_over)
        above = _recognized(labelling, self._settings, self._cache, self._walker)
        unchanged = Unchanged.of(self._add_jobs(root, jobs, [*above, *entries]))
        found.ignored += ignored
        found.unchanged.append(unchanged)
        found.regrouped.append(unchanged)
        whole = sorted(folders_grouped_whole(entries, root)) if part.start or part.end else []
        if start:
            is_done = before == self._open_matters()
            done = CachedPart(digest, ignored, whole, unchanged) if is_done else None
            self._cache.put_part(start, done)
        return whole

    def _digest(self, root: str, entries: list[Entry]) -> str:
        stats = [(entry.path, entry.size, entry.modified_ns, entry.stamp) for entry in entries]
        context = self._version, root, self._settings.path_template, self._settle_seconds
        return hashlib.sha256(repr((context, stats)).encode()).hexdigest()[:24]

    def _open_matters(self) -> int:
        """A count of all that makes a part worth a look in the next run, even with equal files."""
        found = self._found
        return len(found.jobs) + len(found.problems) + len(self._walker.problems) + self._looked_up

    def _look_up(self, path: str) -> Entry | None:
        self._looked_up += 1
        return self._walker.look_up(path)

    def _add_jobs(self, root: str, jobs: list[Job], entries: list[Entry]) -> list[UnchangedCapture]:
        """Returns the captures of the jobs that need no work."""
        settings, found, unchanged = self._settings, self._found, []
        outer = Labels(path_template=settings.path_template, path_root=root)
        files = LabelFiles(entries, lambda entry: _labels_of(entry, settings), outer)
        for job in jobs:
            try:
                by_path = labels_from_path(settings.path_template, root, job.location)
                labels = files.labels_in(job.folder)
                if by_path:
                    labels = labels.model_copy(update={"path": by_path})
                if self._period and not self._period.contains(job, by_path | labels.file):
                    found.outside_period.append(job)
                elif problem := _unsettled(job, self._settle_seconds):
                    found.unsettled.append(job.location)
                    raise problem
                elif captures := self._unchanged(job, labels):
                    unchanged += captures
                else:
                    found.jobs.append(replace(job, labels=labels))
            except UsageError:
                raise
            except RoclakeError as error:
                found.problems.append((job.location, error))
        return unchanged

    def _unchanged(self, job: Job, labels: Labels) -> list[UnchangedCapture]:
        cached = self._cache.get_job(job.key)
        if not cached or cached[:3] != (job.signature, None, labels_stamp(labels)):
            return []
        return [
            UnchangedCapture(source, capture_id, job.format, job.location, labels.file_paths)
            for source, _, capture_id, _ in cached.outcomes
        ]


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
    return Match(LABELS_FORMAT, notes=tuple(f"{key}={value}" for key, value in labels.items()))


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
