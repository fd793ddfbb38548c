"""What a second core gains by the clock. This needs an idle machine."""

import os
import shutil
from statistics import median

from tests.benchmarks.bench_rocpd import grown
from tests.benchmarks.bench_small import CAPTURES, write_captures
from tests.benchmarks.harness import Row, ingest, measure, measure_ingest

REPEATS = 3


def run(work):
    source, warm_up = grown(work, 500_000), grown(work, 50_000)
    every = sorted(os.sched_getaffinity(0))

    def on_cores(count):
        os.sched_setaffinity(0, every[:count])  # the measured process inherits it
        try:
            return measure_ingest(source, work / "lake", warm_up_source=warm_up)
        finally:
            os.sched_setaffinity(0, every)

    def on_workers(count):
        shutil.rmtree(work / "lake", ignore_errors=True)
        imports = ["roclake.api.ingest", "distributed"]
        return measure(ingest, work / "inbox", work / "lake", count, imports=imports)

    yield two_against_one("rocpd, 500,000 dispatches, in one process", on_cores, 1.5)
    measure(write_captures, work / "inbox")
    yield two_against_one(f"{CAPTURES:,} small captures, a Dask worker a core", on_workers, 1.7)


def two_against_one(work, cost_with, target):
    pairs = [(cost_with(1).wall_s, cost_with(2).wall_s) for _ in range(REPEATS)]
    one_s, two_s = map(median, zip(*pairs, strict=True))
    measured = f"{one_s / two_s:.2f} times as fast ({two_s:.1f} s against {one_s:.1f} s)"
    return Row(work, measured, f"{target} times", one_s >= target * two_s)
