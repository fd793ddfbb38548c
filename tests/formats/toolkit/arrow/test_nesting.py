import io

import numpy as np
import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from roclake.formats.toolkit.arrow.nesting import Nesting, numbered
from roclake.formats.toolkit.arrow.spool import Spool

TICK = 10_000
RANGES = st.lists(st.tuples(st.integers(1, 2), st.integers(1, 12), st.integers(0, 8)), max_size=30)


def table(ranges):
    rows = [(tid, start * TICK, (start + length) * TICK) for tid, start, length in ranges]
    columns = np.array(rows, np.int64).reshape(-1, 3).T
    return pa.table(dict(zip(("tid", "start_ns", "end_ns"), columns, strict=True)))


def indexed(rows, batch_rows):
    nesting = Nesting(Spool(io.BytesIO(), "test"))
    for batch, ids in numbered(rows.to_batches(batch_rows)):
        nesting.add(batch, ids)
    return nesting


@settings(max_examples=200)
@given(RANGES, RANGES, st.integers(1, 30))
def test_any_batching_gives_what_a_plain_search_does(ranges, events, batch_rows):
    order = [(start, -start - length, n) for n, (_, start, length) in enumerate(ranges)]

    def open_at(tid, time):
        return [order[n] for n, (t, s, d) in enumerate(ranges) if t == tid and s <= time < s + d]

    def innermost(found):
        return max(found)[2] if found else None

    parents = [
        innermost([o for o in open_at(tid, start) if o < order[n] and -o[1] >= start + length])
        for n, (tid, start, length) in enumerate(ranges)
    ]
    nesting = indexed(table(ranges), batch_rows)
    assert nesting.parents(table(ranges), np.arange(len(ranges))).to_pylist() == parents
    assert nesting.around(table(events)).to_pylist() == [
        innermost(open_at(tid, start)) for tid, start, _ in events
    ]


def test_a_child_may_outlast_its_parent_by_rounding_and_untimed_rows_nest_nowhere():
    rows = pa.table(
        {
            "tid": [1] * 4,
            "start_ns": [1000, 2000, None, 3000],
            "end_ns": [9000, 10_000, 5000, 3500],
        }
    )
    assert indexed(rows, 4).parents(rows, np.arange(4)).to_pylist() == [None, 0, None, 1]
