"""The HTML around the drawings."""

from collections.abc import Iterator, Sequence
from importlib.resources import files

import numpy as np

from roclake.report.timeline.axis import Axis
from roclake.report.timeline.drawing import COLOURS, Painter, escaped
from roclake.report.timeline.marks import Marks, Scene
from roclake.report.timeline.options import GPU_KINDS
from roclake.report.timeline.paging import Segment
from roclake.support.display import duration, plural
from roclake.support.kernel_display import short_names

_LEGEND_NAMES = 8
_SLIVER = 5
_CAVEAT = "This page shows what was recorded. It does not prove coverage: a gap may not be idle."
_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="generator" content="roclake timeline">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title} · timeline</title>
<style>
{style}</style>
"""


def document(scene: Scene, segments: Sequence[Segment]) -> Iterator[str]:
    capture, painter = scene.capture, Painter(scene)
    title = escaped(f"{capture['workload']}{' (synthetic)' * capture['synthetic']}")
    yield _HEAD.format(title=title, style=(files(__package__) / "timeline.css").read_text())
    number, total = 0, sum(len(segment.pages) for segment in segments)
    for segment in segments:
        axis = Axis(segment.start, segment.end, scene.unit)
        load = painter.load(segment.marks, axis)
        span = f"{axis.text(axis.start)} to {axis.text(axis.end)}{' cycles' * (axis.unit != 'ns')}"
        for marks in segment.pages:
            number += 1
            yield (
                f'<section id="page-{number}" data-page="{number}" data-start="{axis.start}" '
                f'data-end="{axis.end}">\n<header><h1>{title}</h1><p>{span} · '
                f"{plural(len(marks), 'record')} · page {number} of {total}</p></header>\n"
                f'<p class="facts">{_facts(scene)}</p>\n'
            )
            if number == 1 and (
                notes := "".join(f"<li>{escaped(n)}</li>" for n in notes_on(scene))
            ):
                yield f'<ul class="notes">{notes}</ul>\n'
            yield from painter.svg(marks, axis, load)
            yield f'<ul class="legend">{"".join(_legend(scene, marks, axis))}</ul>\n'
            yield f"<footer>{_CAVEAT}</footer>\n</section>\n"
    yield "</html>\n"


def notes_on(scene: Scene) -> Iterator[str]:
    """What to know before reading the pages."""
    if not len(scene.marks):
        yield "No record of the chosen kinds and lanes lies in this range."
    if scene.unsound and scene.unit == "ns":
        yield f"Not drawn: {plural(scene.unsound, 'record')} without a valid time."
    elif scene.unsound:
        yield f"Not drawn: {plural(scene.unsound, 'wave')} with only a start or only an end."
    if scene.unit != "ns" and len({lane.split()[0] for lane in scene.lanes}) > 1:
        yield "Each shader engine has its own clock, and they are not aligned."
    reason, warnings = scene.capture["reason"], scene.capture["warnings"] or ()
    if scene.capture["verdict"] == "gap" and not any(reason in line for line in warnings):
        yield f"Coverage has a gap: {reason}."
    yield from warnings
    # Start-up often takes most of a capture, and squeezes its kernels into a sliver.
    if len(kernels := scene.marks_of(("dispatch",))):
        first, last = int(kernels.start.min()), int(kernels.end.max())
        if 0 < _SLIVER * (last - first) < scene.end - scene.start:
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
        capture["rank"] is not None and f"rank {capture['rank']}",
        f"{capture['captured_at']:%Y-%m-%d %H:%M} UTC",
        capture["format"],
        scene.origin and f"0 is {scene.origin} ns on its clock",
    )
    return escaped(" · ".join(str(fact) for fact in facts if fact))


def _legend(scene: Scene, marks: Marks, axis: Axis) -> Iterator[str]:
    """The names with the most time on the page: those of the GPU first, and then the host's."""
    shown = np.minimum(marks.end, axis.end) - np.maximum(marks.start, axis.start)
    on_gpu = np.isin(scene.kinds, GPU_KINDS)[marks.lane]
    room = _LEGEND_NAMES - 3 * (not on_gpu.all())
    listed = 0
    short = short_names(scene.names[name] for name in np.unique(marks.name))
    for side in (on_gpu, ~on_gpu):
        names, group, counts = np.unique(marks.name[side], return_inverse=True, return_counts=True)
        times = np.bincount(group, shown[side])
        for index in np.argsort(-times, kind="stable")[: room - listed]:
            listed += 1
            time = duration(times[index]) if axis.unit == "ns" else f"{times[index]:,.0f} cycles"
            yield (
                f'<li><i class="c{names[index] % COLOURS}"></i>'
                f"<code>{escaped(short[scene.names[names[index]]])}</code>"
                f"<span>{counts[index]:,} ×, {time} in sum</span></li>"
            )
        room = _LEGEND_NAMES
