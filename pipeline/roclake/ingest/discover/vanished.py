"""Finds the quarantine entries whose sources were deleted, as opposed to being out of reach."""

import os
import posixpath
import socket
from collections.abc import Iterable, Iterator

from pydantic import ValidationError

from roclake.formats.containers import bundles
from roclake.ingest.discover.source_cache import SourceCache
from roclake.ingest.discover.sources import Discovery
from roclake.lake.quarantine import Refusal, refusal_key
from roclake.storage.locations import is_local, is_within, with_parents
from roclake.storage.store import Store


def with_mount(refusal: Refusal) -> Refusal:
    """Record which file system a local source is on, as this host sees it."""
    if not is_local(refusal.source):
        return refusal
    path = os.path.realpath(_nearest_existing(refusal.source))
    mount = next(filter(os.path.ismount, with_parents(path)), "/")
    return refusal.model_copy(update={"mount": mount, "host": socket.gethostname()})


def vanished_sources(
    store: Store, entries: Iterable[str], found: Discovery, cache: SourceCache
) -> Iterator[str]:
    """Of the quarantine entries with these keys, the sources that are gone."""
    jobs = [*found.jobs, *found.outside_period]
    present = {job.location for job in jobs}
    # Nothing is known of what lies in a bundle, or in a folder that could not be listed.
    unlisted = {job.location for job in jobs if job.format == bundles.FORMAT}
    unlisted |= dict(found.problems).keys()
    cached = filter(None, (cache.get_job(job.key) for job in jobs))
    outcomes = (outcome for job in cached for outcome in job.outcomes)
    still_refused = {refusal_key(one[0]) for one in outcomes if one[1] == "quarantined"}
    for entry in set(entries) - still_refused:
        try:
            refusal = Refusal.model_validate_json(store.read(entry))
        except (FileNotFoundError, ValidationError):
            continue
        paths = _paths_of(refusal.source)
        if any(path in present or not unlisted.isdisjoint(with_parents(path)) for path in paths):
            continue
        if any(is_within(refusal.source, root) for root in found.roots):
            if _is_mounted(refusal):
                yield refusal.source
        elif _was_deleted_here(refusal):
            yield refusal.source


def _was_deleted_here(refusal: Refusal) -> bool:
    """For a source outside this run's folders. Another host may have a disk at the same path."""
    if refusal.host != socket.gethostname() or not _is_mounted(refusal):
        return False
    for path in _paths_of(refusal.source):
        try:
            os.lstat(path)
        except FileNotFoundError:
            continue
        except OSError:  # unreadable, or a member of a bundle that exists
            return False
        return False
    return True


def _is_mounted(refusal: Refusal) -> bool:
    if not is_local(refusal.source):
        return True
    if refusal.mount:
        return os.path.ismount(refusal.mount)
    # Older entries record no mount, so an empty folder may be a mount point.
    try:
        return bool(os.listdir(_nearest_existing(posixpath.dirname(refusal.source))))
    except OSError:
        return False


def _paths_of(source: str) -> list[str]:
    """A source is a path, or `path#part` for one process of a file. Either may contain `#`."""
    return [source, *(source[:at] for at, character in enumerate(source) if character == "#")]


def _nearest_existing(path: str) -> str:
    return next(filter(os.path.exists, with_parents(path)), "/")
