"""Timelines up to their limit on records, and what definitions add to an ingest."""

import json

import duckdb

from roclake import Lake
from roclake.api.timeline import TimelineOptions, write_timeline
from roclake.settings import Settings
from tests.benchmarks.harness import Row, measure, measure_ingest
from tests.support.rocprofv3 import ORIGIN_NS, Kernel, Process

USUAL_DISPATCHES = 200_000
RAISED_CAPS = {"ROCPROF_MAX_FILE_MIB": "4096"}
COUNTERS = ("HIT", "MISS", "FETCH")
DEFINITIONS = {
    "HitPercent": "100 * sum[HIT] / sum[HIT + MISS]",
    "FetchPerNs": "sum[FETCH] / DURATION_NS",
    "FetchPerMiss": "sum[FETCH] / sum[MISS]",
}


def grown(path, dispatches, *more):
    """Repeats a file's rows. No kernel is long enough to lie on two pages."""
    changed = [
        "n + 1 AS Dispatch_Id",
        "n + 1 AS Correlation_Id",
        "format('gemm<tile<{}, 64>>(float const*, float*, int)', n % 100) AS Kernel_Name",
        f"{ORIGIN_NS} + 1000 * n AS Start_Timestamp",
        f"{ORIGIN_NS} + 1000 * n + 1 AS End_Timestamp",
        *more,
    ]
    with duckdb.connect() as sql:
        sql.read_csv(str(path)).create("seed")
        rows = f"SELECT seed.* REPLACE ({', '.join(changed)}) FROM range({dispatches}) t(n), seed"
        sql.sql(rows).write_csv(str(path))
    return path


def draw(lake, out):
    [capture] = Lake(lake).sql("SELECT capture_id FROM captures")["capture_id"].to_pylist()
    return write_timeline(Settings(lake=str(lake)), capture, out, TimelineOptions())


def timelines(work):
    costs = []
    for dispatches in (USUAL_DISPATCHES, 10 * USUAL_DISPATCHES):
        source = grown(Process(work / "trace").kernels(["gemm"]), dispatches)
        measure_ingest(source, work / "lake", env=RAISED_CAPS)
        costs.append(measure(draw, work / "lake", work / "timeline.html"))
    usual, full = costs
    return Row(
        f"Draw {full.result.records:,} records ({full.result.bytes / 2**20:.0f} MiB of HTML)",
        f"{full.peak_mib:.0f} MiB; {full.cpu_s:.1f} s, "
        f"{full.cpu_s / usual.cpu_s:.1f}× that of {usual.result.records:,}",
    )


def definitions(work):
    seed = Process(work / "pmc").counters([Kernel("gemm", counters=dict.fromkeys(COUNTERS, 1))])
    source = grown(seed, USUAL_DISPATCHES, "1 + hash(n, Counter_Name) % 9999 AS Counter_Value")
    plain, derived = (
        measure_ingest(
            source, work / "lake", env={"ROCLAKE_COUNTERS__DEFINITIONS": json.dumps(some)}
        )
        for some in ({}, DEFINITIONS)
    )
    [values] = Lake(work / "lake").sql("SELECT count(value) FROM derived_counters")[0].to_pylist()
    assert values == len(DEFINITIONS) * USUAL_DISPATCHES
    return Row(
        f"Ingest {USUAL_DISPATCHES:,} dispatches of 3 counters, with 3 definitions",
        f"{derived.peak_mib:.0f} MiB; {derived.cpu_s:.1f} s, "
        f"{derived.cpu_s / plain.cpu_s:.1f} times that with none",
    )


def run(work):
    yield definitions(work)
    yield timelines(work)
