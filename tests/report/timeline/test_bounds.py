"""Each limit at its default value and one past it, and what paging keeps true."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from roclake.report.timeline.axis import WIDTH
from roclake.report.timeline.drawing import mean_load, rows_of
from roclake.report.timeline.marks import Marks, Scene
from roclake.report.timeline.options import TimelineBudget, TimelineOptions
from roclake.report.timeline.paging import BYTES_BESIDE_NAME, cut
from roclake.settings.report import TimelineSettings
from roclake.support.errors import AnalysisRefused

MIB = 2**20


def marks_of(start, end, lane=0, name=0):
    lane, name, start, end = np.broadcast_arrays(
        lane, name, np.array(start, int), np.array(end, int)
    )
    order = np.lexsort((-end, start, lane))
    return Marks(lane, name, np.arange(len(start)), start, end).take(order)


def segments(marks, length, *, names=("k",), parts=1, lanes=12, inline=False, **limits):
    scene = Scene({"time_unit": "ns"}, 0, 0, length, marks, (), (), names, 0)
    budget = TimelineBudget("capture", TimelineSettings(**limits), inline)
    return cut(scene, TimelineOptions(time_pages=parts, lanes_per_page=lanes), budget)


def in_a_row(count, **more):
    return marks_of(np.arange(count), np.arange(count) + 1, **more)


def test_a_segment_of_over_100000_records_is_halved():
    assert [len(s.marks) for s in segments(in_a_row(100_000), 100_000)] == [100_000]
    assert [len(s.marks) for s in segments(in_a_row(100_001), 100_001)] == [50_000, 50_001]


def test_a_segment_of_over_16_mib_is_halved():
    name = "k" * (2**16 - BYTES_BESIDE_NAME)
    marks = in_a_row(256, name=[1] + [0] * 255)

    assert len(segments(marks, 256, names=(name, name))) == 1
    assert len(segments(marks, 256, names=(name, f"{name}k"))) == 2


def test_there_may_be_256_segments():
    assert len(segments(in_a_row(256), 256, max_segment_records=1)) == 256
    with pytest.raises(AnalysisRefused, match=r"257 time segments .* limit of 256"):
        segments(in_a_row(257), 257, max_segment_records=1)


def test_records_that_no_halving_parts_are_refused():
    with pytest.raises(AnalysisRefused, match="100,001 records at 5 ns do not fit one segment"):
        segments(marks_of([5] * 100_001, 5), 1000)


def test_there_may_be_512_pages():
    [segment] = segments(in_a_row(1024, lane=np.arange(1024)), 1024, lanes=2)
    assert len(segment.pages) == 512
    with pytest.raises(AnalysisRefused, match="513 pages, over the limit of 512"):
        segments(in_a_row(1025, lane=np.arange(1025)), 1025, lanes=2)


@pytest.mark.parametrize(("inline", "most"), [(False, 2_000_000), (True, 100_000)])
def test_a_record_counts_on_each_of_its_pages(inline, most):
    spanning = most // 50
    drawn = segments(marks_of([0] * spanning, 50), 50, parts=50, inline=inline)
    assert sum(len(segment.marks) for segment in drawn) == most
    with pytest.raises(AnalysisRefused, match=f"{most + 1:,} records, over the limit of {most:,}"):
        segments(marks_of([0] * spanning + [49], 50), 50, parts=50, inline=inline)


@pytest.mark.parametrize(("inline", "most"), [(False, 512 * MIB), (True, 16 * MIB)])
def test_the_size_limit_cannot_be_raised_by_an_option(inline, most):
    budget = TimelineBudget("capture", TimelineSettings(), inline, max_bytes=2 * most)
    budget.require_bytes(most)
    with pytest.raises(AnalysisRefused, match=f"over the limit of {most:,}"):
        budget.require_bytes(most + 1)


spans = st.lists(
    st.tuples(st.integers(0, 99), st.integers(0, 12), st.integers(0, 5)), min_size=1, max_size=12
)


@given(spans, st.integers(1, 7), st.integers(1, 4))
def test_pages_tile_the_range_and_lose_no_record(spans, parts, lanes):
    start, length, lane = np.array(spans).T
    crowd = max(sum(s <= t < s + max(n, 1) for s, n, _ in spans) for t in range(100))

    found = segments(
        marks_of(start, start + length, lane),
        100,
        parts=parts,
        lanes=lanes,
        max_segment_records=crowd,
    )

    assert [s.start for s in found] + [100] == [0] + [s.end for s in found]
    for segment in found:
        times = set(range(segment.start, segment.end))
        due = [i for i, (s, n, _) in enumerate(spans) if times & {s, *range(s, s + n)}]
        assert sorted(i for page in segment.pages for i in page.position) == due
        assert len(due) <= crowd
        assert all(len(set(page.lane)) <= lanes for page in segment.pages)


@given(spans.map(lambda drawn: drawn[:6]))
def test_no_record_is_hidden_behind_another_of_its_row(spans):
    start, length, _ = np.array(spans).T
    marks = marks_of(start % 9, start % 9 + length)
    placed = list(enumerate(zip(rows_of(marks), marks.start, marks.end, strict=True)))

    assert not [
        (i, j)
        for i, (row, start, end) in placed
        for j, (other_row, other_start, other_end) in placed
        if i != j and row == other_row and start <= other_start and other_end <= end
    ]


@given(spans)
def test_the_load_strip_is_the_mean_number_of_spans(spans):
    start, length, _ = np.array(spans).T
    running = [sum(s <= t < s + n for s, n, _ in spans) for t in range(120)]

    means = mean_load(start * WIDTH / 120, (start + length) * WIDTH / 120, 12)

    assert means == pytest.approx(np.reshape(running, (12, 10)).mean(axis=1), abs=1e-9)
