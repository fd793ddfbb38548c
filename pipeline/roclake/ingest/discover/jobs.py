"""Groups listed files into jobs, by asking each reader which files are its own."""

import hashlib
import logging
import posixpath
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from functools import cached_property

from roclake.formats.containers import bundles
from roclake.formats.listing import Entry, Listing, Match
from roclake.formats.probe import Probe
from roclake.formats.reader import Group, Reader
from roclake.formats.registry import BUILT_IN, readers
from roclake.formats.unsupported import failure_of, without_raw_copies
from roclake.schema.labels import Labels
from roclake.support.errors import CaptureRefused

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    """One source, which is one task for a worker."""

    groups: tuple[tuple[str, Group], ...]
    """Its files in each format that it was saved in, the richest first."""
    labels: Labels = field(default_factory=Labels)
    """Those that label files and the path template give it."""
    ingestion: str | None = None
    """An id that the jobs of one ingestion share."""

    @property
    def format(self) -> str:
        return self.groups[0][0]

    @property
    def key(self) -> str:
        return self.groups[0][1].key

    @property
    def location(self) -> str:
        return self.groups[0][1].location

    @property
    def folder(self) -> str:
        """The folder that the source is, or that it lies in."""
        if any(entry.path.startswith(self.location + "/") for entry in self.groups[0][1].files):
            return self.location
        return posixpath.dirname(self.location)

    @cached_property
    def files(self) -> tuple[Entry, ...]:
        found = {entry.path: entry for _, group in self.groups for entry in group.files}
        return tuple(found[path] for path in sorted(found))

    @property
    def size(self) -> int:
        return sum(entry.size for entry in self.files)

    @property
    def modified_ns(self) -> int:
        return max((entry.modified_ns for entry in self.files), default=0)

    @cached_property
    def signature(self) -> str:
        """Changes when any of its files does."""
        stats = [(entry.path, entry.size, entry.modified_ns, entry.stamp) for entry in self.files]
        problems = [str(group.problem) for _, group in self.groups if group.problem]
        return hashlib.sha256(repr((stats, problems)).encode()).hexdigest()[:24]


def recognize(probe: Probe) -> Match | None:
    match = _first_match(probe)
    if match and probe.member and match.format != bundles.FORMAT:
        return replace(match, name=probe.name)
    return match


def _first_match(probe: Probe) -> Match | None:
    failure = None
    for reader in readers().values():
        try:
            if match := reader.recognize(probe):
                # A tar starts with its first member's text, which a reader could recognize.
                return (probe.was_read and bundles.recognize_bundle(probe)) or match
        except Exception as error:  # one odd file must not stop the discovery of the others
            if probe.storage_failed:
                raise
            log.debug("%s: the %s reader failed on it", probe.path, reader.format, exc_info=True)
            failure = failure or failure_of(reader, error)
    return bundles.recognize_bundle(probe) or bundles.recognize_damage(probe) or failure


def _groups(reader: Reader, listing: Listing) -> list[Group]:
    try:
        return list(reader.group(listing))
    except Exception as error:  # one reader must not stop the others
        if reader in BUILT_IN and isinstance(error, OSError):
            raise
        log.debug("the %s reader failed to group its files", reader.format, exc_info=True)
        why = failure_of(reader, error).notes
        return [
            Group(entry.path, entry.path, (entry,), CaptureRefused(entry.path, *why))
            for entry in listing.matching(reader.format)
        ]


def jobs_of(
    entries: Collection[Entry],
    look_up: Callable[[str], Entry | None],
    only: Collection[str] | None = None,
) -> tuple[list[Job], list[Entry]]:
    """The jobs, and the files that are in none. `only` keeps the groups with one of its paths."""
    listing = Listing(without_raw_copies(entries), look_up)
    groups: dict[str, list[tuple[str, Group]]] = defaultdict(list)
    for format, reader in readers().items():
        for group in _groups(reader, listing):
            listing.take(group.files)
            if only is None or any(entry.path in only for entry in group.files):
                groups[group.key].append((format, group))
    jobs = [
        Job(tuple(sorted(found, key=lambda pair: -readers()[pair[0]].richness)))
        for found in groups.values()
    ]
    for entry in listing.matching(bundles.FORMAT):
        listing.take([entry])
        if only is None or entry.path in only:
            jobs.append(Job(((bundles.FORMAT, Group(entry.path, entry.path, (entry,))),)))
    left_over = [entry for entry in listing.left_over() if only is None or entry.path in only]
    return sorted(jobs, key=lambda job: job.location), left_over
