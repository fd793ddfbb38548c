"""A lake of 20,000 captures: its nights beside a lake of 200, its queries beside the release."""

import json
import subprocess
import sys
import time
from functools import partial
from statistics import median

from tests.benchmarks import fleets
from tests.benchmarks.harness import Row, ingest, measure
from tests.support.release import FIRST_RELEASE, Release

NIGHTS = {"small": 2, "large": 200}
ROUNDS = 3
IMPORTS = ["roclake.api.ingest", "roclake.api.report"]
SUMMARIES = {
    "One kernel's history": """SELECT captured_at, median_ns FROM kernel_summary
        JOIN captures USING (capture_id)
        WHERE workload = 'tracked' AND kernel_name = 'tracked_kernel_3' ORDER BY captured_at""",
    "Idle time by workload": """SELECT workload, sum(idle_ns), sum(window_ns)
        FROM gpu_time JOIN captures USING (capture_id) GROUP BY ALL""",
    "One capture's dispatches": """SELECT kernel_name, duration_ns FROM dispatches
        WHERE capture_id = '{}'""",
}
AGGREGATE = "SELECT kernel_name, count(*), sum(duration_ns) FROM dispatches GROUP BY ALL"

# Both versions run this. It prints the median CPU seconds, and the number of rows.
TIMED_QUERY = """
import statistics, sys, time
from pipeline import Lake
path, query, repeats = sys.argv[1:]
seconds = []
for _ in range(int(repeats)):
    started = time.process_time()
    rows = Lake(path).sql(query).num_rows
    seconds.append(time.process_time() - started)
print([statistics.median(seconds), rows])
"""
RELEASED_CATALOG = """
import pathlib, sys
from pipeline.ingest import publish
from pipeline.lake.layout import open_lake
settings = publish.Settings(lake=sys.argv[1])
draft = publish.Draft(open_lake(settings), pathlib.Path(sys.argv[2]))
publish.update(draft, settings, fill_in=False)
assert draft.swap_in()
"""


def run(work):
    yield from nights(work)
    yield from queries(work)


def cost_in(work):
    """Measures after a first night in another lake, which loads what a night imports lazily."""
    fleets.write_tracked(work / "warm/inbox")
    return partial(
        measure, imports=IMPORTS, env=fleets.TEMPLATE, warm_up=partial(first_night, work / "warm")
    )


def nights(work):
    cost, first, usual = cost_in(work), {}, {size: [] for size in NIGHTS}
    for size, count in NIGHTS.items():
        fleets.write_nights(work / size / "inbox", range(1, count + 1))
        fleets.write_tracked(work / size / "inbox")
        first[size] = cost(night, work / size)
        assert first[size].result == count * fleets.WORKLOADS + fleets.TRACKED_RUNS
        measure(publish, work / size / "lake")  # like `nightly`, it gives a small lake a warehouse
    quiet = cost(night, work / "large")
    assert quiet.result == 0
    share = quiet.cpu_s / first["large"].cpu_s
    measured = f"{share:.1%} of the first ({quiet.cpu_s:.1f} s of {first['large'].cpu_s:.0f} s)"
    yield Row("A night with nothing new", measured, "2%", share <= 0.02)

    for number in range(ROUNDS):
        for size in NIGHTS:
            fleets.write_nights(work / size / "inbox", [-number])
            one = cost(night, work / size)
            assert one.result == fleets.WORKLOADS
            usual[size].append(one.cpu_s)
    small_s, large_s = map(median, usual.values())
    measured = f"{large_s / small_s:.1f} times a lake of 200 ({large_s:.1f} s, {small_s:.1f} s)"
    yield Row("100 new captures, through to the dashboard", measured, "2", large_s <= 2 * small_s)


def night(folder, lake="lake"):
    from roclake.api.report import refresh_reports
    from roclake.settings.load import load_settings

    ingested = ingest(folder / "inbox", folder / lake)
    refresh_reports(load_settings(lake=str(folder / lake)))
    return ingested


def first_night(folder):
    night(folder, f"lake{time.time_ns()}")


def queries(work):
    from roclake import Lake

    lake, released, release = work / "large/lake", work / "released", Release(work / "release")
    released.mkdir()
    for entry in lake.iterdir():
        if entry.name not in ("catalog.duckdb", "warehouse"):
            (released / entry.name).symlink_to(entry)
    release.python(RELEASED_CATALOG, released, work)

    def against_release(query, repeats):
        def one_round():
            command = [sys.executable, "-c", TIMED_QUERY, lake, query, str(repeats)]
            ours_s, rows = json.loads(subprocess.check_output(command))
            theirs = release.python(TIMED_QUERY, released, query, repeats).stdout
            released_s, released_rows = json.loads(theirs)
            assert rows == released_rows > 0
            return ours_s, released_s

        ours_s, released_s = map(median, zip(*(one_round() for _ in range(ROUNDS)), strict=True))
        ratio = ours_s / released_s
        share = f"{ratio:.2f} times" if ratio > 0.5 else f"1/{1 / ratio:.0f} of"
        return f"{share} commit {FIRST_RELEASE} ({ours_s:.3f} s, {released_s:.3f} s)", ratio

    one = Lake(lake).sql("SELECT min(capture_id) FROM captures WHERE workload = 'tracked'")[0][0]
    for name, query in SUMMARIES.items():
        measured, ratio = against_release(query.format(one), 15)
        yield Row(name, measured, "within 10%", ratio <= 1.1)
    cost = measure(publish, lake, env={"ROCLAKE_WAREHOUSE__EVENTS": "true"})
    yield Row("Turning event tables on", f"{cost.cpu_s:.0f} s, {cost.peak_mib:.0f} MiB")
    measured, ratio = against_release(AGGREGATE, 1)
    yield Row("An aggregate over all dispatches, with event tables", measured, "1/10", ratio <= 0.1)


def publish(lake):
    from roclake.api.ingest import publish
    from roclake.settings.load import load_settings

    publish(load_settings(lake=str(lake), workers=0))
