"""Reads one unit into spooled captures, going into bundles, and keeps each failure to itself."""

import logging
import posixpath
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, replace

from roclake.formats.containers import bundles
from roclake.formats.listing import Entry
from roclake.formats.reader import Group, Reader, Source
from roclake.formats.registry import readers
from roclake.ingest.discover.jobs import Unit, units_of
from roclake.ingest.discover.label_files import (
    MOST_BYTES,
    GivenLabels,
    LabelFiles,
    parse_label_file,
)
from roclake.ingest.load.default_labels import Place
from roclake.ingest.load.event_tables import Spooled, spool
from roclake.ingest.load.workspace import Stage
from roclake.storage.locations import is_within
from roclake.support.errors import CaptureDeferred, CaptureRefused, RoclakeError

log = logging.getLogger(__name__)

# Failures of the machine or the store, which say nothing about the capture.
TRANSIENT = (OSError, MemoryError)


@dataclass(frozen=True)
class Reading:
    """One capture of a unit, or why it could not be read."""

    source: str
    format: str
    place: Place
    result: Spooled | RoclakeError


def folder_of(group: Group) -> str:
    """The folder that a source is, or that it lies in."""
    if any(entry.path.startswith(group.location + "/") for entry in group.files):
        return group.location
    return posixpath.dirname(group.location)


def read_unit(unit: Unit, given: GivenLabels, stage: Stage) -> Iterator[Reading]:
    """Each capture's scratch files last until the next is taken."""
    format, group = unit.forms[0]
    place = Place(unit.location, folder_of(group), unit.modified_ns, given)
    try:
        if group.problem:
            raise group.problem
        if format == bundles.FORMAT:
            yield from _read_bundle(group.files[0], given, stage)
        else:
            yield from _read_group(readers()[format], group, place, stage)
    except TRANSIENT:
        raise
    except Exception as error:
        yield Reading(unit.location, format, place, _as_refusal(unit.location, format, error))


def _read_group(reader: Reader, group: Group, place: Place, stage: Stage) -> Iterator[Reading]:
    source = Source(group.location, stage.plain_files(group), stage.settings, stage.new_folder())
    found = False
    for capture in reader.read(source):
        found = True
        name = f"{group.location}#{capture.part}" if capture.part else group.location
        folder = stage.new_folder()
        result: Spooled | RoclakeError
        try:
            result = spool(capture, name, stage.settings, folder, reader.format)
            _require_content(name, result)
        except TRANSIENT:
            raise
        except Exception as error:
            result = _as_refusal(name, reader.format, error)
        yield Reading(name, reader.format, place, result)
        shutil.rmtree(folder)
    shutil.rmtree(source.scratch)
    if not found:
        raise CaptureRefused(group.location, "it holds no process", "Profile the program again")


def _require_content(source: str, spooled: Spooled) -> None:
    facts = spooled.facts
    if spooled.fingerprints or facts.guid or facts.identity:
        return
    if not (facts.pid and (facts.host or facts.details or facts.command)):
        raise CaptureRefused(
            source,
            "it holds no records, so the profiler was stopped early or traced nothing",
            "Profile the program again with a trace option, such as --kernel-trace",
        )
    facts.identity = facts.model_dump_json()


def _read_bundle(bundle: Entry, given: GivenLabels, stage: Stage) -> Iterator[Reading]:
    members = stage.unpack_bundle(bundle)

    def look_up(path: str) -> None:
        if not is_within(path, bundle.path):
            raise PermissionError(path)

    def read_labels(entry: Entry) -> dict[str, str]:
        with stage.original(entry).open("rb") as stream:
            return parse_label_file(entry.path, stream.read(MOST_BYTES + 1))

    label_files = LabelFiles(members, read_labels)
    for unit in units_of(members, look_up)[0]:
        inner = label_files.labels_in(folder_of(unit.forms[0][1]))
        yield from read_unit(unit, replace(given, file=given.file | inner), stage)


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
