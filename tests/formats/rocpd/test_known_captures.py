import json
import sqlite3
from contextlib import closing

import pyarrow.parquet as pq
import pytest

from tests.support.cli import Roclake

SYNTHETIC = ("v3.0.0.db", "v3.1.0.db", "v4-inline.db", "v4-timestamp-fk.db", "merged.db")
KERNELS = """SELECT coalesce(kernel_name, '(missing symbol)'), count(*) AS calls,
    sum(duration_ns) AS total_ns FROM dispatches {} GROUP BY 1"""
TOTALS = """SELECT
    (SELECT count(*) FROM dispatches {0}) AS dispatches,
    (SELECT count(*) FROM api_calls {0}) AS api_calls,
    (SELECT count(*) FROM api_args {0}) AS api_args,
    (SELECT count(*) FROM memory_copies {0}) AS memory_copies"""
FURTHER_TOTALS = """SELECT
    (SELECT any_value(format_version) FROM captures) AS schema_version,
    (SELECT sum(bytes) FROM memory_copies) AS memory_copy_bytes,
    (SELECT max(dst_address) FROM memory_copies) AS largest_address,
    (SELECT count(*) FROM memory_allocations) AS memory_allocations,
    (SELECT count(*) FROM counter_samples)
        + (SELECT count(*) FROM markers WHERE instant) AS samples,
    (SELECT count(*) FROM call_stacks) AS call_stack_frames,
    (SELECT count(*) FROM line_info) AS line_info_entries,
    (SELECT count(*) FROM graph_launches) AS graph_launch_rows,
    (SELECT count(*) FROM dispatches JOIN api_calls USING (capture_id, correlation_id)
        WHERE name = 'hipGraphLaunch') AS graph_dispatches"""
BY_NAME = {
    "kernels": KERNELS.format(""),
    "gpus": """SELECT host || '/gpu' || a.type_index, g.total_ns AS sum_ns, g.union_ns
        FROM gpu_time g JOIN agents a USING (capture_id, agent) JOIN captures USING (capture_id)""",
    "counters": """SELECT counter_name, count(*) AS rows, sum(value) AS total,
        count(DISTINCT (capture_id, dispatch_id)) AS dispatches FROM counters GROUP BY 1""",
    "sampled_counters": """SELECT counter_name, count(*) AS rows, sum(value) AS total
        FROM counter_samples GROUP BY 1""",
}
PROCESSES = """SELECT guid, host, c.pid, list_sort(list(DISTINCT tid)) AS tids
    FROM captures c JOIN api_calls USING (capture_id) GROUP BY 1, 2, 3 ORDER BY host"""


def by_name(roclake, query):
    return {row.pop(next(iter(row))): row for row in roclake.rows(query)}


def test_real_databases_give_their_figures_and_their_own_kernel_totals(shared, tmp_path):
    folder, roclake = shared / "captures/rocpd", Roclake(tmp_path / "lake")
    assert roclake.ingest(folder)["ingested"] == 7
    for name, expected in json.loads((folder / "expected.json").read_text()).items():
        only = f"WHERE capture_id IN (SELECT capture_id FROM captures WHERE source LIKE '%{name}')"
        kernels = by_name(roclake, KERNELS.format(only))
        assert roclake.rows(TOTALS.format(only))[0] | {"kernels": kernels} == expected
        with closing(sqlite3.connect(f"{(folder / name).as_uri()}?immutable=1", uri=True)) as db:
            own = db.execute("SELECT name, count(*), sum(duration) FROM kernels GROUP BY 1")
            assert {k: {"calls": n, "total_ns": ns} for k, n, ns in own} == kernels
    days = roclake.column("SELECT strftime(captured_at, '%Y-%m-%d') FROM captures")
    assert (min(days), max(days)) == ("2025-11-21", "2025-12-30")
    assert roclake.value("SELECT count(DISTINCT run) FROM captures") == 7


@pytest.mark.parametrize("name", [*SYNTHETIC, "two-ranks.rpdb"])
def test_each_layout_gives_every_figure_and_keeps_its_secret(shared, roclake, lake, caplog, name):
    folder = shared / "captures/rocpd-synthetic"
    caplog.set_level("DEBUG")
    report = roclake.ingest(folder / name)

    found = roclake.rows(TOTALS.format(""))[0] | roclake.rows(FURTHER_TOTALS)[0]
    found |= {key: by_name(roclake, query) for key, query in BY_NAME.items()}
    for key, test in {"marker_ranges": "NOT instant", "marker_instants": "instant"}.items():
        counts = roclake.rows(f"SELECT name, count(*) AS n FROM markers WHERE {test} GROUP BY 1")
        found[key] = {row["name"]: row["n"] for row in counts}
    found["processes"] = roclake.rows(PROCESSES)
    assert found == json.loads((folder / "expected.json").read_text())[name]

    stored = [path for path in roclake.lake.rglob("*") if path.is_file()]
    texts = [str(report), caplog.text, str(lake.sql("FROM captures").to_pylist())]
    texts += [str(pq.ParquetFile(p).read().to_pylist()) for p in stored if p.suffix == ".parquet"]
    texts += [path.read_text("latin-1") for path in stored if "raw" not in path.parts]
    assert not any("fake-secret" in text for text in texts)
