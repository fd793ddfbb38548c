"""A thousand captures of a real one's size, beside pandas."""

import runpy
import sqlite3
import sys
from contextlib import closing, redirect_stdout
from datetime import date, timedelta

from tests.benchmarks.harness import Row, folder_bytes, measure, measure_ingest
from tests.support.needs import SHARED

SEED = SHARED / "captures/rocpd/gemm-1121/results.db"
CAPTURES = 1000
HOSTS = 20


def run(work):
    inbox, name = work / "inbox", f"{CAPTURES:,} captures"
    measure(write_captures, inbox)
    pandas = measure(with_pandas, inbox, work / "pandas", imports=["pandas", "pyarrow.parquet"])
    ours = measure_ingest(inbox, work / "lake", warm_up_source=SEED)
    assert ours.result == CAPTURES
    times, each_ms = ours.cpu_s / pandas.cpu_s, 1000 * ours.cpu_s / CAPTURES
    measured = f"{times:.2f} times pandas ({each_ms:.0f} ms a capture)"
    yield Row(f"{name}: CPU time of all stages", measured, "0.7 times", times <= 0.7)
    share = folder_bytes(work / "lake/tables") / folder_bytes(work / "pandas")
    yield Row("Parquet size", f"{share:.2f} of pandas'", "0.5", share <= 0.5)


def write_captures(inbox):
    with closing(sqlite3.connect(f"{SEED.as_uri()}?immutable=1", uri=True)) as seed:
        [(dispatches,)] = seed.execute("SELECT count(*) FROM kernels")
    grow = runpy.run_path(str(SHARED / "tools/grow_rocpd.py"))["main"]
    for number in range(CAPTURES):
        night, host = divmod(number, HOSTS)
        start, target = date(2026, 1, 1) + timedelta(night), inbox / f"job{number}/results.db"
        options = f"--dispatches {dispatches} --seed {number} --start {start} --host node{host}"
        sys.argv = ["grow_rocpd.py", str(SEED), str(target), *options.split()]
        with redirect_stdout(None):
            grow()


def with_pandas(inbox, out):
    convert = runpy.run_path(str(SHARED / "tools/baseline_pandas.py"))["main"]
    for source in inbox.glob("*/results.db"):
        sys.argv = ["baseline_pandas.py", str(source), str(out / source.parent.name)]
        with redirect_stdout(None):
            convert()
