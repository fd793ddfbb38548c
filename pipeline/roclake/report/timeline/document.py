"""Renders timeline.html, the page around the drawings."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import numpy as np
from jinja2 import Environment, StrictUndefined, Template

from roclake.report.rows import Catalog
from roclake.report.timeline.axis import Axis
from roclake.report.timeline.colours import OTHER, read_colours
from roclake.report.timeline.drawing import Painter
from roclake.report.timeline.links import Links
from roclake.report.timeline.longest import Span, read_longest
from roclake.report.timeline.marks import Marks, Scene
from roclake.report.timeline.options import GPU_KINDS, HOST_KINDS
from roclake.report.timeline.paging import Segment
from roclake.support.display import duration, plural, printable, workload_name
from roclake.support.kernel_display import short_name, short_names

_HOST_NAMES = 3
_SUGGEST_ZOOM_FACTOR = 5


@dataclass(frozen=True)
class Annotations:
    """What a drawing takes from the whole capture, beyond its own range and lanes."""

    colours: Mapping[str, str]
    links: Links
    kernels: tuple[Span, ...]
    gaps: tuple[Span, ...]


def read_annotations(catalog: Catalog, scene: Scene) -> Annotations:
    return Annotations(read_colours(catalog), Links(catalog, scene), *read_longest(catalog, scene))


def document(scene: Scene, annotations: Annotations, segments: Sequence[Segment]) -> Iterator[str]:
    """Streams the HTML, so that the caller can stop at its size limit."""
    return _template().generate(
        title=printable(workload_name(scene.capture["workload"], scene.capture["synthetic"])),
        facts=printable(_facts(scene)),
        notes=[printable(note) for note in notes_on(scene)],
        longest=_longest(annotations),
        pages=_pages(scene, annotations, segments),
        page_count=sum(len(segment.pages) for segment in segments),
    )


@cache
def _template() -> Template:
    folder = files(__package__)
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True
    )
    style = (folder / "timeline.css").read_text("utf-8")
    return environment.from_string((folder / "timeline.html").read_text("utf-8"), {"style": style})


def _longest(annotations: Annotations) -> dict[str, list[tuple[str, ...]]]:
    """The rows of the first page's tables, by heading."""
    short = annotations.links.short_names
    tables = {
        "Longest kernels": annotations.kernels,
        "Longest gaps, and what follows": annotations.gaps,
    }
    return {
        heading: [
            (printable(short[span.name]), printable(span.gpu), duration(span.duration), span.range)
            for span in spans
        ]
        for heading, spans in tables.items()
        if spans
    }


def _pages(
    scene: Scene, annotations: Annotations, segments: Sequence[Segment]
) -> Iterator[dict[str, object]]:
    painter = Painter(scene, annotations.colours, annotations.links)
    unit = "" if scene.unit == "ns" else " cycles"
    for segment in segments:
        axis = Axis(segment.start, segment.end, scene.unit)
        load = painter.load(segment.marks, axis)
        for marks in segment.pages:
            yield {
                "axis": axis,
                "span": f"{axis.text(axis.start)} to {axis.text(axis.end)}{unit}",
                "records": plural(len(marks), "record"),
                "svg": painter.svg(marks, axis, load),
                "legend": _legend(scene, annotations, marks, axis),
            }


def notes_on(scene: Scene) -> Iterator[str]:
    """The caveats shown on the first page."""
    if not len(scene.marks):
        yield "No record of the chosen kinds and lanes lies in this range."
    if scene.untimed and scene.unit == "ns":
        yield f"Not drawn: {plural(scene.untimed, 'record')} without a valid time."
    elif scene.untimed:
        yield f"Not drawn: {plural(scene.untimed, 'wave')} with only a start or only an end."
    if scene.unit != "ns" and len({lane.split()[0] for lane in scene.lanes}) > 1:
        yield "Each shader engine has its own clock, and they are not aligned."
    reason, warnings = scene.capture["reason"], scene.capture["warnings"] or ()
    if scene.capture["verdict"] == "gap" and not any(reason in line for line in warnings):
        yield f"Coverage has a gap: {reason}."
    yield from warnings
    # Start-up often takes most of a capture, which leaves little room for its kernels.
    if len(kernels := scene.marks_of(("dispatch",))):
        first, last = int(kernels.start.min()), int(kernels.end.max())
        if 0 < _SUGGEST_ZOOM_FACTOR * (last - first) < scene.end - scene.start:
            closer = Axis(first, last, scene.unit).range_text()
            yield f"The kernels fill little of this range. For a closer look, draw {closer}."


def _facts(scene: Scene) -> str:
    capture = scene.capture
    facts = (
        f"capture {capture['capture_id']}",
        f"run {capture['run']}",
        capture["host"],
        None if capture["rank"] is None else f"rank {capture['rank']}",
        f"{capture['captured_at']:%Y-%m-%d %H:%M} UTC",
        capture["format"],
        f"0 is {scene.origin} ns on its clock" if scene.origin else None,
    )
    return " · ".join(str(fact) for fact in facts if fact)


def _legend(
    scene: Scene, annotations: Annotations, marks: Marks, axis: Axis
) -> Iterator[tuple[str, str, str]]:
    """The colour, name and total of each colour on the page, then of the host's longest names."""

    def totals(some: Marks) -> list[tuple[str, int, float]]:
        shown = np.minimum(some.end, axis.end) - np.maximum(some.start, axis.start)
        names, group, counts = np.unique(some.name, return_inverse=True, return_counts=True)
        times = np.bincount(group, shown)
        order = np.argsort(-times, kind="stable")
        return [(scene.names[names[i]], counts[i], times[i]) for i in order]

    def text(count: int, time: float) -> str:
        total = duration(time) if axis.unit == "ns" else f"{time:,.0f} cycles"
        return f"{count:,} ×, {total} in sum"

    colours = annotations.colours
    short = short_names(colours) | annotations.links.short_names
    on_gpu = totals(scene.marks_of(GPU_KINDS, marks))
    for name, count, time in on_gpu:
        if name in colours:
            yield colours[name], printable(short[name]), text(count, time)
    if grey := [total for total in on_gpu if total[0] not in colours]:
        _, counts, times = zip(*grey, strict=True)
        yield OTHER, plural(len(grey), "other name"), text(sum(counts), sum(times))
    for name, count, time in totals(scene.marks_of(HOST_KINDS, marks))[:_HOST_NAMES]:
        yield "", f"Host: {printable(short_name(name))}", text(count, time)
