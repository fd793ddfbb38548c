"""The vectorized rollups against a count of every nanosecond."""

import statistics
import tempfile
from pathlib import Path
from unittest.mock import patch

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from roclake.analysis.rollup_registry import ROLLUPS, compute_rollups
from roclake.analysis.rollups import attribution, intervals
from roclake.lake.parquet import TableFile, columns_of, full_batch
from roclake.schema.facts import Facts
from roclake.schema.tables import TABLES
from roclake.settings import Settings

ORIGIN = 2**60 + 1
spans = st.builds(
    lambda start, length: {"start_ns": ORIGIN + start, "end_ns": ORIGIN + start + length},
    st.integers(0, 120),
    st.integers(0, 40),
)


def records(least=0, **columns):
    record = st.builds(dict.__or__, spans, st.fixed_dictionaries(columns))
    return st.lists(record, min_size=least, max_size=12)


kernels = records(
    1,
    kernel_name=st.sampled_from(["gemm", None, "ncclAllReduce", "__amd_rocclr_copyBuffer"]),
    agent=st.integers(1, 2),
    correlation_id=st.integers(1, 12),
)


def roll_up(**views):
    with (
        tempfile.TemporaryDirectory() as folder,
        patch.object(intervals, "_AT_ONCE", 4),
        patch.object(attribution, "_PAIRS_AT_ONCE", 4),
    ):
        files = {view: TableFile(TABLES[view], Path(folder, view)) for view in views}
        for view, file in files.items():
            for row in views[view]:
                table = pa.Table.from_pylist([row | {"valid_time": True}])
                file.append(full_batch(columns_of(table, file.table), 1, file.table))
            file.finish()
        states = compute_rollups(files, Facts(), Settings(), Path(folder), ROLLUPS)
        assert [state.refusal for state in states.values() if state.refusal] == []
        return {view: f.in_memory.to_pylist() if f.rows else [] for view, f in files.items()}


def covered(rows):
    return len({ns for row in rows for ns in range(row["start_ns"], row["end_ns"])})


def lengths(rows):
    return [row["end_ns"] - row["start_ns"] for row in rows]


def extent(rows):
    return max(row["end_ns"] for row in rows) - min(row["start_ns"] for row in rows) if rows else 0


@given(kernels, records(src_agent=st.integers(0, 2), dst_agent=st.integers(0, 2)))
def test_the_breakdowns_parts_sum_to_the_span(dispatches, copies):
    views = roll_up(dispatches=dispatches, memory_copies=copies)
    for gpu in views["gpu_time"]:
        own = [row for row in dispatches if row["agent"] == gpu["agent"]]
        work = own + [c for c in copies if gpu["agent"] in (c["src_agent"], c["dst_agent"])]
        compute = [row for row in own if row["kernel_name"] in ("gemm", None)]
        both = compute + [row for row in own if row["kernel_name"] == "ncclAllReduce"]
        names = ("compute_ns", "exposed_communication_ns", "exposed_copy_ns", "idle_ns")
        parts = [gpu[name] for name in names]
        assert sum(parts) == gpu["window_ns"] == extent(work)
        assert [sum(parts[:n]) for n in (1, 2, 3)] == [*map(covered, (compute, both, work))]
        assert (gpu["union_ns"], gpu["span_ns"]) == (covered(own), extent(own))
        gaps = [gap["total_ns"] for gap in views["idle_gaps"] if gap["agent"] == gpu["agent"]]
        assert sum(gaps) == gpu["idle_ns"]


@given(kernels)
def test_the_kernel_summary_agrees_with_plain_statistics(dispatches):
    summary = roll_up(dispatches=dispatches)["kernel_summary"]
    assert sum(row["calls"] for row in summary) == len(dispatches)
    for row in summary:
        own = [one for one in dispatches if one["kernel_name"] == row["kernel_name"]]
        times = lengths(own)
        assert (row["total_ns"], row["union_ns"]) == (sum(times), covered(own))
        assert (row["min_ns"], row["max_ns"]) == (min(times), max(times))
        assert row["median_ns"] == statistics.median(times)
        if len(times) == 1:
            assert row["stddev_ns"] is None
        else:
            p95 = statistics.quantiles(times, n=20, method="inclusive")[-1]
            assert (row["stddev_ns"], row["p95_ns"]) == pytest.approx(
                (statistics.stdev(times), p95)
            )


@given(kernels, records(1, tid=st.integers(1, 2)), records(1, tid=st.integers(1, 2)))
def test_work_belongs_to_the_ranges_around_its_launch_call(dispatches, calls, markers):
    calls = [
        call | {"correlation_id": n, "name": "hipLaunchKernel"} for n, call in enumerate(calls, 1)
    ]
    dispatches[0]["correlation_id"] = 1
    markers = [marker | {"name": chr(97 + n)} for n, marker in enumerate(markers)]
    markers.sort(key=lambda marker: (marker["start_ns"], -marker["end_ns"]))
    views = roll_up(dispatches=dispatches, api_calls=calls, markers=markers)

    def around(kernel):
        return [
            marker["name"]
            for call in calls[kernel["correlation_id"] - 1 : kernel["correlation_id"]]
            for marker in markers
            if marker["tid"] == call["tid"]
            and marker["start_ns"] <= call["start_ns"] < marker["end_ns"]
        ]

    assert len(views["marker_ranges"]) == sum(map(bool, lengths(markers)))
    for row in views["marker_ranges"]:
        inside = [kernel for kernel in dispatches if row["name"] in around(kernel)]
        innermost = [kernel for kernel in inside if around(kernel)[-1] == row["name"]]
        assert (row["operations"], row["total_ns"]) == (len(inside), sum(lengths(inside)))
        assert (row["union_ns"], row["projected_ns"]) == (covered(inside), extent(inside))
        assert row["exclusive_ns"] == sum(lengths(innermost))
    assert sum(row["exclusive_ns"] for row in views["marker_time"]) == sum(lengths(dispatches))
