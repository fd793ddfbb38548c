"""Invented fleets: as captures on disk, or straight as the rollups of a catalog."""

from collections import defaultdict
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa

from roclake.analysis.fleet.refresh import refresh
from roclake.lake import engine
from roclake.lake.catalog_schema import create_schema
from roclake.report.dashboard import write_site
from roclake.report.dashboard.folder import SiteFolder
from roclake.report.freshness import freshness
from roclake.schema.tables import TABLES
from roclake.settings import Settings
from tests.support.rocprofv3 import Kernel, Process

FIRST_NIGHT = datetime(2025, 3, 1, 2, tzinfo=UTC)


def night_of(night, hours=0):
    return FIRST_NIGHT + timedelta(days=night, hours=hours)


def write_capture(folder, kernels, night=0, **labels):
    """`kernels` maps names to durations, or lists Kernels. Returns the Process, to add files."""
    if isinstance(kernels, dict):
        kernels = [Kernel(name, duration=round(ns)) for name, ns in kernels.items()] * 3
    process = Process(folder)
    process.kernels(kernels)
    labels = {"run": f"night-{night}", "captured_at": night_of(night).isoformat()} | labels
    lines = (f'{name} = "{value}"' for name, value in labels.items())
    (folder / "roclake.toml").write_text("\n".join(["[labels]", *lines]))
    return process


def draw_site(catalog, folder, nights, lake="lake"):
    """Write or refresh a dashboard on the morning after the last night. Returns its entry page."""
    now = night_of(nights - 1, 4)
    with SiteFolder(folder) as site:
        return write_site(catalog, site, lake, freshness(catalog, Settings().report, now), now)


class Fleet:
    """A catalog that is filled without captures, for histories too long to ingest in a test."""

    def __init__(self, seed=0, noise=0.02):
        self.random, self.noise = np.random.default_rng(seed), noise
        self.catalog = engine.connect()
        create_schema(self.catalog)
        self.captures = 0
        self._pending = defaultdict(list)

    def add(self, workload, night, kernels, *, host="a", gpu=0, hours=0, verdict=None, **facts):
        """`kernels` maps a name, or a name and a shape, to a duration or a duration and calls."""
        capture_id = f"{self.captures:016x}"
        self.captures += 1

        def row(view, **columns):
            self._pending[view].append({"capture_id": capture_id, **columns})

        step_ns, model = facts.pop("step_ns", None), facts.pop("model", "MI300X")
        arch = facts.pop("arch", None)
        sound = {"invalid_calls": 0, "overrun_calls": 0, "vgpr_count": facts.pop("vgpr", None)}
        if facts.pop("counters", False):
            row("evidence", kind="counters", collected=True, rows=1)
        facts = {"run": f"night-{night}", "labels": {}, "synthetic": False} | facts
        facts.setdefault("ingested_at", night_of(night, hours + 4))
        row("captures", workload=workload, host=host, captured_at=night_of(night, hours), **facts)
        launches = defaultdict(list)
        for key, value in kernels.items():
            name, shape = (key, "1024/256") if isinstance(key, str) else key
            ns, calls = value if isinstance(value, tuple) else (value, 10)
            ns = round(ns * (1 + self.noise * self.random.standard_normal()))
            launches[name] += [ns] * calls
            times = {"calls": calls, "total_ns": ns * calls, "median_ns": ns}
            row("kernel_shapes", kernel_name=name, shape=shape, **times)
        for name, times in launches.items():
            kind = "communication" if "nccl" in name else "compute"
            middle = sorted(times)[len(times) // 2]
            times = {"calls": len(times), "total_ns": sum(times), "median_ns": middle}
            row("kernel_summary", kernel_name=name, kernel_class=kind, **times, **sound)
        total = sum(map(sum, launches.values()))
        compute = sum(sum(times) for name, times in launches.items() if "nccl" not in name)
        times = {"total_ns": total, "union_ns": total, "compute_ns": compute, "leftover_calls": 0}
        row("gpu_time", gpu=gpu, gpu_model=model, arch=arch, calls=len(kernels), **times, **sound)
        row("coverage", verdict=verdict or "unproven")
        if step_ns:
            row("marker_time", name="step #", ranges=10, cpu_ns=10 * step_ns, step_ns=step_ns)
        return capture_id

    def add_rows(self, view, capture_id, *rows):
        self._pending[view] += ({"capture_id": capture_id, **row} for row in rows)

    def flush(self):
        for view, rows in self._pending.items():
            if rows:
                table = pa.Table.from_pylist(rows, TABLES[view].schema)
                self.catalog.from_arrow(table).insert_into(view)
        self._pending.clear()

    def publish(self, *, afresh=False, **analysis):
        changed = {row["workload"] for row in self._pending["captures"]}
        self.flush()
        refresh(self.catalog, Settings(analysis=analysis), [], None if afresh else changed)
        return self

    def rows(self, query):
        return self.catalog.sql(query).to_arrow_table().to_pylist()

    def found(self, columns="name, state, scope", where="state != 'suspect'"):
        query = f"SELECT {columns} FROM regressions WHERE {where} ORDER BY ALL"
        return self.catalog.sql(query).fetchall()
