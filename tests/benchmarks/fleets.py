"""Sources for the benchmarks of a whole lake."""

import random
from datetime import date, timedelta

from tests.support.rocprofv3 import ORIGIN_NS, Kernel, Process

WORKLOADS = 100
TRACKED_RUNS = 20
TEMPLATE = {"ROCLAKE_PATH_TEMPLATE": "{workload}/{date}"}
_LAST_NIGHT = date(2026, 1, 1)
_KERNELS = 10


def write_nights(inbox, nights, workloads=WORKLOADS):
    """One small CSV capture for each workload and night; night 0 is the latest."""
    for night in nights:
        for workload in range(workloads):
            _write_run(inbox, f"w{workload:03}", night)


def write_tracked(inbox):
    """A workload with the same history in every lake."""
    for night in range(1, TRACKED_RUNS + 1):
        _write_run(inbox, "tracked", night)


def _write_run(inbox, workload, night):
    noise = random.Random(f"{workload} {night}")
    kernels = [
        Kernel(f"{workload}_kernel_{n}", duration=int((n + 1) * 10_000 * noise.gauss(1, 0.01)))
        for n in range(_KERNELS)
    ]
    folder = inbox / workload / str(_LAST_NIGHT - timedelta(days=night))
    Process(folder, origin_ns=ORIGIN_NS + noise.randrange(10**14)).kernels(kernels * 3)
