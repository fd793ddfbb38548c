"""The cost of the rollups and of detection, and the detector's scores."""

import json
import time

import numpy as np
import pyarrow as pa

from roclake.analysis.changes import find_changes
from roclake.analysis.rollup_registry import ROLLUPS, compute_rollups
from roclake.lake.parquet import TableFile, columns_of, full_batch
from roclake.schema.facts import Facts
from roclake.schema.tables import TABLES
from roclake.settings import Settings
from tests.benchmarks.harness import Row, measure
from tests.support import timings
from tests.support.fleet import Fleet
from tests.support.needs import SHARED

BATCH = 250_000


def run(work):
    costs = []
    for dispatches in (500_000, 2_000_000):
        rows = write_events(work / str(dispatches), dispatches)
        costs.append(measure(roll_up, work / str(dispatches), rows))
    ratio = costs[1].cpu_s / costs[0].cpu_s
    yield Row(
        "Rollups of 2 million dispatches, 4 million calls and nested markers",
        f"{costs[1].cpu_s:.1f} s and {costs[1].peak_mib:.0f} MiB; {ratio:.1f}× that of 500,000",
        "under 1 GiB, and at most 6 times a quarter",
        costs[1].peak_mib < 1024 and ratio <= 6,
    )
    few, many = (measure(detect, workloads).result for workloads in (5, 50))
    yield Row(
        "Detection over 50 workloads, 200 kernels and 90 nights",
        f"{many:.1f} s; {many / few:.1f} times 5 workloads",
        "at most 12 times",
        many / few <= 12,
    )
    yield from scores()


def scores():
    for runs, target in ((3, 0.9), (6, 0.98)):
        found = timings.steps_confirmed(runs, trials=10_000)
        yield Row(
            f"10% step confirmed by run {runs}", f"{found:.1%}", f"{target:.0%}", found >= target
        )
    normal = timings.false_alarms(20_000) / 20
    yield Row("False positives in 60 unchanged runs", f"{normal:.2f} in 1,000", "3", normal <= 3)
    heavy = timings.false_alarms(20_000, freedom=3) / 20
    yield Row("The same, with Student's t noise (3 degrees of freedom)", f"{heavy:.2f} in 1,000")
    wide = timings.false_alarms(20_000, noise=0.05) / 20
    yield Row("The same, with normal noise of 5%", f"{wide:.2f} in 1,000")
    if SHARED.is_dir():
        labelled = [json.loads(path.read_text()) for path in (SHARED / "series").glob("*.json")]
        found, unlabelled = timings.score(labelled)
        yield Row(
            "Real benchmark series with 21 labelled changes",
            f"{found} found and {unlabelled} unlabelled",
            "at least 15 and at most 8",
            found >= 15 and unlabelled <= 8,
        )


def write_events(folder, dispatches):
    """Overlapping kernels of 80 names, two calls each, and ranges of 10 and 1,000 launches."""
    folder.mkdir(exist_ok=True)
    files = {view: TableFile(TABLES[view], folder / view) for view in VIEWS}
    for first in range(0, dispatches, BATCH):
        number = np.arange(first, min(first + BATCH, dispatches))
        for view, make in VIEWS.items():
            columns = make(number)
            table = pa.table(columns | {"valid_time": np.ones(len(columns["end_ns"]), bool)})
            files[view].append(
                full_batch(columns_of(table, TABLES[view]), len(table), TABLES[view])
            )
    for file in files.values():
        file.finish()
    return {view: file.rows for view, file in files.items()}


def _named(codes, texts):
    return pa.DictionaryArray.from_arrays(codes.astype(np.int32), texts)


def _dispatches(number):
    start = 10**15 + number * 10_000 + 5_000
    return {
        "kernel_name": _named(number % 80, [f"kernel{n}" for n in range(79)] + ["nccl"]),
        "start_ns": start,
        "end_ns": start + 2_000 + number * 7919 % 9_000,
        "agent": np.ones_like(number),
        "correlation_id": 2 * number + 1,
        **{f"{part}_{a}": 64 + number % 3 for part in ("grid", "workgroup") for a in "xyz"},
        **dict.fromkeys(("vgpr_count", "sgpr_count", "lds_bytes"), number % 80),
    }


def _api_calls(number):
    call = np.arange(2 * number[0], 2 * number[-1] + 2)
    start = 10**15 + call * 5_000
    return {
        "name": _named(call % 2, ["hipLaunchKernel", "hipGetDevice"]),
        "start_ns": start,
        "end_ns": start + 3_000,
        "tid": np.ones_like(call),
        "correlation_id": call + 1,
    }


def _markers(number):
    first = np.concatenate([number[::1000], number[::10]])
    is_step = np.arange(len(first)) < len(number[::1000])
    start = 10**15 + first * 10_000
    return {
        "name": _named(is_step, ["layer", "step"]),
        "start_ns": start,
        "end_ns": start + np.where(is_step, 1000, 10) * 10_000,
        "tid": np.ones_like(first),
    }


VIEWS = {"dispatches": _dispatches, "api_calls": _api_calls, "markers": _markers}


def roll_up(folder, rows):
    files = {view: TableFile.existing(TABLES[view], folder / view, n) for view, n in rows.items()}
    states = compute_rollups(files, Facts(), Settings(), folder, ROLLUPS)
    assert not [state.refusal for state in states.values() if state.refusal]


def wide_fleet(workloads):
    """Each workload has 200 kernels and 90 nights, and one regression."""
    fleet = Fleet()
    for workload in range(workloads):
        for night in range(90):
            kernels = {f"kernel{n}": (10_000 + 500 * n, 1) for n in range(200)}
            kernels["kernel7"] = (400_000 if night < 60 else 500_000, 1)
            fleet.add(f"w{workload}", night, kernels, host=f"n{(workload + night) % 16}")
        fleet.flush()
    return fleet


def detect(workloads):
    fleet = wide_fleet(workloads)
    find_changes([1] * 9 + [2] * 3)
    started = time.process_time()
    fleet.publish(afresh=True)
    cpu_s = time.process_time() - started
    assert fleet.found(where="name = 'kernel7'") == [("kernel7", "confirmed", "fleet")] * workloads
    return cpu_s
