"""How the dashboard's cost grows with the fleet's width, and with its history."""

import re
import time
from contextlib import contextmanager
from statistics import median
from unittest.mock import patch

from roclake.lake import engine
from roclake.lake.catalog_schema import create_schema
from roclake.report.dashboard import shards, volumes, write_site
from roclake.report.dashboard.folder import SiteFolder
from roclake.report.freshness import freshness
from roclake.report.metrics import write_metrics
from roclake.schema.tables import TABLES
from roclake.schema.tables.table import READ_ROLES
from roclake.settings.report import ReportSettings
from tests.benchmarks.bench_analysis import wide_fleet
from tests.benchmarks.harness import Row, measure
from tests.support.fleet import Fleet, night_of

NIGHTLY_CAPTURES = 100
LAST_NIGHT = 209
"""Late in a month, when a night costs most."""
KINDS = [table.name for table in TABLES.values() if table.role in READ_ROLES]
# How a row changes in the copy that lies `back` nights earlier.
EARLIER = {
    "capture_id": "left(md5(capture_id || back), 16)",
    "capture_ids": "[left(md5(capture_ids[1] || back), 16)]",
    "run": "run || '-' || back",
    "source": "'/captures/' || workload || '/' || run || '-' || back || '/results.db'",
    "captured_at": "make_timestamptz(epoch_us(captured_at) - back * 86400000000)",
}
ROLLUPS = ("evidence", "kernel_summary", "kernel_shapes", "gpu_time", "coverage")
BY_WORKLOAD = ("runs", "series_points", "host_points")


def run(work):
    few, many = (measure(detect_and_draw, work / f"wide{n}", n).result for n in (5, 50))
    yield Row(
        "Detection and the dashboard for 50 workloads, 200 kernels and 90 nights",
        f"{many:.1f} s; {many / few:.1f} times 5 workloads",
        "at most 12 times",
        many / few <= 12,
    )
    size = overview_bytes(work / "wide50")
    yield Row("What their overview loads", f"{size / 1e6:.2f} MB", "under 1 MB", size < 1e6)
    small_s, _ = usual_night(work / "small", 2)
    large_s, written = usual_night(work / "large", 200)
    yield Row(
        "Refreshing the dashboard after 100 new captures in a lake of 20,000",
        f"{large_s:.2f} s, {written}; {large_s / small_s:.1f} times a lake of 200",
        "at most 3 times",
        large_s <= 3 * small_s,
    )


def draw(catalog, site):
    """The CPU seconds of writing or refreshing a site and its metrics."""
    started, now = time.process_time(), night_of(300)
    with SiteFolder(site) as folder:
        arrivals = freshness(catalog, ReportSettings(), now)
        write_site(catalog, folder, "lake", arrivals, now)
        write_metrics(catalog, site / "metrics.prom", arrivals, now)
    return time.process_time() - started


def add_nights(fleet, nights, workloads=NIGHTLY_CAPTURES):
    for night in nights:
        for workload in range(workloads):
            kernels = {f"w{workload}_kernel{n}": (10_000 * (n + 1), 1) for n in range(10)}
            host, labels = f"n{(workload + night) % 16}", {"owner": f"team{workload % 7}"}
            capture = fleet.add(f"w{workload}", night, kernels, host=host, labels=labels)
            rows = ({"kind": kind, "rows": 10 if kind == "dispatches" else None} for kind in KINDS)
            fleet.add_rows("evidence", capture, *rows)
    return fleet.publish()


def warm_up(site):
    draw(add_nights(Fleet(), range(10), workloads=1).catalog, site.with_suffix(".warm"))


def detect_and_draw(site, workloads):
    warm_up(site)
    fleet = wide_fleet(workloads)
    started = time.process_time()
    fleet.publish(afresh=True)
    draw(fleet.catalog, site)
    return time.process_time() - started


def overview_bytes(site):
    entry = site / "index.html"
    loaded = re.findall(r'"(roclake-data/[^"]+)"', entry.read_text())
    return sum(path.stat().st_size for path in (entry, *(site / name for name in loaded)))


def usual_night(folder, nights):
    """The median CPU seconds of three nights, and what the last one wrote."""
    folder.mkdir()
    measure(simulate, folder, nights)
    measure(first_site, folder)
    costs = []
    for night in range(LAST_NIGHT + 1, LAST_NIGHT + 4):
        measure(add_night, folder, night)
        before = site_files(folder)
        costs.append(measure(refresh, folder))
    new = [path.stat().st_size for path in site_files(folder) - before]
    written = f"{sum(new) / 1e6:.1f} MB in {len(new):,} files"
    return median(cost.result for cost in costs), written


def site_files(folder):
    return set((folder / "site").rglob("*.*"))


def opened(folder, **config):
    return engine.connect(str(folder / "catalog.duckdb"), **config)


def simulate(folder, nights):
    """Two nights go through detection, and their rows are repeated for the nights before."""
    fleet = Fleet()
    fleet.catalog = opened(folder)
    create_schema(fleet.catalog)
    with add_nights(fleet, [LAST_NIGHT - 1, LAST_NIGHT]).catalog as catalog:
        repeat(catalog, f"range(2, {nights}, 2)", "true")


def add_night(folder, night):
    with opened(folder) as catalog:
        repeat(catalog, f"(VALUES ({LAST_NIGHT - night}))", f"run = 'night-{LAST_NIGHT}'")
        catalog.execute("UPDATE series SET runs = runs + 1")


def repeat(catalog, nights_back, chosen):
    for table in (*BY_WORKLOAD, *ROLLUPS, "captures"):
        changed = [f"{EARLIER[c]} AS {c}" for c in TABLES[table].schema.names if c in EARLIER]
        rows, order = chosen, "workload, back DESC"
        if table not in BY_WORKLOAD:
            rows = f"capture_id IN (SELECT capture_id FROM captures WHERE {chosen})"
            order = "back DESC, t.capture_id"
        catalog.execute(f"""INSERT INTO {table} SELECT t.* REPLACE ({", ".join(changed)})
            FROM {nights_back} copies(back), (FROM {table} WHERE {rows}) t ORDER BY {order}""")


def first_site(folder):
    with history_left_blank():
        refresh(folder)


@contextmanager
def history_left_blank():
    """Placeholders stand in for the history, which is slow to draw and no refresh reads."""

    def placeholders(catalog, *arguments):
        return ((key, f'"{key}"') for key in arguments[-1])

    def render(catalog, family, keys):
        is_history = family in ("points", "runs", "hosts")
        return (placeholders if is_history else real_render)(catalog, family, keys)

    real_render = shards._render
    with patch.object(shards, "_render", render), patch.object(volumes, "_pages", placeholders):
        yield


def refresh(folder):
    empty = engine.connect()
    create_schema(empty)
    draw(empty, folder / "warm-up")
    with opened(folder, access_mode="read_only") as catalog:
        return draw(catalog, folder / "site")
