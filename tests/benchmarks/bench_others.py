"""The other profilers' formats at the usual size and at ten times that."""

import shutil

from tests.benchmarks.harness import Row, folder_bytes, measure_ingest
from tests.support.other_profilers import WRITERS, call_span, event, launch, write_kineto

USUAL_DISPATCHES = 200_000
NAMES = [f"void gemm<tile<{n}, 64> >(float const*, float*, int)" for n in range(100)]
RAISED_CAPS = {"ROCPROF_MAX_FILE_MIB": "4096", "ROCPROF_MAX_RECORDS": "10000000"}


def _written(folder, form, dispatches):
    WRITERS[form](folder, NAMES * (dispatches // len(NAMES)))
    return folder


def scaling(work, form):
    # As large as the first run, so that any compiled loop is loaded before the clock starts.
    warm_up = _written(work / "warm-up", form, USUAL_DISPATCHES)
    costs = []
    for dispatches in (USUAL_DISPATCHES, 10 * USUAL_DISPATCHES):
        source = _written(work / "source", form, dispatches)
        costs.append(measure_ingest(source, work / "lake", warm_up_source=warm_up, env=RAISED_CAPS))
        size_mib = folder_bytes(source) / 2**20
        shutil.rmtree(source)
    shutil.rmtree(warm_up)
    usual, large = costs
    ratio = large.cpu_s / usual.cpu_s
    return Row(
        f"{form} ({size_mib:,.0f} MiB)",
        f"{large.peak_mib:.0f} MiB; {large.cpu_s:.1f} s, {ratio:.1f}× that of 200,000",
        "under 1 GiB, at most 12 times",
        large.peak_mib < 1024 and ratio <= 12,
    )


def _with_operators(dispatches):
    shapes = {"Input Dims": "[4096, 4096], " * 150}
    for n in range(dispatches):
        yield event("cpu_op", "aten::mm", call_span(n), **shapes)
        yield from launch(n, NAMES[n % len(NAMES)])


def kineto_at_ten_times_the_cap(work):
    """As in real traces, most of the bytes are the operators' arguments."""
    trace = write_kineto(work / "trace.json", _with_operators(1_000_000))
    cost = measure_ingest(trace, work / "lake", env=RAISED_CAPS)
    size_mib = trace.stat().st_size / 2**20
    trace.unlink()
    return Row(
        f"A larger PyTorch trace, {size_mib:,.0f} MiB",
        f"{cost.peak_mib:.0f} MiB; {cost.cpu_s:.1f} s",
        "under 1 GiB",
        cost.peak_mib < 1024,
    )


def run(work):
    yield kineto_at_ten_times_the_cap(work)
    for form in WRITERS:
        yield scaling(work, form)
