import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from roclake.formats.reader import Capture
from roclake.lake import parquet
from tests.support.reading import load

MS = 1_000_000
dispatches = st.lists(
    st.tuples(st.integers(0, 2), st.integers(0, 30), st.integers(0, 8), st.integers(0, 2)),
    min_size=1,
    max_size=25,
    unique_by=lambda dispatch: dispatch[:2],
)


@given(dispatches)
def test_overruns_are_those_that_a_plain_search_finds(tmp_path_factory, drawn):
    rows = [
        {"queue": queue, "start_ns": start * MS // 2, "end_ns": (start + length) * MS // 2}
        | {"correlation_id": launch}
        for queue, start, length, launch in drawn
    ]
    expected = [
        any(
            other["queue"] == row["queue"]
            and 0 < row["start_ns"] < other["start_ns"] < row["end_ns"] - MS
            and not 0 < row["correlation_id"] == other["correlation_id"]
            for other in rows
        )
        for row in rows
    ]
    capture = Capture(rows=[("dispatches", pa.Table.from_pylist([row])) for row in rows])

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(parquet, "ROW_GROUP_ROWS", 8)
        loaded = load(capture, tmp_path_factory.mktemp("spool"))

    assert loaded.files["dispatches"].read(["overrun"])["overrun"].to_pylist() == expected
    assert any("overruns" in warning for warning in loaded.warnings) == any(expected)


def test_an_end_that_is_seconds_late_is_an_overrun_within_a_graph_too(tmp_path):
    rows = {"queue": [0] * 3, "correlation_id": [7] * 3, "start_ns": [MS, 2 * MS, 3 * MS]}
    rows["end_ns"] = [9 * MS, 3000 * MS, 4 * MS]
    loaded = load(Capture(rows=[("dispatches", pa.table(rows))]), tmp_path)
    assert loaded.files["dispatches"].read(["overrun"])[0].to_pylist() == [False, True, False]
