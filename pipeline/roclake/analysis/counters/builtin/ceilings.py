"""Sets a kernel's metrics against their peaks, and says what bounds the kernel."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import pyarrow as pa

from roclake.analysis.counters.builtin.formulas import GPU_VARIABLES, formulas_for, inputs_of
from roclake.analysis.peaks import FLOPS_PER_CU_CYCLE, HBM, Peak, Peaks, peaks_of
from roclake.settings import Settings

BOUND_SHARE = 0.6
"""A unit that reaches this share of its peak bounds the kernel."""
_IDLE_SHARE = 0.1
_MAX_CYCLE_EXCESS = 1.25

_RATES = {
    **dict.fromkeys(("hbm_bytes_per_s", "hbm_read_bytes_per_s", "hbm_write_bytes_per_s"), HBM),
    "valu_flops_per_s": "valu",
    "mfma_f6f4_flops_per_s": "fp4",
    "mfma_f8_flops_per_s": "fp8",
    "mfma_f16_flops_per_s": "fp16",
    "mfma_bf16_flops_per_s": "bf16",
    "mfma_f32_flops_per_s": "fp32",
    "mfma_f64_flops_per_s": "fp64",
    "mfma_i8_ops_per_s": "int8",
}
_FROM_CLOCK = "units at peak clock"
_PEAK = "_peak_"
_FRACTIONS = ("_rate", "_busy", "occupancy")


class Gpu(NamedTuple):
    model: str | None
    arch: str | None
    cu_count: int | None
    xcc_count: int | None
    clock_hz: float | None

    @property
    def variables(self) -> dict[str, float | None]:
        values = (self.cu_count, self.xcc_count, self.clock_hz)
        return {name: value or None for name, value in zip(GPU_VARIABLES, values, strict=True)}


def metric_peaks(gpu: Gpu, settings: Settings, details: Mapping[str, str]) -> Peaks:
    """By metric. A rate that the table of peaks lacks follows from the recorded clock."""
    peaks = peaks_of(gpu.model, gpu.arch, gpu.cu_count, settings, details)
    cu_hz = (gpu.cu_count or 0) * (gpu.clock_hz or 0)
    factors = FLOPS_PER_CU_CYCLE.get(gpu.arch or "", {}) if cu_hz else {}
    rates = {rate: Peak(flops * cu_hz, _FROM_CLOCK) for rate, flops in factors.items()}
    rates |= peaks.datasheet
    variables = pa.Table.from_pylist([gpu.variables])
    formulas = formulas_for(gpu.arch, inputs_of(variables))
    caches = formulas.evaluate((n for n in formulas.needs if n.startswith(_PEAK)), variables)
    return Peaks(
        {metric: rates[rate] for metric, rate in _RATES.items() if rate in rates}
        | {n.removeprefix(_PEAK): Peak(float(v[0]), _FROM_CLOCK) for n, v in caches.items()},
        {m: peaks.achievable[rate] for m, rate in _RATES.items() if rate in peaks.achievable},
    )


def judge(metrics: Iterable[dict[str, Any]], peaks: Peaks) -> list[dict[str, Any]]:
    """One kernel's rows of `kernel_metrics`, with their peaks and its bound added."""
    rows = [row | _against_peaks(row["metric"], row["value"], peaks) for row in metrics]
    every = {row["metric"]: row.get("achievable_share", row.get("peak_share")) for row in rows}
    shares = {metric: share for metric, share in every.items() if share is not None}
    if (excess := shares.get("active_cycles_per_s", 0)) > _MAX_CYCLE_EXCESS:
        note = f"Too low: the profiler counted {excess:.1f} times the cycles that the kernel ran."
        for row in rows:
            if row["metric"].endswith(("_busy", "occupancy")):
                row["note"] = row["note"] or note
    bound, reason = _bound(shares)
    return [row | {"bound": bound, "bound_reason": reason} for row in rows]


def _against_peaks(metric: str, value: float | None, peaks: Peaks) -> dict[str, Any]:
    """The columns of `kernel_metrics` that compare one value with its peaks."""
    peak = Peak(1, "100%") if metric.endswith(_FRACTIONS) else peaks.datasheet.get(metric)
    columns: dict[str, Any] = {}
    for name, one in (("peak", peak), ("achievable", peaks.achievable.get(metric))):
        if one:
            share = None if value is None else value / one.per_second
            columns |= {name: one.per_second, f"{name}_source": one.source, f"{name}_share": share}
    return columns


def _bound(shares: Mapping[str, float]) -> tuple[str | None, str]:
    """What bounds a kernel, and why. `shares` has each metric's share of its peak."""
    compute = {m: s for m, s in shares.items() if m.startswith(("valu_", "salu_", "mfma_"))}
    bandwidths = {m: s for m, s in shares.items() if m.endswith("bytes_per_s")}
    memory = bandwidths | {m: shares[m] for m in ("lds_busy", "memory_unit_busy") if m in shares}
    # The memory unit is also busy while it waits, which is latency if almost no data moves.
    if "l1_bytes_per_s" in bandwidths and max(bandwidths.values()) < _IDLE_SHARE:
        memory.pop("memory_unit_busy", None)
    # All types share the matrix units.
    if matrix := [s for m, s in compute.items() if m.startswith("mfma_") and m != "mfma_busy"]:
        compute["the MFMA rate"] = sum(matrix)
    busiest, share = max((compute | memory).items(), key=lambda one: one[1], default=("", 0))
    if share >= BOUND_SHARE:
        side = "compute" if busiest in compute else "memory"
        return side, f"{busiest} is at {share:.0%} of its peak"
    measured = {
        "HBM bandwidth": "hbm_bytes_per_s" in memory,
        "VALU use": any(metric.startswith("valu_") for metric in compute),
        "MFMA use": any(metric.startswith("mfma_") for metric in compute),
    }
    if unknown := [what for what, known in measured.items() if not known]:
        return None, f"not measured: {', '.join(unknown)}"
    return "latency", f"the busiest is {busiest}, at {share:.0%} of its peak"
