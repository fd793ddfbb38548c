"""The SVG of one page."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import pairwise

import numpy as np
import pyarrow as pa

from roclake.analysis.groups import Floats, Ints
from roclake.report.timeline.axis import LEFT, WIDTH, Axis, escaped, join
from roclake.report.timeline.colours import HOST, OTHER
from roclake.report.timeline.links import Links
from roclake.report.timeline.marks import Marks, Scene
from roclake.report.timeline.options import GPU_KINDS
from roclake.support.kernel_display import short_name

_RIGHT = 34
_AXIS_HEIGHT, _LOAD_HEIGHT, _ROW_HEIGHT, _LANE_GAP = 22, 46, 16, 6
_MAX_ROWS = 6
_MIN_WIDTH = 0.5
_CHARACTER_WIDTH = 6.05
_LOAD_COLUMNS = 450
_BATCH_MARKS = 4096
_LOADS = {"residency": "Waves resident", "dispatch": "Kernels running"}


class Painter:
    def __init__(self, scene: Scene, colours: Mapping[str, str], links: Links) -> None:
        self._scene, self._links = scene, links
        self._colours = pa.array([colours.get(name, OTHER) for name in scene.names], pa.string())

    def svg(self, marks: Marks, axis: Axis, load: str) -> Iterator[str]:
        firsts = np.flatnonzero(np.diff(marks.lane, prepend=-1))
        lanes = [marks.take(slice(*bounds)) for bounds in pairwise([*firsts, len(marks)])]
        rows = [rows_of(lane) for lane in lanes]
        heights = [(row.max() + 1) * _ROW_HEIGHT + _LANE_GAP for row in rows]
        tops = np.cumsum([_AXIS_HEIGHT + (_LOAD_HEIGHT if load else 0), *heights])
        yield f'<svg viewBox="0 0 {LEFT + WIDTH + _RIGHT} {tops[-1] + 2}">\n'
        for top, height in zip(tops[:-1:2], heights[::2], strict=True):
            yield f'<path class="band" d="M0 {top}h{LEFT + WIDTH}v{height}H0z"/>\n'
        yield from _grid(axis, tops[-1])
        yield load
        for lane, row, top in zip(lanes, rows, tops, strict=False):
            yield from self._lane(lane, row, top + _LANE_GAP // 2, axis)
        yield "</svg>\n"

    def load(self, marks: Marks, axis: Axis) -> str:
        """A strip of the mean number of kernels or waves on the GPU, over a whole segment."""
        kinds = self._scene.kinds
        counted = self._scene.marks_of(list(_LOADS), marks)
        if not len(counted):
            return ""
        means = mean_load(axis.x(counted.start) - LEFT, axis.x(counted.end) - LEFT, _LOAD_COLUMNS)
        peak = max(1, int(np.ceil(means.max() - 1e-6)))
        floor, height = _AXIS_HEIGHT + _LOAD_HEIGHT - 6, _LOAD_HEIGHT - 12
        step = WIDTH / _LOAD_COLUMNS
        outline = "".join(f"V{floor - height * mean / peak:.1f}h{step:g}" for mean in means)
        return (
            f'<text class="lane" x="6" y="{floor - 19}">{_LOADS[kinds[counted.lane[0]]]}</text>'
            f'<text class="aside" x="6" y="{floor - 6}">0 to {peak:,}, all pages of this range'
            f'</text><path class="load" d="M{LEFT} {floor}{outline}V{floor}z"/>\n'
        )

    @cached_property
    def _titles(self) -> pa.Array:
        return pa.array(map(escaped, self._scene.names), pa.large_string())

    def _lane(self, marks: Marks, row: Ints, top: int, axis: Axis) -> Iterator[str]:
        name, kind = self._scene.lanes[marks.lane[0]], self._scene.kinds[marks.lane[0]]
        label = escaped(short_name(name, 34))
        yield f'<g data-lane="{escaped(name)}"><text class="lane" x="6" y="{top + 12}">{label}'
        yield "</text>\n"
        x, y = axis.x(marks.start), top + row * _ROW_HEIGHT
        width = np.maximum(axis.x(marks.end) - x, _MIN_WIDTH)
        links = self._links.lines(marks, axis)
        for first in range(0, len(marks), _BATCH_MARKS):
            some = slice(first, first + _BATCH_MARKS)
            start, names = marks.start[some], marks.name[some]
            colours = self._colours.take(names) if kind in GPU_KINDS else HOST
            rects = join(
                *(f'<rect data-key="{kind}:', marks.position[some], '" class="', colours),
                *('" x="', x[some].round(2), '" y="', y[some], '" width="', width[some].round(2)),
                *(f'" height="{_ROW_HEIGHT - 1}"><title>', self._titles.take(names), "\n"),
                *(axis.texts(marks.end[some] - start), " from ", axis.texts(start), links[some]),
                "</title></rect>\n",
            )
            yield "".join(rects.to_pylist())
        if len(self._scene.names) > 1:
            yield from self._labels(marks.name, x, y, width)
        yield "</g>\n"

    def _labels(self, names: Ints, x: Floats, y: Ints, width: Floats) -> Iterator[str]:
        """Names on the bars that have room for one before the next bar of their row begins."""
        order = np.argsort(y, kind="stable")
        names, x, y, width = names[order], x[order], y[order], width[order]
        to_next = np.where(np.diff(y, append=-1) == 0, np.diff(x, append=0), WIDTH)
        room = ((np.minimum(width, to_next) - 6) / _CHARACTER_WIDTH).astype(int)
        for index in np.flatnonzero(room >= 5):
            text = short_name(self._scene.names[names[index]], max(room[index], 60))
            text = text if len(text) <= room[index] else text[: room[index] - 1] + "…"
            yield f'<text x="{x[index] + 3:.1f}" y="{y[index] + 11}">{escaped(text)}</text>\n'


def rows_of(lane: Marks) -> Ints:
    """The row of each record. One that is nested in another goes a row lower, to stay visible."""
    row, inner = np.zeros(len(lane), np.int64), np.arange(len(lane))
    for depth in range(1, _MAX_ROWS):
        ends = lane.end[inner]
        inner = inner[1:][ends[1:] <= np.maximum.accumulate(ends)[:-1]]
        row[inner] = depth
    return row


def mean_load(starts: Floats, ends: Floats, columns: int) -> Floats:
    """For equal columns of the plot, the mean number of spans that cover each."""
    edges = np.linspace(0, WIDTH, columns + 1)

    def time_since(moments: Floats) -> Floats:
        moments = np.sort(moments)
        passed = np.searchsorted(moments, edges)
        return passed * edges - np.concatenate(([0], np.cumsum(moments)))[passed]

    return np.maximum(np.diff(time_since(starts) - time_since(ends)) * columns / WIDTH, 0)


def _grid(axis: Axis, bottom: int) -> Iterator[str]:
    ticks = axis.ticks()
    unit = "" if axis.unit == "ns" else axis.unit
    yield f'<text class="aside" x="6" y="13">{unit}</text>\n'
    for tick, x in zip(ticks.tolist(), axis.x(ticks), strict=True):
        yield f'<path class="grid" d="M{x:.1f} {_AXIS_HEIGHT - 4}V{bottom}"/>'
        yield f'<text class="tick" x="{x:.1f}" y="13">{axis.text(tick)}</text>\n'
