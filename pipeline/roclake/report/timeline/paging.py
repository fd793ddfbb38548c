"""Cuts a timeline into pages: the range into segments, and each segment's lanes into groups."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from roclake.analysis.groups import Ints
from roclake.report.timeline.marks import Marks, Scene
from roclake.report.timeline.options import TimelineBudget, TimelineOptions
from roclake.settings.caps import MIB
from roclake.support.errors import AnalysisRefused

BYTES_BESIDE_NAME = 32
"""The bytes that a record's key and times add to its segment's size."""


@dataclass(frozen=True)
class Segment:
    start: int
    end: int
    marks: Marks
    pages: list[Marks]
    """The same marks, split by group of lanes."""


def cut(scene: Scene, options: TimelineOptions, budget: TimelineBudget) -> list[Segment]:
    sizes = np.array([len(name.encode()) + BYTES_BESIDE_NAME for name in scene.names], np.int64)
    segments: list[Segment] = []
    pages = records = 0
    for start, end, marks in _ranges_within_limits(scene, options.time_pages, sizes, budget):
        segments.append(Segment(start, end, marks, _by_lanes(marks, options.lanes_per_page)))
        pages, records = pages + len(segments[-1].pages), records + len(marks)
        budget.require_records(records)
    budget.require(pages, "pages", "max_pages")
    return segments


def _ranges_within_limits(
    scene: Scene, parts: int, sizes: Ints, budget: TimelineBudget
) -> Iterator[tuple[int, int, Marks]]:
    """Equal parts of the range in order, each halved until it is within a segment's limits."""
    edges = [scene.start + (scene.end - scene.start) * part // parts for part in range(parts + 1)]
    pending = [(start, end, scene.marks) for start, end in pairwise(edges)][::-1]
    count, limits = parts, budget.limits
    while pending:
        budget.require(count, "time segments or more", "max_segments")
        start, end, around = pending.pop()
        marks = around.within(start, end)
        is_crowded = len(marks) > limits.max_segment_records
        if not is_crowded and sizes[marks.name].sum() <= limits.max_segment_mib * MIB:
            yield start, end, marks
            continue
        if end - start == 1:
            setting = "max_segment_records" if is_crowded else "max_segment_mib"
            raise AnalysisRefused(
                budget.capture_id,
                f"the {len(marks):,} records at {start:,} {scene.unit} do not fit one segment",
                f"Draw fewer kinds or lanes, or raise timeline.{setting} in the settings",
            )
        middle = (start + end) // 2
        pending += [(middle, end, marks), (start, middle, marks)]
        count += 1


def _by_lanes(marks: Marks, lanes_per_page: int) -> list[Marks]:
    firsts = np.flatnonzero(np.diff(marks.lane, prepend=-1))[::lanes_per_page]
    return [marks.take(slice(*rows)) for rows in pairwise([0, *firsts[1:], len(marks)])]
