"""Says why a file that was named as a source is not read."""

from collections.abc import Collection, Iterator

from roclake.formats.listing import RAW_ONLY, Entry
from roclake.formats.probe import Probe
from roclake.ingest.discover.jobs import Job
from roclake.ingest.discover.label_files import is_label_file
from roclake.ingest.discover.walk import open_source
from roclake.settings import Settings
from roclake.support.errors import COPY_AGAIN, CaptureRefused

_NAME_A_CAPTURE = "Name a profiler's output; docs/formats.md lists what roclake reads"
_MAX_TABLES = 4


def unread(
    named: set[str], entries: Collection[Entry], jobs: Collection[Job], settings: Settings
) -> Iterator[CaptureRefused]:
    """The reason for each named file that is in no job, and labels none."""
    listed = {entry.path: entry for entry in entries}
    for path in sorted(named - {entry.path for job in jobs for entry in job.files}):
        if not (jobs and path in listed and is_label_file(listed[path])):
            yield _reason(path, listed.get(path), settings)


def _reason(path: str, entry: Entry | None, settings: Settings) -> CaptureRefused:
    if entry is None:
        cause = "it is a lake's own file, macOS metadata, or a link that leads out of its folder"
        return CaptureRefused(path, cause, "Name the capture's own file or folder")
    if is_label_file(entry) or entry.match:
        cause = "it only describes a capture, and none that it belongs to was named or is beside it"
        return CaptureRefused(path, cause, "Name the folder with the profiler's whole output")
    if not entry.size:
        return CaptureRefused(path, "it is empty", COPY_AGAIN)
    try:
        what = _content(Probe(path, entry.size, lambda: open_source(path, settings)))
    except OSError:
        what = "a file"
    return CaptureRefused(path, f"it is {what} that no reader recognizes", _NAME_A_CAPTURE)


def empty_bundle(path: str) -> CaptureRefused:
    return CaptureRefused(path, "it is a zip or tar that holds no capture", _NAME_A_CAPTURE)


def only_kept(jobs: Collection[Job], named: Collection[str]) -> Iterator[str]:
    """A note for each job that has named files in a form that it is not read from."""
    for job in jobs:
        read = {e.path for e in job.groups[0][1].files if not e.match or e.match.kind != RAW_ONLY}
        if kept := [e.path for e in job.files if e.path in named and e.path not in read]:
            yield (
                f"{', '.join(kept)}: kept, but not read, since {job.location} is the same capture "
                "and has more."
            )


def _content(probe: Probe) -> str:
    if tables := sorted(probe.sqlite_tables):
        more = ", ..." if len(tables) > _MAX_TABLES else ""
        return f"a SQLite database, with the tables {', '.join(tables[:_MAX_TABLES])}{more},"
    if "\0" in probe.text or probe.text.count("\ufffd") > len(probe.text) / 20:
        return "a binary file"
    return "JSON" if probe.text.lstrip().startswith(("{", "[")) else "text"
