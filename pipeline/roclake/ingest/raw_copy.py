"""Packs and uploads a job's original files."""

import posixpath
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from threading import Event

from roclake.formats.listing import Entry
from roclake.ingest.discover.jobs import Job
from roclake.ingest.load.workspace import Workspace, require_unchanged
from roclake.lake import raw
from roclake.lake.layout import store_of
from roclake.schema.manifest import SourceCopy
from roclake.settings import Settings
from roclake.storage.locations import is_local

WORTH_A_THREAD_BYTES = 16 * 2**20


@contextmanager
def raw_copy_of(job: Job, workspace: Workspace) -> Iterator[Callable[[], SourceCopy]]:
    """Gives a function that uploads the copy, once.

    A large local source is packed meanwhile on another core, until the block ends.
    """
    settings, target, abandoned = workspace.settings, workspace.new_folder() / "raw", Event()
    pack: Callable[[], SourceCopy] = partial(_pack, job, workspace.original, target)

    @cache
    def upload() -> SourceCopy:
        try:
            return _upload(pack(), target, settings)
        finally:
            require_unchanged(job.files, settings)

    with ThreadPoolExecutor(1) as thread:
        if job.size >= WORTH_A_THREAD_BYTES and is_local(job.location):
            # `workspace.original` spends the budget, which only the reading thread may do.
            pack = thread.submit(
                _pack, job, lambda entry: Path(entry.path), target, abandoned
            ).result
        try:
            yield upload
        finally:
            abandoned.set()


def upload_raw_copy(job: Job, workspace: Workspace) -> SourceCopy:
    target = workspace.new_folder() / "raw"
    return _upload(_pack(job, workspace.original, target), target, workspace.settings)


def _pack(
    job: Job, original: Callable[[Entry], Path], target: Path, abandoned: Event | None = None
) -> SourceCopy:
    prefix = posixpath.commonprefix([entry.folder + "/" for entry in job.files])
    folder = prefix[: prefix.rindex("/")]
    files = {entry.path[len(folder) :].lstrip("/"): original(entry) for entry in job.files}
    return raw.pack(job.location, folder, files, target, abandoned)


def _upload(copy: SourceCopy, packed: Path, settings: Settings) -> SourceCopy:
    assert copy.raw
    store_of(settings).put({copy.raw.path: packed})
    packed.unlink()
    return copy
