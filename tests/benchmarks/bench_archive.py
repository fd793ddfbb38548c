"""Memory of archiving at the usual size and at ten times that; every export of the usual size."""

import shutil
from pathlib import Path

from tests.benchmarks.bench_rocpd import USUAL_DISPATCHES, grown
from tests.benchmarks.bench_rocprofv3 import RAISED_CAPS, csv_parts, grow
from tests.benchmarks.harness import Row, folder_bytes, measure, measure_ingest

IMPORTS = ["roclake.api.archive", "roclake.api.export", "roclake.export.rocpd"]
# Two runs of the same work differ by a few percent.
SAME_MEMORY = 1.1


def run(work):
    yield from exporting(work)
    usual, usual_bytes = archiving(work, USUAL_DISPATCHES)
    large, large_bytes = archiving(work, 10 * USUAL_DISPATCHES)
    sizes = f"{large_bytes / 1e6:.0f} MB against {usual_bytes / 1e6:.0f} MB"
    for step in ("create", "verify", "restore"):
        times = large[step].peak_mib / usual[step].peak_mib
        yield Row(
            f"`archive {step}` ({sizes}): peak memory",
            f"{times:.2f} times {usual[step].peak_mib:.0f} MiB, in {large[step].cpu_s:.1f} s",
            f"{SAME_MEMORY} times",
            times <= SAME_MEMORY,
        )


def archiving(work, dispatches):
    """The cost of each step for one capture, and the size of its archive."""
    source, lake, tar = work / "csv/1_kernel_trace.csv", work / "lake", work / f"{dispatches}.tar"
    grow(csv_parts(), source, dispatches=dispatches)
    measure_ingest(source, lake, env=RAISED_CAPS)
    costs = {"create": measure(archive, "create", lake, tar, imports=IMPORTS)}
    for step in ("verify", "restore"):
        costs[step] = measure(archive, step, work / "restored", tar, imports=IMPORTS)
    shutil.rmtree(work / "restored")
    return costs, tar.stat().st_size


def exporting(work):
    ingest = measure_ingest(grown(work, USUAL_DISPATCHES), work / "lake")
    for format in ("rocpd3", "rocpd4", "viewer", "perfetto", "csv", "parquet", "raw"):
        cost = measure(export, work / "lake", format, work / "out" / format, imports=IMPORTS)
        yield Row(
            f"`export --format {format}`",
            f"{cost.cpu_s:.1f} s ({cost.cpu_s / ingest.cpu_s:.1f}× its ingest), "
            f"{cost.peak_mib:.0f} MiB, {folder_bytes(work / 'out') / 1e6:.0f} MB written",
        )
        shutil.rmtree(work / "out")


def archive(step, lake, tar):
    from roclake.api import archive as api
    from roclake.settings import Settings

    result = getattr(api, step)(Settings(lake=str(lake)), str(tar))
    assert result.captures
    assert not getattr(result, "problems", None)


def export(lake, format, out):
    from roclake.api import export as api
    from roclake.settings import Settings

    capture_id = next(Path(lake, "manifests").iterdir()).name.partition(".")[0]
    # With its calls, a capture of the usual size is just over the viewer's cap.
    settings = Settings(lake=str(lake), archive={"max_manifest_mib": 256})
    api.export(settings, capture_id, format, str(out))
