"""Ingesting rocpd beside pandas and beside the floor, and growth with size."""

import json
import subprocess
import sys

from tests.benchmarks.floor import floor
from tests.benchmarks.harness import Row, folder_bytes, measure, measure_ingest
from tests.support.needs import SHARED

SEED = SHARED / "captures/rocpd/gemm-1121/results.db"
USUAL_DISPATCHES = 200_000
RAISED_CAP = {"ROCPROF_MAX_RECORDS": "10000000"}


def run(work):
    # Large enough to load the page reader, which is an import like any other.
    warm_up = grown(work, 50_000)
    yield from against_pandas(work, warm_up)
    yield from growth(work, warm_up)


def against_pandas(work, warm_up):
    source, lake = grown(work, 500_000), work / "lake"
    pandas = json.loads(tool("baseline_pandas.py", source, work / "pandas"))
    ours = measure_ingest(source, lake, warm_up_source=warm_up)
    floor_s = measure(floor, source, lake, work / "floor").result
    parquet = folder_bytes(lake / "tables")
    source.unlink()
    name, times = "rocpd, 500,000 dispatches", pandas["cpu_s"] / ours.cpu_s
    measured = f"1/{times:.1f} of pandas ({ours.cpu_s:.1f} s against {pandas['cpu_s']:.1f} s)"
    yield Row(f"{name}: CPU time", measured, "1/6", times >= 6)
    measured = f"{ours.cpu_s / floor_s:.1f} times {floor_s:.1f} s"
    yield Row("Against the floor", measured, "2 times", ours.cpu_s <= 2 * floor_s)
    measured = f"{ours.peak_mib:.0f} MiB (pandas: {pandas['peak_rss_mib']} MiB)"
    yield Row("Peak memory", measured, "320 MiB", ours.peak_mib <= 320)
    share = parquet / pandas["parquet_bytes"]
    measured = f"{share:.2f} of pandas' ({parquet / 1e6:.1f} MB)"
    yield Row("Parquet size", measured, "0.5", share <= 0.5)


def growth(work, warm_up):
    costs = []
    for dispatches in (USUAL_DISPATCHES, 10 * USUAL_DISPATCHES):
        source = grown(work, dispatches)
        costs.append(measure_ingest(source, work / "lake", warm_up_source=warm_up, env=RAISED_CAP))
        source.unlink()
    usual, large = costs
    name, times = "rocpd, 2,000,000 dispatches against 200,000", large.cpu_s / usual.cpu_s
    yield Row(
        f"{name}: CPU time", f"{times:.1f} times {usual.cpu_s:.1f} s", "12 times", times <= 12
    )
    yield Row("Their peak memory", f"{large.peak_mib:.0f} MiB", "1 GiB", large.peak_mib < 1024)


def grown(work, dispatches):
    target = work / str(dispatches) / "results.db"
    if not target.exists():
        tool("grow_rocpd.py", SEED, target, "--dispatches", dispatches, "--seed", 1)
    return target


def tool(name, *arguments):
    command = [sys.executable, SHARED / "tools" / name, *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout
