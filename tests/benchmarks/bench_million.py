"""The catalog of a million captures, made by repeating the rows of a real one."""

from roclake.analysis.fleet.refresh import refresh
from roclake.lake.catalog import attach
from roclake.lake.catalog_schema import RESIDENT
from roclake.lake.file_views import bind_views
from roclake.lake.layout import CATALOG, open_lake
from roclake.schema.tables.table import Role
from roclake.settings import Settings
from tests.benchmarks.bench_lake import median_seconds
from tests.benchmarks.bench_rocpd import SEED
from tests.benchmarks.harness import Row, ingest, measure

CAPTURES, WORKLOADS, CHANGED = 1_000_000, 1000, 100
ID = "printf('%016x', n)"
REPLACED = {
    "captures": f""", 'w' || n % {WORKLOADS} AS workload, 'run' || n AS run,
        'node' || n % 997 AS host, captured_at + to_hours(n // {WORKLOADS}) AS captured_at""",
    "_files": f", replace(path, capture_id, {ID}) AS path",
}
HISTORY = """SELECT captured_at, median_ns FROM kernel_summary JOIN captures USING (capture_id)
    WHERE workload = 'w7' ORDER BY captured_at"""
DISPATCHES = "SELECT * FROM dispatches JOIN captures USING (capture_id) WHERE workload = 'real'"


def run(work):
    lake = work / "lake"
    measure(ingest, SEED, lake)
    measure(multiply, lake)
    name, views = f"{CAPTURES:,} captures", measure(define_views, lake)
    size_mb = (lake / CATALOG).stat().st_size / 1e6
    yield Row(f"{name}: the catalog", f"{size_mb:,.0f} MB")
    yield Row(f"{name}: listing their files in the views", described(views))
    detection = measure(detect, lake, imports=["roclake.analysis.changes.scan"])
    share = f"{CHANGED} of {WORKLOADS:,} workloads"
    yield Row(f"{name}: detection after {share} changed", described(detection))
    queries = {"one workload's history": HISTORY, "one capture's dispatches": DISPATCHES}
    for what, query in queries.items():
        cost = measure(ask, lake, query)
        yield Row(f"{name}: {what}", f"{cost.result:.1f} s, {cost.peak_mib:,.0f} MiB")


def described(cost):
    return f"{cost.cpu_s:.0f} s, {cost.peak_mib:,.0f} MiB"


def opened(lake):
    return attach(lake / CATALOG, open_lake(Settings(lake=str(lake))), read_only=False)


def multiply(lake):
    """Only the real capture has files, so only its events can be queried."""
    rollups = [table.name for table in RESIDENT if table.role is Role.ROLLUP]
    with opened(lake) as catalog:
        catalog.execute("UPDATE captures SET workload = 'real'")
        for table in ("captures", "evidence", "_manifests", "_files", *rollups):
            catalog.execute(
                f"INSERT INTO {table} SELECT t.* REPLACE ({ID} AS capture_id "
                f"{REPLACED.get(table, '')}) FROM range(1, {CAPTURES}) copies(n), {table} t"
            )


def define_views(lake):
    with opened(lake) as catalog:
        bind_views(catalog, str(lake))


def detect(lake):
    with opened(lake) as catalog:
        refresh(catalog, Settings(), [], [f"w{number}" for number in range(CHANGED)])


def ask(lake, query):
    from roclake import Lake

    def once():
        assert Lake(lake).sql(query).num_rows

    return median_seconds(once, 3)
