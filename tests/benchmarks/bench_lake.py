"""A lake of 20,000 captures beside one of 200: a quiet night, a usual night, and two queries."""

import time
import timeit
from contextlib import redirect_stdout
from functools import partial
from statistics import median

from tests.benchmarks import fleets
from tests.benchmarks.harness import Row, ingest, measure

NIGHTS = {"small": 2, "large": 200}
REPEATS = 15
IMPORTS = ["roclake.api.ingest", "roclake.api.report", "roclake.cli.app"]
HISTORY = """SELECT captured_at, median_ns FROM kernel_summary JOIN captures USING (capture_id)
    WHERE workload = 'tracked' AND kernel_name = 'tracked_kernel_3' ORDER BY captured_at"""
DISPATCHES = "SELECT * FROM dispatches WHERE capture_id = '{}'"


def run(work):
    fleets.write_tracked(work / "warm/inbox")
    cost = partial(
        measure, imports=IMPORTS, env=fleets.TEMPLATE, warm_up=partial(night, work / "warm", True)
    )
    first, usual, queries = {}, {}, {}
    for size, nights in NIGHTS.items():
        fleets.write_nights(work / size / "inbox", range(1, nights + 1))
        fleets.write_tracked(work / size / "inbox")
        first[size] = cost(night, work / size)
        assert first[size].result == nights * fleets.WORKLOADS + fleets.TRACKED_RUNS
    quiet = cost(night, work / "large")
    assert quiet.result == 0
    for size in NIGHTS:
        fleets.write_nights(work / size / "inbox", [0])
        usual[size] = cost(night, work / size)
        assert usual[size].result == fleets.WORKLOADS
        queries[size] = measure(query_seconds, work / size / "lake").result

    share = quiet.cpu_s / first["large"].cpu_s
    measured = f"{share:.1%} of the first ({quiet.cpu_s:.1f} s of {first['large'].cpu_s:.0f} s)"
    yield Row("A night with nothing new", measured, "2%", share <= 0.02)
    yield ratio("100 new captures, through to the dashboard", *(c.cpu_s for c in usual.values()))
    for name in queries["small"]:
        yield ratio(name, queries["small"][name], queries["large"][name])


def ratio(work, small_s, large_s):
    measured = f"{large_s / small_s:.1f} times ({large_s:.3g} s against {small_s:.3g} s)"
    return Row(work, measured, "3 times", large_s <= 3 * small_s)


def night(folder, afresh=False):
    from roclake.api.report import refresh_reports
    from roclake.settings.load import load_settings

    lake = folder / (f"lake{time.time_ns()}" if afresh else "lake")
    ingested = ingest(folder / "inbox", lake)
    refresh_reports(load_settings(lake=str(lake)))
    return ingested


def query_seconds(path):
    """The median of several tries, each of which opens the lake anew."""
    from roclake import Lake
    from roclake.cli.app import app

    def by_python(query):
        assert Lake(path).sql(query).num_rows >= fleets.TRACKED_RUNS

    def by_command(query):
        with open("/dev/null", "w") as nowhere, redirect_stdout(nowhere):
            app(["sql", query, "--format", "csv", "--lake", str(path)], standalone_mode=False)

    found = Lake(path).sql("SELECT min(capture_id) FROM captures WHERE workload = 'tracked'")
    queries = {
        "One kernel's history": HISTORY,
        "One capture's dispatches": DISPATCHES.format(found[0][0]),
    }
    return {
        f"{name}, through `{way}`": median_seconds(partial(ask, query), REPEATS)
        for name, query in queries.items()
        for way, ask in (("Lake", by_python), ("sql", by_command))
    }


def median_seconds(function, repeats):
    """Of CPU time, so that other work on the machine hardly moves it."""
    return median(timeit.repeat(function, "import gc; gc.enable()", time.process_time, repeats, 1))
