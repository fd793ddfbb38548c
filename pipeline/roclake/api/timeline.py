"""The timeline of one capture, as a file or as text."""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import duckdb

from roclake.api.catalog import connect, find_unarchived
from roclake.api.outputs import FileSignature, must_replace, path_of
from roclake.lake.query import explain
from roclake.report.timeline.document import document, notes_on, read_annotations
from roclake.report.timeline.longest import Span
from roclake.report.timeline.marks import read_scene
from roclake.report.timeline.options import TimelineBudget, TimelineOptions
from roclake.report.timeline.paging import cut
from roclake.settings import Settings
from roclake.support.atomic_files import staged

_OWN = FileSignature("timeline", b'<meta name="generator" content="roclake timeline">')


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
    """A record that spans several pages counts on each."""
    bytes: int
    notes: tuple[str, ...]
    longest_kernels: tuple[Span, ...] = ()
    longest_gaps: tuple[Span, ...] = ()


def inline_timeline(
    settings: Settings, capture: str, options: TimelineOptions
) -> tuple[Timeline, str]:
    """Returns the HTML too. Inline output has lower limits."""
    text = io.BytesIO()
    return _draw(settings, capture, options, text, inline=True), text.getvalue().decode()


def write_timeline(
    settings: Settings,
    capture: str,
    out: str | Path,
    options: TimelineOptions,
    *,
    force: bool = False,
) -> Timeline:
    """Write the file atomically."""
    path = path_of(settings, out, is_folder=False)
    with staged(path, replace=must_replace(path, _OWN, force=force)) as new, new.open("wb") as file:
        return _draw(settings, capture, options, file, inline=False)


def _draw(
    settings: Settings, capture: str, options: TimelineOptions, out: BinaryIO, *, inline: bool
) -> Timeline:
    options = options.checked(settings.timeline)
    with connect(settings) as catalog:
        capture_id = find_unarchived(catalog, capture)
        budget = TimelineBudget(capture_id, settings.timeline, inline, options.max_bytes)
        try:
            scene = read_scene(catalog, options, budget)
            annotations = read_annotations(catalog, scene)
        except duckdb.IOException as error:
            raise explain(error) from None
    segments = cut(scene, options, budget)
    size = 0
    for text in document(scene, annotations, segments):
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
        longest_kernels=annotations.kernels,
        longest_gaps=annotations.gaps,
    )
