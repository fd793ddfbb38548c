"""Renders timeline.html, the page around the drawings."""

from collections.abc import Iterator, Sequence
from functools import cache
from importlib.resources import files

import numpy as np
from jinja2 import Environment, StrictUndefined, Template

from roclake.report.timeline.axis import Axis
from roclake.report.timeline.drawing import COLOURS, Painter
from roclake.report.timeline.marks import Marks, Scene
from roclake.report.timeline.options import GPU_KINDS
from roclake.report.timeline.paging import Segment
from roclake.support.display import duration, plural, printable, workload_name
from roclake.support.kernel_display import short_names

_LEGEND_NAMES = 8
_HOST_NAMES = 3
_SUGGEST_ZOOM_FACTOR = 5


def document(scene: Scene, segments: Sequence[Segment]) -> Iterator[str]:
    """Streams the HTML, so that the caller can stop at its size limit."""
    return _template().generate(
        title=printable(workload_name(scene.capture["workload"], scene.capture["synthetic"])),
        facts=printable(_facts(scene)),
        notes=[printable(note) for note in notes_on(scene)],
        pages=_pages(scene, segments),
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


def _pages(scene: Scene, segments: Sequence[Segment]) -> Iterator[dict[str, object]]:
    painter = Painter(scene)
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
                "legend": _legend(scene, marks, axis),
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
            grain = 10 ** max(0, len(str(last - first)) - 2)
            edges = (first // grain * grain, -(-last // grain) * grain)
            closer = ":".join(
                Axis(*edges, scene.unit).text(edge).replace(" ", "") for edge in edges
            )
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


def _legend(scene: Scene, marks: Marks, axis: Axis) -> Iterator[tuple[int, str, str]]:
    """The colour, name and total of the names with the most time: GPU first, then host."""
    shown = np.minimum(marks.end, axis.end) - np.maximum(marks.start, axis.start)
    on_gpu = np.isin(scene.kinds, GPU_KINDS)[marks.lane]
    room = _LEGEND_NAMES if on_gpu.all() else _LEGEND_NAMES - _HOST_NAMES
    listed = 0
    short = short_names(scene.names[name] for name in np.unique(marks.name))
    for side in (on_gpu, ~on_gpu):
        names, group, counts = np.unique(marks.name[side], return_inverse=True, return_counts=True)
        times = np.bincount(group, shown[side])
        for index in np.argsort(-times, kind="stable")[: room - listed]:
            listed += 1
            time = duration(times[index]) if axis.unit == "ns" else f"{times[index]:,.0f} cycles"
            name = printable(short[scene.names[names[index]]])
            yield names[index] % COLOURS, name, f"{counts[index]:,} ×, {time} in sum"
        room = _LEGEND_NAMES
