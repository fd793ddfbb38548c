"""Perfetto exports, as Perfetto's own trace processor reads them."""

import pytest

from tests.support.browser import chromium
from tests.support.perfetto import TraceProcessor
from tests.support.rocprofv3 import Call, Kernel, Process

ARROWS = """
SELECT call.name AS launch, work.name AS kernel FROM flow
JOIN slice AS call ON call.id = slice_out JOIN slice AS work ON work.id = slice_in ORDER BY work.ts
"""


@pytest.fixture(scope="module")
def perfetto():
    with chromium() as browser:
        yield TraceProcessor(browser)


@pytest.fixture
def load(perfetto, roclake, tmp_path):
    """Gives the command's warnings, and checks that Perfetto reports no error or lost data."""

    def run(source):
        [capture], out = roclake.ingest(source)["captures"], tmp_path / "t.json"
        result = roclake("export", capture["capture_id"], "--format", "perfetto", "--out", out)
        assert result.exit_code == 0, result.output
        perfetto.load(out)
        assert perfetto.rows("SELECT name FROM stats WHERE value AND severity != 'info'") == []
        return result.stderr

    return run


@pytest.mark.parametrize("workload", ["resnet-train", "vllm-decode"])
def test_a_real_trace_keeps_its_slices_arrows_and_operators(
    load, perfetto, roclake, shared, workload
):
    def in_lake(query):
        return sorted(tuple(row.values()) for row in roclake.rows(query))

    load(shared / "workloads" / workload)

    views = {"kernel": "dispatches", "copy": "memory_copies", "memset": "memsets"}
    work = " UNION ALL ".join(
        f"SELECT correlation_id, operator_id, duration_ns FROM {view}" for view in views.values()
    )
    views |= {"api": "api_calls", "marker": "markers", "operator": "operators WHERE NOT from_graph"}
    slices = " UNION ALL ".join(
        f"SELECT '{c}' AS c, duration_ns FROM {v}" for c, v in views.items()
    )
    assert perfetto.rows(
        "SELECT category, count(*) AS n, sum(dur) AS ns FROM slice GROUP BY 1 ORDER BY 1"
    ) == in_lake(f"SELECT c, count(*), sum(duration_ns)::BIGINT FROM ({slices}) GROUP BY c")

    arrows = perfetto.rows("""
        SELECT call.name AS launch, call.dur AS call_ns, work.dur AS work_ns,
            coalesce(extract_arg(work.arg_set_id, 'args.operator'), '') AS operator
        FROM flow
        JOIN slice AS call ON call.id = slice_out JOIN slice AS work ON work.id = slice_in""")
    assert len(arrows) > 400
    assert sorted(arrows) == in_lake(f"""
        SELECT c.name, c.duration_ns AS call_ns, w.duration_ns, coalesce(o.name, '')
        FROM ({work}) w JOIN api_calls c USING (correlation_id)
        LEFT JOIN operators o USING (operator_id)""")

    nested = perfetto.rows("""
        SELECT parent.name, count(*) AS n FROM flow
        JOIN slice AS call ON call.id = slice_out JOIN slice AS parent ON parent.id = call.parent_id
        WHERE parent.name GLOB 'aten::*' GROUP BY 1 ORDER BY 1""")
    assert nested == in_lake(f"""
        SELECT name, count(*) FROM ({work}) JOIN operators USING (operator_id)
        WHERE NOT from_graph AND name LIKE 'aten::%' GROUP BY name""")


def test_overlaps_shared_ids_hsa_and_a_clock_offset(load, perfetto, inbox):
    process = Process(inbox)
    process.agents(gpus=1)
    process.kernels(
        [
            Kernel("a", 1001, 1000, correlation=1),
            Kernel('b"', 1950, 1050, correlation=3),
            Kernel("early", 4000, 100, correlation=4),
        ]
    )
    process.api_calls(
        [
            Call("hipGetDevice", 0, 10, correlation=1),
            Call("hipLaunchKernel", 20, 100, correlation=1),
            Call("hipGraphLaunch", 200, 100, correlation=2),
            Call("hipLaunchKernel", 5000, 100, correlation=4),
        ]
    )
    process.api_calls([Call("hsa_signal_store_screlease", 210, 10, correlation=3)], api="hsa")
    process.streamed_counters({"SQ_WAVES": 4})

    assert "arrows to work that starts before its launch (1)" in load(inbox)

    assert perfetto.rows(ARROWS) == [("hipLaunchKernel", "a"), ("hipGraphLaunch", 'b"')]
    assert perfetto.rows("""
        SELECT process.name, ts, dur FROM slice JOIN thread_track ON thread_track.id = track_id
        JOIN thread USING (utid) JOIN process USING (upid) WHERE category = 'kernel' ORDER BY ts
    """) == [("GPU 0", 1001, 1000), ("GPU 0", 1950, 1050), ("GPU 0", 4000, 100)]
    assert perfetto.rows("SELECT value FROM counter") == [(4,)]
