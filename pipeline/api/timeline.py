"""The timeline of one capture, as a file or as text."""

import io
import os
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import duckdb

from pipeline.api.catalog import connect, find_unarchived
from pipeline.lake.query import explain
from pipeline.model.errors import UsageError
from pipeline.model.settings import Settings
from pipeline.report.files import TEMPORARY_PREFIX
from pipeline.report.timeline.document import document, notes_on
from pipeline.report.timeline.marks import read_scene
from pipeline.report.timeline.options import Budget, TimelineOptions
from pipeline.report.timeline.paging import cut

__all__ = ["Timeline", "TimelineOptions", "inline_timeline", "write_timeline"]


@dataclass(frozen=True)
class Timeline:
    capture_id: str
    unit: str
    origin: int
    """Where `start`, `end` and the axis count from: the first record, or 0 in a thread trace."""
    start: int
    end: int
    segments: int
    pages: int
    records: int
    """One that spans several pages counts on each."""
    bytes: int
    notes: tuple[str, ...]


def inline_timeline(
    settings: Settings, capture: str, options: TimelineOptions
) -> tuple[Timeline, str]:
    """The document itself, under the lower limits for inline output."""
    text = io.BytesIO()
    return _draw(settings, capture, options, text, inline=True), text.getvalue().decode()


def write_timeline(
    settings: Settings,
    capture: str,
    out: Path,
    options: TimelineOptions,
    *,
    overwrite: bool = False,
) -> Timeline:
    """The file appears whole or not at all."""
    exists = UsageError(str(out), "it exists", "Choose another name")
    if os.path.lexists(out) and not (overwrite and out.is_file()):
        raise exists
    if not out.parent.is_dir():
        raise UsageError(str(out.parent), "there is no such folder", "Create it first")
    temporary = out.with_name(f"{TEMPORARY_PREFIX}{uuid.uuid4().hex}")
    try:
        with temporary.open("wb") as file:
            timeline = _draw(settings, capture, options, file, inline=False)
        if not overwrite:
            out.touch(exist_ok=False)  # claims the name, which may have been taken meanwhile
        os.replace(temporary, out)
    except FileExistsError:
        raise exists from None
    finally:
        temporary.unlink(missing_ok=True)
    return timeline


def _draw(
    settings: Settings, capture: str, options: TimelineOptions, out: BinaryIO, *, inline: bool
) -> Timeline:
    options = options.checked(settings.timeline)
    with connect(settings) as catalog:
        capture_id = find_unarchived(catalog, capture)
        budget = Budget(capture_id, settings.timeline, inline, options.max_bytes)
        try:
            scene = read_scene(catalog, options, budget)
        except duckdb.IOException as error:
            raise explain(error) from None
    segments = cut(scene, options, budget)
    size = 0
    for text in document(scene, segments):
        size += out.write(text.encode())
        budget.require_bytes(size)
    return Timeline(
        capture_id,
        scene.unit,
        scene.origin,
        scene.start,
        scene.end,
        segments=len(segments),
        pages=sum(len(segment.pages) for segment in segments),
        records=sum(len(segment.marks) for segment in segments),
        bytes=size,
        notes=tuple(notes_on(scene)),
    )
