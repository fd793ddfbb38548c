import json
import sqlite3
from contextlib import closing

import pytest

from tests.support.other_profilers import write_analysis_db, write_tables


def test_each_workload_is_a_capture_with_its_metrics_and_roofline(roclake, inbox):
    path = write_analysis_db(inbox / "renamed", ("first", "second"))
    write_tables(path, {"compute_pcsampling": (["count"], [(1,)])})

    assert roclake.ingest(path)["ingested"] == 2

    assert roclake.rows(
        "SELECT workload, host, kernel_name, agent, sum(duration_ns)::BIGINT AS ns "
        "FROM dispatches JOIN captures USING (capture_id) GROUP BY ALL ORDER BY ALL"
    ) == [
        {"workload": name, "host": "node1", "kernel_name": f"gemm{n}", "agent": 3, "ns": 200 * n}
        for n, name in ((1, "first"), (2, "second"))
    ]
    assert roclake.rows(
        "SELECT kernel_name, statistic, value FROM profiler_metrics JOIN captures "
        "USING (capture_id) WHERE workload = 'first' AND metric_id = '2.1.24' ORDER BY value"
    ) == [
        {"kernel_name": "gemm1", "statistic": "Avg", "value": 1000},
        {"kernel_name": None, "statistic": "Peak", "value": 5300},
    ]
    assert roclake.rows("SELECT flops_per_s, hbm_flops_per_byte FROM profiler_roofline") == [
        {"flops_per_s": 2.5e9, "hbm_flops_per_byte": 0.4}
    ]
    assert roclake.rows(
        "SELECT value, achievable_share, bound, dispatches FROM kernel_metrics "
        "WHERE workload = 'first' AND metric = 'hbm_bytes_per_s'"
    ) == [{"value": 3e12, "achievable_share": 0.75, "bound": "memory", "dispatches": 2}]
    assert "compute_pcsampling" in str(roclake.column("SELECT warnings FROM captures")[0])
    capture = roclake.column("SELECT capture_id FROM captures")[0]
    assert "--metrics" in roclake("counters", capture).output
    assert "hbm_bytes_per_s" in roclake("counters", capture, "--metrics").output


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("ALTER TABLE compute_dispatch RENAME end_timestamp TO duration", "version '1.3.0'"),
        ("DELETE FROM compute_kernel", "belong to no kernel"),
        ("DELETE FROM compute_dispatch", "recorded no events"),
    ],
)
def test_an_unknown_schema_or_lost_rows_are_refused(roclake, inbox, change, cause):
    with closing(sqlite3.connect(write_analysis_db(inbox / "a.db"))) as database, database:
        database.execute(change)
    [refused] = roclake.ingest(inbox)["captures"]
    assert cause in refused["reason"]


def test_a_real_database_gives_the_expected_figures(roclake, shared):
    expected = json.loads((shared / "workloads/expected.json").read_text())["compute-analysis-db"]
    [path] = (shared / "workloads/compute-analysis-db").iterdir()
    roclake.ingest(path)

    assert roclake.rows("SELECT count(*) AS n, sum(duration_ns)::BIGINT AS ns FROM dispatches") == [
        {"n": expected["dispatches"], "ns": expected["dispatch_total_ns"]}
    ]
    with closing(sqlite3.connect(f"file:{path}?immutable=1", uri=True)) as database:
        [(count, total)] = database.execute(
            "SELECT count(*), sum(min(value, 1e15)) FROM compute_kernel_metric_view"
        )
    assert roclake.rows(
        "SELECT count(*) AS n, sum(if(value > 1e15, 1e15, value)) AS total FROM profiler_metrics "
        "WHERE kernel_name NOTNULL"
    ) == [{"n": count, "total": pytest.approx(total)}]
    # For a kernel that ran once, the roofline point and the panel must give the same bandwidth.
    [(from_point, from_panel)] = map(
        dict.values,
        roclake.rows(
            "SELECT flops_per_s / hbm_flops_per_byte AS a, value FROM profiler_roofline "
            "JOIN kernel_metrics USING (kernel_name) "
            "WHERE metric = 'hbm_bytes_per_s' AND kernel_name LIKE '%generate_sobol%'"
        ),
    )
    assert from_point == pytest.approx(from_panel)
