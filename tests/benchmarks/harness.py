"""Measures work in a fresh process, so that each figure has its own CPU time and peak memory.

A benchmark is a module bench_<subject>.py with `def run(work: Path) -> Iterator[Row]`, which
measures each figure and its baseline in one run. `python -m tests.benchmarks [subject]` runs them.
"""

import importlib
import multiprocessing
import os
import re
import resource
import shutil
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Cost:
    cpu_s: float
    """Child processes included; start-up and imports left out."""
    wall_s: float
    peak_mib: float
    result: Any = None


@dataclass(frozen=True)
class Row:
    """One figure. Only `work` and `measured` go into the manual. `met` is None with no target."""

    work: str
    measured: str
    target: str = ""
    met: bool | None = None


def measure(function, *args, imports=(), warm_up=None, env=None) -> Cost:
    """Call a module-level function in a new process, after its imports and `warm_up()`."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_measured, function, args, imports, warm_up, env or {}).result()


def measure_ingest(source, lake, *, warm_up_source=None, env=None) -> Cost:
    """The whole of `ingest --workers 0` into a new lake.

    `warm_up_source` is ingested into another lake first, to load what its reader imports lazily.
    """
    shutil.rmtree(lake, ignore_errors=True)
    warm_up = warm_up_source and _WarmUp(warm_up_source)
    return measure(ingest, source, lake, imports=["roclake.api.ingest"], warm_up=warm_up, env=env)


def ingest(source, lake, workers=0):
    from roclake import Lake

    report = Lake(lake).ingest(source, workers=workers)
    assert not report.needs_attention, report.problems[0].reason
    return report.ingested


def folder_bytes(folder):
    return sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file())


@dataclass(frozen=True)
class _WarmUp:
    source: Path

    def __call__(self):
        with tempfile.TemporaryDirectory() as lake:
            ingest(self.source, lake)


def _measured(function, args, imports, warm_up, env):
    os.environ.update(env)
    for name in imports:
        importlib.import_module(name)
    if warm_up:
        warm_up()
    cpu_s, wall_s = _cpu_s(), time.perf_counter()
    result = function(*args)
    return Cost(_cpu_s() - cpu_s, time.perf_counter() - wall_s, _peak_mib(), result)


def _cpu_s():
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def _peak_mib():
    # Use VmHWM, since ru_maxrss is inherited from the parent process.
    return int(re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024
