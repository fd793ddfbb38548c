"""How the dashboard's cost grows with the fleet's width, and with its history."""

import re
import time
from statistics import median

from roclake.report.dashboard import write_site
from roclake.report.dashboard.folder import SiteFolder
from roclake.report.freshness import freshness
from roclake.report.metrics import write_metrics
from roclake.settings.report import ReportSettings
from tests.benchmarks.bench_analysis import wide_fleet
from tests.benchmarks.harness import Row, measure
from tests.support.fleet import Fleet, night_of

NIGHTLY_CAPTURES = 100


def run(work):
    few, many = (measure(detect_and_draw, work / f"wide{n}", n).result for n in (5, 50))
    yield Row(
        "Detection and the dashboard for 50 workloads, 200 kernels and 90 nights",
        f"{many:.1f} s; {many / few:.1f} times 5 workloads",
        "at most 12 times",
        many / few <= 12,
    )
    size = overview_bytes(work / "wide50")
    yield Row("What their overview loads", f"{size / 1e6:.2f} MB", "under 3 MB", size < 3e6)
    small, large = (measure(usual_night, work / f"long{n}", n).result for n in (2, 200))
    yield Row(
        "Refreshing the dashboard after 100 new captures in a lake of 20,000",
        f"{large:.2f} s; {large / small:.1f} times a lake of 200",
        "at most 3 times",
        large / small <= 3,
    )


def draw(fleet, site):
    """The CPU seconds of writing or refreshing a site and its metrics."""
    started, now = time.process_time(), night_of(300)
    with SiteFolder(site) as folder:
        arrivals = freshness(fleet.catalog, ReportSettings(), now)
        write_site(fleet.catalog, folder, "lake", arrivals, now)
        write_metrics(fleet.catalog, site / "metrics.prom", arrivals, now)
    return time.process_time() - started


def add_nights(fleet, nights, workloads=NIGHTLY_CAPTURES):
    for night in nights:
        for workload in range(workloads):
            kernels = {f"w{workload}_kernel{n}": (10_000 * (n + 1), 1) for n in range(10)}
            fleet.add(f"w{workload}", night, kernels, host=f"n{(workload + night) % 16}")
    return fleet.publish()


def warm_up(site):
    draw(add_nights(Fleet(), range(10), workloads=1), site.with_suffix(".warm"))


def detect_and_draw(site, workloads):
    warm_up(site)
    fleet = wide_fleet(workloads)
    started = time.process_time()
    fleet.publish(afresh=True)
    draw(fleet, site)
    cpu_s = time.process_time() - started
    assert len(list(site.glob("*/captures/*"))) == workloads * 90
    return cpu_s


def overview_bytes(site):
    entry = site / "index.html"
    loaded = re.findall(r'"(roclake-data/[^"]+)"', entry.read_text())
    return sum(path.stat().st_size for path in (entry, *(site / name for name in loaded)))


def usual_night(site, nights):
    """The median of three nights. The large lake's fall late in a month, which costs most."""
    warm_up(site)
    first = 210 - nights
    fleet = add_nights(Fleet(), range(first, 210))
    draw(fleet, site)
    return median(draw(add_nights(fleet, [night]), site) for night in (210, 211, 212))
