"""A night of 100 new captures in a simulated lake of a million, beside one of 20,000.

One real night is repeated back in time, as manifests, catalog rows, source files and their cache.
Only real captures have Parquet files, and a night reads no others.
"""

import time
from datetime import timedelta
from pathlib import Path
from statistics import median
from unittest.mock import patch

from roclake.api.ingest import IngestRun, publish
from roclake.api.report import refresh_reports
from roclake.lake.catalog import CAPTURES_IN_A_LIST, attach
from roclake.lake.catalog_schema import RESIDENT
from roclake.lake.file_views import bind_views
from roclake.lake.layout import CATALOG, open_lake
from roclake.lake.manifests import manifest_key
from roclake.publish.warehouse import compaction
from roclake.schema.tables import TABLES
from roclake.schema.tables.table import Role
from roclake.settings.load import load_settings
from tests.benchmarks import fleets
from tests.benchmarks.bench_dashboard import history_left_blank
from tests.benchmarks.bench_lake import cost_in, night
from tests.benchmarks.harness import Row, measure
from tests.benchmarks.kept_sources import simulate_sources

LAKES = {20_000: 100, 1_000_000: 1000}
"""Their captures and workloads."""
ROUNDS = 3
# Copy `n` is of the same workload as its original, or of one a multiple of 100 higher.
_COPIES = """
CREATE TEMP TABLE copies AS
SELECT n, capture_id, left(md5(n::VARCHAR), 16) AS new_id,
    printf('w%03d', n % $workloads) AS new_workload, 1 + n // $workloads AS back
FROM range($count) t(n) JOIN captures ON workload = printf('w%03d', n % 100)
"""
_NEW_VALUES = {
    "capture_id": "new_id",
    "workload": "new_workload",
    "run": "concat(run, '-', back)",
    "labels": "map_concat(labels, MAP {'workload': new_workload, 'run': concat(run, '-', back)})",
    "source": "concat('/captures/', new_workload, '/', back, '/results.db')",
    "captured_at": "make_timestamptz(epoch_us(captured_at) - back * 86400000000)",
    "list": f"1 + n // {CAPTURES_IN_A_LIST}",
}
_BY_CAPTURE = [
    *(table.name for table in RESIDENT if table.role is Role.ROLLUP),
    *("evidence", "_manifests", "_file_names", "captures"),
]
_BY_WORKLOAD = ("runs", "series", "series_points", "host_points")


def run(work):
    cost = cost_in(work)
    for captures, workloads in LAKES.items():
        simulate(work / str(captures), captures, workloads)
    yield from compare(work, cost)


def simulate(folder, captures, workloads):
    def step(function, *args):
        measure(function, *args, env=fleets.TEMPLATE)

    fleets.write_nights(folder / "inbox", [1])
    step(night, folder)
    step(simulate_sources, folder / "inbox", folder / "lake", captures)
    step(multiply, folder / "lake", captures, workloads)
    fleets.write_nights(folder / "inbox", [0])
    step(first_night, folder, workloads)
    fleets.write_nights(folder / "inbox", [-1])
    step(night, folder)  # the repeated results enter the warehouse


def compare(work, cost):
    costs = {captures: [] for captures in LAKES}
    for number in range(2, ROUNDS + 2):
        for captures in LAKES:
            fleets.write_nights(work / str(captures) / "inbox", [-number])
            costs[captures].append(cost(timed_night, work / str(captures)))
    small_s, large_s = (median(one.cpu_s for one in some) for some in costs.values())
    largest = max(LAKES)
    peak_mib = max(one.peak_mib for one in costs[largest])
    yield Row(
        "100 new captures, through to the dashboard",
        f"{large_s / small_s:.1f} times a lake of 20,000 ({large_s:.0f} s, {small_s:.1f} s)",
        "10 times",
        large_s <= 10 * small_s,
    )
    parts = {name: median(c.result[name] for c in costs[largest]) for name in ("ingest", "publish")}
    parts["dashboard"] = large_s - sum(parts.values())
    yield Row("Its parts", ", ".join(f"{name} {seconds:.0f} s" for name, seconds in parts.items()))
    yield Row("Its peak memory", f"{peak_mib:,.0f} MiB", "under 1 GiB", peak_mib < 1024)
    size_mb = (work / str(largest) / "lake" / CATALOG).stat().st_size / 1e6
    yield Row("The catalog", f"{size_mb:,.0f} MB")


def timed_night(folder):
    settings, started = settings_of(folder / "lake"), time.process_time()
    assert load(folder, settings) == fleets.WORKLOADS
    loaded = time.process_time()
    assert publish(settings).revisions == fleets.WORKLOADS
    published = time.process_time()
    refresh_reports(settings)
    return {"ingest": loaded - started, "publish": published - loaded}


def settings_of(lake):
    return load_settings(lake=str(lake), workers=0)


def load(folder, settings):
    ingestion = IngestRun([folder / "inbox"], settings)
    ingestion.load(lambda done, total: None)
    return ingestion.report.ingested


def opened(lake):
    return attach(lake / CATALOG, open_lake(settings_of(lake)), read_only=False)


def multiply(lake, captures, workloads):
    with opened(lake) as catalog:
        catalog.execute(_COPIES, {"count": captures, "workloads": workloads})
        write_manifests(catalog, lake)
        for table in _BY_CAPTURE:
            columns = catalog.table(table).columns
            changed = [f"{new} AS {name}" for name, new in _NEW_VALUES.items() if name in columns]
            if table == "_file_names":
                changed.append("replace(name, t.capture_id, new_id) AS name")
            catalog.execute(
                f"INSERT INTO {table} SELECT t.* REPLACE ({', '.join(changed)}) FROM {table} t "
                "JOIN copies ON t.capture_id = copies.capture_id ORDER BY back DESC, new_id"
            )
        bind_views(catalog, str(lake))
        catalog.execute("CHECKPOINT lake")


def write_manifests(catalog, lake):
    originals = {path.name[:16]: path.read_text() for path in (lake / "manifests").iterdir()}
    [(day,)] = catalog.execute("SELECT DISTINCT captured_at::DATE FROM captures").fetchall()
    query = "SELECT capture_id, new_id, n, new_workload, back FROM copies"
    for original, capture_id, n, workload, back in catalog.execute(query).fetchall():
        text = originals[original].replace(original, capture_id)
        text = text.replace(f"w{n % 100:03}", workload)
        text = text.replace(str(day), str(day - timedelta(back)))
        Path(lake, manifest_key(capture_id, 1)).write_text(text)


def first_night(folder, workloads):
    """Detects changes in 100 workloads, repeats their results for the others, and draws a site."""
    settings = settings_of(folder / "lake")
    load(folder, settings)
    with patch.object(compaction, "_tasks", lambda *_: []):  # the copies have no files to read
        publish(settings)
    with opened(folder / "lake") as catalog:
        for table in _BY_WORKLOAD:
            changed = ["printf('w%03d', workload[2:]::INT + shift) AS workload"]
            if "series_id" in TABLES[table].schema.names:
                changed.append("left(md5(series_id || shift), 16) AS series_id")
            catalog.execute(
                f"INSERT INTO {table} SELECT t.* REPLACE ({', '.join(changed)}) "
                f"FROM range(100, {workloads}, 100) s(shift), {table} t ORDER BY shift, workload"
            )
        catalog.execute("CHECKPOINT lake")
    with history_left_blank():
        refresh_reports(settings)
