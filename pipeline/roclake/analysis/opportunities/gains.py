"""The possible gains of one run. Each takes its time from one part of the window."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from roclake.analysis.gpu_models import AMD, vendor_of
from roclake.analysis.opportunities.advice import FP32_ADVICE, jax_advice
from roclake.analysis.opportunities.communication_gains import communication_gains
from roclake.analysis.opportunities.gain import HOST_KINDS, Gain, Row
from roclake.analysis.opportunities.operator_gains import operator_gains
from roclake.analysis.opportunities.run_parts import RunParts
from roclake.analysis.peaks import FLOPS_PER_CU_CYCLE, peaks_of
from roclake.settings import Settings
from roclake.support.display import duration, plural

LEAST_SHARE = 0.005
_LEAST_SHAPE_SHARE = 0.02
_LEAST_SHARE_OF = {"exposed_copy": 0.05, "launch_bound": 0.1, "host_sync": 0.02, "host_stall": 0.02}
_REGISTER_BYTES, _MOST_REGISTERS = 4, 256
_WITH_OVERHEAD = "This includes the profiler's own overhead."


def gains_of(run: RunParts, settings: Settings) -> list[Row]:
    """Rows of `opportunities` without the columns that compare workloads, largest first."""
    window_ns, captures = run.window_ns, {c.capture_id: c for c in run.captures}
    found = _joined(_find(run, settings), _LEAST_SHAPE_SHARE * window_ns)
    rows = []
    for gain in sorted(found, key=lambda gain: (-gain.gain_ns, gain.kind, gain.subject)):
        if gain.gain_ns >= _LEAST_SHARE_OF.get(gain.kind, LEAST_SHARE) * window_ns:
            capture = captures.get(gain.part["capture_id"], run.captures[0])
            advice = jax_advice(gain.kind, gain.part) if gain.part.get("is_jax") else None
            rows.append(
                {
                    "workload": capture.workload,
                    "kind": gain.kind,
                    "subject": gain.subject,
                    "input_dims": gain.part.get("input_dims"),
                    "gain_ns": gain.gain_ns / run.ranks,
                    "gain_share": gain.gain_ns / window_ns,
                    "evidence": gain.evidence,
                    "advice": advice or gain.advice,
                    "side": "host" if gain.kind in HOST_KINDS else "gpu",
                    "run": capture.run,
                    "capture_id": gain.part["capture_id"],
                    "gpu_model": capture.gpu_model,
                    "synthetic": capture.synthetic,
                }
            )
    return rows


def _find(run: RunParts, settings: Settings) -> Iterator[Gain]:
    if not run.parts:
        return
    first = run.captures[0]
    peaks = peaks_of(first.gpu_model, first.arch, None, settings)
    for part in run.of("operator"):
        yield from operator_gains(part, peaks, vendor_of(first.gpu_model) == AMD)
    yield from (_fusion(part, run.ranks) for part in run.of("chain"))
    yield from map(_spill, run.of("spill"))
    yield from (_fp32_kernel(part, first.arch) for part in run.of("fp32_gemm"))
    yield from communication_gains(run)
    yield from (_copies(part, run.ranks) for part in run.of("copy"))
    yield from (_host(part, run.ranks) for part in run.of("sync_wait", "launch_wait", "host_stall"))


def _joined(gains: Iterable[Gain], least_ns: float) -> Iterator[Gain]:
    """The shapes or sizes of one subject that are too small to list apart become one gain."""
    small = defaultdict(list)
    for gain in gains:
        if gain.gain_ns >= least_ns:
            yield gain
        elif gain.gain_ns > 0:
            small[gain.kind, gain.subject].append(gain)
    for own in small.values():
        largest = max(own, key=lambda gain: gain.gain_ns)
        if len(own) == 1:
            yield largest
            continue
        yield largest._replace(
            gain_ns=sum(gain.gain_ns for gain in own),
            evidence=f"The sum of {len(own):,} shapes, led by {largest.evidence}",
            part=largest.part | {"input_dims": None},
        )


def _fusion(part: Row, ranks: int) -> Gain:
    return Gain(
        "fusion",
        part["name"],
        part["time_ns"] - part["fused_ns"],
        f"{plural(round(part['chains'] / ranks), 'chain')} of {part['count'] / part['chains']:.0f} "
        f"elementwise kernels in a row, {duration(part['time_ns'] / part['count'])} each. "
        "Estimate: a fused chain takes as long as its longest kernel.",
        "Fuse them with torch.compile, or into one Triton kernel.",
        part,
    )


def _spill(part: Row) -> Gain:
    scratch = part.get("scratch_bytes") or 0
    evidence = f"{scratch:,} bytes of scratch memory per work-item"
    if part.get("unspilled_ns") and part["spilling_ns"]:
        saved = 1 - part["unspilled_ns"] / part["spilling_ns"]
        evidence += (
            f": {duration(part['spilling_ns'])} a call, but {duration(part['unspilled_ns'])} in "
            "this workload's runs without any. Observed."
        )
    else:
        saved = scratch / (scratch + _REGISTER_BYTES * (part.get("registers") or _MOST_REGISTERS))
        evidence += ". Rough estimate: its time × scratch bytes / (scratch + register bytes)."
    return Gain(
        "register_spill",
        part["name"] or "(no symbol)",
        part["time_ns"] * saved,
        evidence,
        "Use smaller tiles or less unrolling, or allow more registers with __launch_bounds__.",
        part,
    )


def _fp32_kernel(part: Row, arch: str | None) -> Gain:
    """For a GEMM without shapes. An unknown GPU gets the largest ratio, as an upper bound."""
    known = (
        [FLOPS_PER_CU_CYCLE[arch]] if arch in FLOPS_PER_CU_CYCLE else FLOPS_PER_CU_CYCLE.values()
    )
    speedup = max(rates["bf16"] / rates["fp32"] for rates in known)
    return Gain(
        "fp32_gemm",
        part["name"],
        part["time_ns"] * (1 - 1 / speedup),
        f"Its name says fp32. Estimate: the datasheet's bf16 peak is up to {speedup:g}× as high.",
        FP32_ADVICE,
        part,
    )


def _copies(part: Row, ranks: int) -> Gain:
    return Gain(
        "exposed_copy",
        "memory copies",
        part["time_ns"],
        f"Nothing else ran during {duration(part['time_ns'] / ranks)} of copying. "
        "Estimate: all of it is overlapped.",
        "Keep the data on the GPU, or copy from pinned memory on a stream of its own.",
        part,
    )


def _host(part: Row, ranks: int) -> Gain:
    gaps, each = max(round(part["count"] / ranks), 1), duration(part["time_ns"] / part["count"])
    waits = f"{plural(gaps, 'idle gap')} of {'about ' * (gaps > 1)}{each}"
    if part["part"] == "sync_wait":
        kind, subject, cause = "host_sync", part["name"], "after the host had blocked in this call"
        advice = "Move .item(), .cpu() and synchronize() out of the step; copy with non_blocking."
    elif part["part"] == "launch_wait":
        kind, subject, cause = "launch_bound", "kernel launches", "before a late launch"
        advice = (
            "Replay the step as a graph (torch.cuda.graph), or launch fewer and larger kernels."
        )
    else:
        kind, subject, cause = "host_stall", "host code", "while the host launched nothing"
        advice = (
            "Find that code on `roclake timeline`; prefetch data, and warm up before profiling."
        )
    return Gain(kind, subject, part["time_ns"], f"{waits} {cause}. {_WITH_OVERHEAD}", advice, part)
