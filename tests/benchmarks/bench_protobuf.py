"""JAX profiles and Perfetto traces at the usual size and at ten times that, with default caps."""

from tests.benchmarks.bench_others import NAMES, USUAL_DISPATCHES
from tests.benchmarks.harness import Row, measure_ingest
from tests.support.pftrace import Pftrace
from tests.support.xplane import Profile

_KERNELS_IN_A_STEP = 1000
_WARM_UP_DISPATCHES = 60_000
"""Enough to load the compiled loop before the clock starts."""


def write_xplane(path, dispatches):
    """Every kernel has a launch call and an operator with shapes, and all are on one stream."""
    profile = Profile()
    for number in range(len(NAMES)):
        profile.module.fusion(f"fusion.{number}", f"f32[{number + 1},64]", f"f32[{number + 1},64]")
    for step in range(dispatches // _KERNELS_IN_A_STEP):
        with profile.step("train", step):
            for n in range(_KERNELS_IN_A_STEP):
                profile.kernel(NAMES[n % len(NAMES)], op=f"fusion.{n % len(NAMES)}")
    return profile.write(path.with_suffix(".xplane.pb"))


def write_pftrace(path, dispatches):
    """Every kernel has a launch call."""
    trace, starts = Pftrace("new"), range(10**12, 10**12 + 2000 * dispatches, 2000)
    for n, start in enumerate(starts, 1):
        trace.call("hipLaunchKernel", (start, start + 300), n)
    for n, start in enumerate(starts, 1):
        trace.kernel(NAMES[n % len(NAMES)], (start + 500, start + 1500 + n % 97), n)
    return trace.write(path.with_suffix(".pftrace"))


def run(work):
    for form, write in (("xplane", write_xplane), ("pftrace", write_pftrace)):
        warm_up, costs = write(work / "warm-up", _WARM_UP_DISPATCHES), []
        for dispatches in (USUAL_DISPATCHES, 10 * USUAL_DISPATCHES):
            source = write(work / "source", dispatches)
            costs.append(measure_ingest(source, work / "lake", warm_up_source=warm_up))
            size_mib = source.stat().st_size / 2**20
            source.unlink()
        usual, large = costs
        ratio = large.cpu_s / usual.cpu_s
        yield Row(
            f"{form} ({size_mib:,.0f} MiB)",
            f"{large.peak_mib:.0f} MiB; {large.cpu_s:.1f} s, {ratio:.1f}× that of 200,000",
            "under 1 GiB, at most 12 times",
            large.peak_mib < 1024 and ratio <= 12,
        )
