"""The whole ingest of a real PyTorch trace, repeated, against TraceLens's report on the same file.

Set TRACELENS_PYTHON to the Python of an environment that has https://github.com/AMD-AGI/TraceLens
(the PyPI package of that name is unrelated). Without it, that comparison is left out.
"""

import gzip
import json
import os
import subprocess

import duckdb

from tests.benchmarks.harness import Row, measure_ingest
from tests.support.needs import SHARED

TRACE = SHARED / "workloads" / "qwen-mi300" / "Qwen_Qwen1.5-0.5B-Chat__1016005.json.gz"
USUAL_MIB = 200
IDS = ("correlation", "External id", "Python id", "Python parent id", "Ev Idx", "Sequence number")
ID_STEP = 1_000_000

# As for roclake, start-up and imports are not counted.
TRACELENS = """
import re, sys, time
from TraceLens.Reporting.generate_perf_report_pytorch import generate_perf_report_pytorch
started = time.process_time()
generate_perf_report_pytorch(profile_json_path=sys.argv[1], output_csvs_dir=sys.argv[2])
peak_kib = re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1]
print(time.process_time() - started, peak_kib)
"""


def write_repeated(path, mib):
    """The trace's events, again and again with later times and ids. Returns how many copies."""
    header = json.loads(gzip.decompress(TRACE.read_bytes()))
    events = header.pop("traceEvents")
    once = [event for event in events if "cat" not in event or event["cat"] == "Trace"]
    launched = {e["args"]["correlation"] for e in events if e.get("cat") == "cuda_runtime"}
    # Work that was queued before profiling began belongs at the start only.
    repeated = []
    for event in (event for event in events if event.get("cat") not in (None, "Trace")):
        link = event.get("args", {}).get("correlation", event.get("id"))
        (repeated if link is None or link in launched else once).append(event)
    period_us = int(
        max(e["ts"] + e.get("dur", 0) for e in repeated) - min(e["ts"] for e in repeated)
    )
    copies = 0
    with path.open("w") as out:
        out.write(f'{json.dumps(header)[:-1]}, "traceEvents": {json.dumps(once)[:-1]}')
        while out.tell() < mib * 2**20:
            moved = [_moved(e, copies * (period_us + 100), copies * ID_STEP) for e in repeated]
            out.write(f",\n{json.dumps(moved)[1:-1]}")
            copies += 1
        out.write("]}")
    return copies


def _moved(event, later_us, higher):
    moved = event | {"ts": round(event["ts"] + later_us, 3)}
    if "id" in event:
        moved["id"] += higher
    if args := event.get("args"):
        moved["args"] = args | {key: args[key] + higher for key in IDS if args.get(key)}
    return moved


def ingested(work, mib):
    trace = work / "trace.json"
    copies = write_repeated(trace, mib)
    cost = measure_ingest(trace, work / "lake", warm_up_source=TRACE)
    with duckdb.connect(work / "lake" / "catalog.duckdb", read_only=True) as catalog:
        [(calls,)] = catalog.sql(
            "SELECT sum(calls) FROM operator_time "
            "WHERE name = 'aten::_scaled_dot_product_flash_attention' AND flops > 0"
        ).fetchall()
    assert calls == 24 * copies, "each of the model's 24 layers has one attention"
    return trace, cost


def tracelens(python, trace, folder):
    """CPU seconds and peak MiB of its PyTorch report. CSV is its faster output."""
    done = subprocess.run(
        [python, "-c", TRACELENS, trace, folder], capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr[-2000:]
    cpu_s, peak_kib = done.stdout.splitlines()[-1].split()
    return float(cpu_s), int(peak_kib) / 1024


def run(work):
    trace, usual = ingested(work, USUAL_MIB)
    size = f"{trace.stat().st_size / 2**20:,.0f} MiB"
    if python := os.environ.get("TRACELENS_PYTHON"):
        cpu_s, peak_mib = tracelens(python, trace, work / "report")
        yield Row(
            f"{size}: CPU time",
            f"1/{cpu_s / usual.cpu_s:.1f} of TraceLens ({usual.cpu_s:.1f} s against {cpu_s:.1f} s)",
            "at most 1/12",
            usual.cpu_s * 12 <= cpu_s,
        )
        against = f" (TraceLens: {peak_mib:,.0f} MiB)"
    else:
        yield Row(f"{size}: CPU time", f"{usual.cpu_s:.1f} s; TRACELENS_PYTHON is not set")
        against = ""
    memory = f"{usual.peak_mib:.0f} MiB{against}"
    yield Row(f"{size}: peak memory", memory, "under 1 GiB", usual.peak_mib < 1024)
    _, large = ingested(work, 10 * trace.stat().st_size / 2**20)
    yield Row(
        "Ten times the size",
        f"{large.cpu_s / usual.cpu_s:.1f} times the CPU time; {large.peak_mib:.0f} MiB",
        "at most 12 times, under 1 GiB",
        large.cpu_s <= 12 * usual.cpu_s and large.peak_mib < 1024,
    )
