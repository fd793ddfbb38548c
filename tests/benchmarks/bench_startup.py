"""Whole commands on small inputs, from the start of their process to its end."""

import os
import resource
import shutil
import subprocess
import sys
from statistics import median

from tests.benchmarks.harness import Row
from tests.support.needs import ROOT, SHARED
from tests.support.prefect import migrate
from tests.support.release import Release

TRACE = SHARED / "workloads/mi250-minitoy"
ROUNDS, NIGHTS = 7, 3
IMPORT = ("-c", "import duckdb, pyarrow.parquet")
EMPTY_FLOW = """
from roclake_flows import runtime
runtime.prepare()
from prefect import flow
flow(name="empty")(lambda: None)()
"""


def run(work):
    lake, new, cache = work / "lake", work / "new", work / "numba"
    release = Release(work / "release").folder
    ingest = ("ingest", TRACE, "--lake", new)
    roclake("ingest", TRACE, "--lake", lake)

    def one_round():
        yield "import", cpu_s(*IMPORT)
        yield "sql", roclake("sql", "SELECT count(*) FROM dispatches", "--lake", lake)
        yield "status", roclake("status", "--lake", lake)
        yield "explain", roclake("explain", TRACE)
        yield "ingest", roclake(*ingest)
        shutil.rmtree(new)
        yield "first", roclake(*ingest, NUMBA_CACHE_DIR=cache)
        shutil.rmtree(new)
        yield "released", cpu_s("-m", "flows", *ingest, cwd=release)
        shutil.rmtree(new)

    cpu = medians(one_round, ROUNDS)
    for name, limit in {"sql": 1.5, "status": 1.5, "ingest": 2.5, "explain": 2.5}.items():
        yield against(f"`{name}`", cpu[name], cpu["import"], limit)
    yield against("`ingest`, against commit 8093527", cpu["ingest"], cpu["released"], 1)
    compiled = len(list(cache.rglob("*.nbc")))
    measured = f"{compiled} functions compiled; {cpu['first']:.2f} s"
    yield Row("`ingest` after installation", measured, "none compiled", not compiled)

    (work / "prefect").mkdir()
    home = migrate(work / "prefect")

    def one_night():
        yield "empty", cpu_s("-c", EMPTY_FLOW, PREFECT_HOME=home)
        yield "nightly", roclake("nightly", TRACE, "--lake", lake, PREFECT_HOME=home)

    cpu = medians(one_night, NIGHTS)
    name = "`nightly` with nothing new, against an empty Prefect flow"
    yield against(name, cpu["nightly"], cpu["empty"], 1.2)


def medians(one_round, count):
    """Commands take turns, so that other load affects all alike. The first round warms caches."""
    _, *rounds = (dict(one_round()) for _ in range(count + 1))
    return {name: median(times[name] for times in rounds) for name in rounds[0]}


def against(work, ours, baseline, limit):
    measured = f"{ours / baseline:.2f} times {baseline:.2f} s"
    return Row(work, measured, f"{limit} times", ours <= limit * baseline)


def roclake(*args, **env):
    return cpu_s("-m", "roclake", *args, **env)


def cpu_s(*args, cwd=ROOT, **env):
    """Of Python with these arguments, and of its children, such as Prefect's temporary server."""
    own = {k: v for k, v in os.environ.items() if not k.startswith(("PREFECT_", "ROCLAKE_"))}
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [sys.executable, *map(str, args)]
    subprocess.run(command, cwd=cwd, env=own | env, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
