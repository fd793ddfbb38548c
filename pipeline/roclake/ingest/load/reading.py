"""Loads the captures of one job, those in bundles included. One failure does not stop the rest."""

import logging
import shutil
from collections.abc import Iterator
from dataclasses import replace

from roclake.formats.containers import bundles
from roclake.formats.listing import Entry
from roclake.formats.reader import Source
from roclake.formats.registry import readers
from roclake.ingest.discover.jobs import Job, jobs_of
from roclake.ingest.discover.label_files import MAX_BYTES, LabelFiles, parse_label_file
from roclake.ingest.load.default_labels import labels_for
from roclake.ingest.load.event_tables import LoadedCapture, write_tables
from roclake.ingest.load.workspace import Workspace
from roclake.ingest.outcome import Outcome, failure
from roclake.schema.facts import Facts
from roclake.settings import Settings
from roclake.storage.locations import is_within
from roclake.support.errors import CaptureDeferred, CaptureRefused, RoclakeError, is_interrupt
from roclake.support.full_disk import full_disk_error

log = logging.getLogger(__name__)

# Failures of the machine or the store, which say nothing about the capture.
TRANSIENT = (OSError, MemoryError)

# These describe the machine or the program, and are written even if nothing was recorded.
_DESCRIPTIVE_VIEWS = ("agents", "code_objects", "kernel_symbols", "counter_info")
_NO_RECORDS = "holds no records, so the profiler was stopped early or traced nothing"


def load_captures(job: Job, workspace: Workspace) -> Iterator[LoadedCapture | Outcome]:
    """Each capture, or the outcome of one that failed. Its files last until the next is taken."""
    format, group = job.groups[0]
    try:
        if group.problem:
            raise group.problem
        if format == bundles.FORMAT:
            yield from _load_bundle(job, workspace)
        else:
            yield from _load_group(job, workspace)
    except TRANSIENT:
        raise
    except Exception as error:
        yield _failure(job.location, error, job, workspace.settings)


def _load_group(job: Job, workspace: Workspace) -> Iterator[LoadedCapture | Outcome]:
    reader, group, settings = readers()[job.format], job.groups[0][1], workspace.settings
    source = Source(job.location, workspace.plain_files(group), settings, workspace.new_folder())
    found = False
    for capture in reader.read(source):
        found = True
        name = f"{job.location}#{capture.part}" if capture.part else job.location
        folder = workspace.new_folder()
        result: LoadedCapture | Outcome
        try:
            result = write_tables(capture, name, reader, settings, folder)
            _require_content(result)
            result.labels = labels_for(result.facts, job, settings.labels)
            result.paths = frozenset(entry.path for entry in job.files)
        except TRANSIENT:
            raise
        except Exception as error:
            result = _failure(name, error, job, settings)
        yield result
        shutil.rmtree(folder)
    shutil.rmtree(source.scratch)
    if not found:
        raise CaptureRefused(job.location, "it holds no process", "Profile the program again")


def _require_content(capture: LoadedCapture) -> None:
    """Refuse an empty capture, unless it describes its process, as that of a launcher does."""
    facts = capture.facts
    has_records = any(n for view, n in capture.counts.items() if view not in _DESCRIPTIVE_VIEWS)
    # A thread trace that could not be decoded has no rows either, and its notes say why.
    if has_records or capture.notes or capture.provisional:
        if capture.fingerprints or facts.guid or facts.identity:
            return
        is_described = facts.pid and (facts.host or facts.details or facts.command)
    else:
        # A pid and a host can come from the path alone.
        is_described = facts.guid or (facts.pid and (facts.details or facts.command))
        capture.warnings.append(f"It {_NO_RECORDS} in this process.")
    if not is_described:
        raise CaptureRefused(
            capture.source,
            f"it {_NO_RECORDS}",
            "Profile the program again with a trace option, such as --kernel-trace",
        )
    if not (facts.guid or facts.identity):
        facts.identity = facts.model_dump_json()


def _load_bundle(job: Job, workspace: Workspace) -> Iterator[LoadedCapture | Outcome]:
    [bundle] = job.files
    members = workspace.unpack_bundle(bundle)

    def look_up(path: str) -> None:
        if not is_within(path, bundle.path):
            raise PermissionError(path)

    def read_labels(entry: Entry) -> dict[str, str]:
        with workspace.original(entry).open("rb") as stream:
            return parse_label_file(entry.path, stream.read(MAX_BYTES + 1))

    label_files = LabelFiles(members, read_labels, job.labels)
    jobs, _ = jobs_of(members, look_up)
    workspace.unpack_members(bundle, (entry for inner in jobs for entry in inner.files))
    for inner in jobs:
        labels = label_files.labels_in(inner.folder)
        yield from load_captures(replace(inner, labels=labels), workspace)


def _failure(source: str, error: Exception, job: Job, settings: Settings) -> Outcome:
    """Raises instead if a library or a reader has disguised Ctrl-C or a full disk as `error`."""
    if is_interrupt(error):
        raise KeyboardInterrupt from error
    if full := full_disk_error(error):
        raise full from error
    labels = labels_for(Facts(), job, settings.labels)
    return failure(source, _as_refusal(source, job.format, error), job.format, labels)


def _as_refusal(source: str, format: str, error: Exception) -> RoclakeError:
    if isinstance(error, CaptureRefused | CaptureDeferred):
        return error
    if isinstance(error, RoclakeError):
        return CaptureDeferred(error.source, error.cause, error.remedy)
    log.debug("%s: the %s reader failed", source, format, exc_info=error)
    detail = (str(error).splitlines() or [""])[0][:300]
    return CaptureRefused(
        source,
        f"it cannot be read as {format} ({type(error).__name__}: {detail})",
        "Copy it again from where it was written; if it is intact, please report this",
    )
